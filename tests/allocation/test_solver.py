from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_stock.allocation.solver import solve
from tests.allocation.convex import compare, random_problem

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
seeds = st.integers(0, 599)


def check(seed, size=None):
    problem = random_problem(seed, size)
    solution = solve(problem)
    assert solution.converged
    assert (solution.weights >= problem.lower[2] - 1e-9).all()
    assert (solution.weights <= problem.upper[2] + 1e-9).all()
    worse, apart = compare(problem, solution.weights)
    # Equal weights can differ in loss: a hard limit's penalty magnifies a rounding error of 1e-12.
    assert apart < 1e-7 or (worse < 1e-7 and apart < 2e-3)


@given(seeds)
def test_the_optimum_is_that_of_cvxpy(seed):
    check(seed)


@pytest.mark.slow
def test_the_optimum_is_that_of_cvxpy_on_many_more():
    for seed in range(600):
        check(seed, 200 if seed % 20 == 0 else None)


def test_degenerate_problems_converge():
    assert all(solve(random_problem(seed)).converged for seed in range(500))


@given(seeds)
def test_a_warm_start_changes_no_answer(seed):
    problem = random_problem(seed)
    elsewhere = solve(replace(problem, gain=-problem.gain))
    assert solve(problem, elsewhere).weights == pytest.approx(solve(problem).weights, abs=1e-7)


def test_a_gain_below_the_cost_leaves_the_holdings_exactly_alone():
    problem = random_problem(3, 30)
    free = np.full((3, 30), np.inf)
    costly = replace(problem, buy=np.ones(30), sell=np.ones(30), lower=-free, upper=free, limits=[])
    assert np.array_equal(solve(costly).weights, problem.held)
