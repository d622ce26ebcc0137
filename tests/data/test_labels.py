from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import Market, forward_returns
from pyg_stock.errors import UserError

nan = np.nan


def one_stock(**fields):
    arrays = {name: np.float32(values)[:, None] for name, values in fields.items()}
    return Market(
        pd.bdate_range("2020-01-01", periods=len(fields["close"])), pd.Index(["A"]), **arrays
    )


def test_labels_run_from_the_next_days_adjusted_vwap():
    market = one_stock(close=[9, 9, 9, 9], vwap=[8, 10, 5.5, 6], adj_factor=[1, 1, 2, 2])
    one, two = forward_returns(market, (1, 2))
    np.testing.assert_allclose(one[:, 0], [0.1, 12 / 11 - 1, nan, nan], atol=1e-6)
    np.testing.assert_allclose(two[:, 0], [0.2, nan, nan, nan], atol=1e-6)


def test_a_label_needs_a_signal_and_an_entry_bar_but_no_exit_bar():
    (returns,) = forward_returns(one_stock(close=[10, 10, 12, nan, 15, 30, 30, 30]), (2,))
    np.testing.assert_allclose(returns[:, 0], [0.2, 0.25, nan, nan, 0, nan, nan, nan], atol=1e-6)


def test_lag_zero_trades_at_the_close_alone():
    market = one_stock(close=[10, 11], vwap=[9, 9])
    assert next(forward_returns(market, (1,), lag=0))[0, 0] == pytest.approx(0.1)
    with pytest.raises(UserError, match="leak"):
        next(forward_returns(market, (1,), lag=0, price="vwap"))


def test_a_bar_without_volume_is_a_suspension():
    close = [10, 10, 10, 10, 13, 13, 13]
    filled = one_stock(close=close, volume=[1, 1, 0, 0, 1, 1, 1])
    absent = one_stock(close=[10, 10, nan, nan, 13, 13, 13])
    np.testing.assert_array_equal(*(next(forward_returns(m, (1,))) for m in (filled, absent)))


def test_a_stock_that_stops_trading_is_worth_its_last_close():
    market = one_stock(close=[10, 10, 1, nan], vwap=[10, 10, 6, nan])
    assert next(forward_returns(market, (2,)))[0, 0] == pytest.approx(-0.9)


def test_no_label_spans_a_hole_in_the_calendar():
    dates = pd.bdate_range("2020-01-01", periods=5).append(pd.bdate_range("2020-03-02", periods=5))
    (returns,) = forward_returns(replace(one_stock(close=range(1, 11)), dates=dates), (1,))
    assert np.flatnonzero(~np.isnan(returns)).tolist() == [0, 1, 2, 5, 6, 7]


def test_an_index_among_the_stocks_has_no_label_and_is_in_no_universe():
    market = replace(one_stock(close=[1, 2, 3]), non_stocks=frozenset("A"))
    assert np.isnan(next(forward_returns(market, (1,)))).all()
    assert not market.universe(None).any()
