"""Several tables of scores on one market: the stock-days that they share."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from pyg_stock.data import Market
from pyg_stock.errors import DataWarning, UserError, plural
from pyg_stock.evaluation.scores import ScorePanel


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which of the tables an error or a warning of the block is about."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            yield
    except UserError as error:
        raise UserError(f"{name}: {error}") from error
    for each in caught:
        message = f"{name}: {each.message}" if each.category is DataWarning else each.message
        warnings.warn(message, each.category, stacklevel=3)


def scored(panel: ScorePanel, market: Market) -> np.ndarray:
    """``[days, stocks]`` of the market: who has any score."""
    cells = np.zeros(market.shape, dtype=bool)
    cells[panel.rows] = np.logical_or.reduce([~np.isnan(v) for v in panel.values.values()])
    return cells


def out_of_sample(panel: ScorePanel, market: Market) -> np.ndarray:
    """As :func:`scored`, without the days that the scores' model learned from."""
    cells = scored(panel, market)
    cells[list(panel.in_sample_rows)] = False
    if not cells.any():
        raise UserError(
            "All of its scores are in-sample: their model learned from those days. Give scores of "
            "later days."
        )
    return cells


def common_days(days: Mapping[str, np.ndarray], market: Market) -> np.ndarray:
    """Of each table's scored days, as a mask over the market's, those that all have."""
    if (common := np.logical_and.reduce(list(days.values()))).any():
        return common
    spans = (
        f"{name} has {plural(len(dates), 'day')} from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}"
        for name, dates in ((name, market.dates[own]) for name, own in days.items())
    )
    raise UserError(f"The scores have no day in common: {'; '.join(spans)}.")


def common_cells(
    cells: Iterable[tuple[str, np.ndarray]], market: Market, within: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """The stock-days ``within`` that all the named masks have, and a note on the rest."""
    common, days, counts = np.ones(market.shape, dtype=bool), {}, {}
    for name, own in cells:
        if not (own := own & within).any():
            raise UserError(f"{name} has no score within the universe and the test period.")
        common &= own
        days[name], counts[name] = own.any(axis=1), np.count_nonzero(own)
    common_days(days, market)
    if common.sum(axis=1).max() < 2:
        raise UserError(
            f"{' and '.join(days)} have days in common, but never two stocks on the same day. "
            "Check that they score the same universe."
        )
    kept, largest = np.count_nonzero(common), max(counts, key=counts.__getitem__)
    if kept == counts[largest]:
        return common, []
    return common, [
        f"All candidates are evaluated on the {kept:,} stock-days that they share. {largest} has "
        f"{counts[largest]:,}, so its figures here differ from those in its own report."
    ]
