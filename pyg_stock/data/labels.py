"""Forward returns: the one definition that training and evaluation share."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pyg_stock.data.calendar import holes
from pyg_stock.data.delisting import delistings, min_silence
from pyg_stock.data.market import Market, forward_fill
from pyg_stock.errors import UserError


def forward_returns(
    market: Market,
    horizons: Sequence[int],
    lag: int = 1,
    price: str | None = None,
    *,
    recovery: float | None = None,
    known_by: Iterable[int] = (),
) -> Iterator[np.ndarray]:
    """Yield ``price[t + lag + h] / price[t + lag] - 1`` as ``[days, stocks]`` for each horizon.

    The returns are adjusted for splits and dividends, and are not clipped. A return is NaN unless
    the stock trades on the signal day ``t`` and on the entry day, and the data reaches the exit day
    without a gap of weeks. A stock that does not trade on the exit day is worth its last close, or
    what :func:`delistings` says it pays if it never trades again. Indices and funds get NaN.

    Args:
        lag: The days from the signal to the trade. With 0, the price must be the close.
        price: ``"vwap"``, ``"open"`` or ``"close"``. The default is the VWAP if there is one.
        recovery: As for :func:`delistings`.
        known_by: Rows after which nothing may be used, such as the last row of each period. Only
            later days show whether a stock was delisted or suspended, so a label that ends by one
            of these rows is computed as if the data ended there.
    """
    if lag < 0 or min(horizons) < 1:
        raise UserError(
            f"Give a lag from 0 and horizons from 1 upwards, not {lag} and {list(horizons)}."
        )
    traded = market.traded & market.is_stock
    exit_ = exit_prices(market, lag, price, recovery=recovery, known_by=known_by)
    entry = np.where(traded[: max(len(traded) - lag, 0)] & traded[lag:], exit_[lag:], np.nan)
    after_holes = np.flatnonzero(holes(market.dates))
    for horizon in horizons:
        returns = np.empty(market.shape, dtype=np.float32)
        span = lag + horizon
        days = max(market.shape[0] - span, 0)
        known, returns[days:] = returns[:days], np.nan
        np.divide(exit_[span:], entry[:days], out=known)
        known -= 1
        for row in after_holes:
            known[max(row - span, 0) : row] = np.nan
        yield returns


def exit_prices(
    market: Market,
    lag: int = 1,
    price: str | None = None,
    *,
    recovery: float | None = None,
    known_by: Iterable[int] = (),
) -> np.ndarray:
    """The adjusted prices of :func:`forward_returns`, also on the days without a trade."""
    marks = forward_fill(np.where(market.traded, market.adjusted(), np.nan))
    np.copyto(marks, market.adjusted(label_price(market, lag, price)), where=market.traded)
    days = market.shape[0]
    cuts = np.unique(np.minimum([*known_by, days - 1], days - 1))
    knows = cuts[cuts.searchsorted(np.arange(days))]
    # A return that is stated late takes the place of the judgement that stood until then.
    for wait in [min_silence(market), *([days] if market.delisting_returns else [])]:
        gone = delistings(market, recovery, wait)
        closes = market.close[gone.last, gone.stock]
        if market.adj_factor is not None:
            closes *= market.adj_factor[gone.last, gone.stock]
        for event in np.flatnonzero((gone.payout != 1) | (gone.kind == "stated")):
            rows = np.arange(gone.last[event] + 1, gone.resumes[event])
            settled = (gone.day[event] <= knows[rows]) & (knows[rows] < gone.resumes[event])
            marks[rows[settled], gone.stock[event]] = closes[event] * gone.payout[event]
    return marks


def label_price(market: Market, lag: int, price: str | None = None) -> str:
    """The price to trade at: ``price``, or by default the VWAP (the close at lag 0)."""
    if lag == 0 and price not in (None, "close"):
        raise UserError(
            f"With a lag of 0, the day's {price} is already past when the score is made, so "
            "trading at it would leak the future. Use the close, or a lag of 1."
        )
    return price or ("close" if lag == 0 else market.default_price)


def fits_a_trade(days: int, lag: int, horizons: Iterable[int]) -> bool:
    """Whether so many days hold a signal and the end of the shortest trade on it."""
    return days > max(lag, 1) + min(horizons)
