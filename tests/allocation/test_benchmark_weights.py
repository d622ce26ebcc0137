from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyg_stock.allocation.benchmark import Benchmark
from pyg_stock.data.records import Records
from tests.evaluation.backtest.paper import GAP, market_of


@pytest.fixture
def three():
    close = {"A": [10, 10, 5, 10], "B": [10, 10, GAP, 10], "C": [GAP, GAP, GAP, 10]}
    return market_of(close, adj_factor=[[1, 1, 4, 4], [1] * 4, [1] * 4])


def test_snapshots_drift_with_adjusted_prices_and_leave_out_members_without_any(three):
    snapshots = Records.of(three.dates[[1, 1, 1, 3, 3]], [0, 1, 2, 1, 2], [40, 40, 20, 1, 3])
    benchmark = Benchmark.build(replace(three, index_weights={"I": snapshots}), "i", slice(1, None))
    assert_allclose(benchmark.weights, [[0.5, 0.5, 0], [2 / 3, 1 / 3, 0], [0, 0.25, 0.75]])


def test_without_weights_it_goes_by_market_value_and_then_equally(three):
    shares = Records.of(three.dates[[0, 0, 2]], [0, 1, 0], [100, 300, 400])
    by_value = Benchmark.build(replace(three, shares=shares), None)
    assert by_value.name == "all stocks by market value"
    assert_allclose(by_value.weights[1:], [[0.25, 0.75, 0], [0.4, 0.6, 0], [4 / 7, 3 / 7, 0]])
    equally = Benchmark.build(three, None)
    assert equally.name == "equal weight"
    assert_allclose(equally.weights[1:], [[0.5, 0.5, 0], [1, 0, 0], [0.5, 0.5, 0]])


def test_days_before_the_first_snapshot_fall_back_and_say_so(market):
    late = market.index_weights["SIM50"]
    late = late.take(late.date > late.date[0])
    benchmark = Benchmark.build(replace(market, index_weights={"SIM50": late}), "SIM50")
    assert_allclose(benchmark.weights.sum(axis=1), 1, rtol=1e-6)
    assert "weighted by market value there" in benchmark.notes[0]


@pytest.mark.parametrize("universe", ["SIM50", None])
def test_a_days_weights_depend_on_no_later_day_nor_on_the_rows_asked_for(market, universe):
    whole = Benchmark.build(market, universe).weights
    for day in (70, 201, 333):
        known = Benchmark.build(market.until(market.dates[day]), universe, slice(day, None))
        assert_array_equal(known.weights[0], whole[day])
    assert np.count_nonzero(whole[70]) > 1
