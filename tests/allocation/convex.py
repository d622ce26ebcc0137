"""Random problems for the solver, and the same problems in cvxpy."""

import cvxpy as cp
import numpy as np

from pyg_stock.allocation.solver import PENALTIES, Limit, Measures, Problem, Rank
from pyg_stock.allocation.solver.problem import RISK_PENALTY


def random_problem(seed, size=None):
    """Often degenerate: tied gains, no costs, repeated columns, fixed stocks, clashing limits."""
    rng = np.random.default_rng(seed)

    def often(chance):
        return rng.random() < chance

    n = size or int(rng.choice([1, 2, 5, 12, 40]))
    styles, industries = rng.integers(0, 4), rng.integers(1, 6)
    dense = np.c_[np.ones(n), rng.normal(size=(n, styles)), np.ones(n), rng.random(n) < 0.7]
    if styles > 1 and often(0.2):
        dense[:, 2] = dense[:, 1]
    net, first = 3 + styles + 1, 3 + dense.shape[1]
    groups = first + rng.integers(industries, size=(n, 1))
    factors = np.r_[3 : 4 + styles, first : first + industries]
    mixing = rng.normal(size=(len(factors), 1 if often(0.15) else 2 * len(factors)))
    covariance = 3e-5 * (mixing @ mixing.T / mixing.shape[1] + 1e-7 * np.eye(len(factors)))
    specific = rng.uniform(0.008, 0.04, n) ** 2
    measures = Measures.of(dense, groups, factors, covariance, specific, first + industries)

    shorts = often(0.3)
    benchmark = rng.dirichlet(np.ones(n)) * (not shorts and often(0.8))
    held = rng.dirichlet(np.ones(n)) * (rng.random(n) < 0.7) * often(0.8)
    held = benchmark.copy() if often(0.1) else held * (rng.choice([-1, 1], n) if shorts else 1)
    gain = rng.normal(0, 5e-4, n) * often(0.9)
    gain = gain.round(3) if often(0.2) else gain
    buy = rng.uniform(1e-4, 6e-4, n) * often(0.8)
    impact = rng.uniform(0, 5e-3, n) * often(0.6)

    lower, upper = np.full((3, n), -np.inf if shorts else 0.0), np.full((3, n), np.inf)
    if often(0.5):
        reach = rng.uniform(0, 3 / n, n) * (rng.random(n) < 0.8)
        lower[2], upper[2] = np.maximum(lower[2], held - reach), held + reach
    for tier in (1, 0):
        band = rng.uniform(0, 3 / n) if often(0.5) else np.inf
        lower[tier] = np.clip(benchmark - band, lower[tier + 1], upper[tier + 1])
        upper[tier] = np.clip(benchmark + band, lower[tier + 1], upper[tier + 1])

    total = (0.0 if shorts else 1.0) - benchmark.sum()
    limits = [Limit(net, 1, total, Rank.REPAIR), Limit(net, -1, -total, Rank.INVESTED)]
    rank = lambda: Rank(rng.choice([0, 0, 2]))  # noqa: E731
    if often(0.7):
        limits.append(Limit(Measures.RISK, 1, rng.uniform(0.001, 0.015), rank()))
    if often(0.5):
        limits.append(Limit(Measures.TURNOVER, 1, rng.choice([0, 0.05, 0.5]), Rank(rng.choice(4))))
    if shorts:
        limits.append(Limit(Measures.GROSS, 1, rng.choice([0.3, 1, 2]), rank()))
    if often(0.4):
        limits.append(Limit(net + 1, -1, rng.uniform(-0.3, 0.1), rank()))
    for chosen in (range(4, 4 + styles), range(first, first + industries)):
        if often(0.5):
            band, kind = rng.choice([0, 0.02, 0.2]), rank()
            limits += [Limit(measure, sign, band, kind) for measure in chosen for sign in (1, -1)]
    if often(0.3):
        now = measures.levels(held, held, benchmark)
        limits += [
            Limit(measure, sign, max(bound, sign * now[measure]), Rank.NEVER)
            for measure, sign, bound, kind in limits
            if kind == Rank.REPAIR
        ]
    sell, borrow, aversion = buy * rng.choice([1, 1.5]), 3e-4 * shorts, rng.choice([2.0, 10, 50])
    stocks = (gain, held, benchmark, buy, sell, impact)
    return Problem(measures, *stocks, borrow, aversion, lower, upper, limits)


def in_cvxpy(problem):
    """The weights, what they minimise, and their constraints."""
    measures, n = problem.measures, len(problem.held)
    w = cp.Variable(n)
    active, trade = w - problem.benchmark, w - problem.held
    rows = np.zeros((len(measures.spread), n))
    rows[3 : 3 + measures.dense.shape[1]] = measures.dense.T
    rows[measures.groups.T, np.arange(n)] = 1
    exposure = np.linalg.cholesky(measures.covariance).T @ rows[measures.factors] @ active
    risks = cp.hstack([exposure, cp.multiply(np.sqrt(measures.specific), active)])
    loss = problem.aversion / 2 * cp.sum_squares(risks) - problem.gain @ w
    loss += problem.buy @ cp.pos(trade) + problem.sell @ cp.neg(trade)
    loss += problem.impact @ cp.abs(trade) ** 1.5 + problem.borrow * cp.sum(cp.neg(w))
    for measure, sign, bound, rank in problem.limits:
        if measure == Measures.RISK:
            excess = RISK_PENALTY * (cp.sum_squares(risks / bound) - 1) * bound / 2
        elif measure < Measures.RISK:
            excess = cp.norm1(trade if measure == Measures.TURNOVER else w) - bound
        else:
            excess = sign * rows[measure] @ active - bound
        loss += PENALTIES[rank] * cp.pos(excess)
    constraints = []
    for sign, bounds in ((-1, problem.lower), (1, problem.upper)):
        for bound, rank in zip(bounds, (Rank.SOFT, Rank.REPAIR, None), strict=True):
            if len(at := np.flatnonzero(np.isfinite(bound))):
                excess = sign * (w[at] - bound[at])
                if rank is None:
                    constraints.append(excess <= 0)
                else:
                    loss += PENALTIES[rank] * cp.sum(cp.pos(excess))
    return w, loss, constraints


def compare(problem, weights):
    """How much worse ``weights`` are than Clarabel's, and the largest difference between them."""
    w, loss, constraints = in_cvxpy(problem)
    tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-11)
    try:
        cp.Problem(cp.Minimize(100 * loss), constraints).solve(cp.CLARABEL, **tight)
    except cp.SolverError:  # Clarabel cannot always reach that precision.
        cp.Problem(cp.Minimize(100 * loss), constraints).solve(cp.CLARABEL)
    w.value = theirs = np.clip(w.value, problem.lower[2], problem.upper[2])
    best = loss.value
    w.value = weights
    return (loss.value - best) / (1 + abs(best)), np.abs(weights - theirs).max()
