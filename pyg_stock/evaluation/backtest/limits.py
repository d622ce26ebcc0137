"""China's daily price limits, by board and date."""

from dataclasses import dataclass

import numpy as np

from pyg_stock.allocation.marks import latest_quotes
from pyg_stock.data.calendar import holes
from pyg_stock.data.market import Market
from pyg_stock.data.reading.symbols import symbol_key


@dataclass(frozen=True)
class Board:
    """A board's rules.

    Attributes:
        prefixes: The codes' first digits on each exchange.
        limits: The limit in percent from each date on, for ordinary and for ST stocks.
        free_from, free_days: Stocks listed from this date on start with so many unlimited days.
        smallest_order: In shares.
        half_up: Whether limits are rounded half up to a cent, rather than towards the last close.
    """

    prefixes: dict[str, tuple[str, ...]]
    limits: dict[str, tuple[int, int]]
    free_from: str
    free_days: int
    smallest_order: int = 100
    half_up: bool = True


BOARDS = {
    "main": Board(
        {"SH": ("60",), "SZ": ("00",)},
        {"1996-12-16": (10, 5), "2026-07-06": (10, 10)},
        "2023-04-10",
        5,
    ),
    "chinext": Board(
        {"SZ": ("30",)}, {"2009-10-30": (10, 5), "2020-08-24": (20, 20)}, "2020-08-24", 5
    ),
    "star": Board({"SH": ("688", "689")}, {"2019-07-22": (20, 20)}, "2019-07-22", 5, 200),
    "beijing": Board(
        {"BJ": ("4", "8", "920")}, {"2021-11-15": (30, 30)}, "2021-11-15", 1, half_up=False
    ),
}

ST_LIMIT = 0.05
ST_MEMORY = 20
"""Without ST flags: days for which a bar locked at 5% marks a stock, unless it moves further."""
SLACK = 0.003
"""How far rounding to a cent can move a limit, where the prices are not the exchange's own."""
_DAILY = 200
"""With fewer bars in a year, one bar spans several days' limits."""


def board_of(symbol: str) -> str | None:
    """The board of an A-share, such as ``SH600000``, ``600000.SS`` or ``600000``; else None."""
    code, venue = symbol_key(symbol)
    if len(code) != 6 or not code.isdigit():
        return None
    for name, board in BOARDS.items():
        for exchange, prefixes in board.prefixes.items():
            if venue in ("", exchange) and code.startswith(prefixes):
                return name
    return None


def boards(market: Market) -> np.ndarray:
    """Each stock's place in ``BOARDS``, or -1. Six bare digits are also Korea's codes, so they
    count only where the data shows them to be Chinese."""
    names = [
        board_of(symbol) if symbol_key(symbol)[1] or symbol in market.chinese else None
        for symbol in market.symbols.tolist()
    ]
    place = {name: index for index, name in enumerate(BOARDS)}
    return np.array([-1 if name is None else place[name] for name in names])


def smallest_orders(market: Market) -> np.ndarray:
    """The fewest shares of each stock that its exchange lets one trade; 0 where unknown."""
    return np.array([*(board.smallest_order for board in BOARDS.values()), 0])[boards(market)]


