"""The boards of China's exchanges, and their rules."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pyg_stock.data.market import Market
from pyg_stock.data.symbols import symbol_key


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


BOARD_LOT = 100
"""Every board takes orders in multiples of this many shares, from its smallest order on."""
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

_BOARD_OF_PREFIX = {
    (venue, prefix): name
    for name, board in BOARDS.items()
    for exchange, prefixes in board.prefixes.items()
    for venue in ("", exchange)
    for prefix in prefixes
}


@lru_cache(maxsize=2**15)
def board_of(symbol: str) -> str | None:
    """The board of an A-share, such as ``SH600000``, ``600000.SS`` or ``600000``; else None."""
    code, venue = symbol_key(symbol)
    if len(code) == 6 and code.isdigit():
        for digits in (2, 3, 1):
            if name := _BOARD_OF_PREFIX.get((venue, code[:digits])):
                return name
    return None


def boards(market: Market) -> np.ndarray:
    """Each stock's place in ``BOARDS``, or -1.

    Six bare digits are also Korea's codes, so they count only where the data shows them Chinese.
    """
    names = [
        board_of(symbol) if symbol_key(symbol)[1] or symbol in market.chinese else None
        for symbol in market.symbols.tolist()
    ]
    place = {name: index for index, name in enumerate(BOARDS)}
    return np.array([-1 if name is None else place[name] for name in names])


def smallest_orders(market: Market) -> np.ndarray:
    """The fewest shares of each stock that its exchange lets one trade; 0 where unknown."""
    return np.array([*(board.smallest_order for board in BOARDS.values()), 0])[boards(market)]
