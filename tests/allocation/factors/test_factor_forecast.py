from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pyg_stock import Market, UserError
from pyg_stock.allocation.factors.covariance import CovarianceSettings, factor_covariance
from pyg_stock.allocation.factors.cross_section import RiskInputs
from pyg_stock.allocation.factors.forecast import FactorForecast
from pyg_stock.data import Memberships
from pyg_stock.datasets import simulate

SETTINGS = CovarianceSettings(statistical=3)


def forecast(market, settings=SETTINGS):
    return FactorForecast(market, RiskInputs.of(market, network=False), settings)


def from_returns(returns, **fields):
    days, stocks = returns.shape
    close = (20 * np.cumprod(1 + returns, axis=0)).astype(np.float32)
    symbols = pd.Index([f"S{at:03d}" for at in range(stocks)])
    return Market(pd.bdate_range("2018-01-01", periods=days), symbols, close, **fields)


def assert_same(one, other):
    for name in ("exposures", "factor_covariance", "specific_variance"):
        assert getattr(one, name).equals(getattr(other, name)), name


def assert_sound(day, market, row):
    assert set(market.symbols[market.mask[row]]) <= set(day.symbols)
    assert np.isfinite(day.loadings).all() and np.isfinite(day.specific).all()
    assert day.specific.min() > 0 and day.factors.is_unique
    np.testing.assert_array_equal(day.covariance, day.covariance.T)
    np.linalg.cholesky(day.covariance)


def test_the_factor_covariance_equals_a_plain_calculation():
    rng = np.random.default_rng(0)
    returns = pd.DataFrame(rng.standard_normal((200, 3)) @ rng.standard_normal((3, 3)))
    returns[:80] *= 3
    shrinkage = np.array([0, 0, 0.25])
    found = factor_covariance(returns.to_numpy(), np.full(3, 1e-9), shrinkage, SETTINGS)

    variance = (returns**2).ewm(halflife=30).mean().iloc[-1].to_numpy()
    products = np.zeros((3, 3))
    for day, row in enumerate(returns.to_numpy()):
        near = np.array([0.5 ** (gap / 10) * (gap <= 60) for gap in abs(np.arange(200) - day)])
        level = np.average(returns[0] ** 2, weights=near) + 0.01 * (returns[0] ** 2).mean()
        products += 0.5 ** ((199 - day) / 250) / level * np.outer(row, row)
    scale = np.sqrt(variance * (1 - shrinkage) / (1 + (20 / 200) ** 2) / np.diag(products))
    expected = products * np.outer(scale, scale)
    np.fill_diagonal(expected, variance)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_a_planted_covariance_is_recovered_from_given_exposures():
    rng = np.random.default_rng(0)
    value, noise = rng.standard_normal(150), rng.uniform(0.01, 0.03, 150)
    value = (value - value.mean()) / value.std()
    planted = np.array([[1, 0.25], [0.25, 0.25]]) * 1e-4
    factors = rng.multivariate_normal([0, 0], planted, 520)
    returns = factors[:, :1] + factors[:, 1:] * value + noise * rng.standard_normal((520, 150))
    market = from_returns(returns, exposures={"value": np.tile(value, (520, 1))})
    slow = CovarianceSettings(volatility_half_life=1e4, specific_half_life=1e4, hedge_error=0)
    day = FactorForecast(market, RiskInputs(given=("value",)), slow).at(-1)
    assert list(day.factors) == ["market", "value"]
    np.testing.assert_allclose(day.covariance, planted, rtol=0.2)
    assert np.median(day.specific / noise**2) == pytest.approx(1, abs=0.05)
    assert np.corrcoef(day.specific, noise**2)[0, 1] > 0.95


@pytest.mark.parametrize("stocks", [1, 4, 30])
def test_a_few_stocks_get_about_the_right_risk(stocks):
    rng = np.random.default_rng(0)
    returns = 0.01 * rng.standard_normal((300, 1)) + 0.015 * rng.standard_normal((300, stocks))
    day = forecast(from_returns(returns)).at(-1)
    true = 0.01**2 + 0.015**2 / stocks
    assert 0.75 < np.sqrt(day.variance(np.full(stocks, 1 / stocks)) / true) < 1.5


