"""A fitted risk model, and its folder: ``risk.json`` and, with a network, its weights."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pydantic

from pyg_stock import __version__
from pyg_stock.allocation.factors.cross_section import RiskInputs
from pyg_stock.allocation.factors.forecast import FactorForecast, HiddenExposures
from pyg_stock.data import Market, read_market
from pyg_stock.files import changing, write_json
from pyg_stock.inference.header import ReadingOptions, damaged, read_checked, read_manifest, too_new
from pyg_stock.inference.risk.settings import RiskSettings
from pyg_stock.outputs import OutputFolder

FORMAT = 1
MANIFEST, WEIGHTS = "risk.json", "network.safetensors"


class RiskManifest(pydantic.BaseModel):
    """Format 1. Later releases may add fields with defaults, and change nothing else.

    Attributes:
        market: The name of the market that it was fitted on.
        trained: The first and the last day of the training period. Nothing later was read.
        epochs: For each, its ``phase``, ``loss`` and ``valid_loss``.
        parent: The ``checksum`` of the model that this one is an update of.
        reading: The options that the data was read with.
        weights: The SHA-256 of the network's file.
    """

    kind: Literal["pyg-stock risk model"] = "pyg-stock risk model"
    format: int = FORMAT
    version: str = __version__
    settings: RiskSettings
    inputs: RiskInputs
    market: str
    simulated: bool
    trained: tuple[date, date]
    epochs: list[dict[str, Any]] = []
    parent: str | None = None
    reading: ReadingOptions = {}
    weights: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class RiskModel:
    """Forecasts the covariance of any market that has the columns which it was fitted with.

    It holds no prices and no state, so it serves new stocks and later days as it is.

    Attributes:
        weights: The network, as the bytes of a safetensors file; None for the kind ``styles``.
        metrics: How it did after the training period, if it comes from :func:`pyg_stock.risk`.
    """

    manifest: RiskManifest
    weights: bytes | None = None
    metrics: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        first, last = self.manifest.trained
        return f"RiskModel({self.settings.kind!r}, {self.manifest.market!r}, {first} to {last})"

    @property
    def settings(self) -> RiskSettings:
        return self.manifest.settings

    @property
    def trained_until(self) -> pd.Timestamp | None:
        """Forecasts before this day use weights that have seen their future. None without any."""
        return None if self.weights is None else pd.Timestamp(self.manifest.trained[1])

    @property
    def checksum(self) -> str:
        """The SHA-256 that identifies this model."""
        return _checksum(self._stored())

    def forecast(self, market: Market | str | Path | pd.DataFrame) -> FactorForecast:
        """The forecasts for the days of ``market``. Ask for one with ``.on(day)``."""
        if not isinstance(market, Market):
            market = read_market(market, **self.manifest.reading)
        return FactorForecast(market, self.manifest.inputs, self.settings, self._hidden)

    def save(self, folder: str | Path) -> None:
        """Write the model to ``folder``, in the place of an earlier one and of its report."""
        with OutputFolder(folder, "risk", [MANIFEST, WEIGHTS]) as out:
            self.write(out.stage)
            out.publish()

    def write(self, folder: Path) -> None:
        """Write the model's files into a folder that the caller holds."""
        if self.weights is not None:
            with changing(folder / WEIGHTS):
                (folder / WEIGHTS).write_bytes(self.weights)
        write_json(folder / MANIFEST, self._stored() | {"checksum": self.checksum})

    def _stored(self) -> dict[str, Any]:
        weights = self.weights and hashlib.sha256(self.weights).hexdigest()
        return self.manifest.model_dump(mode="json") | {"weights": weights}

    @cached_property
    def _hidden(self) -> HiddenExposures | None:
        if self.weights is None:
            return None
        from pyg_stock.inference.risk.network import hidden_exposures

        return hidden_exposures(self.settings, self.manifest.inputs, self.weights)


def is_risk_model(folder: str | Path) -> bool:
    return (Path(folder).expanduser() / MANIFEST).is_file()


def load_risk(folder: str | Path) -> RiskModel:
    """Open the risk model that ``pyg-stock risk`` saved in ``folder``. It runs no stored code."""
    folder = Path(folder).expanduser()
    path = folder / MANIFEST
    found = read_manifest(path, "risk model", "risk", FORMAT)
    if found.pop("checksum", None) != _checksum(found):
        raise damaged(path)
    try:
        manifest = RiskManifest.model_validate(found)
    except pydantic.ValidationError as error:
        raise too_new(path, f"a value of {error.errors()[0]['loc'][-1]!r}") from None
    if manifest.weights is None:
        return RiskModel(manifest)
    return RiskModel(manifest, read_checked(folder / WEIGHTS, manifest.weights))


def _checksum(stored: dict[str, Any]) -> str:
    """Of the values, not the text, so that other line ends or indentation do no harm."""
    return hashlib.sha256(json.dumps(stored, sort_keys=True).encode()).hexdigest()
