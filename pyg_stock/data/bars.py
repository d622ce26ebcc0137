"""Bars as rows: the form between files and a market, in which the checks are made."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pyg_stock.data.findings import Example
from pyg_stock.data.limits import require_memory, require_within

FEATURE = "feature "
"""Precedes a feature's name among the values, so that it may be named like a field."""


@dataclass(frozen=True, eq=False)
class Bars:
    """Rows of values by stock and day, each of which knows where it was read.

    Attributes:
        symbols: The stocks' symbols, sorted.
        stock: For each row, its position in ``symbols``.
        day: For each row, the days since 1970.
        values: A float array for each field and feature.
        files: The names of the files.
        file, row: For each row, its position in ``files`` and its row there.
    """

    symbols: pd.Index
    stock: np.ndarray
    day: np.ndarray
    values: dict[str, np.ndarray]
    files: list[str]
    file: np.ndarray
    row: np.ndarray

    def __len__(self) -> int:
        return len(self.day)

    def take(self, rows: np.ndarray) -> Self:
        """The chosen rows. This object gives up its values, so that they are never held twice."""
        values = {name: self.values.pop(name)[rows] for name in list(self.values)}
        keys = {name: getattr(self, name)[rows] for name in ("stock", "day", "file", "row")}
        return replace(self, values=values, **keys)

    def drop(self, unwanted: np.ndarray) -> Self:
        return self.take(~unwanted) if unwanted.any() else self

    def starts(self) -> np.ndarray:
        """In rows sorted by stock and day, which row is its stock's first."""
        return np.concatenate([[True], self.stock[1:] != self.stock[:-1]])[: len(self)]

    def example(self, row: int | np.integer, *fields: str) -> Example:
        shown = ", ".join(
            f"{name} {self.values[name][row]:.7g}" for name in fields if name in self.values
        )
        date = str(np.datetime64(int(self.day[row]), "D"))
        file, symbol = self.files[self.file[row]], self.symbols[self.stock[row]]
        return Example(file, int(self.row[row]) or None, symbol, date, shown)

    def found(self, where: np.ndarray, *fields: str) -> tuple[int, Iterator[Example]]:
        """The count of the rows that ``where`` marks, and examples that show ``fields``."""
        rows = np.flatnonzero(where)
        return len(rows), (self.example(row, *fields) for row in rows)

    def to_frame(self) -> pd.DataFrame:
        keys = {"date": as_dates(self.day), "symbol": self.symbols.take(self.stock)}
        values = {name.removeprefix(FEATURE): column for name, column in self.values.items()}
        return pd.DataFrame(keys | values, copy=False)

    def to_panels(self, what: str) -> tuple[pd.DatetimeIndex, pd.Index, dict[str, np.ndarray]]:
        """The dates, the symbols and a float32 ``[days, stocks]`` array for each of the values."""
        days, day = compact(self.day)
        stocks, stock = compact(self.stock)
        require_within(len(days), "days", what)
        require_memory(
            4 * len(days) * len(stocks) * (len(self.values) + 3),
            f"{what}, with {len(stocks):,} stocks over {len(days):,} days,",
        )
        # Gathering through one index is several times faster than scattering each field.
        source = np.full((len(days), len(stocks)), len(self), dtype=np.intp)
        source[day, stock] = np.arange(len(self))
        panels = {}
        padded = np.full(len(self) + 1, np.nan, dtype=np.float32)
        for name in list(self.values):
            padded[:-1] = self.values.pop(name)
            padded[np.isnan(padded)] = np.nan  # NaNs differ in their bits, and so would a hash.
            panels[name] = padded.take(source, mode="clip")
        return as_dates(days), self.symbols[stocks], panels


def compact(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct integers, and each one's rank among them, without sorting."""
    least = values.min()
    offset = np.subtract(values, least, dtype=np.intp)
    seen = np.zeros(int(offset.max()) + 1, dtype=bool)
    seen[offset] = True
    return np.flatnonzero(seen) + least, (seen.cumsum(dtype=np.int32) - 1)[offset]


def as_dates(days: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex((days.astype(np.int64) * (86_400 * 10**9)).view("datetime64[ns]"))


def weekday(days: np.ndarray) -> np.ndarray:
    """Monday is 0 and Sunday is 6."""
    return (days + 3) % 7
