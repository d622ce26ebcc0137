"""One rebalance, beside cvxpy with Clarabel and beside PIQP, with a check of the same optimum.

    python -m benchmarks.rebalance_speed RUN $PYG_STOCK_DATA/ashare RISK --date 2021-05-21

Needs cvxpy and piqp. The problems are those of the last days of a month's real trading. Each solver
is timed in CPU seconds on one thread, from the risk forecast's arrays to the weights, with no warm
start. PIQP takes no cones, so its problem has no impact, and a fixed price for tracking error.
The others take every limit as a constraint, so the days must be ones on which all can be met.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import piqp
import scipy.sparse as sparse
from threadpoolctl import threadpool_limits

from benchmarks.measure import hardware, markdown_table
from pyg_stock import read_market, read_scores
from pyg_stock.allocation import Limits
from pyg_stock.allocation.rebalance import formulate
from pyg_stock.allocation.solver import Measures, Problem, solve
from pyg_stock.evaluation import BacktestSettings, ScorePanel
from pyg_stock.evaluation.backtest import Holdings, Simulator
from pyg_stock.evaluation.portfolio import Planner
from pyg_stock.inference.risk import load_risk

LIMITS = {
    "default": Limits(),
    "every band": Limits(
        active_weight=0.01, industry_band=0.02, factor_band=0.3, turnover=0.08, min_members=0.9
    ),
}
DAYS, TIMED = 20, 3
SCALE = 100
"""Interior-point solvers want an objective of about 1."""


def problems(planner: Planner) -> list[tuple[Callable[[], Problem], Problem]]:
    """The last days' problems, each with a call that builds it from the day's forecast."""
    simulator = Simulator(planner.market, planner.signals, planner.settings, planner.benchmark)
    found = []

    def policy(row: int, holdings: Holdings) -> np.ndarray:
        opening = planner.open(row, holdings.shares != 0)
        quotes = simulator.exchange.quotes(row - planner.signals.start)
        prospects = planner.prospects(opening, holdings, quotes, planner.outlook)
        held, benchmark = holdings.weights[opening.columns], opening.terms.benchmark

        def build() -> Problem:
            members = opening.terms.measures.dense[:, 1]
            terms = planner.mandate.terms(opening.risk, benchmark, members, opening.risk.date)
            return formulate(terms, prospects, held)

        found.append((build, build()))
        return planner.decide(opening, holdings, quotes).weights

    simulator.run(policy)
    return found[-TIMED:]


def linear_measures(measures: Measures) -> sparse.csr_array:
    """``[measures, stocks]``, with empty rows for those that are not linear."""
    count, ways = measures.groups.shape
    cells = measures.groups.ravel(), np.repeat(np.arange(count), ways)
    rows = sparse.coo_array((np.ones(count * ways), cells), (len(measures.spread), count)).tocsr()
    first, stop = Measures.FIRST_DENSE, Measures.FIRST_DENSE + measures.dense.shape[1]
    return sparse.vstack([rows[:first], sparse.csr_array(measures.dense.T), rows[stop:]], "csr")


def bands(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most of each measure."""
    edges = np.full((2, len(problem.measures.spread)), np.inf)
    for measure, sign, bound, _ in problem.limits:
        edges[int(sign > 0), measure] = min(edges[int(sign > 0), measure], bound)
    return -edges[0], edges[1]


def with_cvxpy(problem: Problem) -> tuple[np.ndarray, float]:
    """The weights, and the part of the time that Clarabel itself took, as a share."""
    started, measures, (low, high) = time.perf_counter(), problem.measures, bands(problem)
    rows = linear_measures(measures)
    buy, sell = (cp.Variable(len(problem.held), nonneg=True) for _ in range(2))
    weights, exposure = problem.held + buy - sell, cp.Variable(len(measures.factors))
    active = weights - problem.benchmark
    root = np.linalg.cholesky(measures.covariance)
    risks = 100 * cp.hstack([root.T @ exposure, cp.multiply(np.sqrt(measures.specific), active)])
    loss = problem.aversion / 2e4 * cp.sum_squares(risks) - problem.gain @ weights
    loss += problem.buy @ buy + problem.sell @ sell
    loss += problem.impact / 1e3 @ cp.power(100 * (buy + sell), 1.5)
    rules = [exposure == rows[measures.factors] @ active]
    rules += [weights >= problem.lower[0], weights <= problem.upper[0].clip(max=1)]
    rules.append(cp.norm(risks) <= 100 * high[Measures.RISK])
    if np.isfinite(high[Measures.TURNOVER]):
        rules.append(cp.sum(buy + sell) <= high[Measures.TURNOVER])
    high[: Measures.FIRST_DENSE] = np.inf
    equal = np.isclose(low, high, rtol=0, atol=1e-12)
    rules.append(rows[np.flatnonzero(equal)] @ active == low[equal])
    for sign, edge in ((-1, low), (1, high)):
        if len(at := np.flatnonzero(np.isfinite(edge) & ~equal)):
            rules.append(sign * (rows[at] @ active - edge[at]) <= 0)
    task = cp.Problem(cp.Minimize(SCALE * loss), rules)
    task.solve(cp.CLARABEL)
    return weights.value, task.solver_stats.solve_time / (time.perf_counter() - started)


