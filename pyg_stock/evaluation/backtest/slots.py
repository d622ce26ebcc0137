"""Trading to the targets of a top-k policy, at the day's own prices as the papers assume."""

from typing import NamedTuple, Protocol

import numpy as np

from pyg_stock.allocation.costs import Costs
from pyg_stock.evaluation.backtest.exchange import EMPTY, Exchange, Refusal
from pyg_stock.evaluation.backtest.journal import Entries, Journal
from pyg_stock.evaluation.backtest.ledger import History, Ledger
from pyg_stock.evaluation.backtest.orders import DUST


class Target(NamedTuple):
    """What a book should hold, as ``[portfolios, n]``. Whatever it does not name is sold.

    Attributes:
        stocks: Those wanted most come first. Gaps are ``EMPTY``.
        weights: Shares of the book's free capital, or NaN to leave a holding as it is.
    """

    stocks: np.ndarray
    weights: np.ndarray


class TopPolicy(Protocol):
    """Gives target weights in a few stocks, for many portfolios at once.

    Attributes:
        short: For each book, whether it sells short. The books share the capital equally.
        top: ``[portfolios, 1]``, the most stocks that a book may hold.
    """

    short: list[bool]
    top: np.ndarray

    def __call__(self, signal: int, holdings: "Slots") -> dict[int, Target]:
        """The targets of the books that trade on this signal."""


def trade(
    exchange: Exchange, policy: TopPolicy, costs: Costs, journal: Journal | None = None
) -> History:
    """Follow ``policy`` from the first fill to the exchange's last day."""
    slots, lag = Slots(exchange, policy, costs, journal), exchange.settings.lag
    ledger = slots.ledger
    for day in range(lag, len(exchange.dates)):
        slots.vacate(ledger.open_day(day))
        slots.rebalance(policy(day - lag, slots))
        ledger.close_day()
        if journal:
            journal.close_day(day, ledger.stock, ledger.units, slots.leaving)
    return ledger.history()


class Slots:
    """A ledger whose books have so many slots each, which is what makes many portfolios cheap.

    Attributes:
        stock: ``[books, portfolios, slots]``.
        leaving: Slots to be closed as soon as the exchange allows it.
    """

    def __init__(
        self, exchange: Exchange, policy: TopPolicy, costs: Costs, journal: Journal | None
    ) -> None:
        self.short, self.top = policy.short, policy.top
        shape = (len(self.short), len(self.top), int(self.top.max()))
        self.stock = np.full(shape, EMPTY, dtype=np.intp)
        self.leaving = np.zeros(shape, dtype=bool)
        cash = np.full(shape[:2], exchange.settings.capital / shape[0])
        self.ledger = Ledger(exchange, costs, self.stock, np.zeros(shape), cash, journal)
        self._row = np.arange(shape[1])[:, None]
        self._offset = self._row * (len(exchange.symbols) + 1) - EMPTY
        self._place = np.zeros(
            shape[1] * (len(exchange.symbols) + 1), np.min_scalar_type(4 * shape[2])
        )

    def rebalance(self, targets: dict[int, Target]) -> None:
        """Sell what is not wanted, admit what is, and move the books to their weights."""
        matched = {book: self._match(book, target) for book, target in targets.items()}
        self._close_leaving()
        if len(targets) > 1:
            self._even_out(list(targets))
        for book, (weights, new) in matched.items():
            self._admit(book, targets[book], new, weights)
            self._weigh(book, weights, np.fmax(targets[book].weights, 0).sum(axis=1))

    def vacate(self, slots: np.ndarray) -> None:
        self.stock.put(slots, EMPTY)
        self.leaving.put(slots, False)

    def _match(self, book: int, target: Target) -> tuple[np.ndarray, np.ndarray]:
        """Mark who leaves. Return each slot's weight, and which of the target's stocks are new."""
        held, width = self.stock[book], target.stocks.shape[1]
        named, new = target.stocks + self._offset, target.stocks != EMPTY
        self._place[named] = new * np.arange(1, width + 1, dtype=self._place.dtype)
        place = self._place.take(held + self._offset)
        self._place[named] = 0
        stays = place > 0
        self.leaving[book] = ~stays & (held != EMPTY)
        index = (place + (self._row * width - 1))[stays]
        new.put(index, False)
        weights = np.zeros(held.shape)
        weights[stays] = target.weights.take(index)
        return weights, new

    def _close_leaving(self) -> None:
        """Try to close every leaving position. Those that are refused stay for another day."""
        slots, ledger = np.flatnonzero(self.leaving), self.ledger
        units = ledger.units.take(slots)
        for buys, side in ((False, units > 0), (True, units < 0)):
            ledger.fill(slots[side], np.abs(units[side]), buys)
        self.vacate(slots[ledger.units.take(slots) == 0])

    def _even_out(self, books: list[int]) -> None:
        """Move cash between the books that trade together, until they are worth the same."""
        ledger = self.ledger
        positions = np.vecdot(ledger.units[books], ledger.price.take(self.stock[books]))
        ledger.cash[books] = (ledger.cash[books] + positions).mean(axis=0) - positions

    def _admit(self, book: int, target: Target, new: np.ndarray, weights: np.ndarray) -> None:
        """Give slots to the first ``new`` stocks while the book is under ``top``."""
        free = self.stock[book] == EMPTY
        admitted = first_n(new, self.top - free.shape[1] + free.sum(axis=1, keepdims=True))
        given = first_n(free, admitted.sum(axis=1, keepdims=True))
        self.stock[book][given], weights[given] = target.stocks[admitted], target.weights[admitted]
        ledger = self.ledger
        if ledger.journal and len(left_out := target.stocks[new & ~admitted]):
            buys = not self.short[book]
            ledger.journal.add(
                Entries(left_out, ledger.day, book, buys, refusal=Refusal.NO_FREE_SLOT)
            )

    def _weigh(self, book: int, weights: np.ndarray, total: np.ndarray) -> None:
        """Trade the difference. Stocks with a slot share the weight of those that got none."""
        ledger, short = self.ledger, self.short[book]
        units, price = ledger.units[book], ledger.price.take(self.stock[book])

        def room() -> np.ndarray:
            """What the book can add before its positions exceed its worth."""
            return ledger.cash[book] + (2 * np.vecdot(units, price) if short else 0)

        def order(which: np.ndarray, amounts: np.ndarray, buys: bool) -> None:
            slots = np.flatnonzero(which)
            ledger.fill(slots + book * units.size, amounts.take(slots) / price.take(slots), buys)

        weights, member = np.fmax(weights, 0), weights > 0
        size = np.abs(units) * price * member
        budget = np.maximum(room() + size.sum(axis=1), 0) * total
        wanted = weights * (budget / np.maximum(weights.sum(axis=1), 1e-100))[:, None]
        gap = wanted - size
        gap *= np.abs(gap) > DUST * wanted
        order(gap < 0, -gap, buys=short)
        more = np.maximum(gap, 0)
        more *= ledger.affordable(book, more, room(), buys=not short)[:, None]
        order((more > 0) | (member & (units == 0)), more, buys=not short)
        np.putmask(self.stock[book], units == 0, EMPTY)


def first_n(flags: np.ndarray, number: np.ndarray) -> np.ndarray:
    """Only the first ``number`` true flags of each row."""
    return flags & (flags.cumsum(axis=1, dtype=np.int32) <= number)
