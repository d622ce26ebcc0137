"""Fitted models with their scores, in memory or in a run's folder."""

import io
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from pyg_stock.errors import DataWarning, UserError
from pyg_stock.inference.history import FitHistory
from pyg_stock.inference.manifest import Manifest, MarketStamp
from pyg_stock.inference.settings import Settings, build_model
from pyg_stock.inference.snapshots import Snapshot, damaged
from pyg_stock.models.registry import MODELS, model_name

SCORES, GROUPS, METRICS, REPORT = "scores.parquet", "groups.parquet", "metrics.json", "report.html"
WEIGHTS, CHECKPOINTS = "weights", "checkpoints"

Key = tuple[int, int]
"""A fold and a member."""


@dataclass(eq=False, repr=False)
class Fitted:
    """Every fold's models, and their scores of the test days.

    Attributes:
        groups: ``symbol, industry, start, end`` of the groups that stood in for the market's
            industries; None if the market's own were used.
        records: How each fit went, by fold and member.
    """

    manifest: Manifest
    groups: pd.DataFrame | None
    records: dict[Key, FitHistory]
    _weights: Callable[[Key], Snapshot]
    _scores: Callable[[], pd.DataFrame]

    def __repr__(self) -> str:
        about = f"{self.settings.model} on {self.market.name!r}, {len(self.records)} fits"
        return f"{type(self).__name__}({about})"

    @property
    def settings(self) -> Settings:
        return self.manifest.settings

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the models' input channels."""
        return self.manifest.features

    @property
    def market(self) -> MarketStamp:
        """``name``, ``simulated``, ``fingerprint``, ``exposures``, ``dates``, ``first_date``."""
        return self.manifest.market

    @property
    def folds(self) -> list[dict[str, tuple[str, str]]]:
        """The first and last date of ``train``, ``valid`` and ``test``, for each fitted fold."""
        return [self.manifest.folds[number] for number in self._numbers]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """``date, symbol, score_1, ...``: the members' mean on the test days of all folds."""
        return self._scores()

    @property
    def history(self) -> pd.DataFrame:
        """A row an epoch: ``fold, member, epoch, phase, seconds, loss, valid_ic``."""
        rows = [
            {"fold": fold, "member": member, "epoch": number, **epoch}
            for (fold, member), record in sorted(self.records.items())
            for number, epoch in enumerate(record.epochs, 1)
        ]
        return pd.DataFrame(rows).astype({"valid_ic": float})

    @property
    def effort(self) -> dict[str, Any]:
        """``parameters`` of one member, ``seconds`` summed over the fits, ``seconds_per_step``,
        and whether the budget stopped a fit that was ``still_improving``.
        """
        records = self.records.values()
        steps = max(sum(record.steps for record in records), 1)
        return {
            "parameters": self.manifest.parameters,
            "seconds": sum(record.seconds for record in records),
            "seconds_per_step": sum(record.step_seconds for record in records) / steps,
            "still_improving": any(r.out_of_time and not r.stale_epochs for r in records),
        }

    def symbols(self, fold: int = -1) -> tuple[str, ...]:
        """The stocks that ``folds[fold]`` was trained on, in the order of their slots."""
        return self.manifest.symbols[self._numbers[fold]]

    def models(self, fold: int = -1) -> list[nn.Module]:
        """The members of ``folds[fold]``, on the CPU and in evaluation mode."""
        models = []
        for key in sorted(key for key in self.records if key[0] == self._numbers[fold]):
            with torch.random.fork_rng([]):
                model = build_model(self.settings, self.features, len(self.symbols(fold)))
            try:
                model.load_state_dict(self._weights(key).tensors())
            except RuntimeError as error:
                reason = " ".join(str(error).split("\n\t")[1:2])
                raise UserError(
                    f"The run's weights do not fit {self.settings.model} as it is defined now. "
                    f"{reason[:200]}"
                ) from error
            models.append(model.eval())
        return models

    @property
    def _numbers(self) -> list[int]:
        return sorted({fold for fold, _ in self.records})


@dataclass(eq=False, repr=False)
class Run(Fitted):
    """A saved run; see :func:`load_run`. Scores and weights are read when they are asked for."""

    folder: Path = field(kw_only=True)

    @property
    def finished(self) -> bool:
        return self.manifest.finished

    @property
    def metrics(self) -> dict[str, Any]:
        """The contents of ``metrics.json``."""
        path = self.folder / METRICS
        if not path.exists():
            raise _unfinished(self.folder, "metrics")
        try:
            return json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise damaged(path) from error


def load_run(folder: str | Path, model: str | type[nn.Module] | None = None) -> Run:
    """Open a saved run. Nothing in it is unpickled, imported or executed.

    An interrupted run opens too, with a warning: it has the best models so far, and no scores.

    Args:
        model: The class, or ``package.module:Class``, of a run that trained the user's own model.
    """
    folder = Path(folder).expanduser()
    manifest = Manifest.read(folder)
    name = manifest.settings.model
    if model is not None:
        settings = manifest.settings.model_copy(update={"model": model_name(model)})
        manifest = manifest.model_copy(update={"settings": settings})
    elif ":" in name:
        raise UserError(
            f"{folder} was trained with the custom model {name!r}, and a run never imports code "
            "by itself. If you trust it, name it: --model, or load_run(folder, model=...)."
        )
    elif name not in MODELS:
        raise UserError(f"{folder} was trained with {name!r}, unknown here. Upgrade pyg-stock.")

    keys = [(f, m) for f in range(len(manifest.folds)) for m in range(manifest.settings.members)]
    if not manifest.finished:
        saved = [key for key in keys if snapshot_path(folder, WEIGHTS, key).exists()]
        if not saved:
            raise _unfinished(folder, "model")
        warnings.warn(
            f"{folder} is unfinished: it holds the best weights so far of {len(saved)} of "
            f"{len(keys)} fits. Finish it with pyg-stock train --resume.",
            DataWarning,
            stacklevel=2,
        )
        keys = saved

    def scores() -> pd.DataFrame:
        if not manifest.finished:
            raise _unfinished(folder, "scores")
        return _read_table(folder / SCORES)

    return Run(
        manifest,
        _read_table(folder / GROUPS) if manifest.stand_in_groups else None,
        {key: _read_weights(folder, key).record for key in keys},
        partial(_read_weights, folder),
        scores,
        folder=folder,
    )


def snapshot_path(folder: Path, kind: str, key: Key) -> Path:
    return folder / kind / f"fold{key[0]}-member{key[1]}.safetensors"


def _read_weights(folder: Path, key: Key) -> Snapshot:
    return Snapshot.read(snapshot_path(folder, WEIGHTS, key))


def _read_table(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(io.BytesIO(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise damaged(path) from error


def _unfinished(folder: Path, what: str) -> UserError:
    return UserError(f"{folder} has no {what} yet. Finish it with pyg-stock train --resume.")
