"""What the workflows take. Imports no torch."""

import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import pandas as pd

from pyg_stock.data import Market, read_market, read_scores
from pyg_stock.data.functions import split_features
from pyg_stock.data.reading.options import IfPresent
from pyg_stock.errors import DataWarning, UserError
from pyg_stock.evaluation import Blend
from pyg_stock.evaluation.live.record import LiveRecord, is_record, scores_of
from pyg_stock.inference.header import (
    MANIFEST,
    SCORES,
    ReadingOptions,
    RunHeader,
    return_settings,
)

if TYPE_CHECKING:
    from torch import nn

    from pyg_stock.inference.run import Fitted

Read = TypeVar("Read")
_REUSABLE = ReadingOptions.__annotations__.keys() - {"columns"}
_READ_AHEAD_BYTES = 2**28
_FIRST_KERNELS = "pyg_stock.nn._cpu.matmul_kernel"
"""The first kernel that is loaded also sets Numba up, which takes longer than all the others."""


@dataclass(frozen=True)
class MarketSource:
    """A command's DATA with the keywords of ``read_market``, to be read after the quick checks.

    Attributes:
        ahead: The market, from when :func:`read_ahead` has read it until it is asked for.
    """

    path: Path
    options: dict[str, Any]
    ahead: list[Market] = field(default_factory=list, compare=False, repr=False)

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


def options_of(data: Data | None) -> dict[str, Any]:
    """The reading options that came with a command's DATA."""
    return data.options if isinstance(data, MarketSource) else {}


def without_features(data: Data) -> Data:
    """``data`` without its ``--feature`` options."""
    if not isinstance(data, MarketSource):
        return data
    return replace(data, options={k: v for k, v in data.options.items() if k != "feature"})


def input_files(data: Data) -> list[object]:
    """DATA and the tables that come with it, which no output may replace."""
    options = options_of(data).values()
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
    with importing("pyg_stock.inference.predictor", _FIRST_KERNELS):
        yield header


def read_ahead(source: MarketSource, module: str) -> None:
    """Read ``source`` while ``module`` is imported, which is needed to check the options.

    Large data is left for later, so that a mistake in the options is still reported at once. So is
    any error in the data.
    """
    path = as_path(source.path)
    if module in sys.modules or source.options.get("feature"):
        return
    with suppress(UserError, OSError):
        sizes = (file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]))
        if all(total < _READ_AHEAD_BYTES for total in accumulate(sizes)):
            with importing(module, _FIRST_KERNELS):
                source.ahead.append(open_market(source))


@contextmanager
def importing(*modules: str) -> Iterator[None]:
    """Import ``modules`` in another thread while the block runs."""
    interval = sys.getswitchinterval()
    # After each NumPy call the block waits this long for the lock, which an import never gives up.
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(1) as pool:
            imports = pool.map(importlib.import_module, modules)
            yield
            list(imports)
    finally:
        sys.setswitchinterval(interval)


def as_run(run: RunSource, model: Model, data: Data | None = None) -> "Fitted":
    """The run, with the functions that ``--feature`` names among the options of ``data``."""
    from pyg_stock.inference.run import load_run

    fitted = load_run(run, model) if isinstance(run, str | Path) else run
    return fitted.using(split_features(options_of(data).get("feature"))[1])


def open_scores(scores: Scores, **given: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table, with its lag, price and universe: those ``given``, or else the run's own."""
    label: dict[str, Any] = {}
    if isinstance(scores, Blend):
        table, label = scores.scores, dict(scores.label)
    elif header := run_header(scores):
        label = return_settings(header.settings)
        if isinstance(scores, str | Path):
            table = header.read_table(as_path(scores), SCORES)
            table.attrs["path"] = str(as_path(scores) / SCORES)
        else:
            table = scores.scores.copy(deep=False)
    elif is_record(scores):
        rows, runs = LiveRecord.at(cast(Path, scores)).read()
        table, label = read_scores(scores_of(rows)), runs[rows["run"].iloc[-1]].label
    else:
        table = read_scores(scores)
    return table, label | {name: value for name, value in given.items() if value is not None}


def open_market(data: Data, run: "Scores | None" = None, feature: Iterable[str] = ()) -> Market:
    """Read ``data`` as the data of ``run`` was read. Its own options take priority.

    Args:
        feature: Further columns to read as features.
    """
    if isinstance(data, MarketSource) and data.ahead and run is None and not feature:
        return data.ahead.pop()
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
                f"The run was trained with {_spell(kept)}, which does not fit this data, so the "
                "data was read without it. Check the columns with pyg-stock inspect.",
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
    options = options_of(data)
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
