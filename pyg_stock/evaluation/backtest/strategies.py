"""The papers' trading rules, as policies that turn a ranking into target weights."""

import numpy as np

from pyg_stock.evaluation.backtest.exchange import EMPTY, Exchange, Refusal
from pyg_stock.evaluation.backtest.ranking import RankingView
from pyg_stock.evaluation.backtest.slots import Slots, Target, TopPolicy


def top_policy(exchange: Exchange, view: RankingView, top: np.ndarray) -> TopPolicy:
    """The strategy of the exchange's settings, for portfolios of ``top`` stocks each."""
    settings = exchange.settings
    top = np.minimum(top, view.ranking.candidates)[:, None]
    if settings.strategy == "dropout":
        halted = exchange.selling == Refusal.SUSPENDED
        return Dropout(view, top, settings.replaced, settings.reserve, halted)
    return Tranches(view, top, settings.tranches, settings.strategy == "longshort")


class Tranches:
    """Each day one tranche moves to equal weights in the best stocks, and perhaps the worst."""

    def __init__(self, view: RankingView, top: np.ndarray, hold: int, both_sides: bool) -> None:
        self.view, self.top, self.hold = view, top, hold
        self.short = [False] * hold + [True] * hold * both_sides

    def __call__(self, signal: int, holdings: Slots) -> dict[int, Target]:
        books = range(signal % self.hold, len(self.short), self.hold)
        if signal >= len(self.view.ranking.count):
            return dict.fromkeys(books, _nothing(self.top))
        number = np.minimum(self.top, self.view.count(signal) // len(books))
        width = holdings.stock.shape[2]
        return {
            book: _equally(self.view.picks(signal, number, width, self.short[book]))
            for book in books
        }


class Dropout:
    """Sell the holdings that are among the worst of holdings and candidates; buy the best."""

    def __init__(
        self, view: RankingView, top: np.ndarray, drop: int, reserve: float, halted: np.ndarray
    ) -> None:
        self.view, self.top, self.short = view, top, [False]
        self.drop, self.reserve, self.halted = min(drop, int(top.max())), reserve, halted

    def __call__(self, signal: int, holdings: Slots) -> dict[int, Target]:
        view, drop, held = self.view, self.drop, holdings.stock[0]
        if signal >= len(view.ranking.count):
            return {0: _nothing(self.top)}
        occupied, width = held != EMPTY, held.shape[1] + drop
        vacancies = self.top - occupied.sum(axis=1, keepdims=True)
        best, places = view.picks(signal, self.top + drop, width), view.places(signal, held)
        owned = np.zeros((len(held), width + 1), dtype=bool)
        owned[np.arange(len(held))[:, None], np.minimum(places, width)] = True
        signals = view.signal_days(signal)
        fresh = view.ranking.fresh[signals]
        new = (best != EMPTY) & ~owned[:, :-1] & fresh
        # A suspended holding leaves once it can, without using up the quota while it cannot.
        leaving = occupied & self.halted.take(signals * self.halted.shape[1] + held)
        if drop:
            places = np.where(occupied & ~leaving, places, -1)
            new_places = np.where(
                _first_n(new, vacancies + drop), np.arange(width, dtype=np.int32), -1
            )
            cutoff = np.sort(np.hstack([places, new_places]), axis=1)[:, [-drop]]
            leaving |= occupied & (places >= cutoff)
        leaving = np.where(fresh, leaving, holdings.leaving[0])
        bought = _first_n(new, vacancies + leaving.sum(axis=1, keepdims=True))
        stocks = np.hstack([np.where(leaving, EMPTY, held), np.where(bought, best, EMPTY)])
        weights = np.ones(stocks.shape)
        weights[:, : held.shape[1]] = np.nan
        return {0: Target(stocks, weights, 1 - self.reserve)}


def _first_n(flags: np.ndarray, number: np.ndarray) -> np.ndarray:
    """Only the first ``number`` true flags of each row."""
    return flags & (flags.cumsum(axis=1, dtype=np.int32) <= number)


def _equally(stocks: np.ndarray) -> Target:
    return Target(stocks, np.ones(stocks.shape))


def _nothing(top: np.ndarray) -> Target:
    return _equally(np.full(top.shape, EMPTY))