def at_limits(
    market: Market, price: str, rows: slice = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """Where a fill at ``price`` is at limit-up, and where at limit-down, as ``[rows, stocks]``.

    A limit price that the market supplies wins over the boards' rules. Nothing later than the
    fill is used: a fill at the open knows neither that day's range nor its close.
    """
    start, stop, _ = rows.indices(market.shape[0])
    up = np.zeros((stop - start, market.shape[1]), dtype=bool)
    down = up.copy()
    board = boards(market)
    fill = market.map(lambda values: values[start:stop]).quoted(price)
    if price == "vwap" and market.low is not None and market.high is not None:
        # Turnover over a rounded volume can fall just outside a bar that has only one price.
        fill = np.fmin(np.fmax(fill, market.low[start:stop]), market.high[start:stop])
    if (board >= 0).any() and market.periods_per_year >= _DAILY:
        first = max(start - ST_MEMORY, 1)
        rules = _Rules(market, board, first)
        for day in range(first, stop):
            ceiling, floor = rules.advance(day, whole_bar=price != "open")
            if day >= start:
                up[day - start] = _reaches(fill[day - start], ceiling)
                down[day - start] = _reaches(floor, fill[day - start])
    if market.limit_up is not None:
        ceiling = market.limit_up[start:stop]
        np.copyto(up, _reaches(fill, ceiling), where=~np.isnan(ceiling))
    if market.limit_down is not None:
        floor = market.limit_down[start:stop]
        np.copyto(down, _reaches(floor, fill), where=~np.isnan(floor))
    return up, down


def _reaches(price: np.ndarray, level: np.ndarray) -> np.ndarray:
    return price >= level * (1 - 1e-6)  # float32 prices are not exact


class _Rules:
    """Walks through the days, remembering the last closes and who behaved as ST stocks do."""

    def __init__(self, market: Market, board: np.ndarray, first: int) -> None:
        self.market, self.board = market, board
        quote, factor = latest_quotes(market, slice(first - 1, first))
        self.last_quote, self.last_factor = quote[0], factor[0]
        self.inwards = np.flatnonzero(
            np.array([*(not b.half_up for b in BOARDS.values()), 0])[board]
        )
        self.after_hole = holes(market.dates)
        # The last board, -1, is that of all other symbols.
        self.percent = np.full((2, market.shape[0], len(BOARDS) + 1), np.nan)
        self.limited_from = np.zeros(len(board), dtype=int)
        listed = market.mask.argmax(axis=0)
        for index, rules in enumerate(BOARDS.values()):
            for date, percents in rules.limits.items():
                self.percent[:, market.rows(date), index] = np.array(percents)[:, None]
            new = (self.board == index) & (listed >= max(market.rows(rules.free_from).start, 1))
            self.limited_from[new] = listed[new] + rules.free_days
        self.st_until = np.full(len(board), -1)

    def advance(self, day: int, whole_bar: bool) -> tuple[np.ndarray, np.ndarray]:
        """The day's highest and lowest allowed prices; NaN for no limit."""
        market = self.market
        previous = self.last_quote.astype(np.float64)
        if market.adj_factor is not None:
            previous = previous * self.last_factor / market.adj_factor[day]  # ex-rights
            np.copyto(self.last_factor, market.adj_factor[day], where=market.mask[day])
        ordinary, special = self.percent[:, day].take(self.board, axis=1)
        ordinary[(day < self.limited_from) | self.after_hole[day]] = np.nan
        was_st = day <= self.st_until
        locked = np.zeros(len(previous), dtype=bool)
        if market.high is not None and market.low is not None:
            high, low = market.high[day], market.low[day]
            reach = np.maximum(high - previous, previous - low) - ST_LIMIT * previous
            slack = np.maximum(SLACK * previous, 0.006)
            locked = (high == low) & (reach >= -slack) & (high != previous) & (ordinary > 0)
            self.st_until[locked] = day + ST_MEMORY
            self.st_until[reach > slack] = -1
        if market.st is not None:
            is_st = market.st[day] & (ordinary > 0)
        else:
            is_st = was_st & (day <= self.st_until) if whole_bar else was_st
        ceiling, floor = self._band(day, previous, np.where(is_st, special, ordinary), whole_bar)
        np.copyto(self.last_quote, market.close[day], where=market.mask[day])
        if whole_bar:
            # One price all day, 5% or more away: a queue on one side, whatever the limit was.
            close = market.close[day]
            np.copyto(ceiling, close, where=locked & (close > previous))
            np.copyto(floor, close, where=locked & (close < previous))
        return ceiling, floor

    def _band(
        self, day: int, previous: np.ndarray, percent: np.ndarray, whole_bar: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The limits to the cent, or just inside them where the cents are not the exchange's."""
        market, cents = self.market, np.floor(previous * 100 + 0.5)
        above, below = cents * (100 + percent), cents * (100 - percent)
        above[self.inwards] -= 50
        below[self.inwards] += 49
        ceiling, floor = (np.floor((edge + 50) / 100) / 100 for edge in (above, below))
        quoted_cents = self.last_quote * np.float32(100)
        rescaled = np.abs(quoted_cents - np.rint(quoted_cents)) > 5e-7 * quoted_cents
        # Prices without a factor may have been adjusted, and then rounded to cents again.
        rescaled |= market.adj_factor is None
        if rescaled.any():
            move = previous * percent / 100 - np.maximum(SLACK * previous, 0.01 * (previous > 1))
            highest, lowest = previous + move, previous - move
            if whole_bar and market.high is not None and market.low is not None:
                # No price lies past a limit, so one that the day went beyond was not at it.
                highest = np.where(market.high[day] > highest, market.high[day], highest)
                lowest = np.where(market.low[day] < lowest, market.low[day], lowest)
            np.copyto(ceiling, highest, where=rescaled)
            np.copyto(floor, lowest, where=rescaled)
        return ceiling, floor
