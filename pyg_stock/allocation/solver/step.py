"""One Newton step for the prices of the factors and of the limits."""

from math import sqrt

import numpy as np

from pyg_stock.allocation.solver.stocks import (
    BENCHMARK,
    CURVED,
    GROSS,
    HELD,
    SPECIFIC,
    TURNOVER,
    VARIANCE,
    kernel,
)


@kernel
def curvature(
    stocks: np.ndarray,
    dense: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    give: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill ``out`` with how each measure falls as each price rises. Only free stocks count."""
    width = CURVED + dense.shape[1]
    rows = np.empty((len(give), width))
    count = 0
    for a in range(width, len(out)):
        for b in range(len(out)):
            out[a, b] = 0.0
    for i in range(len(give)):
        if give[i] == 0:
            continue
        row, root = rows[count], sqrt(give[i])
        count += 1
        row[TURNOVER] = root if weights[i] > stocks[HELD, i] else -root
        row[GROSS] = root if weights[i] > 0 else -root
        row[VARIANCE] = root * stocks[SPECIFIC, i] * (weights[i] - stocks[BENCHMARK, i])
        for b in range(dense.shape[1]):
            row[CURVED + b] = root * dense[i, b]
        for a in groups[i]:
            for b in range(width):
                out[a, b] += root * row[b]
            for b in groups[i]:
                out[a, b] += give[i]
    corner = np.dot(rows[:count].T, rows[:count])
    for a in range(width):
        for b in range(width):
            out[a, b] = corner[a, b]
        for b in range(width, len(out)):
            out[a, b] = out[b, a]


@kernel
def newton_step(
    inner: np.ndarray, border: np.ndarray, corner: np.ndarray, gaps: np.ndarray, room: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve for the factors' step, which is free, and the limits', which must stay in ``room``.

    Args:
        inner: ``[factors, factors]`` of the Hessian.
        border: ``[limits + 1, factors]`` of it, with the factors' gradient last. It is overwritten.
        corner, gaps: ``[limits, limits]`` of it, and the limits' gradient.
        room: ``[2, limits]``, the least and the largest step.
    """
    root, limits = np.linalg.cholesky(inner), len(gaps)
    for a in range(len(root)):
        for b in range(limits + 1):
            border[b, a] = (border[b, a] - dot(root[a], border[b], a)) / root[a, a]
    taken = np.dot(border, border.T)
    system = np.empty((limits, limits + 1))
    for a in range(limits):
        for b in range(limits + 1):
            system[a, b] = (corner[a, b] if b < limits else gaps[a]) - taken[a, b]
    # Limits that repeat each other make the system singular, and rounding can make it worse.
    ridge = 1e-13
    while True:
        for a in range(limits):
            system[a, a] += ridge * corner[a, a]
        work = _eliminated(system, np.zeros(limits, np.bool_))
        sound = True
        for a in range(limits):
            sound &= work[a, a] > ridge * corner[a, a] / 2
        if sound or ridge > 1:
            break
        ridge *= 30
    step = _bounded_step(system, room)
    free = border[limits]
    for a in range(limits):
        add(free, -step[a], border[a], len(free))
    for a in range(len(free) - 1, -1, -1):
        free[a] /= root[a, a]
        add(free, -free[a], root[a], a)
    return free, step


@kernel
def _bounded_step(system: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Walk towards the solution of ``system``, pinning each unknown that meets a bound."""
    size = len(system)
    step, pinned = np.zeros(size), np.zeros(size, np.bool_)
    while True:
        work = _eliminated(system, pinned)
        share, first = 1.0, -1
        goal = step.copy()
        for a in range(size - 1, -1, -1):
            if pinned[a]:
                continue
            goal[a] = work[a, size]
            for b in range(size):
                if b > a or pinned[b]:
                    goal[a] -= work[a, b] * goal[b]
            goal[a] /= work[a, a]
            bound = min(max(goal[a], room[0, a]), room[1, a])
            reach = (bound - step[a]) / (goal[a] - step[a])
            if bound != goal[a] and reach <= share:
                share, first = reach, a
        for a in range(size):
            step[a] += share * (goal[a] - step[a])
        if first < 0:
            return step
        pinned[first] = True
        step[first] = room[0, first] if goal[first] < room[0, first] else room[1, first]


@kernel
def _eliminated(system: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """``system`` made triangular in the unknowns that are not ``pinned``."""
    work, size = system.copy(), len(system)
    for a in range(size):
        if not pinned[a]:
            for b in range(a + 1, size):
                add(work[b], -work[b, a] / work[a, a], work[a], size + 1)
    return work


@kernel
def dot(left: np.ndarray, right: np.ndarray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@kernel
def add(target: np.ndarray, times: float, source: np.ndarray, count: int) -> None:
    for i in range(count):
        target[i] += times * source[i]
