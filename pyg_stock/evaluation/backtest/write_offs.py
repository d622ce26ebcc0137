"""When a backtest settles the stocks that vanish, and at what price."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pyg_stock.data.delisting import delistings
from pyg_stock.data.market import Market
from pyg_stock.evaluation.backtest.settings import BacktestSettings


@dataclass(frozen=True, eq=False)
class WriteOffs:
    """The market's delistings on a backtest's days, which count from its first signal.

    Attributes:
        stock, day, resumes, payout: See :class:`~pyg_stock.data.delisting.Delistings`.
        assumed: Whether the payout is a guess, because the data states none.
        final: Whether it stands, because the stock does not trade again within the backtest.
    """

    stock: np.ndarray
    day: np.ndarray
    resumes: np.ndarray
    payout: np.ndarray
    assumed: np.ndarray
    final: np.ndarray

    @classmethod
    def find(cls, market: Market, rows: slice, settings: BacktestSettings) -> Self:
        """Those that touch ``rows``. What has gone for good is settled by the last of them."""
        assert settings.delist_after is not None
        gone = delistings(market, settings.recovery, min(settings.delist_after, market.shape[0]))
        first, last = rows.start + settings.lag, rows.stop - 1
        for_good = (gone.resumes == market.shape[0]) & (gone.last < last)
        day = np.where(for_good, np.minimum(gone.day, last), gone.day).clip(min=first)
        keep = day < np.minimum(gone.resumes, rows.stop)
        timing = gone.stock, day - rows.start, gone.resumes - rows.start
        columns = *timing, gone.payout, gone.kind != "stated", gone.resumes > last
        return cls(*(column[keep] for column in columns))

    def swing(self, events: np.ndarray) -> np.ndarray:
        """``[2, events]``: how the payouts change if the assumed ones are nothing, and all."""
        open_ = self.assumed[events] & self.final[events]
        return (np.array([[0.0], [1.0]]) - self.payout[events]) * open_
