from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import read_market
from pyg_stock.evaluation.backtest.boards import board_of
from pyg_stock.evaluation.backtest.limits import at_limits, next_limits
from tests.evaluation.backtest.paper import GAP, market_of, rough_market


def quoted(close, *start):
    """A market whose factor shows that its prices are the exchange's own."""
    return market_of(close, *start, adj_factor=[[1] * len(row) for row in close.values()])


def marks(market, price="close"):
    """The first stock's days as text: + at limit-up, - at limit-down, otherwise a dot."""
    up, down = at_limits(market, price)
    return "".join(np.select([up[:, 0], down[:, 0]], ["+", "-"], "."))


@pytest.mark.parametrize(
    ("board", "symbols"),
    [
        ("main", "SH600000 600000.SH 600000.SS 600000 sh.601318 600000.XSHG SHSE.600000"),
        ("main", "SZ000001 000001.SZ 002594 000001.XSHE sz003816"),
        ("chinext", "SZ300750 301001.SZ 300750"),
        ("star", "SH688981 689009.SH 688001"),
        ("beijing", "BJ430047 830799.BJ 920002"),
        (None, "AAPL SH000300 399001.SZ 005930.KS 0700.HK SIM00001 6000001 SH510300 NaN"),
    ],
)
def test_the_board_is_found_from_any_usual_spelling(board, symbols):
    assert {board_of(symbol) for symbol in symbols.split()} == {board}


@pytest.mark.parametrize(
    ("symbol", "date", "up", "down"),
    [
        ("SH600000", "2019-03-04", 11, 9),
        ("SZ000001", "2023-03-06", 11, 9),
        ("SZ300001", "2020-08-20", 11, 9),
        ("SZ300001", "2020-08-21", 12, 8),  # the next day is the first at 20%
        ("SH688001", "2020-03-02", 12, 8),
        ("BJ830001", "2022-03-07", 13, 7),
    ],
)
def test_limits_follow_the_board_and_the_date(symbol, date, up, down):
    found = [marks(quoted({symbol: [10, p]}, date)) for p in (up, up - 0.01, down + 0.01, down)]
    assert found == [".+", "..", "..", ".-"]


@pytest.mark.parametrize(("symbol", "date"), [("AAPL", "2019-03-04"), ("SH600000", "1995-03-06")])
def test_other_markets_and_early_years_have_no_limit(symbol, date):
    bars = [[10, 11, 20, 10]]
    assert marks(market_of({symbol: bars[0]}, date, high=bars, low=bars)) == "...."


@pytest.mark.parametrize(
    ("prices", "expected"),
    [
        ([10.05, 11.06], ".+"),  # 11.055 rounds up
        ([10.05, 11.05], ".."),
        ([10.05, 9.05], ".-"),  # and so does 9.045
        ([1.04, 1.14], ".+"),  # only 9.6%
        ([1999.95, 2199.95], ".+"),
        ([1999.95, 2199.94], ".."),
        ([10, GAP, GAP, 11], "...+"),
        (
            [1.23456, 1.23456 * 1.0985, 1.23456 * 1.0985 * 1.09],
            ".+.",
        ),  # rescaled: no cents to round
    ],
)
def test_the_limit_is_the_last_close_rounded_half_up(prices, expected):
    assert marks(quoted({"SH600000": prices})) == expected


def test_beijing_rounds_towards_the_last_close():
    found = [
        marks(quoted({"BJ830001": pair}, "2022-03-07"))
        for pair in ([84.63, 110.01], [2.85, 3.7], [2.87, 2.01])
    ]
    assert found == [".+", ".+", ".-"]


def test_limits_are_found_in_prices_that_were_adjusted_and_rounded_to_cents():
    bars = (np.array([3.34, 3.67, 3.3, 3.6]) * 7.3).round(2)
    assert marks(market_of({"SH600000": bars})) == ".+-."
    # A close below the day's high cannot be at the limit.
    assert marks(market_of({"SH600000": [10, 10.99]}, high=[[10, 11]], low=[[10, 10]])) == ".."


