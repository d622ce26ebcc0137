"""The market that ``train`` and ``compare`` fit on: read as asked, and screened for leaks."""

import shlex
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from pyg_stock.data import Market
from pyg_stock.data.functions import Features, Functions, split_features, with_functions
from pyg_stock.data.graph.choice import (
    columns_in_use,
    may_be_ours,
    named_features,
    nearest_features,
    own_names,
)
from pyg_stock.data.reading.options import IfPresent, NoSuchFeatureError, as_names
from pyg_stock.errors import DataWarning, UserError, did_you_mean
from pyg_stock.inference.audit.columns import column_checks
from pyg_stock.inference.audit.functions import function_checks
from pyg_stock.inference.functions import stamp_function, with_run_functions
from pyg_stock.inference.header import RunHeader
from pyg_stock.inference.settings import Settings
from pyg_stock.training.folder import RunsOutput
from pyg_stock.training.plan import plan_folds
from pyg_stock.workflows.inputs import (
    Data,
    open_market,
    options_of,
    reusable_options,
    without_features,
)

Names: TypeAlias = str | Sequence[str]
"""One name, or several."""


def asked_features(data: Data, feature: Features) -> list[str | Functions]:
    """``feature``, with the ``--feature`` options that came with a command's DATA."""
    flags = options_of(data).get("feature", ())
    names, functions = split_features(feature)
    names, functions = split_features([*flags, *names, functions])
    return [*names, functions] if functions else [*names]


def read_and_screen(
    data: Data,
    settings: Settings,
    output: RunsOutput | None,
    resumed: Path | None,
    feature: Features,
    vouch: Names,
) -> Market:
    """Read ``data``, and tell ``output`` what its runs are to remember of that.

    Args:
        resumed: A run that is resumed. Its features, options and vouched columns apply again.
    """
    names, functions = split_features(asked_features(data, feature))
    vouch = as_names(vouch)
    columns = [IfPresent(name) if may_be_ours(name) else name for name in names]
    stamps = {}
    if resumed:
        earlier = RunHeader.read(resumed)
        stamps, vouch = earlier.functions, (*vouch, *earlier.vouched)
        kept = [name for name in settings.feature if name not in (*stamps, *functions)]
        columns += [*earlier.own_columns, *map(IfPresent, kept)]
    market = _read(data, resumed, columns)
    for name in names:
        named_features(market, name, settings.features)
    stamps = stamps | {k: stamp_function(v, own_names(market)) for k, v in functions.items()}
    market = with_run_functions(_with_honest(market, functions), stamps, {})
    vouched = screen_columns(market, settings, vouch)
    if output:
        output.reading = reusable_options(data, resumed)
        output.vouched, output.functions, output.columns = vouched, stamps, {*own_names(market)}
    return market


def _read(data: Data, resumed: Path | None, columns: list[str]) -> Market:
    try:
        return open_market(without_features(data), resumed, columns)
    except NoSuchFeatureError as error:
        hint = nearest_features(error.asked, error.columns)
        if ":" in error.asked:
            hint = f"For a function, the module {error.asked.partition(':')[0]} must be importable."
        raise NoSuchFeatureError(error.asked, error.columns, hint) from None


def _with_honest(market: Market, functions: Functions) -> Market:
    """The market with the functions' values, unless one of them reads the future."""
    for name in functions.keys() & own_names(market):
        raise UserError(f"{name} is both a function and a column of {market.name}. Rename one.")
    market = with_functions(market, functions)
    values = market.features | market.market_features
    for name in (name for name in functions if np.isnan(values[name]).all()):
        raise UserError(
            f"The feature {name} has no value on any day. If it returns a DataFrame, its rows must "
            "be market.dates and its columns market.symbols."
        )
    for check in function_checks(market, functions):
        if check.status == "fail":
            raise UserError(f"{check.check} looks ahead. {check.detail}")
    return market


def screen_columns(
    market: Market, settings: Settings, vouch: Sequence[str], days: range | None = None
) -> tuple[str, ...]:
    """Refuse a column that leaks on the training ``days``. Returns those that are vouched for."""
    columns = [*market.features, *market.exposures, *market.market_features]
    for name in vouch:
        if name.casefold() not in map(str.casefold, columns):
            hint = did_you_mean(name, columns) if columns else f"Add --feature {shlex.quote(name)}."
            raise UserError(f"--vouch names {name!r}, which is not a feature or exposure. {hint}")
    if not columns:
        return ()
    vouched = tuple(name for name in columns if name.casefold() in map(str.casefold, vouch))
    if days is None:
        folds = plan_folds(market, settings)
        days = range(folds[0].train.start, folds[-1].train.stop)
    failed = {}
    for name, check in column_checks(columns_in_use(market, settings.without), settings, days):
        if check.status == "fail" and name not in vouched:
            failed[name] = check
        elif check.status != "pass":
            warnings.warn(f"{check.check}: {check.detail}", DataWarning, stacklevel=2)
    if failed:
        (name, check), *others = failed.items()
        also = f" These fail too: {', '.join(other for other, _ in others)}." if others else ""
        raise UserError(
            f"{check.check} seems to know the future. {check.detail} Leave it out, or give "
            f"--vouch {shlex.quote(name)} if you are sure that it does not.{also}"
        )
    return vouched
