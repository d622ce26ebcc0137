"""Cash and positions of many portfolios at once. Every trade passes through here."""

from dataclasses import replace

import numpy as np

from pyg_stock.allocation.costs import Costs
from pyg_stock.evaluation.backtest.exchange import Exchange, Refusal
from pyg_stock.evaluation.backtest.history import History
from pyg_stock.evaluation.backtest.journal import Entries, Event, Journal
from pyg_stock.evaluation.backtest.orders import affordable, sums_by, whole_lots


class Ledger:
    """Portfolios that each consist of books, a book being some cash and a row of slots.

    It starts from any holdings, at the close of the exchange's first day. Positions are counted in
    units of the adjusted price, and a slot is addressed by its index in the flattened arrays.

    Args:
        one_sided: Whether no book is both long and short, which saves time.
        recovery: By portfolio, what replaces the exchange's assumed payouts; NaN keeps them.

    Attributes:
        stock, units: ``[books, portfolios, slots]``. Units are negative where sold short. Without
            ``stock``, every book has a slot for each of the exchange's stocks.
        cash: ``[books, portfolios]``.
        costs: Its ``cost`` may be an array by portfolio.
        day: The row of the exchange that orders meet.
        price: That day's adjusted fill prices.
    """

    def __init__(
        self,
        exchange: Exchange,
        costs: Costs,
        units: np.ndarray,
        cash: np.ndarray,
        stock: np.ndarray | None = None,
        journal: Journal | None = None,
        one_sided: bool = False,
        recovery: np.ndarray | float = np.nan,
    ) -> None:
        self.exchange, self.settings, self.costs = exchange, exchange.settings, costs
        self._dense = stock is None
        if stock is None:
            stock = np.broadcast_to(np.arange(units.shape[2]), units.shape)
        self.stock, self.units = np.ascontiguousarray(stock), np.ascontiguousarray(units)
        self.cash, self.journal = cash, journal
        self.day, self.price = 0, np.empty(0)
        self._one_sided, self._rates = one_sided, (costs.rate(True), costs.rate(False))
        self._recovery = np.broadcast_to(recovery, cash.shape).ravel()
        self._flows = np.zeros((4, *cash.shape))
        self._traded, self._fees, self._swing = self._flows[0], self._flows[1], self._flows[2:]
        self._closes: list[np.ndarray] = []
        self._claims: dict[int, list[tuple[np.ndarray, ...]]] = {}
        # The money of the day's sales and buys in each stock, over all books of a portfolio.
        stocks = len(exchange.symbols) if exchange.liquidity else 0
        self._dealt = np.zeros((2, cash.shape[1] * stocks))
        self.close_day()

    def open_day(self, day: int) -> np.ndarray:
        """Book what happened overnight, and return the slots that were written off."""
        self.day, self.price = day, self.exchange.fill[day].astype(np.float64)
        self._flows.fill(0)
        self._dealt.fill(0)
        if day and self._short_value.any():
            self._fees += self._short_value * (self.settings.borrow / self.exchange.year)
            self.cash -= self._fees
        if self.settings.lot and day:
            self._keep_shares_whole()
        for claim in self._claims.pop(day, ()):
            self._write_back(*claim)
        return self._write_off()

    def close_day(self) -> None:
        """Mark every position at the close."""
        close = self.exchange.close[self.day].astype(np.float64)
        if not self._dense:
            close = close.take(self.stock, mode="clip")
        positions = np.vecdot(self.units, close)
        shorts = positions if self._one_sided else np.vecdot(np.minimum(self.units, 0), close)
        self._short_value, value = np.maximum(-shorts, 0), self.cash + positions
        self._closes.append(np.concatenate([[value, self.cash], self._flows]).sum(axis=1))

    def history(self) -> History:
        days = len(self.exchange.dates) - self.settings.lag
        return History.from_closes(np.stack(self._closes[-days - 1 :], axis=1))

    def fill(
        self, slots: np.ndarray, size: np.ndarray, buys: bool, budget: np.ndarray | None = None
    ) -> None:
        """Buy or sell ``size`` units in each slot, as far as the exchange and the lots allow.

        Args:
            budget: By portfolio, for orders of one book: they are scaled down alike to fit it.
        """
        if not len(slots):
            return
        exchange, day, sign = self.exchange, self.day, 1 if buys else -1
        stock, held, book = self.stock.take(slots), self.units.take(slots), self._book(slots)
        price, closing = self.price.take(stock), -held if buys else held
        if budget is not None:
            row, thinness = book - book[0] // len(budget) * len(budget), self._thinness(stock)
            share = affordable(size * price, budget, self.costs, thinness, not buys, row)
            size = size * share.take(row)
        refusal = (exchange.buying if buys else exchange.selling)[day].take(stock)
        if closing.min() <= 0 and not (allowed := exchange.can_enter[day].take(stock)).all():
            refusal[~allowed & (closing <= 0) & (refusal == Refusal.NONE)] = Refusal.NOT_ALLOWED
        ordered = self._in_lots(size, stock, closing)
        units = ordered * (refusal == Refusal.NONE)
        impact: np.ndarray | float = 0.0
        if exchange.liquidity:
            units, impact = self._meet_volume(units, stock, book, closing, buys)
        value = units * price
        traded = self._by_book(book, value)
        if self.costs.min_fee or exchange.liquidity:
            fees = self._by_book(book, self._fee(value, book, buys) + impact)
        else:
            fees = traded * self._rates[buys]
        self.cash -= sign * traded + fees
        self._traded += traded
        self._fees += fees
        self.units.ravel()[slots] = held + units if buys else held - units
        if self.journal:
            if (unplaced := (ordered == 0) & (refusal == Refusal.NONE)).any():
                small = size[unplaced] > 0
                refusal[unplaced] = np.where(small, Refusal.BELOW_ONE_LOT, Refusal.NO_CASH)
            order = stock, day, book, buys, Event.ORDER, refusal, held, ordered, units, price
            self.journal.add(Entries(*order, -sign * value, self._fee(value, book, buys), impact))

    def _fee(self, value: np.ndarray, book: np.ndarray, buys: bool) -> np.ndarray:
        costs = self.costs
        if isinstance(costs.cost, np.ndarray):
            costs = replace(costs, cost=costs.cost.take(book, mode="wrap"))
        return costs.fees(value, not buys)

    def _in_lots(self, units: np.ndarray, stock: np.ndarray, closing: np.ndarray) -> np.ndarray:
        if not self.settings.lot:
            return units
        factor = self.exchange.factor[self.day].take(stock)
        shares = whole_lots(units * factor, self.settings.lot, self.exchange.smallest_order[stock])
        return np.where(units == closing, units, shares / factor)

    def _meet_volume(
        self,
        units: np.ndarray,
        stock: np.ndarray,
        book: np.ndarray,
        closing: np.ndarray,
        buys: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The units within the cap, and their impact. A portfolio's books share one volume."""
        dealt, price = self._dealt[int(buys)], self.price.take(stock)
        cell = book % self.cash.shape[1] * len(self.price) + stock
        if self.exchange.volume is not None and self.settings.participation:
            before = dealt[cell]
            np.add.at(dealt, cell, units * price)
            room = self.settings.participation * self.exchange.volume[self.day].take(stock) - before
            share = np.fmin(np.maximum(room, 0) / np.maximum(dealt[cell] - before, 1e-100), 1)
            units, dealt[cell] = self._in_lots(units * share, stock, closing), before
        np.add.at(dealt, cell, units * price)
        total = np.maximum(dealt[cell], 1e-100)
        return units, self.costs.slippage(total, self._thinness(stock)) * units * price / total

    def _thinness(self, stock: np.ndarray) -> np.ndarray:
        if self.exchange.liquidity is None:
            return np.zeros(1)
        return self.exchange.liquidity.thinness[self.day - self.settings.lag].take(stock)

    def _keep_shares_whole(self) -> None:
        """Give the whole shares of splits and bonus issues, and all else in cash."""
        exchange, day = self.exchange, self.day
        before, after = exchange.factor[day - 1], exchange.factor[day]
        slots = self._holding(before != after)
        stock, held = self.stock.take(slots), self.units.take(slots)
        shares = np.trunc((held * before[stock] * exchange.share_growth(day)[stock]).round(4))
        units = shares / after[stock]
        self.units.ravel()[slots] = units
        paid = (held - units) * exchange.close[day - 1, stock]
        self._receive(Entries(stock, day, self._book(slots), False, Event.DIVIDEND, cash=paid))

    def _write_off(self) -> np.ndarray:
        gone = self.exchange.write_offs
        today = np.flatnonzero(gone.day == self.day)
        if not len(today):
            return today
        event_of = np.full(len(self.price), -1)
        event_of[gone.stock[today]] = today
        slots = self._holding(event_of >= 0)
        stock, held, book = self.stock.take(slots), self.units.take(slots), self._book(slots)
        event, last = event_of[stock], self.exchange.close[max(self.day - 1, 0), stock]
        own = np.where(gone.assumed[event], self._recovery[book], np.nan)
        price, units = last * np.where(np.isnan(own), gone.payout[event], own), np.abs(held)
        self.units.ravel()[slots] = 0.0
        order = stock, self.day, book, held < 0, Event.WRITE_OFF, Refusal.NONE, held, units
        self._receive(Entries(*order, units, price, held * price))
        for swing, change in zip(self._swing, gone.swing(event), strict=True):
            swing += self._by_book(book, held * last * change)
        for day in np.unique(gone.resumes[event]):
            claim = tuple(part[gone.resumes[event] == day] for part in (stock, book, held, price))
            self._claims.setdefault(int(day), []).append(claim)
        return slots

    def _write_back(
        self, stock: np.ndarray, book: np.ndarray, held: np.ndarray, paid: np.ndarray
    ) -> None:
        """What was written off trades again after all: settle the difference to today's price."""
        price = self.price[stock]
        what = stock, self.day, book, held < 0, Event.WRITE_BACK
        self._receive(Entries(*what, held=held, price=price, cash=held * (price - paid)))

    def _receive(self, entries: Entries) -> None:
        self.cash += self._by_book(np.asarray(entries.book), np.asarray(entries.cash))
        if self.journal:
            self.journal.add(entries)

    def _book(self, slots: np.ndarray) -> np.ndarray:
        """Each slot's index in the flattened ``cash``."""
        return slots // self.stock.shape[2]

    def _holding(self, flagged: np.ndarray) -> np.ndarray:
        """The slots with a position in one of the ``flagged`` stocks."""
        slots = np.flatnonzero(flagged.take(self.stock))
        return slots[self.units.take(slots) != 0]

    def _by_book(self, book: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return sums_by(book, amounts, self.cash.size).reshape(self.cash.shape)
