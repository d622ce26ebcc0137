"""A broker's holdings, laid over a market's stocks."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pyg_stock.allocation.marks import latest_quotes
from pyg_stock.data import Market, match_symbols
from pyg_stock.data.profile import last_days
from pyg_stock.data.reading.holdings import is_cash
from pyg_stock.evaluation.backtest.boards import boards

PRICE_GAP = 1.5
"""A broker's price and ours that differ by this factor are not of the same share."""
_HONG_KONG = re.compile(r"0\d{4}|\d+\.HK", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Account:
    """What is held, and the cash.

    Attributes:
        name: What messages call the holdings.
        stocks: By the market's column: ``shares``, ``sellable``, the number of ``rows`` that were
            added up, the broker's ``last_price`` (NaN for none) and the market's latest ``close``.
        unknown: By the broker's symbol, the shares of what the market has no recent price for.
        cash_rows: What the broker calls the rows that were taken for cash.
        dates: The days that the holdings are dated, if any.
    """

    name: str
    cash: float
    stocks: pd.DataFrame
    unknown: dict[str, float]
    cash_rows: list[str]
    dates: pd.DatetimeIndex

    @classmethod
    def of(cls, holdings: pd.DataFrame, cash: float, market: Market, days: int) -> Self:
        """From a table that :func:`~pyg_stock.data.reading.holdings.read_holdings` gave.

        Args:
            days: A stock without a bar in the last so many has no price: a backtest writes it off.
        """
        market = last_days(market, days)
        table = holdings.reindex(columns=["symbol", "shares", "sellable", "last_price", "date"])
        close = latest_quotes(market, slice(-1, None))[0][0].astype(float)
        table["column"] = _columns(table["symbol"], market, ~np.isnan(close))
        # Where a stock has the ticker CASH, a row of it is money only if its numbers look so.
        money = (table["shares"] % 1 > 0) | (table["last_price"] == 1)
        money |= ((table["shares"] - cash).abs() < 1) | (table["column"] < 0)
        money &= table["symbol"].map(is_cash).astype(bool)
        cash_rows = table["symbol"][money].tolist()
        table = table[~money & (table["shares"] != 0)]

        long = table["shares"].clip(lower=0)
        table = table.assign(sellable=table["sellable"].fillna(long).clip(0, long))
        stocks = (
            table[table["column"] >= 0]
            .groupby("column")
            .agg(
                shares=("shares", "sum"),
                sellable=("sellable", "sum"),
                rows=("shares", "size"),
                last_price=("last_price", "max"),
            )
        )
        unknown = table[table["column"] < 0].groupby("symbol")["shares"].sum().to_dict()
        dates = pd.DatetimeIndex(table["date"].dropna().unique()).sort_values()
        name = holdings.attrs.get("path", "The table of holdings")
        return cls(name, cash, stocks.assign(close=close[stocks.index]), unknown, cash_rows, dates)

    @property
    def mispriced(self) -> pd.DataFrame:
        """Those of ``stocks`` whose price at the broker is far from the market's."""
        ratio = self.stocks["last_price"] / self.stocks["close"]
        return self.stocks[(ratio > PRICE_GAP) | ((ratio > 0) & (ratio < 1 / PRICE_GAP))]


def _columns(symbols: pd.Series, market: Market, priced: np.ndarray) -> np.ndarray:
    """Each symbol's column, or -1. A code that a stock shares with an index means the stock."""
    found = np.full(len(symbols), -1)
    for among in (np.flatnonzero(priced), np.flatnonzero(priced & market.is_stock)):
        columns = np.append(among, -1)[match_symbols(symbols, market.symbols[among])]
        found = np.where(found < 0, columns, found)
    # Chinese brokers list Hong Kong's 00700 among the A-shares, where 000700 is another company.
    abroad = symbols.str.fullmatch(_HONG_KONG).to_numpy(bool)
    return np.where(abroad & (boards(market)[found] >= 0), -1, found) if abroad.any() else found
