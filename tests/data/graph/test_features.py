from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_stock.data.graph import Panel
from pyg_stock.data.graph.features import FEATURE_SETS, LOOKBACK
from pyg_stock.data.market import PRICE_FIELDS
from pyg_stock.data.rolling import Rolling
from pyg_stock.errors import UserError


@given(st.integers(1, 260), st.integers(1, 300), st.sampled_from(["sum", "max", "min"]))
def test_rolling_equals_pandas(window, days, how):
    values = np.random.default_rng(days).standard_normal((days, 2))
    reduce = {"sum": np.add, "max": np.maximum, "min": np.minimum}[how]
    expected = pd.DataFrame(values).rolling(window, min_periods=1).agg(how)
    np.testing.assert_allclose(Rolling(values, reduce)(window), expected, atol=1e-9)


def test_values_equal_pandas(market):
    panel = Panel.from_market(market)
    close = pd.DataFrame(market.adjusted().astype(float))
    price = close.ffill().bfill()
    ret = np.log(price).diff().fillna(0).where(market.mask)
    shares = pd.DataFrame(market.volume / market.adj_factor)
    with_market = ret.mask(close.ffill().shift().isna()).mean(axis=1).fillna(0)

    def z(frame):
        frame = frame.where(market.mask)
        return frame.sub(frame.mean(axis=1), axis=0).div(frame.std(axis=1, ddof=0), axis=0)

    expected = {
        "return": ret / 0.03,
        "overnight": np.log(market.adjusted("open") / price.shift()) / 0.015,
        "vwap": pd.DataFrame(np.log(market.vwap / market.close)) / 0.01,
        "volume": np.log(shares / shares.rolling(60, 1).mean()) / 0.6,
        "over_mean_20": z(np.log(close / close.rolling(20, 1).mean())),
        "under_high_240": z(np.log(close / price.rolling(240, 1).max())),
        "return_5": z(np.log(price / price.shift(5))),
        "volatility_20": z(np.log(ret.rolling(20, 1).std(ddof=0).clip(lower=1e-3))),
        "market_correlation_20": z(ret.rolling(20, 1).corr(with_market)),
    }
    # Days on which every listed stock has a full window, so that no floor on a deviation applies.
    young = (market.mask & (market.mask.cumsum(axis=0) < 20)).any(axis=1)
    compared = market.seasoned & ~young[:, None]
    for name, values in expected.items():
        actual = panel.x[panel.features.index(name)].numpy()[compared]
        np.testing.assert_allclose(actual, values.clip(-5, 5).to_numpy()[compared], atol=0.02)


@pytest.mark.parametrize("feature_set", FEATURE_SETS)
def test_features_ignore_the_future(market, feature_set):
    unlisted = (np.arange(400)[:, None] < 200) & (np.arange(40) % 7 == 0)
    market = replace(market, features={"own": market.volume})
    market = market.map(lambda values: np.where(unlisted, np.float32("nan"), values))
    whole = Panel.from_market(market, feature_set)
    past = market.between(end=market.dates[130])
    listed = np.flatnonzero(past.mask.any(axis=0))
    assert len(listed) < len(market.symbols)
    cut = Panel.from_market(past.select(listed), feature_set)
    seen = torch.from_numpy(past.mask.cumsum(axis=0)[:, listed] > 0)
    torch.testing.assert_close(cut.x[:, seen], whole.x[:, :131, listed][:, seen], rtol=0, atol=0)
    assert whole.x.isfinite().all()


@pytest.mark.parametrize("feature_set", FEATURE_SETS)
def test_features_forget_all_before_the_lookback(market, feature_set):
    whole = Panel.from_market(market, feature_set)
    tail = Panel.from_market(market, feature_set, first=LOOKBACK + 50)
    assert torch.equal(tail.x, whole.x[:, LOOKBACK + 50 :])


def test_features_are_free_of_the_price_level_and_of_splits(market):
    ratio = np.where(np.arange(400)[:, None] < 200, 1, 4).astype(np.float32)
    prices = {
        name: getattr(market, name) / ratio for name in ("open", "high", "low", "close", "vwap")
    }
    split = replace(
        market, **prices, volume=market.volume * ratio, adj_factor=market.adj_factor * ratio * 8
    )
    torch.testing.assert_close(
        Panel.from_market(split).x, Panel.from_market(market).x, atol=0.02, rtol=0
    )


def test_a_close_is_enough(market):
    bare = replace(market, **dict.fromkeys(["open", "high", "low", "vwap", "volume"]))
    panel = Panel.from_market(bare)
    assert "return_20" in panel.features
    assert "volume" not in panel.features
    with pytest.raises(UserError, match="lacks the columns.*volume"):
        Panel.from_market(bare, features=("return", "volume"))


