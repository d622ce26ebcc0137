"""Newton's method on the dual, whose unknowns are a price for each factor and each limit.

With factor covariance F and risk aversion λ, the factors' prices are ``y = F v``, and at the
optimum ``v`` is λ times the active exposures. λ is itself the price of the limits on variance.
"""

from typing import NamedTuple

import numpy as np

from pyg_stock.allocation.solver.step import add, curvature, dot, newton_step
from pyg_stock.allocation.solver.stocks import (
    BENCHMARK,
    CURVED,
    GROSS,
    TURNOVER,
    VARIANCE,
    kernel,
    respond,
)

MOST_STEPS = 400
TOLERANCE = 1e-11
_MOST_TRIALS = 60


class Dual(NamedTuple):
    """A problem as the kernels take it.

    Attributes:
        stocks: The table of stocks.
        dense, groups, factors, covariance, precision: See :class:`Measures`.
        spread: For each measure, how fast it would follow its price if all stocks were free.
        measure, sign, bound, most: Each limit is ``sign * measure <= bound``, at a price from 0 to
            ``most``.
    """

    stocks: np.ndarray
    penalties: np.ndarray
    gain: np.ndarray
    aversion: float
    dense: np.ndarray
    groups: np.ndarray
    factors: np.ndarray
    covariance: np.ndarray
    precision: np.ndarray
    spread: np.ndarray
    measure: np.ndarray
    sign: np.ndarray
    bound: np.ndarray
    most: np.ndarray


@kernel
def maximise(dual: Dual, v: np.ndarray, price: np.ndarray, weights: np.ndarray) -> int:
    """Move ``v`` and the limits' ``price`` to the optimum, and fill in its ``weights``.

    Returns the number of steps, which is ``MOST_STEPS`` if they did not get there.
    """
    size, count = len(dual.spread), len(v)
    give, hessian = np.empty(len(weights)), np.empty((size, size))
    y = np.dot(dual.covariance, v)
    prices, slopes = _prices(dual, y, price)
    prices[VARIANCE] += dual.aversion
    add(slopes, -1.0, dual.gain, len(slopes))
    totals = respond(dual.stocks, dual.penalties, slopes, prices, weights, give)
    damping = 0.01
    for steps in range(MOST_STEPS):
        aversion, risk = prices[VARIANCE], dot(v, y, count)
        level = _levels(dual, weights, totals)
        level[VARIANCE] += risk / (2 * aversion**2)
        pulls, gaps = np.empty(count), np.empty(len(price))
        free, loose, error = np.empty(len(price), np.int64), 0, 0.0
        for k in range(count):
            pulls[k] = level[dual.factors[k]] - v[k] / aversion
            error = max(error, abs(pulls[k]) * (dual.covariance[k, k] * aversion) ** 0.5)
        for j in range(len(price)):
            gaps[j] = dual.sign[j] * level[dual.measure[j]] - dual.bound[j]
            if (price[j] > 0 or gaps[j] > 0) and (price[j] < dual.most[j] or gaps[j] < 0):
                unit = level[VARIANCE] + dual.bound[j] if dual.measure[j] == VARIANCE else 1.0
                error = max(error, abs(gaps[j]) / unit)
                free[loose] = j
                loose += 1
        # Large prices that cancel leave rounding errors in the weights.
        if error <= TOLERANCE + 1e-15 * (prices[TURNOVER] + prices[GROSS]) * give.sum():
            return steps

        curvature(dual.stocks, dual.dense, dual.groups, weights, give, hessian)
        for m in range(size):
            spread = 2 * level[VARIANCE] if m == VARIANCE else dual.spread[m]
            hessian[m, m] += damping * spread / aversion
        hessian[VARIANCE, VARIANCE] += risk / aversion**3
        dy, change = _direction(dual, hessian, v, aversion, price, pulls, gaps, free[:loose])
        dv = np.dot(dual.precision, dy)
        dy = np.dot(dual.covariance, dv)

        rise = dot(dy, pulls, count) + dot(change, gaps, len(gaps))
        line = (rise, risk, dot(dy, v, count), dot(dy, dv, count))
        length, totals = _climb(
            dual, prices, slopes, _prices(dual, dy, change), line, totals, weights, give
        )
        add(v, length, dv, count)
        add(y, length, dy, count)
        for j in free[:loose]:
            moved = price[j] + length * change[j]
            near = 1e-12 * abs(length * change[j])
            price[j] = (
                0.0 if moved <= near else dual.most[j] if moved >= dual.most[j] - near else moved
            )
        # Damping stands in for the stocks that a step sets free. It must fade in the end, or prices
        # that only cancel each other would creep.
        damping *= 0.1 if length > 0.6 else 0.7 / length**0.5
        damping = max(min(damping, 0.6**steps), 1e-14)
    return MOST_STEPS


