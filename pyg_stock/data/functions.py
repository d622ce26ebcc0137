"""Features that the user gives as functions of the market."""

import importlib
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyg_stock.data.market import Market
from pyg_stock.errors import UserError

FeatureFunction: TypeAlias = Callable[[Market], Any]
"""Gives ``[days, stocks]``, or ``[days]`` for the whole market: an array, or labelled by pandas."""
Functions: TypeAlias = Mapping[str, FeatureFunction]
Features: TypeAlias = (
    str | FeatureFunction | Functions | Iterable[str | FeatureFunction | Functions] | None
)
"""Names, patterns, ``module:function``, functions, or functions by name; one or several."""


def split_features(features: Features) -> tuple[list[str], dict[str, FeatureFunction]]:
    """The names and patterns among ``features``, and the functions by name."""
    single = isinstance(features, str | Mapping) or not isinstance(features, Iterable | None)
    names: list[str] = []
    functions: dict[str, FeatureFunction] = {}
    each: Any
    for each in [features] if single else features or ():  # type: ignore[union-attr]
        each = _imported(each) if isinstance(each, str) else each
        if isinstance(each, str):
            names.append(each)
            continue
        named = each if isinstance(each, Mapping) else {getattr(each, "__name__", "<"): each}
        for name, function in named.items():
            if not callable(function):
                raise UserError(
                    "A feature must be a name or a function of the market, not a "
                    f"{type(function).__name__}. To use a table, pass it as read_market(..., "
                    "features=table)."
                )
            if name.startswith("<"):
                raise UserError('A feature needs a name. Give it as feature={"NAME": function}.')
            if functions.setdefault(name, function) is not function:
                raise UserError(f"Two features are functions called {name!r}. Rename one.")
    return list(dict.fromkeys(names)), functions


def without_columns(market: Market, names: Iterable[str]) -> Market:
    """The market without those of its own features."""
    gone = set(names)
    kept: dict[str, Any] = {
        group: {name: values for name, values in getattr(market, group).items() if name not in gone}
        for group in ("features", "market_features")
    }
    return replace(market, **kept) if gone else market


def with_functions(market: Market, functions: Functions) -> Market:
    """The market with each function's values as a feature, in the place of any of its name."""
    if not functions:
        return market
    market = without_columns(market, functions)
    found = {name: function_values(name, each, market) for name, each in functions.items()}
    return replace(
        market,
        features=market.features | {k: v for k, v in found.items() if v.ndim == 2},
        market_features=market.market_features | {k: v for k, v in found.items() if v.ndim == 1},
    )


def function_values(name: str, function: FeatureFunction, market: Market) -> np.ndarray:
    """The function's result as float32, with NaN for all that is not finite."""
    with np.errstate(all="ignore"):
        # Read-only views, so that a slip such as `close /= x` cannot change the labels.
        wide = {key: _frozen(values) for key, values in market.market_features.items()}
        values = function(market.map(_frozen, market_features=wide, labels={}))
        if isinstance(values, pd.Series | pd.DataFrame):
            values = _aligned(values, market)
        try:
            values = np.array(values, dtype=np.float32, order="C")
        except (TypeError, ValueError) as error:
            raise UserError(f"The feature {name} must return numbers: {error}.") from error
    if values.shape not in (market.shape, market.shape[:1]):
        raise UserError(
            f"The feature {name} gave the shape {list(values.shape)} for a market of "
            f"{list(market.shape)}. It must return [days, stocks] or [days] for whatever market "
            "it is given, which may have fewer days and stocks than yours."
        )
    values[np.isinf(values)] = np.nan
    return values


def _aligned(table: pd.Series | pd.DataFrame, market: Market) -> pd.Series | pd.DataFrame:
    """Dates and symbols are matched where the table has them; other labels count by position."""
    if table.ndim == 1 and table.index.nlevels == 2:
        table = table.unstack()
    if isinstance(table.index, pd.DatetimeIndex):
        table = table.reindex(market.dates)
    if isinstance(table, pd.DataFrame) and not isinstance(table.columns, pd.RangeIndex):
        table = table.reindex(columns=market.symbols)
    return table


def _frozen(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view


def search_working_folder() -> None:
    """An installed command, unlike a script, does not look for modules in the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _imported(text: str) -> Any:
    """The function ``module:name``, or else the text, which may be a column's name."""
    match = re.fullmatch(r"(?!missing:)([A-Za-z_][\w.]*):([A-Za-z_]\w*)", text)
    if not match:
        return text
    module, attribute = match[1].removesuffix(".py"), match[2]
    search_working_folder()
    root = module.partition(".")[0]
    if root not in sys.modules and find_spec(root) is None:
        return text
    try:
        return {attribute: getattr(importlib.import_module(module), attribute)}
    except (ImportError, AttributeError) as error:
        raise UserError(f"Cannot import the feature {text}: {error}.") from error
