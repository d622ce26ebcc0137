from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import Market, read_market
from pyg_stock.inference.audit.columns import column_checks
from pyg_stock.training import Settings

RNG = np.random.default_rng(0)
DAYS = pd.bdate_range("2020-01-01", periods=360)
MOVES = RNG.normal(0, 0.02, (360, 30)) + RNG.normal(0, 0.01, (360, 1))
CLOSE = pd.DataFrame(RNG.lognormal(3, 1, 30) * np.exp(MOVES.cumsum(axis=0)), DAYS)
VOLUME = pd.DataFrame(RNG.lognormal(13, 0.4, (360, 30)), DAYS)
NOISE = pd.DataFrame(RNG.normal(size=(360, 30)), DAYS)
WALKS = Market(DAYS, pd.Index([f"S{n}" for n in range(30)]), CLOSE.to_numpy(np.float32))
WALKS = replace(WALKS, volume=VOLUME.to_numpy(np.float32))


def ahead(close, days):
    return close.shift(-days) / close - 1


def next_month(close):
    ends = close.groupby(months := close.index.to_period("M")).last()
    return ends.pct_change(fill_method=None).shift(-1).loc[months].set_axis(close.index)


def month_end(close):
    return close.index.month != np.roll(close.index.month, -1)


def peak(price, reach):
    return price == price.rolling(2 * reach + 1, center=True).max()


LEAKS = {
    "tomorrow's return": lambda c: ahead(c, 1),
    "its sign": lambda c: ahead(c, 1) > 0,
    "next month's return": next_month,
    "next quarter's return": lambda c: ahead(c, 60),
    "tomorrow's close": lambda c: c.shift(-1),
    "a lagging span": lambda c: c.shift(-26),
    "a centred average": lambda c: c.rolling(11, center=True).mean(),
    "the next month's return, at month ends": lambda c: next_month(c)[month_end(c)].reindex(
        c.index
    ),
    "a fractal": lambda c: peak(c, 2),
    "both fractals as one": lambda c: peak(c, 2) | peak(-c, 2),
    "the price at a pivot": lambda c: c.where(peak(c, 10) | peak(-c, 10)),
    "a signed pivot": lambda c: 1.0 * peak(c, 10) - peak(-c, 10),
    "scaled by its maximum": lambda c: c / c.max(),
    "scaled by its mean": lambda c: (c - c.mean()) / c.std(),
}
HONEST = {
    "today's return": lambda c: c / c.shift() - 1,
    "momentum": lambda c: c.shift(20) / c.shift(120) - 1,
    "a price": lambda c: c,
    "an average": lambda c: c.rolling(20).mean(),
    "a drawdown": lambda c: c / c.cummax(),
    "a rank": lambda c: c.diff().rank(axis=1, pct=True),
    "a new high": lambda c: c == c.rolling(20).max(),
    "a confirmed fractal": lambda c: peak(c, 2).shift(2, fill_value=False),
    "a yearly event": lambda c: np.add(*np.indices(c.shape)) % 180 == 0,
    "a rise": lambda c: c.diff() > 0,
    "book to price": lambda c: c.shift(60).iloc[::60].reindex(c.index).ffill() / c,
}


def check(values, market=WALKS, days=None, **settings):
    market = replace(market, features={"mine": np.asarray(values, np.float32)})
    ((_, found),) = column_checks(market, Settings(**settings), days or range(market.shape[0]))
    return found


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_fails_whatever_the_runs_horizon(name):
    assert check(LEAKS[name](CLOSE), days=range(59, 250), horizons=(1,)).status == "fail"


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_column_passes(name):
    assert check(HONEST[name](CLOSE)).status == "pass"


@pytest.mark.parametrize(("ic", "status"), [(0.06, "pass"), (0.17, "warn"), (-0.4, "fail")])
def test_the_strength_of_a_signal_decides(ic, status):
    future = ahead(CLOSE, 1).sub(ahead(CLOSE, 1).mean(axis=1), axis=0) / 0.02
    assert check(ic * future + (1 - ic**2) ** 0.5 * NOISE).status == status


def test_a_copy_of_tomorrows_bar_fails():
    assert "next day's volume" in check(VOLUME.shift(-1)).detail
    assert check(VOLUME).status == "pass"


def test_no_return_after_the_given_days_counts():
    late = ahead(CLOSE, 1).where(np.arange(360)[:, None].repeat(30, 1) > 150, NOISE)
    assert check(late).status == "fail"
    assert check(late, days=range(59, 150)).status == "pass"


def test_a_column_that_is_constant_or_mostly_missing_warns():
    assert "too few days" in check(np.ones(WALKS.shape)).detail
    assert "too few days" in check(np.full(WALKS.shape, np.nan)).detail
    assert "on only 2% of the stock-days" in check(NOISE.where(NOISE > 2.05)).detail


def test_a_figure_of_the_whole_market_is_held_against_its_mean_return():
    level = CLOSE.pct_change().mean(axis=1).cumsum() + 10
    series = {"level": level, "today": level.diff(), "next": level.diff().shift(-1)}
    series["next level"] = level.shift(-1)
    market = replace(WALKS, market_features={k: v.to_numpy(np.float32) for k, v in series.items()})
    found = {name: each.status for name, each in column_checks(market, Settings(), range(360))}
    assert found == {"level": "pass", "today": "pass", "next": "fail", "next level": "fail"}


@pytest.mark.slow
def test_on_real_prices_leaks_fail_and_honest_columns_do_not(real_data):
    market = read_market(real_data / "ashare").between("2015", "2017")
    market = market.select(np.arange(0, market.shape[1], 10))
    close = pd.DataFrame(market.adjusted(), market.dates)
    honest = HONEST | {
        "limit up": lambda c: c / c.shift() > 1.095,
        "volume": lambda c: market.volume,
    }
    assert not [name for name, make in honest.items() if check(make(close), market)[1] == "fail"]
    assert not [name for name, make in LEAKS.items() if check(make(close), market)[1] != "fail"]
