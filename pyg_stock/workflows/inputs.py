"""What the workflows take, and where they may write. Imports no torch."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from pyg_stock.data import Market, read_market, read_scores
from pyg_stock.errors import DataWarning, UserError

if TYPE_CHECKING:
    from torch import nn

    from pyg_stock.inference.run import Fitted

_MANIFEST = "run.json"
_LABEL = ("lag", "price", "universe")


@dataclass(frozen=True)
class MarketSource:
    """A command's DATA with the keywords of ``read_market``, to be read after the quick checks."""

    path: Path
    options: dict[str, Any]


Unread = MarketSource

Data: TypeAlias = str | Path | pd.DataFrame | Market | MarketSource
"""Anything that :func:`~pyg_stock.data.read_market` reads."""
Scores: TypeAlias = "str | Path | pd.DataFrame | Fitted"
"""A table of scores, its file, a run or a run's folder."""
RunSource: TypeAlias = "str | Path | Fitted"
"""A run, or its folder."""
Model: TypeAlias = "str | type[nn.Module] | None"
"""The class, or ``package.module:Class``, of a run that trained the user's own model."""


def as_path(path: str | Path) -> Path:
    """``~`` means home wherever a path is given, as it does for the readers."""
    return Path(path).expanduser()


def is_run(folder: str | Path) -> bool:
    return (as_path(folder) / _MANIFEST).is_file()


def open_run(run: RunSource, model: Model) -> "Fitted":
    from pyg_stock.inference.run import load_run

    return load_run(run, model) if isinstance(run, str | Path) else run


def open_scores(scores: Scores, **given: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table, and what is ``given``, over a run's own lag, price and universe."""
    label = {}
    if isinstance(scores, str | Path) and is_run(scores):
        if not (saved := _read_manifest(scores))["finished"]:
            raise UserError(f"{scores} has no scores yet. Finish it with pyg-stock train --resume.")
        label = saved["label"]
    elif not isinstance(scores, str | Path | pd.DataFrame | pd.Series):
        label = {name: getattr(scores.settings, name) for name in _LABEL}
        scores = scores.scores
    label |= {name: value for name, value in given.items() if value is not None}
    return read_scores(scores), label


def open_market(data: Data, run: "Scores | None" = None) -> Market:
    """Read ``data`` as the data of ``run`` was read, but for the options that come with it."""
    source, given = (data.path, data.options) if isinstance(data, MarketSource) else (data, {})
    kept = {} if isinstance(source, Market) else _saved_reading(run)
    options = kept | given
    if "columns" in kept:
        options["columns"] = kept["columns"] | given.get("columns", {})
    try:
        return read_market(source, **options)
    except UserError as misfit:
        if options == given:
            raise
        try:
            market = read_market(source, **given)
        except UserError as error:
            if str(error) == str(misfit):
                raise error from None
            raise UserError(f"{misfit} (The run was trained with {_spell(kept)}.)") from None
    warnings.warn(
        f"The run was trained with {_spell(kept)}, which does not fit {market.name}, so that was "
        "read without. Check with pyg-stock inspect that its columns mean the same.",
        DataWarning,
        stacklevel=3,
    )
    return market


def reusable_options(data: Data) -> dict[str, Any]:
    """The reading options for a run to remember.

    Side tables are data, not a way to read it. A column given by its number or as ``*`` would fit
    any later file, and misread one of another layout.
    """
    options = data.options if isinstance(data, MarketSource) else {}
    kept = {name: value for name, value in options.items() if name in ("date_format", "decimal")}
    columns = options.get("columns", {}).items()
    named = {ours: theirs for ours, theirs in columns if theirs != "*" and not theirs.isdecimal()}
    return {"columns": named} | kept if named else kept


def results_folder(out: str | Path | None) -> Path | None:
    """``out``, unless a ``metrics.json`` and a ``report.html`` there would replace a run's."""
    if out is None:
        return None
    if is_run(out):
        raise UserError(
            f"{out} holds a run, whose metrics and report would be replaced. Give another --out, "
            f"such as {Path(out) / 'results'}."
        )
    return as_path(out)


def _saved_reading(run: "Scores | None") -> dict[str, Any]:
    if isinstance(run, str | Path):
        return _read_manifest(run)["reading"] if is_run(run) else {}
    return {} if run is None or isinstance(run, pd.DataFrame | pd.Series) else run.manifest.reading


def _read_manifest(folder: str | Path) -> dict[str, Any]:
    """Read as plain JSON, because loading the run would import torch, and its model."""
    path = as_path(folder) / _MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        return {
            "finished": manifest["finished"],
            "label": {key: manifest["settings"][key] for key in _LABEL},
            "reading": dict(manifest.get("reading", {})),
        }
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged, or not of this pyg-stock.") from None


def _spell(options: dict[str, Any]) -> str:
    """Reading options as a command line has them."""
    words = [f"--column {ours}={theirs}" for ours, theirs in options.get("columns", {}).items()]
    words += [f"--{k.replace('_', '-')} {value}" for k, value in options.items() if k != "columns"]
    return " ".join(words)
