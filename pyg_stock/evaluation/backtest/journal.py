"""The record of one portfolio's orders."""

import numpy as np
import pandas as pd

from pyg_stock.evaluation.backtest.exchange import Exchange, Refusal


class Purpose:
    """Why an order is placed."""

    WORDS = ("entry", "exit", "rebalance", "delisted")
    ENTRY, EXIT, REBALANCE, DELISTED = range(len(WORDS))


class Journal:
    """Collects the orders and, at each close, the stocks held and the value that is stuck."""

    def __init__(self, exchange: Exchange, tranches: int) -> None:
        self.exchange = exchange
        self.tranches = tranches
        self.entries: list[np.ndarray] = []
        self.holdings: list[int] = []
        self.stuck: list[float] = []

    def add(
        self,
        day: int,
        book: np.ndarray | int,
        stock: np.ndarray,
        buys: np.ndarray | float,
        purpose: np.ndarray | float,
        refusal: np.ndarray | float,
        units: np.ndarray | float = 0.0,
        price: np.ndarray | float = np.nan,
        fee: np.ndarray | float = 0.0,
    ) -> None:
        """Record orders. ``units`` are those filled, and ``price`` is adjusted."""
        columns = (day, book, stock, buys, purpose, refusal, units, price, fee)
        entry = np.empty((len(columns), len(stock)))
        for row, values in enumerate(columns):
            entry[row] = values
        self.entries.append(entry)

    def to_frame(self) -> pd.DataFrame:
        """One row an order, in the order in which they were placed."""
        table = np.concatenate([np.empty((9, 0)), *self.entries], axis=1)
        day, book, stock, buys, purpose, refusal = table[:6].astype(int)
        units, price, fee = np.abs(table[6:])
        factor = self.exchange.factor[day, stock]
        refused = refusal != Refusal.NONE
        status = np.select([refused, purpose == Purpose.DELISTED], [1, 2], 0)
        reason = np.where(refused, len(Purpose.WORDS) + refusal, purpose)
        return pd.DataFrame(
            {
                "date": self.exchange.dates[day],
                "symbol": self.exchange.symbols[stock],
                "side": _words(
                    ["sell", "buy", "short", "cover"], 2 * (book >= self.tranches) + buys
                ),
                "status": _words(["filled", "refused", "written off"], status),
                "reason": _words([*Purpose.WORDS, *Refusal.WORDS], reason),
                "shares": units * factor,
                # Prices are stored as float32, so later digits would be noise.
                "price": np.where(
                    refusal == Refusal.SUSPENDED, np.nan, _significant(price / factor)
                ),
                "value": np.where(refused, 0.0, units * price),
                "fee": fee,
                "tranche": book % self.tranches,
            }
        )


def _words(words: list[str], codes: np.ndarray) -> pd.Index:
    return pd.Index(words).take(codes)


def _significant(prices: np.ndarray) -> np.ndarray:
    scale = 10.0 ** (5 - np.floor(np.log10(prices, out=np.zeros_like(prices), where=prices > 0)))
    return np.rint(prices * scale) / scale
