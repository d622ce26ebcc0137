import numpy as np

from pyg_stock.data import forward_returns
from pyg_stock.datasets import simulate
from pyg_stock.evaluation.metrics import daily_ic


def test_it_is_seeded_and_labelled():
    first, again, other = (simulate(20, 100, seed=seed).market for seed in (0, 0, 1))
    assert first.fingerprint() == again.fingerprint() != other.fingerprint()
    assert first.simulated
    assert "Simulated" in first.name


def test_each_planted_part_predicts_tomorrow():
    simulation = simulate()
    (returns,) = forward_returns(simulation.market, (1,), lag=0)
    for part in simulation.expected.values():
        assert 0.03 < np.nanmean(daily_ic(part.astype(np.float32), returns)) < 0.15


def test_bars_are_consistent_and_the_set_of_stocks_changes():
    market = simulate().market
    for price in (market.open, market.close, market.vwap):
        assert ((market.low <= price) & (price <= market.high))[market.mask].all()
    assert (~market.mask[0] & market.mask[-1]).any()
    assert (market.mask[0] & ~market.mask[-1]).any()


def test_the_themes_signal_is_in_the_other_members_returns_and_not_in_a_stocks_own():
    simulation = simulate(signal=0, theme_signal=1)
    market = simulation.market
    (returns,) = forward_returns(market, (1,), lag=0)
    theme = market.relations["themes"].primary(market.dates, market.shape[1])[0]
    today = np.nan_to_num(np.roll(returns, 1, axis=0))
    others = today @ ((theme[:, None] == theme) ^ np.eye(len(theme), dtype=bool))
    planted, found, own = (
        np.nanmean(daily_ic(signal.astype(np.float32), returns))
        for signal in (simulation.expected["theme"], others, today)
    )
    assert planted > found > 0.05 > 0.03 > abs(own)


def test_the_index_is_weighted_by_market_value():
    market = simulate(20, 100).market
    date, stocks, weights = list(market.index_weights["SIM50"].snapshots())[-1]
    value = market.between(date).market_value[0, stocks]
    np.testing.assert_allclose(weights, value / value.sum(), rtol=1e-5)