def without_cones(problem: Problem) -> Problem:
    of_risk = [limit.measure == Measures.RISK for limit in problem.limits]
    limits = [limit for limit, risky in zip(problem.limits, of_risk, strict=True) if not risky]
    aversion = problem.aversion + solve(problem).prices[of_risk].sum()
    return replace(problem, impact=0 * problem.impact, aversion=aversion, limits=limits)


def with_piqp(problem: Problem) -> np.ndarray:
    """The unknowns are the purchases, the sales and the factors' active exposures."""
    measures, (low, high), count = problem.measures, bands(problem), len(problem.held)
    rows, active = linear_measures(measures), problem.held - problem.benchmark
    change = sparse.hstack([sparse.eye_array(count), -sparse.eye_array(count)], "csr")
    specific = change.T @ sparse.diags_array(measures.specific) @ change
    quadratic = problem.aversion * sparse.block_diag([specific, measures.covariance], "csc")
    slope = problem.aversion * measures.specific * active - problem.gain
    linear = np.r_[slope + problem.buy, problem.sell - slope, np.zeros(len(measures.factors))]
    now, moves = rows @ active, (rows @ change).tolil()
    moves[Measures.TURNOVER] = 1
    moves, factors = moves.tocsr(), len(measures.factors)
    tied = sparse.hstack([moves[measures.factors], -sparse.eye_array(factors)], "csc")
    at = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
    limited = sparse.hstack([moves[at], sparse.csr_array((len(at), factors))], "csc")
    down, up = problem.lower[0] - problem.held, problem.upper[0] - problem.held
    least = np.r_[down.clip(min=0), (-up).clip(min=0), np.full(factors, -np.inf)]
    most = np.r_[up.clip(min=0), (-down).clip(min=0), np.full(factors, np.inf)]
    solver = piqp.SparseSolver()
    matrices = [sparse.csc_matrix(each) for each in (SCALE * quadratic, tied, limited)]
    solver.setup(
        *(matrices[0], SCALE * linear, matrices[1], -now[measures.factors], matrices[2]),
        *((low - now)[at], (high - now)[at], least, most),
    )
    solver.solve()
    return problem.held + change @ solver.result.x[: 2 * count]


def cpu_time(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    started = time.process_time()
    results = [work() for _ in range(repeats)]
    return (time.process_time() - started) / repeats, results[0]


def compare(build: Callable[[], Problem], problem: Problem) -> list[float]:
    ours, weights = cpu_time(lambda: solve(build()).weights, 10)
    cvxpy, (theirs, inside) = cpu_time(lambda: with_cvxpy(problem))
    plain = without_cones(problem)
    direct, found = cpu_time(lambda: with_piqp(plain))
    gaps = np.abs(weights - theirs).max(), np.abs(solve(plain).weights - found).max()
    return [len(weights), ours, cvxpy, cvxpy * inside, direct, max(gaps)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("scores", "data", "risk"):
        parser.add_argument(name)
    parser.add_argument("--date", default="2021-05-21")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    market = read_market(arguments.data)
    panel = ScorePanel.from_table(read_scores(arguments.scores), market)
    risk, stop = load_risk(arguments.risk).forecast(market), market.rows(end=arguments.date).stop
    table = []
    for universe in ("CSI500", None):
        settings = BacktestSettings(universe=universe, impact=0.5, participation=0.05)
        for name, limits in LIMITS.items():
            days = problems(
                Planner(panel, market, risk, slice(stop - DAYS, stop), settings, limits)
            )
            with_cvxpy(days[0][1])
            with threadpool_limits(1):
                figures = np.array([compare(*day) for day in days])
            stocks, ours, *others = np.median(figures[:, :-1], axis=0)
            times = [f"{1e3 * each:,.0f} ms ({each / ours:.0f}x)" for each in others]
            gap = f"{figures[:, -1].max():.0e}"
            table.append([f"{stocks:,.0f}", name, f"{1e3 * ours:.1f} ms", *times, gap])
    header = ["Stocks", "Limits", "pyg_stock", "cvxpy with Clarabel", "Clarabel alone"]
    print(hardware())
    print(markdown_table([*header, "PIQP, without cones", "Largest gap in a weight"], table))


if __name__ == "__main__":
    main()
