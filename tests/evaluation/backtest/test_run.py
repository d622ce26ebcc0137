import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from pyg_stock.data import Memberships
from pyg_stock.errors import DataWarning, UserError
from pyg_stock.evaluation.backtest import BacktestSettings, run_backtest
from tests.evaluation.backtest.paper import (
    RANKED,
    market_of,
    orders,
    ranked,
    rough_market,
    run,
    table_of,
)


@pytest.fixture
def flat():
    return market_of({name: [10] * 6 for name in "CAB"})


def with_index(market, *spans):
    frame = pd.DataFrame(
        [(symbol, "IDX", market.dates[a], market.dates[b]) for symbol, a, b in spans],
        columns=["symbol", "index", "start", "end"],
    )
    return replace(market, indices=Memberships.from_frame(frame, "index", market.symbols))


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from(["vwap", "open", "close"]))
def test_a_top_that_covers_the_universe_warns_and_has_no_excess(seed, hold, price):
    market, scores = rough_market(seed)
    settings = BacktestSettings(top=10**30, hold=hold, price=price, cost=0)
    with pytest.warns(DataWarning) as caught:
        result = run_backtest(table_of(market, scores[:15]), market, settings, diagnostics=False)
    assert any("the scores cannot matter" in str(each.message) for each in caught)
    assert result.daily["return"].tolist() == approx(result.daily["benchmark"].tolist(), abs=1e-12)
    assert result.daily["return"].abs().max() > 0
    assert np.isnan(result.metrics["excess"]["after_costs"]["ir"])


def test_the_universe_is_resolved_on_each_signal_day():
    market = market_of({"A": [10, 10, 11, 11, 22], "B": [10, 10, 10, 20, 22], "C": [10] * 5})
    market = with_index(market, ("A", 0, 0), ("B", 2, 4), ("C", 0, 4))
    result = run(ranked(market, *["ABC"] * 3), market, top=1, hold=1, universe="idx")
    bought = [order[:2] for order in orders(result, market) if order[2] == "buy"]
    assert bought == [(1, "A"), (2, "C"), (3, "B")]
    assert result.daily["benchmark"].tolist() == approx([0, 0.05, 0, 0.05])


def test_scores_that_cover_little_of_the_universe_are_noted(flat):
    market = with_index(flat, *((symbol, 0, 5) for symbol in "ABC"))
    assert any("Only 67%" in n for n in run(ranked(market, "AB"), market, universe="IDX").notes)


def test_an_index_is_bought_in_the_same_tranches_as_the_portfolio():
    prices = [10, 11, 13, 12, 15, 14, 16, 18]
    market = market_of({"A": prices, "B": [10] * 8})
    index = pd.Series(prices, market.dates.strftime("%Y-%m-%d"), name="Index")[::-1]
    result = run(ranked(market, *["AB"] * 5), market, index, top=1, hold=2)
    assert result.daily["benchmark"].tolist() == approx(result.daily["return"].tolist())
    assert result.daily["benchmark"][2:6].tolist() == approx(index[::-1].pct_change()[3:7].tolist())
    assert result.metrics["benchmark_name"] == "Index"


def test_a_gap_in_the_index_is_filled_from_the_past_and_noted(flat):
    index = pd.Series([10, 10, np.nan, 12, 12, 12], flat.dates)
    result = run(ranked(flat, "AB", "AB"), flat, index, top=1, hold=1)
    assert result.daily["benchmark"].tolist() == approx([0, 0, 0.2])
    assert any("no price on 1 of 3 days" in note for note in result.notes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index[:3], "has prices from 2019-03-04 to 2019-03-06"),
        (lambda index: index.pct_change(), "not returns"),
        (lambda index: pd.concat([index, index]), "several prices"),
        (lambda index: index.reset_index(drop=True), "indexed by date"),
        (lambda index: index.to_frame(), "must be a Series"),
        (lambda index: index * np.nan, "no prices"),
    ],
)
def test_a_bad_benchmark_is_refused(flat, change, message):
    with pytest.raises(UserError, match=message):
        run(ranked(flat, "AB"), flat, change(pd.Series(10.0, flat.dates)))


