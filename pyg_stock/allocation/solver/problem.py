"""One rebalance as a convex problem in plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from pyg_stock.allocation.solver import newton
from pyg_stock.allocation.solver.stocks import CURVED, GROSS, TURNOVER, VARIANCE


class Rank(IntEnum):
    """What gives way first when limits conflict."""

    SOFT = 0
    INVESTED = 1
    """Being fully invested."""
    REPAIR = 2
    """Getting back within a hard limit that is already passed."""
    NEVER = 3
    """A hard limit that the holdings meet, or else the level at which they stand."""


PENALTIES = np.array([0.1, 0.5, 10.0, 1e5])
"""By rank, for a unit of weight past a limit. Daily gains and costs are about 0.001."""
RISK_PENALTY = 10.0
"""How much more a unit of daily tracking error past its limit counts than a unit of weight."""
DUST = 1e-9
"""A trade below this share of the portfolio is rounding error."""


@dataclass(frozen=True, eq=False)
class Measures:
    """What can be measured of a portfolio, by number, and the risk model in those terms.

    First come the turnover, the gross weight and the tracking error. Then, of the active weights,
    come their product with each column of ``dense``, and their sum within each group.

    Attributes:
        dense: ``[stocks, columns]``.
        groups: ``[stocks, ways of grouping]``, the measure of each of a stock's groups.
        factors: ``[K]``, the measure that is each factor's active exposure.
        covariance, precision: ``[K, K]``, of the factors, and its inverse.
        specific: ``[stocks]``, the variance that the factors leave.
        spread: For each measure, the sum of its squared coefficients over ``specific``.
    """

    TURNOVER, GROSS, RISK, FIRST_DENSE = TURNOVER, GROSS, VARIANCE, CURVED

    dense: np.ndarray
    groups: np.ndarray
    factors: np.ndarray
    covariance: np.ndarray
    precision: np.ndarray
    specific: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(
        cls,
        dense: np.ndarray,
        groups: np.ndarray,
        factors: np.ndarray,
        covariance: np.ndarray,
        specific: np.ndarray,
        size: int = 0,
    ) -> Self:
        """Work out the rest. ``size`` is the number of measures, if the last groups are empty."""
        inverse, width = 1 / specific, CURVED + dense.shape[1]
        each = np.repeat(inverse, groups.shape[1])
        spread = np.bincount(groups.ravel(), each, max(size, width)).astype(float)
        spread[:CURVED], spread[CURVED:width] = inverse.sum(), inverse @ dense**2
        # The inverse only steers the steps, so a little more on the diagonal moves no optimum.
        root, _ = lapack.dpotrf(covariance + np.diag(1e-10 * covariance.diagonal()), lower=True)
        half, _ = lapack.dtrtri(root, lower=True)
        arrays = (dense, groups.astype(np.intp), factors.astype(np.intp), covariance, half.T @ half)
        dense, groups, factors, covariance, precision = map(np.ascontiguousarray, arrays)
        spread = np.maximum(spread, 1e-6 * inverse.mean())
        return cls(dense, groups, factors, covariance, precision, specific, spread)

    def levels(self, weights: np.ndarray, held: np.ndarray, benchmark: np.ndarray) -> np.ndarray:
        """Every measure of the portfolio ``weights``."""
        active = weights - benchmark
        each = np.repeat(active, self.groups.shape[1])
        level = np.bincount(self.groups.ravel(), each, len(self.spread)).astype(float)
        level[CURVED : CURVED + self.dense.shape[1]] = active @ self.dense
        exposure = level[self.factors]
        level[VARIANCE] = np.sqrt(exposure @ self.covariance @ exposure + active**2 @ self.specific)
        level[TURNOVER], level[GROSS] = np.abs(weights - held).sum(), np.abs(weights).sum()
        return level


class Limit(NamedTuple):
    """``sign * level[measure] <= bound``. The first three measures have upper limits only."""

    measure: int
    sign: int
    bound: float
    rank: Rank


@dataclass(frozen=True, eq=False)
class Problem:
    """Find the weights ``w`` that maximise, with ``x = w - held`` and ``a = w - benchmark``::

        gain·w - aversion/2 aᵀΣa - buy·x₊ - sell·x₋ - impact·|x|^1.5 - borrow Σw₋ - penalties

    Each limit and bound that is passed costs its rank's penalty, so there is always one answer.

    Attributes:
        gain, held, benchmark, buy, sell, impact: ``[stocks]``.
        aversion: Above zero. A limit on the tracking error raises it as far as is needed.
        lower, upper: ``[3, stocks]``, each pair of bounds within the next: of the rank ``SOFT``,
            of the rank ``REPAIR``, and absolute.
    """

    measures: Measures
    gain: np.ndarray
    held: np.ndarray
    benchmark: np.ndarray
    buy: np.ndarray
    sell: np.ndarray
    impact: np.ndarray
    borrow: float
    aversion: float
    lower: np.ndarray
    upper: np.ndarray
    limits: Sequence[Limit]


class Solution(NamedTuple):
    """The best ``weights``, and the dual's unknowns, from which a similar problem can start."""

    weights: np.ndarray
    exposures: np.ndarray
    prices: np.ndarray
    steps: int

    @property
    def converged(self) -> bool:
        return self.steps < newton.MOST_STEPS and bool(np.isfinite(self.weights).all())


def solve(problem: Problem, start: Solution | None = None) -> Solution:
    """Solve ``problem``. ``start`` must have the same limits; it changes only the time taken."""
    measures, size = problem.measures, len(problem.held)
    measure, sign, bound, rank = np.array(problem.limits, dtype=float).reshape(-1, 4).T.copy()
    most = PENALTIES[rank.astype(int)]
    of_risk = measure == VARIANCE
    most[of_risk] *= RISK_PENALTY / bound[of_risk]
    bound[of_risk] = bound[of_risk] ** 2 / 2
    stocks = np.empty((13, size))
    stocks[:3] = problem.held, problem.benchmark, measures.specific
    stocks[3:6], stocks[6] = (problem.buy, problem.sell, problem.impact), problem.borrow
    stocks[7:10], stocks[10:] = problem.lower, problem.upper
    dual = newton.Dual(
        stocks,
        PENALTIES[[Rank.SOFT, Rank.REPAIR, Rank.NEVER]],
        np.ascontiguousarray(problem.gain, dtype=float),
        float(problem.aversion),
        measures.dense,
        measures.groups,
        measures.factors,
        measures.covariance,
        measures.precision,
        measures.spread,
        measure.astype(np.intp),
        sign,
        bound,
        most,
    )
    exposures = start.exposures.copy() if start else np.zeros(len(measures.factors))
    prices = start.prices.copy() if start else np.zeros(len(most))
    weights = np.empty(size)
    steps = newton.maximise(dual, exposures, prices, weights)
    weights[np.abs(weights) < DUST] = 0
    np.copyto(weights, problem.held, where=np.abs(weights - problem.held) < DUST)
    return Solution(weights, exposures, prices, steps)
