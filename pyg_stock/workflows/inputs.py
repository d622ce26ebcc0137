"""What the workflows take. Imports no torch."""

import importlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import pandas as pd

from pyg_stock.data import Market, read_market, read_scores
from pyg_stock.data.functions import split_features
from pyg_stock.data.reading.options import IfPresent
from pyg_stock.errors import DataWarning, UserError
from pyg_stock.evaluation import Blend
from pyg_stock.evaluation.live.record import LiveRecord, is_record, scores_of
from pyg_stock.inference.header import MANIFEST, SCORES, Label, ReadingOptions, RunHeader

if TYPE_CHECKING:
    from torch import nn

    from pyg_stock.inference.run import Fitted

Read = TypeVar("Read")
_REUSABLE = ReadingOptions.__annotations__.keys() - {"columns"}


@dataclass(frozen=True)
class MarketSource:
    """A command's DATA with the keywords of ``read_market``, to be read after the quick checks."""

    path: Path
    options: dict[str, Any]

    def __fspath__(self) -> str:
        return os.fspath(self.path)


Data: TypeAlias = str | Path | pd.DataFrame | Market | MarketSource
"""Anything that :func:`~pyg_stock.data.read_market` reads."""
Scores: TypeAlias = "str | Path | pd.DataFrame | Blend | Fitted"
"""A table of scores, its file, a blend, a run, a run's folder or a live record's."""
RunSource: TypeAlias = "str | Path | Fitted"
"""A run, or its folder."""
Model: TypeAlias = "str | type[nn.Module] | None"
"""The class, or ``package.module:Class``, of a run that trained the user's own model."""


def as_path(path: str | Path) -> Path:
    """``~`` means home wherever a path is given, as it does for the readers."""
    return Path(path).expanduser()


def is_run(folder: str | Path) -> bool:
    return (as_path(folder) / MANIFEST).is_file()


def input_files(data: Data) -> list[object]:
    """DATA and the tables that come with it, which no output may replace."""
    options = data.options.values() if isinstance(data, MarketSource) else ()
    tables = (each.values() if isinstance(each, dict) else [each] for each in options)
    return [data, *(path for paths in tables for path in paths if isinstance(path, Path))]


def open_run(run: RunSource, data: Data, model: Model) -> tuple["Fitted", Market]:
    """A run, and ``data`` with the columns that its models take."""
    with importing_models(run) as header:
        market = open_market(data, run, header.own_columns)
    return as_run(run, model, data), market


@contextmanager
def importing_models(run: RunSource) -> Iterator[RunHeader]:
    """Yield the run's header, and import torch meanwhile: a market takes as long to read."""
    header = RunHeader.read(as_path(run)) if isinstance(run, str | Path) else run.manifest
    with ThreadPoolExecutor(1) as pool:
        loaded = pool.submit(importlib.import_module, "pyg_stock.inference.run")
        yield header
        loaded.result()


def as_run(run: RunSource, model: Model, data: Data | None = None) -> "Fitted":
    """The run, with the functions that ``--feature`` names among the options of ``data``."""
    from pyg_stock.inference.run import load_run

    fitted = load_run(run, model) if isinstance(run, str | Path) else run
    flags = data.options.get("feature") if isinstance(data, MarketSource) else None
    return fitted.using(split_features(flags)[1])


def open_scores(scores: Scores, **given: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table, and what is ``given``, over a run's own lag, price and universe."""
    label: dict[str, Any] = {}
    if isinstance(scores, Blend):
        scores, label = scores.scores, dict(scores.label)
    elif header := run_header(scores):
        label = header.settings.model_dump(include=set(Label.model_fields))
        if isinstance(scores, str | Path):
            header.read_file(as_path(scores), SCORES)
        else:
            scores = scores.scores
    elif is_record(scores):
        rows, runs = LiveRecord.at(cast(Path, scores)).read()
        scores, label = scores_of(rows), runs[rows["run"].iloc[-1]].label
    label |= {name: value for name, value in given.items() if value is not None}
    return read_scores(scores), label


def open_market(data: Data, run: "Scores | None" = None, feature: Iterable[str] = ()) -> Market:
    """Read ``data`` as the data of ``run`` was read, but for the options that come with it.

    Args:
        feature: Further columns to read as features.
    """
    return data if isinstance(data, Market) else read_like(read_market, data, run, feature)


def read_like(
    read: Callable[..., Read], data: Data, run: "Scores | None", feature: Iterable[str]
) -> Read:
    """:func:`open_market` with another reader, which takes the keywords of ``read_market``."""
    source, given = (data.path, data.options) if isinstance(data, MarketSource) else (data, {})
    header = run_header(run)
    trained = header.settings.feature if header else ()
    # Built-in features and functions are no columns.
    flags = [IfPresent(n) if n in trained else n for n in split_features(given.get("feature"))[0]]
    given = {name: value for name, value in given.items() if name != "feature"}
    if names := list(dict.fromkeys([*feature, *flags])):
        given["feature"] = names
    kept, own = (header.reading, header.own_columns) if header else ({}, [])
    options = combined_options(kept, given)
    try:
        return read(source, **options)
    except UserError as error:
        misfit = error
    if options != given:
        try:
            found = read(source, **given)
        except UserError as error:
            if str(error) != str(misfit):
                misfit = UserError(f"{misfit} (The run was trained with {_spell(kept)}.)")
        else:
            warnings.warn(
                f"The run was trained with {_spell(kept)}, which does not fit the data, so that "
                "was read without. Check with pyg-stock inspect that its columns mean the same.",
                DataWarning,
                stacklevel=4,
            )
            return found
    if any(f"--feature {name} " in str(misfit) for name in own):
        raise UserError(f"{misfit} (The run was trained with that feature.)")
    raise misfit


def reusable_options(data: Data, run: "Scores | None" = None) -> ReadingOptions:
    """The reading options for a run to remember, with those of the ``run`` that it resumes.

    Side tables are data, not a way to read it. A column given by its number or as ``*`` would fit
    any later file, and misread one of another layout.
    """
    options = data.options if isinstance(data, MarketSource) else {}
    kept = {name: value for name, value in options.items() if name in _REUSABLE}
    columns = options.get("columns", {}).items()
    named = {ours: theirs for ours, theirs in columns if theirs != "*" and not theirs.isdecimal()}
    earlier = header.reading if (header := run_header(run)) else {}
    return cast(
        ReadingOptions, combined_options(earlier, {"columns": named} | kept if named else kept)
    )


def run_header(run: "Scores | None") -> RunHeader | None:
    """None for scores that are not a run's."""
    if isinstance(run, str | Path):
        return RunHeader.read(as_path(run)) if is_run(run) else None
    return (
        None if run is None or isinstance(run, pd.DataFrame | pd.Series | Blend) else run.manifest
    )


def combined_options(kept: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    columns = kept.get("columns", {}) | given.get("columns", {})
    return {**kept, **given} | ({"columns": columns} if columns else {})


def _spell(options: Mapping[str, Any]) -> str:
    """Reading options as a command line has them."""
    words = [f"--column {ours}={theirs}" for ours, theirs in options.get("columns", {}).items()]
    for name, value in options.items():
        if name != "columns":
            values = value if isinstance(value, list) else [value]
            words += [f"--{name.replace('_', '-')} {each}" for each in values]
    return " ".join(words)