@kernel
def _prices(dual: Dual, y: np.ndarray, price: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The price of each measure, and what that makes a unit of each stock cost."""
    prices = np.zeros(len(dual.spread))
    for k in range(len(y)):
        prices[dual.factors[k]] += y[k]
    for j in range(len(price)):
        prices[dual.measure[j]] += dual.sign[j] * price[j]
    slopes = np.dot(dual.dense, prices[CURVED : CURVED + dual.dense.shape[1]])
    for i in range(len(slopes)):
        for g in range(dual.groups.shape[1]):
            slopes[i] += prices[dual.groups[i, g]]
    return prices, slopes


@kernel
def _levels(dual: Dual, weights: np.ndarray, totals: tuple[float, float, float]) -> np.ndarray:
    level, active = np.zeros(len(dual.spread)), weights.copy()
    level[TURNOVER], level[GROSS], level[VARIANCE] = totals
    for i in range(len(active)):
        active[i] -= dual.stocks[BENCHMARK, i]
        for g in range(dual.groups.shape[1]):
            level[dual.groups[i, g]] += active[i]
    add(level[CURVED:], 1.0, np.dot(active, dual.dense), dual.dense.shape[1])
    return level


@kernel
def _direction(
    dual: Dual,
    hessian: np.ndarray,
    v: np.ndarray,
    aversion: float,
    price: np.ndarray,
    pulls: np.ndarray,
    gaps: np.ndarray,
    free: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The step in ``y`` and in the prices of the limits, of which only the ``free`` move."""
    count, loose = len(v), len(free)
    inner, border = np.empty((count, count)), np.empty((loose + 1, count))
    corner, room, open_gaps = np.empty((loose, loose)), np.empty((2, loose)), np.empty(loose)
    for k in range(count):
        row = hessian[dual.factors[k]]
        for other in range(k + 1):
            inner[k, other] = row[dual.factors[other]] + dual.precision[k, other] * (1 / aversion)
        border[loose, k] = pulls[k]
    for a, j in enumerate(free):
        row, of_risk = hessian[dual.measure[j]], dual.measure[j] == VARIANCE
        for k in range(count):
            border[a, k] = dual.sign[j] * row[dual.factors[k]] - of_risk * v[k] / aversion**2
        for b, other in enumerate(free):
            corner[a, b] = dual.sign[j] * dual.sign[other] * row[dual.measure[other]]
        room[0, a], room[1, a], open_gaps[a] = -price[j], dual.most[j] - price[j], gaps[j]
    dy, step = newton_step(inner, border, corner, open_gaps, room)
    change = np.zeros(len(price))
    for a, j in enumerate(free):
        change[j] = step[a]
    return dy, change


@kernel
def _climb(
    dual: Dual,
    prices: np.ndarray,
    slopes: np.ndarray,
    direction: tuple[np.ndarray, np.ndarray],
    line: tuple[float, float, float, float],
    start: tuple[float, float, float],
    weights: np.ndarray,
    give: np.ndarray,
) -> tuple[float, tuple[float, float, float]]:
    """Move the prices along ``direction`` until the dual all but stops rising.

    ``line`` holds its rise at the start, and ``v·y``, ``v·dy`` and ``dv·dy``.
    """
    (turn, tilt), (rise, vy, vdy, dvdy) = direction, line
    before, aversion, size = weights.copy(), prices[VARIANCE], len(slopes)
    at_start = -vdy / aversion + vy * turn[VARIANCE] / (2 * aversion**2)
    low, high, at_low, at_high, length, totals = 0.0, 1.0, 1.0, 0.0, 1.0, start
    for trial in range(_MOST_TRIALS):
        new_prices, new_slopes = prices.copy(), slopes.copy()
        add(new_prices, length, turn, len(turn))
        add(new_slopes, length, tilt, size)
        totals = respond(dual.stocks, dual.penalties, new_slopes, new_prices, weights, give)
        aversion, risk = new_prices[VARIANCE], vy + length * (2 * vdy + length * dvdy)
        fall = at_start + (vdy + length * dvdy) / aversion
        fall -= risk * turn[VARIANCE] / (2 * aversion**2)
        for m in range(CURVED):
            fall -= turn[m] * (totals[m] - start[m])
        for i in range(size):
            fall -= tilt[i] * (weights[i] - before[i])
        left = 1 - fall / rise
        # A step that is cut short ends just before the top, where the stock that cut it is free.
        if (1e-3 <= left <= 0.1 if trial else left >= -1e-3) or trial == _MOST_TRIALS - 1:
            break
        if left > 0.1:
            low, at_low, at_high = length, left, at_high / 2
        else:
            high, at_high, at_low = length, left, at_low / (2 if trial else 1)
        length = low + (high - low) * min(max(0.95 * at_low / (at_low - at_high), 0.02), 0.98)
    add(prices, length, turn, len(turn))
    add(slopes, length, tilt, size)
    return length, totals
