"""One day's target weights: a pure function of that day's terms, prospects and holdings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyg_stock.allocation.mandate import Rule, Terms
from pyg_stock.allocation.solver import Limit, Problem, Rank, Solution, solve

LEAST_IR = 0.5
"""Risk is taken only while more of it is expected to earn this information ratio."""
ABSOLUTE_AVERSION = 25.0
"""The risk aversion of a book without a target."""


class Prospects(NamedTuple):
    """What a day offers one account, by stock. Amounts are shares of the account's value.

    Attributes:
        gain: The expected daily return.
        buy, sell, impact: The costs that this gain must cover; see :class:`Problem`.
        borrow: The daily fee on what is sold short.
        reach: ``[2, stocks]``, the largest purchase and sale; zero where there is no trading.
        room: ``[2, stocks]``, the largest long and short position that may be built up.
        smallest: The smallest order.
    """

    gain: np.ndarray
    buy: np.ndarray
    sell: np.ndarray
    impact: np.ndarray
    borrow: float
    reach: np.ndarray
    room: np.ndarray
    smallest: float


def rebalance(terms: Terms, prospects: Prospects, held: np.ndarray) -> Solution:
    """The best weights for an account that holds the weights ``held``.

    The number of names and the smallest trade are not convex. They are met by ruling out the
    smallest positions and trades, a part at a time, and solving again.
    """
    problem = formulate(terms, prospects, held)
    solution = solve(problem)
    if terms.limits.max_names:
        problem, solution = _fewer_names(problem, solution, terms.limits.max_names)
    if prospects.smallest:
        solution = _larger_trades(problem, solution, prospects.smallest, terms)
    if terms.limits.max_names and _gains_names(solution.weights, held, terms.limits.max_names):
        # A position that was to make room could not be closed.
        problem = _narrowed(problem, held == 0, 0.0, tiers=3)
        solution = _larger_trades(problem, solve(problem, solution), prospects.smallest, terms)
    return solution


def formulate(terms: Terms, prospects: Prospects, held: np.ndarray) -> Problem:
    """The convex part of the day's problem."""
    now = terms.measures.levels(held, held, terms.benchmark)
    limits = [limit for rule in rules_for(terms, held) for limit in _limits(rule, terms, now)]
    target = terms.limits.risk_target
    return Problem(
        terms.measures,
        prospects.gain,
        held,
        terms.benchmark,
        prospects.buy,
        prospects.sell,
        prospects.impact,
        prospects.borrow,
        LEAST_IR / target if target else ABSOLUTE_AVERSION,
        *_bounds(terms, prospects, held),
        limits,
    )


def rules_for(terms: Terms, held: np.ndarray) -> list[Rule]:
    """An empty account is built up free of the limit on turnover."""
    return terms.rules if held.any() else [r for r in terms.rules if r.name != "turnover"]


def stock_limits(terms: Terms) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each limit on the stocks' weights, with its bounds. An earlier one wins a conflict."""
    if (leaving := terms.lists["exit"]).any():
        edge = np.where(leaving, 0.0, np.inf)
        yield "exit", -edge, edge
    if terms.limits.max_weight is not None or terms.limits.stocks:
        yield "max_weight", -terms.caps, terms.caps
    if band := terms.limits.active_weight:
        yield "active_weight", terms.benchmark + band[0], terms.benchmark + band[1]


def _limits(rule: Rule, terms: Terms, now: np.ndarray) -> Iterator[Limit]:
    for side, edge in ((-1, rule.low), (1, rule.high)):
        if abs(edge) == np.inf:
            continue
        sign = side if rule.unit > 0 else -side
        bound, level = sign * (edge - rule.offset) / rule.unit, sign * now[rule.measure]
        if not terms.limits.is_hard(rule.name):
            rank = Rank.INVESTED if rule.name == "invested" else Rank.SOFT
            yield Limit(rule.measure, sign, bound, rank)
            continue
        # So not trading always meets every limit of the rank NEVER.
        yield Limit(rule.measure, sign, max(bound, level), Rank.NEVER)
        if level > bound:
            yield Limit(rule.measure, sign, bound, Rank.REPAIR)


