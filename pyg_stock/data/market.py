"""The market: aligned day x stock arrays, and the groups that the stocks belong to."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pyg_stock.data.memberships import Memberships
from pyg_stock.errors import UserError, plural

PRICE_FIELDS = ("open", "high", "low", "close", "vwap")
BAR_FIELDS = (*PRICE_FIELDS, "volume", "adj_factor", "limit_up", "limit_down")
MIN_BARS = 60
"""A stock is scored once it has this many bars, the day's own included."""


@dataclass(frozen=True, eq=False, repr=False)
class Market:
    """Daily bars of a changing set of stocks.

    Every array is float32 ``[days, stocks]``, with NaN where there is no value. A stock has a bar
    on a day when it has a close. Prices are as quoted: ``price * adj_factor`` is adjusted.

    Attributes:
        dates: The trading days, ascending.
        symbols: The stocks' symbols, as text.
        close, open, high, low, vwap, volume, adj_factor: The bars. Only ``close`` is needed.
        limit_up, limit_down: The exchange's limit prices, where the data supplies them.
        features: The user's own columns, known at the day's close.
        exposures: Continuous exposures to prior factors, as last known on each day.
        industries, indices: Dated memberships.
        name: What reports call this market.
        simulated: Whether the prices are made up.
        notes: What reading assumed or masked, in sentences for the report.
    """

    dates: pd.DatetimeIndex
    symbols: pd.Index
    close: np.ndarray
    open: np.ndarray | None = None
    high: np.ndarray | None = None
    low: np.ndarray | None = None
    vwap: np.ndarray | None = None
    volume: np.ndarray | None = None
    adj_factor: np.ndarray | None = None
    limit_up: np.ndarray | None = None
    limit_down: np.ndarray | None = None
    features: dict[str, np.ndarray] = field(default_factory=dict)
    exposures: dict[str, np.ndarray] = field(default_factory=dict)
    industries: Memberships | None = None
    indices: Memberships | None = None
    name: str = "market"
    simulated: bool = False
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        days, stocks = self.shape
        span = f", {self.dates[0]:%Y-%m-%d} to {self.dates[-1]:%Y-%m-%d}" if days else ""
        return f"Market({self.name!r}, {plural(stocks, 'stock')}, {plural(days, 'day')}{span})"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dates), len(self.symbols)

    @cached_property
    def mask(self) -> np.ndarray:
        """Who has a bar on each day."""
        return ~np.isnan(self.close)

    @cached_property
    def seasoned(self) -> np.ndarray:
        """Who has a bar on each day, and ``MIN_BARS`` bars up to and including it."""
        return self.mask & (self.mask.cumsum(axis=0, dtype=np.int32) >= MIN_BARS)

    @property
    def bars(self) -> dict[str, np.ndarray]:
        """The bar fields that this market has."""
        return {name: getattr(self, name) for name in BAR_FIELDS if getattr(self, name) is not None}

    @property
    def default_price(self) -> str:
        """The price of labels and fills: the VWAP, or the close where there is none."""
        return "close" if self.vwap is None else "vwap"

    def quoted(self, price: str = "close") -> np.ndarray:
        """A price field as quoted. A bar that lacks it falls back on its close."""
        if price not in PRICE_FIELDS or getattr(self, price) is None:
            known = ", ".join(name for name in PRICE_FIELDS if name in self.bars)
            raise UserError(f"{self.name} has no price {price!r}. Choose one of: {known}.")
        if price == "close":
            return self.close
        values = getattr(self, price)
        return np.where(self.mask & ~np.isnan(values), values, self.close)

    def adjusted(self, price: str = "close") -> np.ndarray:
        """A price field adjusted for splits and dividends; NaN where there is no bar."""
        quoted = self.quoted(price)
        return quoted if self.adj_factor is None else quoted * self.adj_factor

    def universe(self, name: str | None) -> np.ndarray:
        """Who is in the index ``name`` on each day, with or without a bar; everyone for None."""
        if name is None:
            return np.ones(self.shape, dtype=bool)
        known = self.indices.names if self.indices else ()
        match = [index for index in known if index.casefold() == name.casefold()]
        if not self.indices or not match:
            fix = f"Choose one of: {', '.join(known)}" if known else "Add an index_membership file"
            raise UserError(f"{self.name} has no index {name!r}. {fix}.")
        return self.indices.members(match[0], self.dates, len(self.symbols))

    def rows(self, start: Any = None, end: Any = None) -> slice:
        """The rows of the dates from ``start`` to ``end``, both inclusive."""
        first = 0 if start is None else self.dates.searchsorted(pd.Timestamp(start))
        stop = self.shape[0] if end is None else self.dates.searchsorted(pd.Timestamp(end), "right")
        return slice(int(first), int(stop))

    def between(self, start: Any = None, end: Any = None) -> Self:
        """A view of the dates from ``start`` to ``end``, both inclusive."""
        rows = self.rows(start, end)
        return self.map(lambda values: values[rows], dates=self.dates[rows])

    def select(self, columns: np.ndarray) -> Self:
        """A copy with the stocks at ``columns`` alone, in that order."""
        return self.map(
            lambda values: values.take(columns, axis=1),
            symbols=self.symbols[columns],
            industries=self.industries and self.industries.select(columns),
            indices=self.indices and self.indices.select(columns),
        )

    def map(self, change: Callable[[np.ndarray], np.ndarray], **others: Any) -> Self:
        """A market with ``change`` applied to every array, and ``others`` replaced."""
        changed: dict[str, Any] = {name: change(values) for name, values in self.bars.items()}
        for group in ("features", "exposures"):
            changed[group] = {name: change(values) for name, values in getattr(self, group).items()}
        return replace(self, **(changed | others))

    def fingerprint(self) -> str:
        """A SHA-256 of the contents, whichever files they came from."""
        digest = hashlib.sha256("\0".join(self.symbols).encode())
        digest.update(self.dates.to_numpy().astype("datetime64[D]").tobytes())
        for name, values in sorted((self.exposures | self.features | self.bars).items()):
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(values).data)
        for groups in filter(None, (self.industries, self.indices)):
            digest.update("\0".join(groups.names).encode())
            for values in (groups.stock, groups.group, groups.start, groups.end):
                digest.update(values.astype(np.int64).tobytes())
        return digest.hexdigest()


def forward_fill(values: np.ndarray) -> np.ndarray:
    """Each NaN of ``[days, stocks]`` replaced by the last value known before it."""
    filled = values.copy()
    for day in range(1, len(filled)):
        np.copyto(filled[day], filled[day - 1], where=np.isnan(filled[day]))
    return filled
