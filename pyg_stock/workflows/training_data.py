"""The market that ``train`` and ``compare`` fit on: read as asked, and screened for leaks."""

import shlex
import warnings
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeAlias

from pyg_stock.data import Market
from pyg_stock.errors import DataWarning, UserError, did_you_mean
from pyg_stock.inference.audit.columns import column_checks
from pyg_stock.inference.header import RunHeader
from pyg_stock.inference.settings import Settings
from pyg_stock.training.folder import RunsOutput
from pyg_stock.training.plan import plan_folds
from pyg_stock.workflows.inputs import Data, open_market, reusable_options

Names: TypeAlias = str | Sequence[str]
"""One name, or several."""


def read_and_screen(
    data: Data,
    settings: Settings,
    output: RunsOutput,
    resumed: Path | None,
    feature: Names,
    vouch: Names,
) -> Market:
    """Read ``data``, and tell ``output`` what its runs are to remember of that.

    Args:
        resumed: A run that is kept. Its features, options and vouched columns hold again.
    """
    feature, vouch = ([each] if isinstance(each, str) else [*each] for each in (feature, vouch))
    if isinstance(data, Market):
        _require_features(data, feature)
    if resumed:
        earlier = RunHeader.read(resumed)
        feature, vouch = [*feature, *earlier.own_columns], [*vouch, *earlier.vouched]
    market = open_market(data, resumed, feature)
    output.reading = reusable_options(data, resumed)
    output.vouched = screen_columns(market, settings, vouch)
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
    for name, check in column_checks(market, settings, days):
        if check.status == "fail" and name not in vouched:
            failed[name] = check
        elif check.status != "pass":
            warnings.warn(f"{check.check}: {check.detail}", DataWarning, stacklevel=2)
    if failed:
        (name, check), *others = failed.items()
        also = f" These fail too: {', '.join(other for other, _ in others)}." if others else ""
        raise UserError(
            f"{check.check} seems to know the future. {check.detail} Leave it out, or give "
            f"--vouch {shlex.quote(name)} if you are sure of it.{also}"
        )
    return vouched


def _require_features(market: Market, patterns: Sequence[str]) -> None:
    """A market that has been read has all the features that it can have."""
    names = [name.casefold() for name in (*market.features, *market.market_features)]
    for pattern in patterns:
        if not any(n == pattern.casefold() or fnmatchcase(n, pattern.casefold()) for n in names):
            raise UserError(
                f"{market.name} has no feature {pattern!r}. Ask for it when the market is read: "
                "read_market(..., feature=[...])."
            )