def test_dirty_bars_give_finite_features(market):
    rng = np.random.default_rng(0)

    def holes(values, filler):
        return np.where(rng.random(market.shape) < 0.3, np.float32(filler), values)

    dirty = replace(
        market,
        open=holes(market.open, np.nan),
        high=holes(market.high, 1e-3),
        volume=holes(holes(market.volume, 0), np.nan),
        features={"cap": holes(market.close * 1e25, np.inf)},
    )
    for feature_set in FEATURE_SETS:
        assert Panel.from_market(dirty, feature_set).x.isfinite().all()


def others_move(market, field, value, feature_set="daily"):
    """How far the other stocks' features move when one cell of one stock is ``value``."""
    market = replace(market, features={"own": np.log(market.volume)})
    clean = Panel.from_market(market, feature_set).x
    values = (market.features[field] if field == "own" else getattr(market, field)).copy()
    values[300, np.flatnonzero(market.seasoned[300])[0]] = value
    dirty = replace(
        market, **({"features": {field: values}} if field == "own" else {field: values})
    )
    spoilt = Panel.from_market(dirty, feature_set).x
    assert spoilt.isfinite().all()
    others = np.arange(40) != np.flatnonzero(market.seasoned[300])[0]
    return (spoilt - clean)[:, 300:, others].float().abs()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [1e15, 1.7e38])
@pytest.mark.parametrize("field", ["volume", "own", "high", "vwap"])
def test_one_absurd_value_spoils_no_other_stock(market, field, value):
    # One stock of 40 is a fortieth of each day's statistics in any case.
    assert others_move(market, field, value).mean(dim=2).max() < 0.2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("feature_set", FEATURE_SETS)
@pytest.mark.parametrize("value", [1e-38, 3e37])
def test_one_absurd_close_leaves_every_feature_finite(market, feature_set, value):
    assert others_move(market, "close", value, feature_set).mean() < 0.05


def test_traded_value_is_the_amount_and_holds_no_later_split(market):
    """Prices adjusted for a split to come, beside the volumes of the time."""
    stated = replace(market, amount=market.traded_value)
    later = np.where(np.arange(40) % 2, 1, 8).astype(np.float32)
    prices = {k: v / later for k, v in market.bars.items() if k in PRICE_FIELDS}
    adjusted = replace(stated, **prices)
    expected = Panel.from_market(stated).x
    torch.testing.assert_close(Panel.from_market(adjusted).x, expected, atol=0.02, rtol=0)
    assert torch.equal(Panel.from_market(replace(stated, volume=None)).x, expected)
    first = [Panel.from_market(each, feature_version=1).x for each in (market, stated, adjusted)]
    assert torch.equal(first[0], first[1])
    assert (first[2] - first[1]).abs().max() > 1


def test_a_market_wide_feature_reaches_every_stock_scaled_by_its_past(market):
    rate = pd.Series(np.random.default_rng(0).standard_normal(400).cumsum(), dtype="float32")
    wide = replace(market, market_features={"rate": rate.to_numpy()})
    panel = Panel.from_market(wide)
    past = rate.rolling(LOOKBACK, min_periods=1)
    expected = ((rate - past.mean()) / past.std(ddof=0)).to_numpy()[:, None] * market.mask
    assert panel.features[-1] == "market:rate"
    np.testing.assert_allclose(panel.x[-1, 10:], expected[10:], atol=5e-3)
    assert torch.equal(Panel.from_market(wide.until(market.dates[99])).x[-1], panel.x[-1, :100])
    assert torch.equal(Panel.from_market(wide, first=300).x[-1], panel.x[-1, 300:])


def test_what_is_no_stock_is_no_node_and_no_part_of_any_statistic(market):
    panel = Panel.from_market(replace(market, non_stocks=frozenset(market.symbols[:3])))
    assert list(panel.symbols) == list(market.symbols[3:])
    assert torch.equal(panel.x, Panel.from_market(market.select(np.arange(3, 40))).x)


def test_a_new_listings_features_do_not_depend_on_its_neighbours(market, monkeypatch):
    young = np.arange(market.shape[1]) >= 16
    market = market.map(lambda v: np.where(young & (market.dates < "2016")[:, None], np.nan, v))
    together = Panel.from_market(market).x
    monkeypatch.setattr("pyg_stock.data.graph.compute._CELLS_A_PIECE", 1)
    assert Panel.from_market(market).x.equal(together)
