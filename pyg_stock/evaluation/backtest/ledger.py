"""Cash and positions of many portfolios at once. Every trade passes through here."""

from dataclasses import dataclass

import numpy as np

from pyg_stock.evaluation.backtest.exchange import NOBODY, Exchange, Refusal
from pyg_stock.evaluation.backtest.journal import Journal, Purpose
from pyg_stock.evaluation.backtest.settings import BacktestSettings


@dataclass(frozen=True, eq=False)
class History:
    """``[days, portfolios]`` from the first fill on. Rates are over the previous close's value."""

    returns: np.ndarray
    turnover: np.ndarray
    cost: np.ndarray
    value: np.ndarray
    cash: np.ndarray


class Ledger:
    """Portfolios that each consist of books, a book being some cash and a row of slots.

    A tranche has one long book and, in a long-short strategy, one short book as well; the long
    books come first. Positions are counted in units of the adjusted price, so splits change
    nothing and dividends are reinvested.

    Attributes:
        stock, units: ``[books, portfolios, slots]``. Units are negative in a short book.
        leaving: Slots to be closed as soon as the exchange allows it.
        cash: ``[books, portfolios]``.
        day: The row of the exchange that orders meet.
    """

    def __init__(
        self,
        exchange: Exchange,
        settings: BacktestSettings,
        cost: np.ndarray,
        slots: int,
        journal: Journal | None = None,
    ) -> None:
        self.exchange, self.settings, self.journal = exchange, settings, journal
        books = settings.tranches * (2 if settings.strategy == "longshort" else 1)
        shape = (books, len(cost), slots)
        self.stock = np.full(shape, NOBODY, dtype=np.intp)
        self.units = np.zeros(shape)
        self.leaving = np.zeros(shape, dtype=bool)
        self.cash = np.full(shape[:2], settings.capital / books)
        self.rate = np.tile(cost / 2, (books, 1))
        self.day = settings.lag
        self._price = np.empty(0)
        self._traded = np.zeros(shape[:2])
        self._fees = np.zeros(shape[:2])
        self._short_value = np.zeros((books - settings.tranches, len(cost)))
        self._closes: list[list[np.ndarray]] = []

    def open_day(self, day: int) -> None:
        """Charge the night's borrowing fee, and write off what now counts as delisted."""
        self.day = day
        self._price = self.exchange.fill[day].astype(np.float64)
        self._traded[:] = self._fees[:] = 0
        settings = self.settings
        borrowing = self._short_value * (settings.borrow / settings.days_per_year)
        self._fees[settings.tranches :] += borrowing
        self.cash[settings.tranches :] -= borrowing
        if self.exchange.delisted[day].any():
            slots = np.flatnonzero(self.exchange.delisted[day].take(self.stock))
            units = -self.units.take(slots)
            price = self._price.take(self.stock.take(slots)) * settings.recovery
            self.cash -= self._by_book(slots // self.stock.shape[2], units * price)
            self._record(slots, units > 0, Purpose.DELISTED, Refusal.NONE, units, price)
            self._vacate(slots)

    def close_day(self) -> None:
        """Mark every position at the close."""
        close = self.exchange.close[self.day].astype(np.float64)
        positions = np.vecdot(self.units, close.take(self.stock))
        self._short_value = -positions[self.settings.tranches :]
        flows = (self.cash + positions, self.cash, self._traded, self._fees)
        self._closes.append([flow.sum(axis=0) for flow in flows])
        if self.journal:
            self.journal.holdings.append(len(set(self.stock.ravel().tolist()) - {NOBODY}))
            stuck = np.abs(self.units[self.leaving]) @ close.take(self.stock[self.leaving])
            self.journal.stuck.append(float(stuck))

    def history(self) -> History:
        value, cash, traded, fees = map(np.array, zip(*self._closes, strict=True))
        before = np.vstack([np.full_like(value[:1], self.settings.capital), value[:-1]])
        # A short book can lose more than all. The portfolio then ends, at a loss of 100%.
        before[~np.logical_and.accumulate(before > 0)] = np.inf
        returns = np.where(np.isinf(before), 0.0, np.maximum(value / before - 1, -1))
        return History(returns, traded / before, fees / before, value, cash)

    def exposure(self, book: int) -> np.ndarray:
        """The size of each position at today's fill prices, positive on either side."""
        return np.abs(self.units[book]) * self._price.take(self.stock[book])

    def room(self, book: int) -> np.ndarray:
        """What a book can add before its positions exceed its worth: for a long book, its cash."""
        if book < self.settings.tranches:
            return self.cash[book]
        return self.cash[book] - 2 * self.exposure(book).sum(axis=1)

    def even_out(self, long: int, short: int) -> None:
        """Move cash between a tranche's two books until they are worth the same."""
        positions = self.exposure(long).sum(axis=1) + self.exposure(short).sum(axis=1)
        transfer = (self.cash[long] - self.cash[short] + positions) / 2
        self.cash[long] -= transfer
        self.cash[short] += transfer

    def close_leaving(self) -> None:
        """Try to close every leaving position. Those that are refused stay for another day."""
        slots = np.flatnonzero(self.leaving)
        if not len(slots):
            return
        stock, units = self.stock.take(slots), -self.units.take(slots)
        buys = units > 0
        buying, selling = self.exchange.buying[self.day], self.exchange.selling[self.day]
        refusal = np.where(buys, buying.take(stock), selling.take(stock))
        filled = refusal == Refusal.NONE
        units *= filled
        price = self._price.take(stock)
        paid, book = units * price, slots // self.stock.shape[2]
        traded = np.abs(paid)
        fee = self._fee(traded, self.rate.take(book))
        self._settle(slice(None), *(self._by_book(book, flow) for flow in (paid, traded, fee)))
        self._record(slots, buys, Purpose.EXIT, refusal, units, price, fee)
        self._vacate(slots[filled])

    def admit(self, book: int, picks: np.ndarray, new: np.ndarray, top: np.ndarray) -> None:
        """Give slots to the first ``new`` picks while the book is under ``top``."""
        free = self.stock[book] == NOBODY
        admitted = first(new, top - free.shape[1] + free.sum(axis=1, keepdims=True))
        self.stock[book][first(free, admitted.sum(axis=1, keepdims=True))] = picks[admitted]
        if self.journal and len(left_out := picks[new & ~admitted]):
            buys = book < self.settings.tranches
            self.journal.add(self.day, book, left_out, buys, Purpose.ENTRY, Refusal.NO_FREE_SLOT)

    def trim(self, book: int, amounts: np.ndarray) -> None:
        """Reduce positions by ``[portfolios, slots]`` amounts of money."""
        if amounts.any():
            self._order(book, amounts, grows=False)

    def grow(self, book: int, amounts: np.ndarray) -> None:
        """Add to positions, scaled down to what the book can pay for, fees included."""
        budget = self.room(book)
        if self.settings.min_fee:
            budget = budget - self.settings.min_fee * (amounts > 0).sum(axis=1)
        needed = amounts.sum(axis=1) * (1 + self.rate[book])
        affordable = np.minimum(np.maximum(budget, 0) / np.maximum(needed, 1e-100), 1)
        self._order(book, amounts * affordable[:, None], grows=True)
        np.putmask(self.stock[book], self.units[book] == 0, NOBODY)

    def _order(self, book: int, amounts: np.ndarray, grows: bool) -> None:
        buys = grows == (book < self.settings.tranches)
        stock = self.stock[book]
        price = self._price.take(stock)
        refusal = (self.exchange.buying if buys else self.exchange.selling)[self.day].take(stock)
        ordered = amounts / price
        if self.settings.lot:
            ordered = self._whole_lots(ordered, stock)
        units = ordered * (refusal == Refusal.NONE)
        traded = units * price
        fee = self._fee(traded, self.rate[book][:, None])
        if self.journal:
            # An adjustment too small to place is no order at all, but a missed entry is news.
            entry = (self.units[book] == 0) & (stock != NOBODY) & grows
            missed = entry & (ordered == 0) & (refusal == Refusal.NONE)
            refusal[missed] = np.where(amounts[missed] > 0, Refusal.BELOW_ONE_LOT, Refusal.NO_CASH)
            placed = entry | (ordered > 0)
            purpose = np.where(entry[placed], Purpose.ENTRY, Purpose.REBALANCE)
            details = (part[placed] for part in (refusal, units, price, fee))
            self.journal.add(self.day, book, stock[placed], buys, purpose, *details)
        total = traded.sum(axis=1)
        self._settle(book, total if buys else -total, total, fee.sum(axis=1))
        self.units[book] += units if buys else -units

    def _whole_lots(self, units: np.ndarray, stock: np.ndarray) -> np.ndarray:
        lot, factor = self.settings.lot, self.exchange.factor[self.day].take(stock)
        shares = np.floor(units * factor / lot) * lot
        return shares * (shares >= self.exchange.smallest_order.take(stock)) / factor

    def _fee(self, traded: np.ndarray, rate: np.ndarray) -> np.ndarray:
        if not self.settings.min_fee:
            return traded * rate
        return np.minimum(np.maximum(traded * rate, self.settings.min_fee), traded)

    def _settle(
        self, books: int | slice, paid: np.ndarray, traded: np.ndarray, fees: np.ndarray
    ) -> None:
        self.cash[books] -= paid + fees
        self._traded[books] += traded
        self._fees[books] += fees

    def _by_book(self, book: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(book, amounts, minlength=self.cash.size).reshape(self.cash.shape)

    def _vacate(self, slots: np.ndarray) -> None:
        self.stock.put(slots, NOBODY)
        self.units.put(slots, 0.0)
        self.leaving.put(slots, False)

    def _record(self, slots: np.ndarray, *details: np.ndarray | int) -> None:
        if self.journal:
            book = slots // self.stock[0].size
            self.journal.add(self.day, book, self.stock.take(slots), *details)


def first(flags: np.ndarray, number: np.ndarray) -> np.ndarray:
    """Only the first ``number`` true flags of each row."""
    return flags & (flags.cumsum(axis=1, dtype=np.int32) <= number)
