"""Each day's order of the stocks, as each of several portfolios sees it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pyg_stock.evaluation.backtest.exchange import NOBODY
from pyg_stock.evaluation.cross_section import sort_keys


@dataclass(frozen=True, eq=False)
class Ranking:
    """The eligible stocks from best to worst. Of equal scores, the earlier symbol ranks better.

    Attributes:
        order: ``[days, stocks]``, the stock at each place. Ineligible stocks come last.
        count: The number of eligible stocks on each day.
        fresh: Whether the day has scores of its own.
    """

    order: np.ndarray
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
        return cls(order, (~np.isnan(scores)).sum(axis=1), fresh)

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
    def candidates(self) -> np.ndarray:
        """The stocks that are eligible on any day."""
        seen = np.zeros(self.order.shape[1], dtype=bool)
        for order, count in zip(self.order, self.count, strict=True):
            seen[order[:count]] = True
        return np.flatnonzero(seen)


class View:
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
        return np.where(places < np.minimum(number, count), stocks, np.intp(NOBODY))

    def places(self, day: int, stocks: np.ndarray) -> np.ndarray:
        """The places of ``[portfolios, n]`` stocks, from 0 for the best."""
        return self.ranking.place[self.signal_days(day), stocks]

    def signal_days(self, day: int) -> np.ndarray:
        """``[portfolios, 1]``, the day whose scores each portfolio acts on."""
        return np.maximum(day - self.delay, 0)


class ShuffledView(View):
    """Each portfolio gives the scores to other stocks, by one lasting random permutation.

    The picks are random, but they change as often as the real ones, and so cost as much. Where the
    permutation leads to an ineligible stock it is followed on until it meets an eligible one,
    which makes it a uniform permutation of each day's eligible stocks.
    """

    def __init__(self, ranking: Ranking, portfolios: int, seed: int) -> None:
        super().__init__(ranking, np.zeros(portfolios, dtype=int))
        rng = np.random.default_rng(seed)
        self.forward = np.tile(np.arange(ranking.order.shape[1], dtype=np.int32), (portfolios, 1))
        pool = ranking.candidates
        self.forward[:, pool] = rng.permuted(self.forward[:, pool], axis=1)
        self.backward = np.argsort(self.forward, axis=1).astype(np.int32)

    def picks(self, day: int, number: np.ndarray, width: int, worst: bool = False) -> np.ndarray:
        return self._follow(self.forward, day, super().picks(day, number, width, worst))

    def places(self, day: int, stocks: np.ndarray) -> np.ndarray:
        return super().places(day, self._follow(self.backward, day, stocks))

    def _follow(self, permutation: np.ndarray, day: int, stocks: np.ndarray) -> np.ndarray:
        eligible = self.ranking.place[day] < self.ranking.count[day]
        moved = stocks.flatten()
        todo = np.flatnonzero(eligible.take(moved))
        while len(todo):
            step = permutation.take(todo // stocks.shape[1] * permutation.shape[1] + moved[todo])
            moved[todo] = step
            todo = todo[~eligible.take(step)]
        return moved.reshape(stocks.shape)
