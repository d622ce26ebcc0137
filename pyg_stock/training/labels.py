"""Training on another label than returns, and making sure that the purge covers it."""

import warnings
from collections.abc import Sequence

import numpy as np

from pyg_stock.data import Market
from pyg_stock.data.graph import Panel
from pyg_stock.data.market import scorable
from pyg_stock.data.reading.label_table import named_horizon
from pyg_stock.data.splits import Fold
from pyg_stock.errors import DataWarning, UserError
from pyg_stock.evaluation.labels import (
    RETURN,
    LabelSource,
    holding_label,
    holds_label,
    label_values,
    own_label,
)
from pyg_stock.inference.audit.columns import foresight_of
from pyg_stock.inference.settings import Settings

LEAST_COVERAGE = 0.5


def checked_label(
    market: Market, settings: Settings, folds: Sequence[Fold], source: LabelSource | None = None
) -> Market:
    """The market with the user's own label, if that fits it and looks no farther than it says."""
    label, reach = settings.label, settings.label_reach
    if holds_label(market, label, settings.horizons):
        return market
    found = own_label(market, label, settings.horizons, source)
    train, stated = folds[0].train, "--label-days" if settings.label_days is not None else "default"
    for column, values in dict(found.values()).items():
        what = f"The column {column} of the label {label}"
        _check_coverage(market, settings, folds, values, what)
        # Once its last day has passed a label is history, and must pass for an honest feature.
        past = np.full_like(values, np.nan)
        past[reach:] = values[:-reach]
        cause = foresight_of(past, market, range(train.start + reach, train.stop + reach))
        if settings.label_days is None and settings.lag + (named_horizon(column) or 0) > reach:
            cause = "Its name says so"
        if cause:
            raise UserError(
                f"{what} looks farther than the {reach} days that are purged by {stated}. {cause}. "
                "Give --label-days N: the trading days from the signal day to the last it reads."
            )
    if settings.label_days is None:
        warnings.warn(
            f"The label is assumed to look {reach} trading days ahead, so that many days are left "
            "out between the periods. Give the true number with --label-days N.",
            DataWarning,
            stacklevel=2,
        )
    return holding_label(market, label, found)


def labelled(panel: Panel, market: Market, settings: Settings, folds: Sequence[Fold]) -> Panel:
    """The panel with the settings' label as its targets."""
    if settings.label == RETURN:
        return panel
    each = label_values(
        checked_label(market, settings, folds),
        *(settings.label, settings.horizons, settings.lag, settings.price, settings.universe),
        known_by=[row for fold in folds for row in fold.known_by],
    )
    columns = market.symbols.get_indexer(panel.symbols)
    return panel.with_targets(values[:, columns] for values in each)


def _check_coverage(
    market: Market, settings: Settings, folds: Sequence[Fold], values: np.ndarray, what: str
) -> None:
    nodes = scorable(market, settings.universe)
    values = np.where(nodes & np.isfinite(values), values, np.nan)
    varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    for fold in folds:
        for name, days in (("training", fold.train), ("validation", fold.valid)):
            if not varies[days.start : days.stop].any():
                raise UserError(
                    f"{what} is the same for all stocks on each day of the {name} period, "
                    f"{market.dates[days[0]]:%Y-%m-%d} to {market.dates[days[-1]]:%Y-%m-%d}. "
                    "Give it values there, or choose other days with --train and --valid."
                )
    rows = slice(folds[0].train.start, folds[-1].train.stop)
    if (share := np.isfinite(values[rows]).sum() / nodes[rows].sum()) < LEAST_COVERAGE:
        message = f"{what} covers only {share:.0%} of the training stock-days."
        warnings.warn(message, DataWarning, stacklevel=2)