@pytest.mark.parametrize("strategy", RANKED)
def test_the_last_bar_is_traded_and_its_scores_are_harmless(flat, strategy):
    result = run(ranked(flat, *["ABC"] * 4, "CBA", "BCA"), flat, strategy=strategy, top=1, hold=1)
    assert result.daily["date"].iloc[-1] == flat.dates[-1]
    assert (5, "C", "buy", "entry") in orders(result, flat)


def test_scores_that_can_never_be_traded_are_refused(flat):
    with pytest.raises(UserError, match="nothing can be traded"):
        run(ranked(flat, *[""] * 5, "AB"), flat)
    with pytest.raises(UserError, match="is in IDX"):
        run(ranked(flat, "AB"), with_index(flat, ("C", 0, 5)), universe="IDX")
    with pytest.raises(UserError, match="would leak"):
        run(ranked(flat, "AB"), flat, lag=0, price="open")
    with pytest.raises(UserError, match="no price 'vwap'"):
        run(ranked(flat, "AB"), flat, price="vwap")


def test_ties_go_to_the_earlier_symbol_and_are_noted(flat):
    result = run(table_of(flat, [[0.0, -0.0, 0.0]]), flat, top=2, hold=1)
    assert result.trades["symbol"][:2].tolist() == ["A", "B"]
    assert any("scores tie" in note for note in result.notes)


def test_the_score_defaults_to_the_holds_horizon(flat):
    scores = table_of(flat, [[1, 2, 3]], "score_1").assign(score_10=[3, 2, 1])
    assert run(scores, flat, top=1).trades["symbol"][0] == "C"
    daily = run(scores, flat, top=1, strategy="daily")
    assert daily.trades["symbol"][0] == "B"
    assert (daily.settings.score, daily.settings.hold, daily.settings.price) == (
        "score_1",
        1,
        "close",
    )


def test_a_backtest_in_which_nothing_fills_is_flat():
    market = market_of({"SH600001": [10, 11]})
    result = run(table_of(market, [[1]]), market, diagnostics=True)
    assert result.daily["return"].tolist() == [0]
    assert result.metrics["orders"] == {"limit up": 1}


def test_long_short_on_one_stock_places_no_order():
    market = market_of({"A": [10, 11, 12]})
    result = run(table_of(market, [[1]]), market, strategy="longshort", diagnostics=True)
    assert result.trades.empty
    assert any("fewer than 2 x 30" in note for note in result.notes)


@pytest.mark.parametrize(
    "mistake",
    [
        {"strategy": "topk"},
        {"top": 0},
        {"top": 2.5},
        {"top": True},
        {"hold": 10**6},
        {"cost": 0.3},
        {"cost": float("nan")},
        {"cost": "0.003"},
        {"lag": -1},
        {"price": "high"},
        {"drop": 31},
        {"borrow": 8},
        {"limits": "no"},
        {"capital": float("inf")},
    ],
)
def test_bad_settings_are_named(mistake):
    [(name, value)] = mistake.items()
    with pytest.raises(UserError, match=f"{name} must be .* not {value!r}"):
        BacktestSettings(**mistake)


def test_saved_files_are_strict_json_and_inert_csv(tmp_path):
    market = market_of({"=1+1": [10, 10, 9], "B": [10] * 3})
    run(table_of(market, [[2, 1]]), market, top=1, hold=1, diagnostics=True).save(tmp_path / "out")
    daily = pd.read_csv(tmp_path / "out/daily.csv")
    assert daily.columns.tolist() == ["date", "return", "benchmark", "turnover", "cost"]
    assert daily.iloc[1].tolist() == ["2019-03-06", approx(-0.1), approx(-0.05), 0.9, 0]
    assert pd.read_csv(tmp_path / "out/trades.csv")["symbol"].tolist() == ["'=1+1"] * 2
    text = (tmp_path / "out/metrics.json").read_text(encoding="utf-8")
    metrics = json.loads(text, parse_constant=pytest.fail)
    assert metrics["excess"]["after_costs"]["error"] is None
    assert (metrics["days_per_year"], metrics["settings"]["top"]) == (252, 1)
    assert "compound" in metrics["convention"]
    assert metrics["random"]["portfolios"] == 200
    assert metrics["sweeps"]["cost"][0]["cirr"] == approx(-0.1)


def test_the_backtest_imports_no_torch():
    code = "import sys, pyg_stock.evaluation.backtest; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