def test_every_stock_that_trades_gets_a_forecast_whatever_it_does():
    rng = np.random.default_rng(0)
    returns = 0.02 * rng.standard_normal((330, 30))
    returns[300:312, 2], returns[:, 3] = 0.1, 0  # Locked at the limit, and never moving.
    market = from_returns(returns)
    market.close[:305, 0] = market.close[20:305, 1] = np.nan  # New, and long suspended.
    market.close[290] = market.close[:2] = np.nan
    change = market.dates[303]
    before = {"symbol": market.symbols[1:], "industry": ["alone", *["a", "b"] * 14], "end": change}
    after = {
        "symbol": market.symbols,
        "industry": ["beta", "a", "c"] * 10,
        "start": market.dates[304],
    }
    spans = pd.concat([pd.DataFrame(before), pd.DataFrame(after)])
    market = replace(market, industries=Memberships.from_frame(spans, "industry", market.symbols))
    days = forecast(market)
    for row in (2, 3, 4, 30, 290, 291, 303, 304, 305, 306, 312, 329):
        assert_sound(days.at(row), market, row)
    assert list(days.at(304).factors[-3:]) == ["a", "beta (industry)", "c"]
    listed = days.at(305).specific_variance
    assert min(listed["S000"], listed["S001"]) > 2 * listed.median()
    assert days.at(312).variance(np.eye(30)[2]) > 2 * days.at(299).variance(np.eye(28)[0])
    with pytest.raises(UserError, match="No stock"):
        days.at(0)


def test_a_calm_fund_is_forecast_as_calm_but_a_repeated_close_is_not():
    rng = np.random.default_rng(0)
    returns = 0.02 * rng.standard_normal((400, 60))
    returns[:, 0] *= 0.15
    returns[100:, 1] = 0
    specific = forecast(from_returns(returns)).at(-1).specific
    assert specific[0] < 0.1 * np.median(specific) and specific[1] > np.median(specific)


def test_a_forecast_is_the_same_from_files_cut_at_its_day_and_in_any_order(market):
    whole = forecast(market)
    whole.at(-1)
    for row in (150, 322, 321, 0):
        past = market.until(market.dates[row])
        past = past.select(np.flatnonzero(past.mask.any(axis=0)))
        assert_same(whole.at(row), forecast(past).at(-1))


def test_a_forecast_reads_only_the_last_three_years():
    market = simulate(num_stocks=12, num_days=850, num_industries=2, num_hidden=2).market
    assert_same(forecast(market).at(-1), forecast(market.between(market.dates[-780])).at(-1))


def test_extending_day_by_day_equals_starting_afresh(market):
    def known(row):
        past = market.until(market.dates[row])
        return past.select(np.flatnonzero(past.mask.any(axis=0)))

    listing = int(market.mask.argmax(axis=0).max())
    days = forecast(known(listing - 3))
    for row in range(listing - 2, listing + 22):
        days.at(-1)
        days = days.extended(known(row))
    assert_same(days.at(-1), forecast(market).at(row))
    with pytest.raises(UserError, match="does not continue"):
        days.extended(replace(market, close=market.close * 2))


def test_the_styles_follow_what_the_market_has(market):
    closes = Market(market.dates, market.symbols, market.adjusted())
    assert RiskInputs.of(closes, False).factors == ("beta", "momentum", "volatility")
    day = forecast(market).at(-1)
    size = np.log(market.market_value[-1, day.columns])
    assert np.corrcoef(day.exposures["size"], size)[0, 1] > 0.98
    own = replace(market, exposures={"Size": market.volume})
    assert RiskInputs.of(own, False).factors[-2:] == ("liquidity", "Size")
    assert "size" not in RiskInputs.of(own, False).factors
    with pytest.raises(UserError, match="lacks volume.*the exposure 'Size'"):
        FactorForecast(closes, RiskInputs.of(own, False), SETTINGS)


def test_a_holiday_has_the_forecast_of_the_day_before_and_a_wrong_day_is_refused(market):
    days = forecast(market)
    assert days.on("2016-03-06").date == pd.Timestamp("2016-03-04")
    assert days.on(20160304).date == pd.Timestamp("2016-03-04")
    for day, message in (("2030-01-01", "runs from"), ("soon", "not a date"), ("", "not a date")):
        with pytest.raises(UserError, match=message):
            days.on(day)
