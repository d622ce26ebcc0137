"""Jumps that are no returns, and those that are."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_stock.data import forward_returns, market_caveats, read_market, write_market
from tests.data.walks import assert_returns, long, returns, walk

TRUE = walk(200)


def changed(factor, start, stop=None, silent=0, symbol="A"):
    """The walk with one stock's closes multiplied, after ``silent`` days without a bar."""
    close = TRUE.copy()
    close.iloc[start:stop, 0] *= factor
    close.iloc[start - silent : start, 0] = np.nan
    return close.rename(columns={"A": symbol})


def whole_return(market):
    close = market.adjusted()[:, 0]
    return close[-1] / close[0] / (TRUE.iloc[-1, 0] / TRUE.iloc[0, 0])


@pytest.mark.parametrize("stop", [51, 60, None])
@pytest.mark.parametrize("factor", [0.01, 100])
def test_a_change_of_unit_keeps_the_true_return(factor, stop):
    market = read_market(long(changed(factor, 50, stop)))
    assert_returns(market, TRUE)
    assert market.close[50, 0] == pytest.approx(TRUE.iloc[50, 0] * factor)
    assert "no adjustment factor" in " ".join(market_caveats(market))


@pytest.mark.parametrize("factor", [0.1, 0.05])
def test_a_collapse_on_a_stocks_last_bar_is_what_it_pays(factor):
    close = changed(factor, 190)
    close.iloc[191:, 0] = np.nan
    label = next(forward_returns(read_market(long(close)), [10]))[185, 0]
    assert label == pytest.approx(close.iloc[190, 0] / close.iloc[186, 0] - 1, abs=1e-5)
    assert read_market(long(close[:191])).delisting_returns is None


@pytest.mark.parametrize("factor", [1e-3, 0.1, 10, 37, 1e12])
def test_a_wild_tick_is_left_out(factor):
    market = read_market(long(changed(factor, 50, 51)))
    assert market.fingerprint() == read_market(long(changed(np.nan, 50, 51))).fingerprint()
    assert "A on 2024-03-11" in market.notes[0]


@pytest.mark.parametrize("factor", [1e-3, 0.1, 37])
@pytest.mark.parametrize(("stop", "silent"), [(53, 0), (51, 2)])
def test_wild_ticks_in_a_row_or_after_a_pause_leave_nothing_behind(factor, stop, silent):
    assert whole_return(read_market(long(changed(factor, 50, stop, silent)))) == pytest.approx(1)


@pytest.mark.parametrize(
    ("factor", "silent"), [(29, 80), (0.04, 80), (1000, 0), (10, 0), (1e-3, 0)]
)
def test_a_lasting_break_is_no_return(factor, silent, tmp_path):
    market = read_market(long(changed(factor, 150, silent=silent)))
    assert np.nanmax(abs(returns(market))) < 0.1
    assert market.repairs.stock.tolist() == [0]
    write_market(market, tmp_path)
    assert read_market(tmp_path).fingerprint() == market.fingerprint()


def test_a_ticker_that_returns_after_years_is_another_company():
    close = walk(900)
    close.iloc[20:850, 0] = np.nan
    assert returns(read_market(long(close)))[849, 0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("factor", "silent", "symbol"),
    [
        (10.86, 100, "A"),
        (20, 100, "002506.SZ"),
        (5, 0, "A"),
        (0.15, 0, "A"),
        (0.06, 0, "A"),
        (0.003, 12, "A"),
    ],
)
def test_real_moves_survive(factor, silent, symbol):
    market = read_market(long(changed(factor, 150, silent=silent, symbol=symbol)))
    assert whole_return(market) == pytest.approx(factor, rel=1e-5)


def test_a_real_move_survives_a_suspension_that_was_filled_in():
    close, volume = changed(10.86, 150, silent=100), TRUE * 0 + 1000
    market = read_market(long(close.ffill(), volume=volume.where(close.notna(), 0)))
    assert whole_return(market) == pytest.approx(10.86, rel=1e-5)


def test_a_jump_that_the_file_states_is_real_unless_it_shifts_a_digit():
    for factor, kept in ((13, 13), (0.05, 0.05), (100, 1)):
        close = changed(factor, 150)
        market = read_market(long(close, RET=close.pct_change()))
        assert market.mask.all()
        assert whole_return(market) == pytest.approx(kept, rel=1e-5)


def test_a_surge_in_trading_shows_a_jump_to_be_real():
    volume = TRUE * 0 + 1000
    volume.iloc[150, 0] *= 50
    market = read_market(long(changed(13, 150), volume=volume))
    assert market.mask.all()
    assert market.adj_factor is None


def test_one_absurd_or_wild_value_is_missing():
    volume, opened = TRUE * 0 + 1000, TRUE.copy()
    volume.iloc[5, 0], volume.iloc[9, 1], opened.iloc[7, 2] = 1.7e38, 1e13, 0.01
    market = read_market(long(TRUE, volume=volume, open=opened))
    assert np.argwhere(np.isnan(market.volume)).tolist() == [[5, 0], [9, 1]]
    assert np.argwhere(np.isnan(market.open)).tolist() == [[7, 2]]


@given(st.integers(0, 10**6), st.integers(1, 199))
def test_a_bars_fate_depends_on_no_later_row(seed, day):
    rng = np.random.default_rng(seed)
    close = TRUE.copy()
    for start, stock in rng.integers((1, 0), (200, 2), (10, 2)):
        factor = rng.choice([np.nan, 0.01, 0.1, 20, 100])
        close.iloc[start : start + rng.choice([1, 2, 50]), stock] *= factor
    whole, cut = read_market(long(close)), read_market(long(close[: day + 1]))
    np.testing.assert_array_equal(whole.adjusted()[: day + 1], cut.adjusted())