def _bounds(terms: Terms, prospects: Prospects, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The three nested pairs of bounds of :class:`Problem`."""
    lists, shorts = terms.lists, terms.limits.may_short
    low = np.maximum(
        held - prospects.reach[1], np.minimum(held, -prospects.room[1] if shorts else 0)
    )
    high = np.minimum(held + prospects.reach[0], np.maximum(held, prospects.room[0]))
    low, high = np.where(lists["no_sell"], held, low), np.where(lists["no_buy"], held, high)
    wanted = (-np.inf if shorts else 0.0), np.inf
    named = list(stock_limits(terms))
    for name, lowest, highest in named:
        if terms.limits.is_hard(name):
            wanted = np.clip(lowest, *wanted), np.clip(highest, *wanted)
            binds = (name == "exit") | ~lists["exit"]  # No floor keeps a stock that has to go.
            low = np.where(binds, np.maximum(low, np.minimum(lowest, held)), low)
            high = np.where(binds, np.minimum(high, np.maximum(highest, held)), high)
    repaired = soft = np.clip(wanted[0], low, high), np.clip(wanted[1], low, high)
    for name, lowest, highest in named:
        if not terms.limits.is_hard(name):
            soft = np.clip(lowest, *soft), np.clip(highest, *soft)
    return np.array([soft[0], repaired[0], low]), np.array([soft[1], repaired[1], high])


def _narrowed(problem: Problem, which: np.ndarray, to: np.ndarray | float, tiers: int) -> Problem:
    """The problem with the first ``tiers`` bounds of some stocks closed in on a weight."""
    lower, upper = problem.lower.copy(), problem.upper.copy()
    point = np.clip(to, lower[2], upper[2])[which]
    lower[:tiers, which] = upper[:tiers, which] = point
    return replace(problem, lower=lower, upper=upper)


def _fewer_names(problem: Problem, solution: Solution, most: int) -> tuple[Problem, Solution]:
    bound_to_stay = (problem.lower[2] > 0) | (problem.upper[2] < 0)
    needed = (problem.lower[1] > 0) | (problem.upper[1] < 0)
    keep = int(np.count_nonzero(solution.weights))
    while True:
        keep = most if keep < 1.3 * most else round((keep * most) ** 0.5)
        size = np.abs(solution.weights) + 10 * bound_to_stay + 5 * needed
        out = np.ones(len(size), dtype=bool)
        out[np.argsort(-size, kind="stable")[:keep]] = False
        problem = _narrowed(problem, out & (problem.held == 0), 0.0, tiers=3)
        problem = _narrowed(problem, out & ~bound_to_stay, 0.0, tiers=2)
        if solution.weights[out].any():
            solution = solve(problem, solution)
        if keep == most:
            return problem, solution


def _gains_names(weights: np.ndarray, held: np.ndarray, most: int) -> bool:
    return bool(np.count_nonzero(weights) > most and weights[held == 0].any())


def _larger_trades(problem: Problem, solution: Solution, smallest: float, terms: Terms) -> Solution:
    held = problem.held
    # Getting back within a hard limit comes before a soft smallest trade.
    urgent = (held < problem.lower[1]) | (held > problem.upper[1])
    urgent &= not terms.limits.is_hard("min_trade")
    while True:
        size = np.abs(solution.weights - held)
        small = (size > 0) & (size < smallest) & (solution.weights != 0) & ~urgent
        if not small.any():
            return solution
        # Without the smaller half of these trades, the larger half may grow large enough.
        cut = np.median(size[small]) if small.sum() > 4 else smallest
        problem = _narrowed(problem, (small & (size <= cut)) | (size == 0), held, tiers=3)
        solution = solve(problem, solution)
