"""Each day's order of the stocks, as each of several portfolios sees it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pyg_stock.evaluation.backtest.exchange import EMPTY
from pyg_stock.evaluation.cross_section import sort_keys


@dataclass(frozen=True, eq=False)
class Ranking:
    """The eligible stocks from best to worst. Of equal scores, the earlier symbol ranks better.

    Attributes:
        order: ``[days, stocks]``, the stock at each place. Ineligible stocks come last.
        eligible: ``[days, stocks]``, who has a score and may be picked.
        count: The number of eligible stocks on each day.
        fresh: Whether the day has scores of its own.
    """

    order: np.ndarray
    eligible: np.ndarray
    count: np.ndarray
    fresh: np.ndarray

    @classmethod
    def from_scores(cls, scores: np.ndarray, symbols: pd.Index, fresh: np.ndarray) -> Self:
        """Rank float32 ``[days, stocks]``, in which NaN marks the ineligible."""
        by_symbol = np.asarray(symbols.argsort(), dtype=np.int32)
        tie_break = np.argsort(by_symbol)
        order = np.empty(scores.shape, dtype=np.int32)
        for day, values in enumerate(scores):
            order[day] = by_symbol.take(np.sort(sort_keys(-values) | tie_break) & 0xFFFFFFFF)
        eligible = ~np.isnan(scores)
        return cls(order, eligible, eligible.sum(axis=1), fresh)

    @cached_property
    def place(self) -> np.ndarray:
        """The inverse of ``order``, ``[days, stocks + 1]``; an empty slot comes after all."""
        days, stocks = self.order.shape
        place = np.full((days, stocks + 1), stocks, dtype=np.int32)
        places = np.arange(stocks, dtype=np.int32)
        for day, order in enumerate(self.order):
            place[day, order] = places
        return place

    @cached_property
    def candidates(self) -> int:
        """The number of stocks that are eligible on any day."""
        return int(self.eligible.any(axis=0).sum())


class RankingView:
    """The ranking as seen by portfolios that get each score ``delay`` days late.

    A late portfolio starts with the first day's scores, so that all trade on the same days.
    """

    def __init__(self, ranking: Ranking, delay: np.ndarray) -> None:
        self.ranking = ranking
        self.delay = delay[:, None]

    def count(self, day: int) -> np.ndarray:
        """``[portfolios, 1]``, the number of eligible stocks."""
        return self.ranking.count[self.signal_days(day)]

    def picks(self, day: int, number: np.ndarray, width: int, worst: bool = False) -> np.ndarray:
        """Each portfolio's best (or worst) ``number`` stocks in order, padded to ``width``."""
        count = self.count(day)
        places = np.arange(width)
        first = self.signal_days(day) * self.ranking.order.shape[1]
        wanted = first + (count - 1 - places if worst else places)
        stocks = self.ranking.order.take(wanted, mode="clip")
        return np.where(places < np.minimum(number, count), stocks, np.intp(EMPTY))

    def places(self, day: int, stocks: np.ndarray) -> np.ndarray:
        """The places of ``[portfolios, n]`` stocks, from 0 for the best."""
        place = self.ranking.place
        # EMPTY reaches the last column of the day before, which is the same on all days.
        return place.take(self.signal_days(day) * place.shape[1] + stocks)

    def signal_days(self, day: int) -> np.ndarray:
        """``[portfolios, 1]``, the day whose scores each portfolio acts on."""
        return np.maximum(day - self.delay, 0)


class Shuffle:
    """For each portfolio, one lasting random permutation of the stocks.

    Where it leads to an ineligible stock it is followed on until it meets an eligible one, which
    makes it a uniform permutation of each day's ``eligible`` stocks. The others stay in place.
    """

    def __init__(self, eligible: np.ndarray, portfolios: int, seed: int) -> None:
        self._eligible = np.pad(eligible, ((0, 0), (0, 1)))  # EMPTY is never eligible
        stocks = eligible.shape[1]
        self._forward = np.tile(
            np.arange(stocks, dtype=np.min_scalar_type(-stocks - 1)), (portfolios, 1)
        )
        self._offset = np.arange(portfolios)[:, None] * stocks
        pool = np.flatnonzero(eligible.any(axis=0))
        self._forward[:, pool] = np.random.default_rng(seed).permuted(
            self._forward[:, pool], axis=1
        )

    @cached_property
    def _backward(self) -> np.ndarray:
        backward = np.empty_like(self._forward)
        backward.put(self._forward + self._offset, np.arange(backward.shape[1]))
        return backward

    def __call__(self, day: int, stocks: np.ndarray, undo: bool = False) -> np.ndarray:
        """The stocks that take the place of each portfolio's ``stocks``, ``[portfolios, n]``."""
        permutation, eligible = self._backward if undo else self._forward, self._eligible[day]
        moves, cell = eligible.take(stocks), stocks + self._offset
        moved = np.where(moves, permutation.take(cell), stocks)
        todo = np.flatnonzero(moves & ~eligible.take(moved))
        offset, step = self._offset.take(todo // stocks.shape[1]), moved.take(todo)
        while len(todo):
            step = permutation.take(offset + step)
            moved.ravel()[todo] = step
            going = np.flatnonzero(~eligible.take(step))
            todo, offset, step = todo.take(going), offset.take(going), step.take(going)
        return moved


class ShuffledView(RankingView):
    """Each portfolio gives the scores to other stocks, by a :class:`Shuffle`.

    The picks are random, but they change as often as the real ones, and so cost as much.
    """

    def __init__(self, ranking: Ranking, portfolios: int, seed: int) -> None:
        super().__init__(ranking, np.zeros(portfolios, dtype=int))
        self.shuffle = Shuffle(ranking.eligible, portfolios, seed)

    def picks(self, day: int, number: np.ndarray, width: int, worst: bool = False) -> np.ndarray:
        return self.shuffle(day, super().picks(day, number, width, worst))

    def places(self, day: int, stocks: np.ndarray) -> np.ndarray:
        return super().places(day, self.shuffle(day, stocks, undo=True))
