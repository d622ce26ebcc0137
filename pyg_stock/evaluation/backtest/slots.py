"""Trading to the targets of a top-k policy, at the day's own prices as the papers assume."""

from typing import NamedTuple, Protocol

import numpy as np

from pyg_stock.allocation.costs import Costs
from pyg_stock.evaluation.backtest.exchange import EMPTY, Exchange, Refusal
from pyg_stock.evaluation.backtest.history import History
from pyg_stock.evaluation.backtest.journal import Entries, Journal
from pyg_stock.evaluation.backtest.ledger import Ledger
from pyg_stock.evaluation.backtest.orders import DUST, sums_by


class Target(NamedTuple):
    """What a book should hold, as ``[portfolios, n]``. Whatever it does not name is sold.

    Attributes:
        stocks: Those wanted most come first. Gaps are ``EMPTY``.
        weights: In proportion to each other; NaN leaves a holding as it is.
        invested: The share of the book's free capital that the weights divide.
    """

    stocks: np.ndarray
    weights: np.ndarray
    invested: float = 1.0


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
    exchange: Exchange,
    policy: TopPolicy,
    costs: Costs,
    journal: Journal | None = None,
    recovery: np.ndarray | float = np.nan,
) -> History:
    """Follow ``policy`` from the first fill to the exchange's last day; see :class:`Ledger`."""
    slots, lag = Slots(exchange, policy, costs, journal, recovery), exchange.settings.lag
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
        self,
        exchange: Exchange,
        policy: TopPolicy,
        costs: Costs,
        journal: Journal | None,
        recovery: np.ndarray | float,
    ) -> None:
        self.short, self.top = policy.short, policy.top
        shape = (len(self.short), len(self.top), int(self.top.max()))
        self.stock = np.full(shape, EMPTY, dtype=np.intp)
        self.leaving = np.zeros(shape, dtype=bool)
        cash = np.full(shape[:2], exchange.settings.capital / shape[0])
        self.ledger = Ledger(
            exchange,
            costs,
            np.zeros(shape),
            cash,
            self.stock,
            journal,
            one_sided=True,
            recovery=recovery,
        )
        columns = len(exchange.symbols) + 1
        self._offset = np.arange(shape[1])[:, None] * columns - EMPTY
        self._place = np.zeros(shape[1] * columns, np.min_scalar_type(4 * shape[2]))

    def rebalance(self, targets: dict[int, Target]) -> None:
        """Sell what is not wanted, admit what is, and move the books to their weights."""
        matched = {book: self._match(book, target.stocks) for book, target in targets.items()}
        self._close_leaving()
        if len(targets) > 1:
            self._even_out(list(targets))
        for book, (kept, places, new) in matched.items():
            stocks, weights, invested = targets[book]
            given, admitted = self._admit(book, stocks, new)
            slots, places = np.concatenate([kept, given]), np.concatenate([places, admitted])
            if self.ledger.journal:  # Orders are listed by slot.
                slots, places = np.sort(slots), places[slots.argsort()]
            weights, short = weights.take(places), self.short[book]
            if (left_alone := np.isnan(weights)).any():
                slots, weights = slots[~left_alone], weights[~left_alone]
            weigh(self.ledger, book, slots, weights, invested, short)
            np.putmask(self.stock[book], self.ledger.units[book] == 0, EMPTY)

    def vacate(self, slots: np.ndarray) -> None:
        self.stock.ravel()[slots] = EMPTY
        self.leaving.ravel()[slots] = False

    # Below, a slot or a place is an index into the flattened book or target.

    def _match(self, book: int, stocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Mark who leaves. Return the slots that stay, their places, and the new stocks' places."""
        held, width = self.stock[book], stocks.shape[1]
        named, new = stocks + self._offset, stocks != EMPTY
        self._place[named] = new * np.arange(1, width + 1, dtype=self._place.dtype)
        place = self._place.take(held + self._offset)
        self._place[named] = 0
        stays = place > 0
        self.leaving[book] = ~stays & (held != EMPTY)
        kept = np.flatnonzero(stays)
        places = kept // held.shape[1] * width + (place.take(kept) - 1)
        new.ravel()[places] = False
        return kept, places, np.flatnonzero(new)

    def _close_leaving(self) -> None:
        """Try to close every leaving position. Those that are refused stay for another day."""
        slots, ledger = np.flatnonzero(self.leaving), self.ledger
        units = ledger.units.take(slots)
        if any(self.short):
            for buys, side in ((False, units > 0), (True, units < 0)):
                ledger.fill(slots[side], np.abs(units[side]), buys)
        else:
            ledger.fill(slots, units, buys=False)
        self.vacate(slots[ledger.units.take(slots) == 0])

    def _even_out(self, books: list[int]) -> None:
        """Move cash between the books that trade together, until they are worth the same."""
        positions = np.array([_positions(self.ledger, book) for book in books])
        cash = self.ledger.cash
        cash[books] = (cash[books] + positions).sum(axis=0) / len(books) - positions

    def _admit(self, book: int, stocks: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give slots to the first ``new`` stocks while the book is under ``top``."""
        held, ledger = self.stock[book], self.ledger
        free, row = np.flatnonzero(held == EMPTY), new // stocks.shape[1]
        rows = np.arange(len(held) + 1)
        first_free = free.searchsorted(rows * held.shape[1])
        turn = np.arange(len(new)) + (first_free - row.searchsorted(rows)).take(row)
        fits = turn < (first_free[1:] + self.top[:, 0] - held.shape[1]).take(row)
        given, admitted = free.take(turn[fits]), new[fits]
        held.ravel()[given] = stocks.take(admitted)
        if ledger.journal and len(admitted) < len(new):
            order = stocks.take(new[~fits]), ledger.day, book, not self.short[book]
            ledger.journal.add(Entries(*order, refusal=Refusal.NO_FREE_SLOT))
        return given, admitted


def weigh(
    ledger: Ledger,
    book: int,
    slots: np.ndarray,
    weights: np.ndarray,
    invested: float = 1.0,
    short: bool = False,
) -> None:
    """Divide the worth of a book's ``slots`` and cash by ``weights``, trading only the change.

    Args:
        slots: Indices into the flattened book.
    """

    def room() -> np.ndarray:
        """What the book can add before its positions exceed its worth: if long, its cash."""
        return ledger.cash[book] + 2 * _positions(ledger, book) if short else ledger.cash[book]

    _, portfolios, width = ledger.stock.shape
    row, slots = slots // width, slots + book * portfolios * width
    price, units = ledger.price.take(ledger.stock.take(slots)), np.abs(ledger.units.take(slots))
    budget = np.maximum(room() + sums_by(row, units * price, portfolios), 0) * invested
    level = budget / np.maximum(sums_by(row, weights, portfolios), 1e-100)
    gap, dust = weights * level.take(row) / price - units, DUST * units
    less, more = np.flatnonzero(gap < -dust), np.flatnonzero((gap > dust) | (units == 0))
    ledger.fill(slots.take(less), -gap.take(less), buys=short)
    ledger.fill(slots.take(more), gap.take(more), buys=not short, budget=room())


def _positions(ledger: Ledger, book: int) -> np.ndarray:
    return np.vecdot(ledger.units[book], ledger.price.take(ledger.stock[book], mode="clip"))
