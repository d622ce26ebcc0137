import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.evaluation.backtest.paper import RANKED, market_of, rough_market, run, table_of


@pytest.mark.parametrize("strategy", RANKED)
def test_each_row_of_a_sweep_is_the_backtest_with_that_setting(strategy):
    market, scores = rough_market(3, days=40, stocks=25)
    rules = {"strategy": strategy, "top": 4, "hold": 3, "cost": 0.004}
    rules |= {"capital": 1e6, "lot": 100, "min_fee": 5}
    if strategy == "dropout":
        rules["drop"] = 2
    table = table_of(market, scores)
    sweeps = run(table, market, diagnostics=True, **rules).sweeps
    assert sweeps["top"]["top"].tolist() == [4, 5, 10, 20]
    for name, value in [("cost", 0.004), ("cost", 0.01), ("top", 4), ("top", 20), ("delay", 0)]:
        metrics = run(table, market, **(rules | ({} if name == "delay" else {name: value}))).metrics
        row, excess = sweeps[name].set_index(name).loc[value], metrics["excess"]["after_costs"]
        assert [row["ar"], row["ir"]] == approx([excess["ar"], excess["ir"]])
        assert row["turnover"] == approx(metrics["turnover"])


def test_foresight_beats_every_random_portfolio_only_at_the_right_delay():
    rng = np.random.default_rng(0)
    returns = rng.normal(0, 0.02, (120, 30))
    market = market_of({f"S{i}": 10 * np.cumprod(1 + r) for i, r in enumerate(returns.T)})
    timely = run(table_of(market, returns[2:]), market, strategy="daily", top=3, diagnostics=True)
    assert (timely.random.percentile, timely.random.p_value) == (100, 1 / 201)
    early = run(table_of(market, returns[4:]), market, strategy="daily", top=3, diagnostics=True)
    ir = early.sweeps["delay"].set_index("delay")["ir"]
    assert ir[2] > 20 and ir.drop(2).abs().max() < 5


@pytest.mark.parametrize("strategy", ["tranches", "dropout"])
def test_random_portfolios_trade_as_much_as_the_real_one(strategy):
    market = market_of({f"S{stock}": [10] * 105 for stock in range(40)})
    slow_scores = np.random.default_rng(0).standard_normal((100, 40)).cumsum(axis=0)
    table = table_of(market, slow_scores)
    result = run(table, market, strategy=strategy, top=8, hold=2, diagnostics=True)
    assert result.metrics["turnover"] < 0.3  # fresh random picks would make it 0.8
    assert result.random.table["turnover"].median() == approx(result.metrics["turnover"], rel=0.2)


def test_the_p_values_of_noise_are_uniform():
    p_values = []
    for seed in range(30):
        market, scores = rough_market(seed, days=12, stocks=20)
        result = run(table_of(market, scores), market, top=3, hold=2, seed=seed, diagnostics=True)
        p_values.append(result.random.p_value)
    assert np.abs(np.sort(p_values) - np.linspace(0, 1, 30)).max() < 0.25


def test_random_portfolios_are_seeded_and_tie_when_all_hold_everything():
    market, scores = rough_market(0)
    table = table_of(market, scores)
    first, again, other = (run(table, market, top=2, seed=s, diagnostics=True) for s in (1, 1, 2))
    pd.testing.assert_frame_equal(first.random.table, again.random.table)
    assert not first.random.table.equals(other.random.table)
    everything = run(table, market, top=9, cost=0.003, diagnostics=True).random
    assert (everything.percentile, everything.p_value) == (50, 1)


def test_diagnostics_leave_the_result_alone():
    market, scores = rough_market(0)
    full, bare = (
        run(table_of(market, scores), market, top=2, diagnostics=d) for d in (True, False)
    )
    pd.testing.assert_frame_equal(full.daily, bare.daily)
    assert (bare.random, bare.sweeps) == (None, {})
