"""The record of one portfolio: all that moved its shares or its cash."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pyg_stock.evaluation.backtest.exchange import Exchange, Refusal


class Event:
    """What moves shares or money."""

    ORDER, WRITE_OFF, WRITE_BACK, DIVIDEND = range(4)


class Entries(NamedTuple):
    """Rows of a journal. Each field is an array, or one number for all rows.

    Attributes:
        held: The position beforehand, in units of the adjusted price.
        ordered, filled: Units, without a sign. The first is already in whole lots.
        price: Adjusted.
        cash: The money received, before ``fee`` and ``impact``; negative for a buy.
    """

    stock: np.ndarray
    day: np.ndarray | int
    book: np.ndarray | int
    buys: np.ndarray | bool
    event: np.ndarray | int = Event.ORDER
    refusal: np.ndarray | int = Refusal.NONE
    held: np.ndarray | float = 0.0
    ordered: np.ndarray | float = 0.0
    filled: np.ndarray | float = 0.0
    price: np.ndarray | float = np.nan
    cash: np.ndarray | float = 0.0
    fee: np.ndarray | float = 0.0
    impact: np.ndarray | float = 0.0


class Journal:
    """Collects the entries and, at each close, the stocks held and the value that is stuck."""

    def __init__(self, exchange: Exchange, tranches: int = 1) -> None:
        self.exchange = exchange
        self.tranches = tranches
        self.holdings: list[int] = []
        self.stuck: list[float] = []
        self._blocks = [np.empty((len(Entries._fields), 0))]

    def add(self, entries: Entries) -> None:
        block = np.empty((len(entries), len(entries.stock)))
        for row, values in enumerate(entries):
            block[row] = values
        self._blocks.append(block)

    def close_day(self, day: int, stock: np.ndarray, units: np.ndarray, stuck: np.ndarray) -> None:
        """Note the positions at a close. ``stuck`` flags those that could not be sold."""
        self.holdings.append(int(np.count_nonzero(np.bincount(stock[units != 0]))))
        self.stuck.append(float(np.abs(units[stuck]) @ self.exchange.close[day, stock[stuck]]))

    def entries(self) -> pd.DataFrame:
        """All rows, in the order of recording."""
        table = np.concatenate(self._blocks, axis=1)
        whole = Entries._fields.index("held")
        columns = *table[:whole].astype(int), *table[whole:]
        return pd.DataFrame(dict(zip(Entries._fields, columns, strict=True)), copy=False)

    def trades(self) -> pd.DataFrame:
        """One row for each order and each write-off."""
        rows = self.entries()
        # An adjustment too small to place is no order at all, but a missed entry is news.
        unplaced = (rows["event"] == Event.ORDER) & (rows["ordered"] == 0) & (rows["held"] != 0)
        rows = rows[~unplaced & (rows["event"] != Event.DIVIDEND)]
        stock, day, book, buys, event, refusal, held, ordered, filled, price, cash, fee, impact = (
            rows[name].to_numpy() for name in Entries._fields
        )
        sign, factor = 2 * buys - 1, self.exchange.factor[day, stock]
        short = (held < 0) | (held + sign * filled < 0) | ((held == 0) & (buys == 0))
        refusal = np.where((refusal == 0) & (filled < ordered), Refusal.VOLUME_CAP, refusal)
        statuses = {
            "written off": event == Event.WRITE_OFF,
            "written back": event == Event.WRITE_BACK,
            "filled": filled > 0,
            "refused": True,
        }
        reasons = {"delisted": statuses["written off"], "resumed": statuses["written back"]}
        reasons |= {word: refusal == code for code, word in enumerate(Refusal.WORDS) if code}
        reasons |= {"entry": held == 0, "exit": held + sign * ordered == 0, "rebalance": True}
        quoted = np.where(refusal == Refusal.SUSPENDED, np.nan, price / factor)
        return pd.DataFrame(
            {
                "date": self.exchange.dates[day],
                "symbol": self.exchange.symbols[stock],
                "side": pd.Index(["sell", "buy", "short", "cover"]).take(2 * short + buys),
                "status": _first_true(statuses),
                "reason": _first_true(reasons),
                "shares": self.exchange.shares(filled, factor),
                "price": significant(quoted, 6),
                "value": -sign * cash + 0.0,
                "fee": fee + impact,
                "tranche": book % self.tranches,
            }
        )


def _first_true(cases: dict[str, np.ndarray | bool]) -> pd.Index:
    return pd.Index(list(cases)).take(np.select(list(cases.values()), range(len(cases))))


def significant(values: np.ndarray, digits: int) -> np.ndarray:
    """``values`` rounded to so many digits, which sheds the noise of having been float32."""
    size = np.log10(np.abs(values), out=np.zeros_like(values), where=np.abs(values) > 0)
    scale = 10.0 ** (digits - 1 - np.floor(size))
    return np.rint(values * scale) / scale
