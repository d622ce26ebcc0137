"""Moving rounded orders a few lots at a time, until they meet their limits again."""

from collections.abc import Callable

import numpy as np

from pyg_stock.allocation.breaches import TOLERANCE
from pyg_stock.allocation.solver import Measures, Problem, Rank

MOST_MOVES, MOST_DETOURS = 400, 40
LARGEST_MOVE = 0.002
"""A move is one lot, or as many as make this share of the portfolio while that helps."""
HARD, INVESTED = 1000.0, 5.0
"""How much more a hard limit, and being invested, count than a soft limit."""
IDLE_CASH = 0.05
"""Lots and the headroom always leave some cash. Up to this share of the value is no breach."""
_DAILY_TO_YEARLY, _NOISE = 16.0, 1e-11


class LotSearch:
    """A greedy search for orders near ``target`` that meet each limit which the target meets.

    Orders are in shares, and all arrays are by stock of the ``problem``.

    Args:
        unit: The weight of one share.
        smallest: The fewest shares in an order that closes no position.
        flows: Gives ``[2, ..., stocks]``, two reckonings of the cash that each order brings in.
        spare: ``[2]``, the cash that may be spent by each, as a share of the portfolio.
        strict: Whether to aim for the hard limits that the target misses too.
    """

    def __init__(
        self,
        problem: Problem,
        target: np.ndarray,
        shares: np.ndarray,
        unit: np.ndarray,
        lot: np.ndarray,
        smallest: np.ndarray,
        flows: Callable[[np.ndarray], np.ndarray],
        spare: np.ndarray,
        strict: bool = False,
    ) -> None:
        self.problem, self.target, self.shares, self.unit = problem, target, shares, unit
        self.lot, self.smallest, self.flows, self.spare = lot, smallest, flows, spare
        self.lower = np.minimum(problem.lower, target)
        self.upper = np.maximum(problem.upper, target)
        if strict:
            self.lower[1], self.upper[1] = problem.lower[1], problem.upper[1]
        measures = problem.measures
        aimed = measures.levels(target, problem.held, problem.benchmark)
        # The first dense measure is the share invested. The cash stands for the hard limits on it.
        limits = [
            each
            for each in problem.limits
            if (each.measure != Measures.FIRST_DENSE or each.rank == Rank.INVESTED)
            and (
                each.sign * aimed[each.measure] < each.bound + TOLERANCE
                or (strict and each.rank == Rank.REPAIR)
            )
        ]
        measure, self.sign, bound, rank = np.array(limits, dtype=float).reshape(-1, 4).T
        self.measure, self.is_hard = measure.astype(int), rank >= Rank.REPAIR
        self.bound = bound + (IDLE_CASH - TOLERANCE) * (rank == Rank.INVESTED)
        self.penalty = np.select([self.is_hard, rank == Rank.INVESTED], [HARD, INVESTED], 1.0)
        self.penalty[self.measure == Measures.RISK] *= _DAILY_TO_YEARLY
        self.rows, self.loadings = (_rows(measures, at) for at in (self.measure, measures.factors))
        shared = np.vecdot(self.loadings.T @ measures.covariance, self.loadings.T)
        self.variance = shared + measures.specific

    def run(self, orders: np.ndarray) -> np.ndarray:
        """The best orders that are found from these.

        Where no move helps, one that eases a hard limit at the expense of another is made for good,
        as the first half of a swap.
        """
        orders = np.where((np.abs(orders) < self.smallest) & (orders != -self.shares), 0, orders)
        size, barred = LARGEST_MOVE, np.zeros((3, len(orders)), dtype=bool)
        best, least, detours = orders, np.inf, 0
        for _ in range(MOST_MOVES):
            lots = np.maximum(size // (self.lot * self.unit), 1)
            moves = np.array([orders, self._moved(orders, lots), self._moved(orders, -lots)])
            weights = (self.shares + moves) * self.unit
            cost, owed = self._violations(moves, weights)
            if (now := cost[0, 0]) < least:
                best, least = orders.copy(), now
            step, away = np.abs(weights - weights[0]), np.abs(weights - self.target)
            free = (self.lower[2] - _NOISE <= weights) & (weights <= self.upper[2] + _NOISE)
            free &= (step > 0) & ~barred
            helps = free & (cost < now - _NOISE)
            if now and (lots > 1).any() and (not helps.any() or (cost[helps] == 0).any()):
                size /= 4
            elif helps.any():
                # A move towards the target is a fifth as dear as one away from it.
                merit = (now - cost)[helps] / (away - away[0] + 1.5 * step)[helps]
                move, stock = np.argwhere(helps)[merit.argmax()]
                orders[stock] = moves[move, stock]
            elif (eases := free & (owed < owed[0, 0] - _NOISE)).any() and detours < MOST_DETOURS:
                move, stock = np.argwhere(eases)[(cost + away - away[0])[eases].argmin()]
                orders[stock], barred[3 - move, stock] = moves[move, stock], True
                detours += 1
            else:
                break
        return best

    def _moved(self, orders: np.ndarray, lots: np.ndarray) -> np.ndarray:
        """Each order, so many lots up or down. It stops where its position is closed."""
        whole = np.where(lots > 0, np.floor(orders / self.lot), np.ceil(orders / self.lot))
        moved = (whole + lots) * self.lot
        grown = np.where(moved * lots > 0, np.sign(moved) * self.smallest, 0)
        moved = np.where(np.abs(moved) < self.smallest, grown, moved)
        return np.where((self.shares + moved) * (self.shares + orders) < 0, -self.shares, moved)

    def _violations(self, moves: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """After each one move: the penalty, and the excess over hard limits already passed."""
        problem, measures, now = self.problem, self.problem.measures, weights[0]
        change, levels = weights - now, measures.levels(now, problem.held, problem.benchmark)
        slope = levels[measures.factors] @ measures.covariance @ self.loadings
        slope += measures.specific * (now - problem.benchmark)
        variance = levels[Measures.RISK] ** 2 + change * (2 * slope + change * self.variance)
        curved = {
            Measures.RISK: np.sqrt(variance.clip(min=0)),
            Measures.TURNOVER: _total(np.abs(weights - problem.held)),
            Measures.GROSS: _total(np.abs(weights)),
        }
        after = levels[self.measure, None, None] + self.rows[:, None] * change
        for measure, values in curved.items():
            after[self.measure == measure] = values
        passed = self.sign[:, None, None] * after - self.bound[:, None, None]
        passed = (passed - _NOISE).clip(min=0)
        outside = np.maximum(self.lower[:2, None] - weights, weights - self.upper[:2, None])
        soft, hard = (outside - _NOISE).clip(min=0)
        short = (-self.spare[:, None, None] - _total(self.flows(moves))).max(axis=0).clip(min=0)
        # Cash counts half, so that a buy which a limit needs can precede the sale that pays.
        cost = np.tensordot(self.penalty, passed, 1) + _total(soft + HARD * hard) + HARD / 2 * short
        owed = passed[self.is_hard & (passed[:, 0, 0] > 0)].sum(axis=0)
        return cost, owed + _total(hard * (hard[0] > 0)) + short * (short[0, 0] > 0)


def _total(terms: np.ndarray) -> np.ndarray:
    """The sum over stocks of the first row of ``terms``, with each term in its stock's place."""
    first = terms[..., :1, :]
    return first.sum(axis=-1, keepdims=True) + (terms - first)


def _rows(measures: Measures, wanted: np.ndarray) -> np.ndarray:
    """``[wanted, stocks]``, each stock's coefficient in those of the measures that are linear."""
    rows = (measures.groups == wanted[:, None, None]).sum(axis=2, dtype=float)
    column = wanted - Measures.FIRST_DENSE
    dense = (column >= 0) & (column < measures.dense.shape[1])
    rows[dense] = measures.dense.T[column[dense]]
    return rows
