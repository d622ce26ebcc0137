import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_stock.data import read_market
from pyg_stock.data.graph import Panel
from pyg_stock.data.graph.choice import as_market_wide, choose_features
from pyg_stock.data.graph.features import BUILT_IN, FEATURE_SETS
from pyg_stock.errors import UserError

SHARES = ("turnover", "turnover_20", "turnover_240", "size")


def choose(market, feature=(), without=(), start="none"):
    return choose_features(market, start, feature, without)


def test_sets_single_features_and_own_columns_mix(market):
    assert choose(market, start="daily") == tuple(FEATURE_SETS["daily"])
    assert choose(market, ["shares"], start="daily") == (*FEATURE_SETS["daily"], *SHARES)
    own = replace(market, features={"pb": market.close}, market_features={"vix": np.ones(400)})
    found = choose(own, ["SIZE", "return_2*", "missing:p*"], ["*240", "vix"])
    assert found == ("user:pb", "return_20", "size", "missing:pb")
    assert choose(own, ["basic", "size"], ["basic", "user:*"]) == ("size",)
    assert choose(market, ["size", "range"]) == choose(market, ["range", "size"])


def test_an_own_column_comes_before_a_built_in_feature(market):
    own = replace(market, features={"turn": market.volume, "size": market.close})
    assert choose(own, ["turn*", "size"]) == ("user:size", "user:turn")
    assert choose(market, ["turn*"]) == SHARES[:3]


@pytest.mark.parametrize(
    ("feature", "without", "start", "message"),
    [
        (["turnovr"], [], "daily", "no feature 'turnovr'. Did you mean turnover or turnover_20"),
        ([], ["volatilty_20"], "daily", "fits no feature. Did you mean volatility_20"),
        (["size"], [], "daily", "size needs a shares table"),
        (["window"], [], "daily", "price levels"),
        ([], ["close"], "window", "scaled by its close"),
        ([], ["*"], "daily", "No feature is left"),
    ],
)
def test_a_choice_that_cannot_be_met_says_why(market, feature, without, start, message):
    with pytest.raises(UserError, match=message):
        choose(replace(market, shares=None), feature, without, start)


def test_turnover_and_size_against_pandas(market):
    shares = pd.DataFrame(market.float_shares)
    turnover = market.volume / shares
    expected = {
        "turnover": np.log(turnover + 1e-5),
        "turnover_20": np.log(turnover.rolling(20, min_periods=1).mean() + 1e-5),
        "size": np.log(shares * market.close),
    }
    panel = Panel.from_market(market, features=list(expected))
    for found, values in zip(panel.x, expected.values(), strict=True):
        values = values.where(market.mask)
        scores = values.sub(values.mean(axis=1), axis=0).div(values.std(axis=1, ddof=0), axis=0)
        np.testing.assert_allclose(found, scores.fillna(0), atol=0.02)


@pytest.mark.parametrize("start", ["daily", "window"])
def test_added_features_ignore_the_future_and_leave_the_set_alone(market, start):
    names = choose(market, ["shares", "averages", "return_5"], start=start)
    whole, plain = (
        Panel.from_market(market, start, features=names),
        Panel.from_market(market, start),
    )
    assert torch.equal(whole.with_features(plain.features).x, plain.x)
    past = Panel.from_market(market.until(market.dates[300]), start, features=names, first=270)
    assert torch.equal(past.x, whole.x[:, 270:301]) and whole.x.isfinite().all()


def test_missing_is_average_not_zero_and_can_be_a_feature(market):
    values = np.tile(np.arange(100, 140, dtype=np.float32), (400, 1))
    values[:, :10] = np.nan
    own = replace(market, features={"pb": values})
    scores, missing = Panel.from_market(own, features=["user:pb", "missing:pb"]).x[:, 399]
    assert not scores[:10].any() and 1.5 < scores.abs().max() < 2
    assert missing.tolist() == (market.mask[399] & (np.arange(40) < 10)).tolist()


def test_a_quarterly_figure_reaches_the_model_from_its_day_until_it_is_stale(market):
    figures = np.random.default_rng(0).standard_normal((3, 40))
    table = pd.DataFrame(figures, market.dates[[70, 133, 196]].rename("date"), market.symbols)
    table = table.rename_axis(columns="symbol").stack().rename("roe").reset_index()
    (found,) = Panel.from_market(read_market(market, features=table), features=["user:roe"]).x
    for row, stated in ((70, 0), (132, 0), (133, 1), (330, 2)):
        stocks = market.mask[row]
        assert np.corrcoef(found[row, stocks], figures[stated, stocks])[0, 1] > 0.999
    assert not found[:70].any() and not found[345:].any()


def test_a_column_that_all_stocks_share_is_a_series_of_the_market(market):
    series = np.random.default_rng(0).standard_normal(400).astype(np.float32)
    column = np.where(market.mask, series[:, None], np.nan)
    own = replace(market, features={"vix": column, "one": column * 0, "pb": market.close})
    names = as_market_wide(own, choose(own), range(60, 240))
    assert names == ("user:one", "user:pb", "market:vix")
    stated = replace(market, market_features={"vix": series})
    found, expected = (Panel.from_market(each, features=names[2:]).x for each in (own, stated))
    assert torch.equal(found, expected) and found.float().std() > 0.9


def test_the_manual_lists_every_feature():
    page = (Path(__file__).parents[3] / "docs/features.md").read_text("utf-8")
    rows = re.findall(r"^\| (`.*?) \|.*\| ([\w, ]+) \|$", page.partition("## The list")[2], re.M)
    listed = {(name, kind) for names, kind in rows for name in re.findall("`(.*?)`", names)}
    expected = {(name, kind) for kind in ("window", "averages") for name in FEATURE_SETS[kind]}
    for name in BUILT_IN.keys() - {name for name in FEATURE_SETS["averages"] if name != "return"}:
        kinds = (kind for kind in ("basic", "daily") if name in FEATURE_SETS[kind])
        expected.add((name, next(kinds, "shares")))
    assert listed == expected
