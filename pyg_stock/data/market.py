"""The market: aligned day x stock arrays, and the groups that the stocks belong to."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pyg_stock.data import calendar
from pyg_stock.data.indices import index_key, weighted_members
from pyg_stock.data.memberships import Memberships, Relation
from pyg_stock.data.records import Records
from pyg_stock.errors import UserError, plural

PRICE_FIELDS = ("open", "high", "low", "close", "vwap")
BAR_FIELDS = (*PRICE_FIELDS, "volume", "amount", "adj_factor", "limit_up", "limit_down")
MIN_BARS = 60
"""A stock is scored once it has this many bars, the day's own included."""
_DATED_TABLES = ("industries", "indices", "shares", "delisting_returns", "repairs", "earlier")
_NAMED_TABLES = ("index_weights", "relations")


@dataclass(frozen=True, eq=False, repr=False)
class Market:
    """Daily bars of a changing set of stocks.

    Every array is float32 ``[days, stocks]``, with NaN where there is no value. A bar is one
    stock's prices on one day. Prices are as quoted, and ``price * adj_factor`` is adjusted.

    Attributes:
        dates: The trading days, ascending.
        symbols: The stocks' symbols, as text.
        close, open, high, low, vwap, volume, adj_factor: The bars. Only ``close`` is needed.
        amount: The traded value in money, where the data states it.
        limit_up, limit_down: The exchange's limit prices, where the data supplies them.
        features: The user's own columns, known at the day's close.
        market_features: The same for the whole market, each ``[days]``.
        exposures: Continuous exposures to prior factors, as last known on each day.
        labels: The user's own labels, while a run trains on them. They know the future, so no
            feature is ever made from them, and they are not saved.
        industries, indices: Which stocks belong to which groups, and when.
        st: Boolean: the stocks under special treatment, China's warning of a company in trouble.
        shares: The number of tradable shares; see :attr:`float_shares`.
        index_weights: For each index, snapshots of its members' weights, as fractions.
        relations: Further links between stocks, by name. Each is of groups or of pairs.
        delisting_returns: The return from a stock's last close to what its holders were paid.
        repairs: The bars at which reading changed or guessed the adjustment factor, each with the
            log of its step (0 where a missing factor was carried over). It is not saved.
        earlier: If earlier days were not read, the earlier adjusted closes of the stocks that were
            suspended around the first date. It is not saved.
        volume_unit: The shares in one unit of ``volume``: 100 where it counts lots.
        chinese: The symbols that the data shows to be Chinese, though they name no exchange.
        non_stocks: The symbols of indices, funds and the like, which are never bought.
        name: What reports call this market.
        simulated: Whether the prices are simulated.
        notes: What was assumed or left out in reading, as sentences for the report.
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
    amount: np.ndarray | None = None
    market_features: dict[str, np.ndarray] = field(default_factory=dict)
    st: np.ndarray | None = None
    shares: Records | None = None
    index_weights: dict[str, Records] = field(default_factory=dict)
    relations: dict[str, Relation] = field(default_factory=dict)
    delisting_returns: Records | None = None
    repairs: Records | None = None
    volume_unit: int = 1
    chinese: frozenset[str] = frozenset()
    non_stocks: frozenset[str] = frozenset()
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    earlier: Records | None = None

    def __repr__(self) -> str:
        days, stocks = self.shape
        span = f", {self.dates[0]:%Y-%m-%d} to {self.dates[-1]:%Y-%m-%d}" if days else ""
        return f"Market({self.name!r}, {plural(stocks, 'stock')}, {plural(days, 'day')}{span})"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dates), len(self.symbols)

    @cached_property
    def mask(self) -> np.ndarray:
        """Boolean: whether each stock has a bar on each day."""
        return ~np.isnan(self.close)

    @cached_property
    def seasoned(self) -> np.ndarray:
        """Boolean: whether each stock has a bar on each day, and ``MIN_BARS`` bars by then."""
        count = np.zeros(self.shape[1], dtype=np.int32)
        np.add.at(count, self.earlier.stock if self.earlier else [], 1)
        seasoned = self.mask.copy()
        for bars in seasoned:  # NumPy's cumsum down the columns is several times slower.
            count += bars
            bars &= count >= MIN_BARS
        return seasoned

    @cached_property
    def traded(self) -> np.ndarray:
        """Boolean: whether each stock traded on each day. A bar without volume does not count."""
        return self.mask if self.volume is None else self.mask & (self.volume != 0)

    @cached_property
    def is_stock(self) -> np.ndarray:
        """``[stocks]``: False for the symbols in ``non_stocks``."""
        return ~self.symbols.isin(self.non_stocks)

    @cached_property
    def periods_per_year(self) -> int:
        """The number of bars in a year: 252, 365, 52 or 12, for example."""
        return calendar.periods_per_year(self.dates)

    # The next three are as large as the prices, so each is made anew when asked for, and not kept.

    @property
    def traded_value(self) -> np.ndarray | None:
        """The money that changed hands: ``amount``, or else volume times price."""
        if self.volume is None:
            return self.amount
        value = self.volume * self.quoted(self.default_price)
        value *= self.volume_unit
        return value if self.amount is None else np.where(np.isnan(self.amount), value, self.amount)

    @property
    def float_shares(self) -> np.ndarray | None:
        """The number of tradable shares, as last known on each day."""
        return None if self.shares is None else self.shares.held(self.dates, self.shape[1])

    @property
    def market_value(self) -> np.ndarray | None:
        """The tradable shares times the close, as of each stock's latest bar."""
        shares = self.float_shares
        return None if shares is None else forward_fill(np.multiply(shares, self.close, out=shares))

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
        if (lacking := np.isnan(values) == self.mask).any():
            values = values.copy()
            values[lacking] = self.close[lacking]
        return values

    def adjusted(self, price: str = "close") -> np.ndarray:
        """A price field adjusted for splits and dividends; NaN where there is no bar."""
        quoted = self.quoted(price)
        return quoted if self.adj_factor is None else quoted * self.adj_factor

    def last_prices(self) -> np.ndarray:
        """Each stock's last known adjusted close on each day; NaN before its first."""
        prices = self.adjusted()
        if self.earlier:
            before = self.earlier.held(self.dates[:1], self.shape[1])
            prices = np.vstack([np.where(self.mask[:1], prices[:1], before), prices[1:]])
        return forward_fill(prices)

    def universe(self, name: str | None) -> np.ndarray:
        """Boolean: the members of the index ``name`` on each day, or all stocks for None."""
        if name is None:
            return np.tile(self.is_stock, (self.shape[0], 1))
        name = self.index_name(name)
        if self.indices and name in self.indices.names:
            return self.indices.members(name, self.dates, len(self.symbols))
        return weighted_members(self.index_weights[name], self.dates, len(self.symbols))

    def index_name(self, name: str) -> str:
        """How ``indices`` and ``index_weights`` spell the index that a user calls ``name``."""
        known = [
            *dict.fromkeys([*(self.indices.names if self.indices else ()), *self.index_weights])
        ]
        for spell in (str, index_key):
            if match := [index for index in known if spell(index) == spell(name)]:
                return match[0]
        fix = f"Choose one of: {', '.join(known)}" if known else "Add an index_membership file"
        raise UserError(f"{self.name} has no index {name!r}. {fix}.")

    def rows(self, start: Any = None, end: Any = None) -> slice:
        """The rows of the dates from ``start`` to ``end``, both inclusive."""
        first = 0 if start is None else self.dates.searchsorted(pd.Timestamp(start))
        stop = self.shape[0] if end is None else self.dates.searchsorted(pd.Timestamp(end), "right")
        return slice(int(first), int(stop))

    def between(self, start: Any = None, end: Any = None) -> Self:
        """A view of the dates from ``start`` to ``end``, both inclusive."""
        rows = self.rows(start, end)
        wide = {name: values[rows] for name, values in self.market_features.items()}
        others = {"market_features": wide, "earlier": None if rows.start else self.earlier}
        return self.map(lambda values: values[rows], dates=self.dates[rows], **others)

    def until(self, date: Any) -> Self:
        """The market as it was known at the close of ``date``, in its dated tables too."""
        day = np.datetime64(pd.Timestamp(date).date(), "D")
        return self.between(end=date).map_tables(lambda table: table.until(day))

    def select(self, columns: np.ndarray) -> Self:
        """A copy with the stocks at ``columns`` alone, in that order."""
        chosen = self.map(
            lambda values: values.take(columns, axis=1), symbols=self.symbols[columns]
        )
        return chosen.map_tables(lambda table: table.select(columns))

    def map(self, change: Callable[[np.ndarray], np.ndarray], **others: Any) -> Self:
        """A market with ``change`` applied to each day x stock array, and ``others`` replaced."""
        changed: dict[str, Any] = {name: change(values) for name, values in self.bars.items()}
        for group in ("features", "exposures", "labels"):
            changed[group] = {name: change(values) for name, values in getattr(self, group).items()}
        if self.st is not None:
            changed["st"] = change(self.st).astype(bool, copy=False)
        return replace(self, **(changed | others))

    def map_tables(self, change: Callable[[Any], Any]) -> Self:
        """A market with ``change`` applied to every table of records or of spans."""
        tables = {name: getattr(self, name) for name in _DATED_TABLES}
        changed = {name: change(table) for name, table in tables.items() if table is not None}
        for group in _NAMED_TABLES:
            changed[group] = {name: change(table) for name, table in getattr(self, group).items()}
        return replace(self, **changed)

    def fingerprint(self) -> str:
        """A SHA-256 of the contents, whichever files they came from."""
        return self._fingerprints()[1]

    def has_fingerprint(self, stored: str) -> bool:
        """Whether ``stored`` was taken of this market, by this release or by an earlier one."""
        return stored in self._fingerprints()

    def _fingerprints(self) -> tuple[str, str]:
        """Of the parts that release 0.2.0 read, which its saved runs record, and of the whole."""
        digest = hashlib.sha256("\0".join(self.symbols).encode())
        digest.update(calendar.as_days(self.dates).tobytes())
        bars = {name: values for name, values in self.bars.items() if name != "amount"}
        for name, values in sorted((self.exposures | self.features | bars).items()):
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(values).data)
        for groups in filter(None, (self.industries, self.indices)):
            digest.update("\0".join(groups.names).encode())
            for values in (groups.stock, groups.group, groups.start, groups.end):
                digest.update(values.astype(np.int64).tobytes())
        first = digest.hexdigest()
        rest = ("amount", "st", "market_features", "shares", "delisting_returns", *_NAMED_TABLES)
        for piece in _pieces("", {name: getattr(self, name) for name in (*rest, "labels")}):
            digest.update(piece)
        return first, digest.hexdigest()


def _pieces(name: str, part: Any) -> Iterator[bytes | memoryview]:
    """The name and the bytes of each array within ``part``."""
    if isinstance(part, np.ndarray):
        yield name.encode()
        yield np.ascontiguousarray(part if part.dtype.kind in "fb" else part.astype(np.int64)).data
    elif isinstance(part, tuple):
        yield "\0".join(part).encode()
    elif part is not None:
        for key, inner in sorted((part if isinstance(part, dict) else vars(part)).items()):
            yield from _pieces(f"{name}/{key}", inner)


def forward_fill(values: np.ndarray) -> np.ndarray:
    """Each NaN of ``[days, stocks]`` replaced by the last value known before it."""
    filled = values.copy()
    for day in range(1, len(filled)):
        np.copyto(filled[day], filled[day - 1], where=np.isnan(filled[day]))
    return filled


def scorable(market: Market, universe: str | None) -> np.ndarray:
    """Boolean: the stocks of ``universe`` that a model can score on each day."""
    return market.seasoned & market.universe(universe) & market.is_stock
