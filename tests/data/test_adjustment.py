"""Factors that are derived from China's ex-rights previous close."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pyg_stock.data import read_market, read_prices
from pyg_stock.errors import UserError

DATES = pd.bdate_range("2024-01-01", periods=30)


def quotes(stocks=5):
    """Stock 0 pays a dividend on day 10, halves on day 20 and is consolidated on day 25."""
    rng = np.random.default_rng(0)
    factor = np.ones((30, stocks))
    for day, step in ((10, 1.02), (20, 2), (25, 0.2)):
        factor[day:, 0] *= step
    adjusted = 100 * np.exp(0.02 * rng.standard_normal(factor.shape).cumsum(axis=0))
    before = np.vstack([adjusted[:1], adjusted[:-1]])
    keys = {"date": DATES.repeat(stocks), "symbol": [f"S{k}" for k in range(stocks)] * 30}
    prices = {"close": (adjusted / factor).round(2), "pre_close": (before / factor).round(2)}
    return pd.DataFrame(keys | {name: values.ravel() for name, values in prices.items()}), factor


def test_dividends_and_splits_are_no_returns(tmp_path):
    frame, factor = quotes()
    for day, rows in frame.groupby("date"):
        rows.to_csv(tmp_path / f"{day:%Y%m%d}.csv", index=False)
    change = frame.assign(涨跌额=frame["close"] - frame["pre_close"]).drop(columns="pre_close")
    for source in (frame, tmp_path, change):
        market = read_market(source)
        assert_allclose(market.adj_factor, factor, rtol=3e-4)
        assert_allclose(market.close.ravel(), frame["close"], rtol=1e-6)
        assert not market.features
    assert list(read_prices(frame)) == ["date", "symbol", "close", "adj_factor"]


@pytest.mark.parametrize("columns", [["close", "pre_close"], ["close"]])
def test_adjusted_prices_stay_as_they_are(columns):
    frame, factor = quotes()
    frame[columns] = frame[columns].mul((factor / factor[-1]).ravel(), axis=0).round(2)
    assert read_market(frame).adj_factor is None


def test_a_stocks_own_factor_takes_over(tmp_path):
    frame, factor = quotes()
    frame.to_csv(tmp_path / "daily.csv", index=False)
    own = frame.loc[frame["date"] >= DATES[15], ["date", "symbol"]].assign(adj_factor=3.0)
    own.to_csv(tmp_path / "factors.csv", index=False)
    assert_allclose(read_market(tmp_path).adj_factor, factor[np.arange(30).clip(max=15)], rtol=3e-4)


def test_the_return_of_a_missing_bar_is_no_dividend():
    frame, _ = quotes(12)
    frame = frame[frame["symbol"] != "S0"]
    for keep in (
        frame["date"] != DATES[7],
        frame.index % 37 != 0,
        frame["date"].dt.day_of_week == 4,
    ):
        assert read_market(frame[keep]).adj_factor is None


def test_a_dividend_after_a_holiday_and_a_split_during_a_suspension_count():
    frame, factor = quotes()
    frame.loc[frame["date"] >= DATES[10], "date"] += pd.Timedelta(weeks=1)
    frame.loc[100, "pre_close"] = frame.loc[85, "close"] / 2
    assert_allclose(read_market(frame.drop([90, 95])).adj_factor[-1], factor[-1], rtol=3e-4)


@given(st.integers(0, 10**6), st.integers(1, 29))
def test_later_days_change_no_adjusted_price(seed, days):
    rng = np.random.default_rng(seed)
    frame, _ = quotes()
    frame.loc[rng.choice(150, 20), "pre_close"] *= rng.choice([0, np.nan, 0.5, 0.97, 1.03], 20)
    frame = frame.drop(np.unique(rng.integers(5, 150, 10)))
    whole = read_market(frame).between(None, DATES[days])
    cut = read_market(frame[frame["date"] <= DATES[days]])
    np.testing.assert_array_equal(whole.adjusted(), cut.adjusted())


@pytest.mark.parametrize("name", ["tushare_000001.SZ.csv", "netease_600519.csv"])
def test_real_raw_files_get_the_exchanges_returns(real_data, name):
    path = real_data / "vendor" / name
    table = pd.read_csv(path, encoding="gbk")
    percent = table["pct_chg"] if "pct_chg" in table else table["涨跌幅"][::-1]
    market = read_market(path)
    assert market.adj_factor[-1, 0] > 1.005
    assert_allclose(
        100 * (market.adjusted()[1:, 0] / market.adjusted()[:-1, 0] - 1), percent[1:], atol=0.01
    )


def test_a_real_file_adjusted_by_subtraction_is_refused(real_data):
    with pytest.raises(UserError, match="dividends are subtracted"):
        read_market(real_data / "vendor" / "akshare_000858.csv")
