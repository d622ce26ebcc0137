"""``run.json``: all that a run knows besides its tensors and tables."""

import hashlib
import inspect
import json
import platform
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
import pydantic
import pydantic_core

from pyg_stock import __version__
from pyg_stock.data import Market
from pyg_stock.errors import UserError
from pyg_stock.inference.settings import Settings, resolve_settings
from pyg_stock.inference.snapshots import damaged
from pyg_stock.models import MODELS, model_class

FORMAT = 1
MANIFEST = "run.json"
_KIND = "pyg-stock run"
_LIBRARIES = ("torch", "torch-geometric", "numpy", "pandas", "safetensors")


class MarketStamp(pydantic.BaseModel):
    """The market that a run was trained on, without its prices."""

    name: str
    simulated: bool
    fingerprint: str
    exposures: tuple[str, ...]
    calendar: tuple[date, ...] = pydantic.Field(repr=False, min_length=1)

    @classmethod
    def of(cls, market: Market) -> Self:
        return cls(
            name=market.name,
            simulated=market.simulated,
            fingerprint=market.fingerprint(),
            exposures=tuple(sorted(market.exposures)),
            calendar=tuple(market.dates.date),
        )

    @property
    def dates(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.calendar)

    @property
    def first_date(self) -> pd.Timestamp:
        return pd.Timestamp(self.calendar[0])


class Manifest(pydantic.BaseModel):
    """Format 1. Later releases may add fields with defaults, and change nothing else.

    Attributes:
        finished: Whether every fit has ended and the scores are written.
        source: A hash of a custom model's code.
        parameters: Of one member.
        stand_in_groups: Whether ``groups.parquet`` takes the place of the market's industries.
        folds: The first and last date of each fold's ``train``, ``valid`` and ``test``.
        symbols: Each fold's training stocks, in the order of their slots.
        reading: The ``columns``, ``date_format`` and ``decimal`` that the data was read with.
    """

    kind: Literal["pyg-stock run"] = "pyg-stock run"
    format: int = FORMAT
    finished: bool = False
    versions: dict[str, str]
    settings: Settings
    source: str | None = None
    parameters: int = 0
    stand_in_groups: bool
    folds: list[dict[str, tuple[str, str]]]
    features: tuple[str, ...]
    market: MarketStamp
    symbols: list[tuple[str, ...]]
    reading: dict[str, str | dict[str, str]] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        if not path.is_file():
            raise UserError(
                f"{folder} is not a run: it has no {MANIFEST}. Give the --out of pyg-stock train."
            )
        try:
            found = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise damaged(path) from error
        if not isinstance(found, dict) or found.get("kind") != _KIND:
            raise UserError(f"{path} was not written by pyg-stock, so {folder} is not a run.")
        if isinstance(found.get("format"), int) and found["format"] > FORMAT:
            raise _too_new(path, f"format {found['format']}")
        try:
            return cls.model_validate(found)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "extra_forbidden":
                raise _too_new(path, f"the setting {first['loc'][-1]!r}") from None
            raise damaged(path) from error

    def to_json(self) -> dict[str, Any]:
        plain = self.model_copy(update={"settings": storable(self.settings)})
        return plain.model_dump(mode="json")


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"pyg-stock": __version__, "python": platform.python_version(), **libraries}


def source_hash(model: str) -> str | None:
    """Tells whether the user has edited their class. None for a built-in one, or without a file."""
    if model in MODELS:
        return None
    try:
        return hashlib.sha256(inspect.getsource(model_class(model)).encode()).hexdigest()
    except (OSError, TypeError):
        return None


def storable(settings: Settings) -> Settings:
    """``settings`` with its options as JSON values. A default such as a function is left out."""
    options = {}
    for name, value in settings.options.items():
        try:
            options[name] = pydantic_core.to_jsonable_python(value)
        except pydantic_core.PydanticSerializationError:
            others = {key: kept for key, kept in settings.options.items() if key != name}
            if resolve_settings(settings.model, options=others).options[name] != value:
                raise UserError(
                    f"The option {name}={value!r} cannot be saved with the run. Use text or "
                    "numbers, or make it the model's default."
                ) from None
    return settings.model_copy(update={"options": options})


def _too_new(path: Path, what: str) -> UserError:
    return UserError(
        f"{path} has {what}, which is newer than pyg-stock {__version__}. Upgrade pyg-stock."
    )
