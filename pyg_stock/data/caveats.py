"""What anyone who reads a result should know about the market behind it."""

import numpy as np
import pandas as pd

from pyg_stock.data.calendar import holes
from pyg_stock.data.findings import Example, Log
from pyg_stock.data.market import Market, forward_fill

SPLIT_RATIOS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50, 100])
SPLIT_GAP_DAYS = 14
"""After a longer suspension, a huge move is more likely real than a split."""
SIMULATED = "This market is simulated: its results say nothing about real markets."
SURVIVORS_ONLY = (
    "No stock is ever delisted, so the data probably holds survivors only. That makes returns "
    "look better than they were."
)
NO_FACTOR = "There is no adjustment factor, so the prices are taken to be adjusted already."
HOLES = (
    "The data lacks weeks or months of trading days. No label or IC is computed across such a gap."
)
UNDATED_INDUSTRIES = (
    "The industries are one undated snapshot, so early days use a classification that was made "
    "later."
)


def market_caveats(market: Market) -> list[str]:
    """Sentences on the data that readers of a result should know, with the market's notes."""
    caveats = []
    if market.simulated:
        caveats.append(SIMULATED)
    elif survivors_only(market):
        caveats.append(SURVIVORS_ONLY)
    if market.industries is None:
        caveats.append("The data has no industries.")
    else:
        if not market.industries.dated:
            caveats.append(UNDATED_INDUSTRIES)
        if count := len(ungrouped(market)):
            caveats.append(f"Some stocks have no industry: {count:,} of {market.shape[1]:,}.")
    if market.indices and not market.indices.dated:
        caveats.append(
            "The index members are one undated list, so early days use members that were chosen "
            "with hindsight."
        )
    if not has_own_factor(market):
        caveats.append(NO_FACTOR)
    caveats += calendar_caveats(market)
    days, stocks = _unadjusted_splits(market)
    if len(days):
        caveats.append(
            f"Moves that look like unadjusted splits are counted as returns. Found {len(days):,}, "
            f"first for {market.symbols[stocks[0]]} on {market.dates[days[0]]:%Y-%m-%d}."
        )
    return [*caveats, *market.notes]


def _unadjusted_splits(market: Market) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of the moves that look like splits, by date."""
    found, last = [np.arange(0)], np.full((1, market.shape[1]), np.nan, np.float32)
    for first in range(0, market.shape[0], 64):  # Small blocks need no new memory.
        close = market.between(*market.dates[first : first + 64][[0, -1]]).adjusted()
        last = forward_fill(np.vstack([last[-1:], close]))
        found.append(np.flatnonzero(looks_like_split(close / last[:-1])) + first * last.shape[1])
    days, stocks = np.divmod(np.concatenate(found), market.shape[1])
    since = market.dates.searchsorted(market.dates[days] - pd.Timedelta(days=SPLIT_GAP_DAYS))
    recent = [market.mask[a:b, at].any() for a, b, at in zip(since, days, stocks, strict=True)]
    return days[recent], stocks[recent]


def warn_of_market(market: Market, log: Log) -> None:
    """Add to an inspection's findings what only the whole market shows."""
    if survivors_only(market):
        log.add("no_delistings", "warning", SURVIVORS_ONLY)
    if not has_own_factor(market):
        log.add("no_adj_factor", "warning", NO_FACTOR)
    gaps = [Example(market.name, value=gap) for gap in missing_stretches(market)]
    log.add("missing_days", "warning", HOLES, len(gaps), gaps)
    count = pd.Series(market.mask.sum(axis=1))
    around = np.minimum(
        *(c.rolling(8, min_periods=1).max().sort_index() for c in (count, count[::-1]))
    )
    partial = market.dates[(count <= 0.8 * around) & (count <= around - 2)]
    message = (
        "On some days many stocks have no bar, as when exchanges keep different holidays. "
        "Those stocks count as suspended then."
    )
    examples = (Example(market.name, date=f"{date:%Y-%m-%d}") for date in partial)
    log.add("partial_days", "warning", message, len(partial), examples)
    if market.industries is None:
        message = "There are no industries, so training groups the stocks by their correlations."
        log.add("no_industries", "warning", message)
        return
    alone = market.symbols[ungrouped(market)]
    examples = (Example(market.name, symbol=symbol) for symbol in alone)
    log.add("no_group", "warning", "Some stocks are in no industry.", len(alone), examples)
    if not market.industries.dated:
        log.add("undated_industries", "warning", UNDATED_INDUSTRIES)


def has_own_factor(market: Market) -> bool:
    """Whether the data gave an adjustment factor, and not only breaks that were put into one."""
    if market.adj_factor is None or market.repairs is None:
        return market.adj_factor is not None
    changes = np.count_nonzero(abs(np.diff(forward_fill(market.adj_factor), axis=0)) > 0)
    return bool(changes != len(market.repairs) or not market.repairs.value.all())


def calendar_caveats(market: Market) -> list[str]:
    gaps = missing_stretches(market)
    return [f"{HOLES} Found {len(gaps):,}, first {gaps[0]}."] if gaps else []


def missing_stretches(market: Market) -> list[str]:
    """The gaps in the calendar that no holiday explains, in words."""
    return [
        f"between {market.dates[row - 1]:%Y-%m-%d} and {market.dates[row]:%Y-%m-%d}"
        for row in np.flatnonzero(holes(market.dates))
    ]


def looks_like_split(ratio: np.ndarray) -> np.ndarray:
    """Where the ratio of a close to the one before is near that of a common split."""
    large = (ratio < 0.68) | (ratio > 1.85)
    size = np.abs(np.log(ratio[large]))
    whole = np.abs(size[:, None] - np.log(SPLIT_RATIOS)).min(axis=1) < 0.08
    # A fall by a third is often real, so three for two has to fit closely.
    large[large] = whole | (np.abs(size - np.log(1.5)) < 0.015)
    return large


def survivors_only(market: Market) -> bool:
    """Whether every stock of several still trades in the last month of the data."""
    return market.shape[1] > 1 and bool(market.mask[-20:].any(axis=0).all())


def ungrouped(market: Market) -> np.ndarray:
    """The columns of the stocks that are in no industry on any day."""
    columns = np.arange(market.shape[1])
    if market.industries is None:
        return columns
    first, stop = market.industries.rows(market.dates)
    return np.setdiff1d(columns, market.industries.stock[first < stop])