def test_bare_codes_have_limits_only_where_they_are_known_to_be_chinese():
    market = market_of({"000660": [10, 11.5]})
    assert marks(market) == ".."
    assert marks(replace(market, chinese=frozenset(["000660"]))) == ".+"


def test_a_weeks_move_is_no_days_limit():
    weekly = pd.date_range("2019-03-08", periods=3, freq="W-FRI")
    assert marks(replace(quoted({"SH600000": [10, 11, 9]}), dates=weekly)) == "..."


def test_st_flags_narrow_the_limit_and_set_tomorrows():
    market = quoted({"SH600000": [10, 10.5, 11.03, 10.48], "SZ300001": [10] * 4, "AAPL": [10] * 4})
    market = replace(market, st=np.array([[0, 1, 0, 1], [0] * 4, [0] * 4], dtype=bool).T)
    assert marks(market) == ".+.-"
    np.testing.assert_allclose(next_limits(market), [[11, 11, np.nan], [9.96, 9, np.nan]])


def test_the_limit_starts_from_the_ex_rights_price():
    found = [marks(market_of({"SH600000": [20, p]}, adj_factor=[[3, 6]])) for p in (11, 10, 9)]
    assert found == [".+", "..", ".-"]


def test_supplied_limit_prices_win_and_the_rules_fill_their_gaps():
    prices = [10, 10.5, 12, 13.2, 13]
    supplied = {"limit_up": [[GAP, 10.5, 99, GAP, GAP]], "limit_down": [[GAP] * 4 + [13]]}
    assert marks(market_of({"SH600000": prices}, **supplied)) == ".+.+-"
    assert marks(market_of({"AAPL": prices}, **supplied)) == ".+..-"


def test_tradability_is_judged_at_the_fill_price():
    market = market_of(
        {"SH600000": [10, 11, 11.5]}, open=[[10, 10.2, 12.1]], vwap=[[10, 10.8, 11.8]]
    )
    assert [marks(market, price) for price in ("open", "vwap", "close")] == ["..+", "...", ".+."]


def test_a_rounded_vwap_does_not_unlock_a_locked_bar():
    bars = [[10, 11]]
    market = market_of({"SH600000": bars[0]}, high=bars, low=bars, vwap=[[10, 10.997]])
    assert marks(market, "vwap") == ".+"


def test_a_bar_locked_at_five_percent_marks_an_st_stock_until_it_moves_further():
    close = [10, 9.5, 9.03, 9.48, 10.2, 10.71]
    low, high = [10, 9.5, 9.03, 9.1, 9.5, 10.3], [10, 9.5, 9.3, 9.48, 10.2, 10.71]
    market = market_of({"SH600000": close}, open=[close], high=[high], low=[low])
    assert marks(market) == ".--+.."
    # At the open nobody knows yet that the first will stay locked, or that the fifth is free.
    assert marks(market, "open") == "..-++."


def test_new_listings_start_without_limits():
    market = market_of({"SH688001": [GAP, 10, 20, 40, 20, 10, 12]}, "2021-03-01")
    assert marks(market) == "......+"
    assert marks(market_of({"SH600001": [GAP, 10, 11]}, "2021-03-01")) == "..+"


def test_a_window_of_rows_gives_the_same_answer():
    market, _ = rough_market(0, days=80)
    whole, part = at_limits(market, "vwap"), at_limits(market, "vwap", slice(40, 70))
    assert part[0].any() and part[1].any()
    np.testing.assert_array_equal(np.array(whole)[:, 40:70], part)


@pytest.mark.slow
def test_real_closes_pile_up_at_the_limits_and_hardly_ever_pass_them(real_data):
    market = read_market(real_data / "ashare").between("2020-01-01", "2021-12-31")
    up, down = at_limits(market, "close")
    assert 0.01 < up.sum() / market.mask.sum() < 0.03
    assert (market.close == market.high)[up].mean() > 0.998
    assert (market.close == market.low)[down].mean() > 0.998
