from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pyg_stock.allocation.costs import LOOK_BACK, Costs, Liquidity


def test_a_fill_pays_its_fee_the_tax_on_a_sale_and_impact():
    costs = Costs(cost=0.002, tax=0.001, impact=0.5, min_fee=5)
    value, sells = np.array([1e6, 1e6, 1000, 2, 0]), np.array([False, True, True, False, True])
    assert costs.fees(value, sells) == pytest.approx([1000, 2000, 6, 2, 0])
    assert costs.rate(sells[:2]) == pytest.approx([0.001, 0.002])
    # A hundredth of the day's volume, in a stock that moves 2% a day, loses 0.1%.
    assert costs.slippage(value[:1], 0.02 / np.sqrt(1e8)) == pytest.approx([1000])


def test_liquidity_is_a_trailing_mean_of_the_days_with_trades(market):
    found = Liquidity.measure(market, slice(100, 300))
    money = pd.DataFrame(np.where(market.traded, market.traded_value, np.nan))
    volume = money.rolling(20, min_periods=1).mean()[100:300].to_numpy()
    close = pd.DataFrame(np.where(market.traded, market.adjusted(), np.nan))
    squares = (close / close.shift() - 1).clip(-0.2, 0.2) ** 2
    variance = squares.rolling(60, min_periods=5).mean()[100:300].to_numpy()
    known = np.isfinite(volume * variance)
    assert found.volume[known] == pytest.approx(volume[known], rel=1e-4)
    assert found.thinness[known] == pytest.approx(np.sqrt(variance / volume)[known], rel=1e-3)
    assert np.isfinite(found.thinness).all() and (found.volume > 0).all()


def test_a_days_liquidity_needs_only_its_own_window(market):
    whole = Liquidity.measure(market)
    cut = Liquidity.measure(market.between(market.dates[251 - LOOK_BACK], market.dates[250]))
    assert np.array_equal(cut.thinness[-1], whole.thinness[250])


def test_without_volumes_nothing_is_capped_or_charged(market):
    found = Liquidity.measure(replace(market, volume=None, amount=None))
    assert np.isinf(found.volume).all() and not found.thinness.any()
