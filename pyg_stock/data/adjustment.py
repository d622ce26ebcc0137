"""The adjustment factor of sorted bars. A row's factor depends on no later day."""

import numpy as np
import pandas as pd

from pyg_stock.data.bars import Bars, compact
from pyg_stock.data.caveats import looks_like_split
from pyg_stock.data.findings import Log

LARGE_STEP = 0.15
"""A factor that changes by more, in logs, marks a split rather than a dividend."""


def complete_factor(bars: Bars, log: Log) -> Bars:
    """Give every bar a factor if any has one, and leave out those for which that is a guess."""
    derived = _derived_factor(bars)
    unsafe = _fill_factor(bars, log)
    if derived is not None:
        bars.values["adj_factor"] = derived * bars.values.get("adj_factor", 1)
    return bars.drop(unsafe)


def _derived_factor(bars: Bars) -> np.ndarray | None:
    """The factor that ``ex_rights_price`` shows, up to each stock's first factor of its own.

    China's exchanges quote each day's previous close net of dividends and bonus shares. In prices
    that are adjusted already, it differs from the last close on no day, or on every day.
    """
    if (reference := bars.values.pop("ex_rights_price", None)) is None or not len(bars):
        return None
    close = bars.values["close"]
    last = np.roll(close, 1)
    # Adjusted prices are rounded to a cent, so that much means nothing.
    differs = abs(last - reference) > np.maximum(0.011, 0.001 * last)
    differs &= (reference > 0) & ~bars.starts()
    rows = np.flatnonzero(differs & ~np.roll(differs, 1))
    if "adj_factor" in bars.values:
        given = pd.Series(bars.values["adj_factor"]).groupby(bars.stock).ffill()
        rows = rows[given.isna().to_numpy()[rows]]
    step = np.log(last[rows].astype(float) / reference[rows])
    move = np.log(close[rows] / last[rows])
    split = (abs(step) > LARGE_STEP) & (abs(move + step) < abs(move) + 0.1)
    dividend = (step > 0) & (step <= LARGE_STEP) & _follows(bars, rows, differs)
    if not (split | dividend).any():
        return None
    steps = np.ones(len(bars))
    steps[rows] = np.where(split | dividend, np.exp(step), 1)
    return pd.Series(steps).groupby(bars.stock).cumprod().to_numpy(close.dtype)


def _follows(bars: Bars, rows: np.ndarray, differs: np.ndarray) -> np.ndarray:
    """Whether no bar is missing before each of ``rows``: its return would pass for a dividend."""
    before, today = (bars.day[at].astype("datetime64[D]") for at in (rows - 1, rows))
    day = compact(bars.day)[1]
    # After a holiday few stocks differ from their last close; after a missing day, most do.
    few = 2 * np.bincount(day, differs) < np.bincount(day)
    holiday = (day[rows] == day[rows - 1] + 1) & few[day[rows]]
    return (np.busday_count(before, today) <= 1) | holiday


def _fill_factor(bars: Bars, log: Log) -> np.ndarray:
    """Give every bar an adjustment factor; return the bars for which that is a guess too far."""
    factor = bars.values.get("adj_factor")
    if factor is None or not (missing := np.isnan(factor)).any():
        return np.zeros(len(bars), dtype=bool)
    message = "Bars without an adjustment factor take their stock's last one, or else 1."
    log.add("missing_adj_factor", "masked", message, *bars.found(missing))
    stocks = pd.Series(factor).groupby(bars.stock)
    filled = stocks.ffill().to_numpy()
    unknown = np.isnan(filled)
    # Where a stock's factors start late, they go on from the 1 that its earlier bars took.
    late = np.isin(bars.stock, bars.stock[unknown])
    factor[:] = np.where(unknown, 1, filled / np.where(late, stocks.transform("first"), 1))
    last_close = pd.Series(np.where(missing, np.nan, bars.values["close"]))
    last_close = last_close.groupby(bars.stock).ffill().to_numpy()
    gap = missing & ~np.roll(missing, 1)
    split = gap & looks_like_split(bars.values["close"] / last_close)
    unsafe = missing & np.isin(gap.cumsum(), gap.cumsum()[split]) & ~unknown
    message = "Bars that seem to follow a split but have no adjustment factor are left out."
    log.add("split_without_factor", "masked", message, *bars.found(unsafe, "close"))
    return unsafe


def check_factor(bars: Bars, log: Log, doubtful: bool) -> None:
    """Find a factor that makes jumps instead of removing them; refuse it if its name is vague."""
    if "adj_factor" not in bars.values:
        return
    close, factor = bars.values["close"], bars.values["adj_factor"]
    rows = np.flatnonzero((factor != np.roll(factor, 1)) & ~bars.starts())
    step = np.log(factor[rows] / factor[rows - 1])
    rows, step = rows[abs(step) > LARGE_STEP], step[abs(step) > LARGE_STEP]
    jumps = rows[abs(np.log(close[rows] / close[rows - 1]) + step) > 0.7 * abs(step)]
    if 2 * len(jumps) > len(rows):
        log.add(
            "factor_makes_jumps",
            "refused" if doubtful else "warning",
            "Multiplying by this factor makes the prices jump. If they are already adjusted, "
            "pass --column applied_factor=NAME; if it divides them, --column adj_divisor=NAME.",
            len(jumps),
            (bars.example(row, "close", "adj_factor") for row in jumps),
        )
