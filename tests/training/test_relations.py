"""Runs that use relations beside the industries."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pyg_stock
from pyg_stock.data import Memberships, Pairs
from pyg_stock.data.graph import Panel
from pyg_stock.data.market import PRICE_FIELDS
from pyg_stock.datasets import simulate
from pyg_stock.errors import DataWarning, UserError
from pyg_stock.evaluation import evaluate_scores
from pyg_stock.inference.predict import predict_scores
from pyg_stock.models import FactorGCL
from pyg_stock.training import load_run, resolve_settings
from pyg_stock.training.epochs import plan_epoch
from pyg_stock.training.explain import explain_run
from pyg_stock.training.plan import plan_run
from tests.data.graph.linked import with_relations
from tests.training.fitted import quick_fit
from tests.training.toys import save_run

MARKET = with_relations(simulate(30, 400, 3, 2).market, second=370)
both_models = pytest.mark.parametrize("model", ["factorgcl", "mstnn"])


def from_day(relation, row):
    start = np.maximum(relation.start, np.datetime64(MARKET.dates[row].date()))
    return replace(relation, start=start).take(relation.end >= start)


@functools.cache
def fitted(model):
    return quick_fit(MARKET, model, features="basic")


def chosen(market=MARKET, model="factorgcl", **given):
    return tuple(
        plan_run(market, resolve_settings(model, features="basic", **given)).panel.relations
    )


def test_any_subset_can_be_named():
    assert chosen() == chosen(model="mstnn") == ("suppliers", "themes")
    assert chosen(relations="themes") == chosen(relations=["themes"]) == ("themes",)
    assert chosen(relations="themes, suppliers") == ("themes", "suppliers")
    assert chosen(relations="none") == chosen(model="gru") == chosen(recipe="paper") == ()
    with pytest.warns(DataWarning, match="gru uses no relation"):
        assert chosen(model="gru", relations="themes") == ()
    with pytest.raises(UserError, match="Did you mean themes"):
        chosen(relations="thmes")


def test_a_relation_that_begins_late_is_used_only_when_named():
    late = replace(MARKET, relations={"late": from_day(MARKET.relations["suppliers"], 200)})
    with pytest.warns(DataWarning, match=r"holds on only \d+% .* --set relations=late"):
        assert chosen(late) == ()
    assert chosen(late, relations="late") == ("late",)


@pytest.mark.parametrize("model", ["factorgcl", pytest.param("mstnn", marks=pytest.mark.slow)])
def test_a_relation_that_training_never_met_changes_no_score(model):
    late = replace(MARKET, relations={"late": from_day(MARKET.relations["themes"], 350)})
    with pytest.warns(DataWarning, match="holds on no training day"):
        run = quick_fit(late, model, features="basic", relations="late")
    without = quick_fit(late, model, features="basic", relations="none")
    # The loss leaves the bias free, so it wanders with the rounding.
    assert (run.scores["score_1"] - without.scores["score_1"]).std() < 1e-5


@both_models
def test_a_later_snapshot_changes_no_earlier_score_even_through_training(model):
    themes = MARKET.relations["themes"].until(np.datetime64(MARKET.dates[369].date()))
    frame = themes.to_frame("group", MARKET.symbols)
    relations = MARKET.relations | {
        "themes": Memberships.from_frame(frame, "group", MARKET.symbols)
    }
    other = quick_fit(replace(MARKET, relations=relations), model, features="basic").scores
    gap = (other["score_1"] - fitted(model).scores["score_1"]).abs()
    assert gap[other["date"] < MARKET.dates[370]].max() < 1e-5
    assert gap[other["date"] == MARKET.dates[370]].max() > 1e-4


@both_models
def test_a_run_remembers_its_relations_and_passes_the_audit(model, tmp_path):
    save_run(MARKET, tmp_path, model, relations="suppliers", epochs=1)
    run = load_run(tmp_path)
    assert run.relations == ("suppliers",)
    found = predict_scores(run, MARKET).sort_values("symbol")
    saved = run.scores[run.scores["date"] == MARKET.dates[-1]]
    np.testing.assert_allclose(found["score_1"], saved["score_1"], atol=1e-5)
    with pytest.raises(UserError, match="lacks the relations suppliers"):
        predict_scores(run, replace(MARKET, relations={}))
    assert pyg_stock.audit(fitted(model), MARKET, cuts=1).passed


@both_models
def test_explain_gives_each_relations_exact_part(model):
    tables = explain_run(fitted(model), MARKET).tables
    names = tables["part_shares"]["part"].tolist()
    assert names[-3:] == ["relation:suppliers", "relation:themes", "score"]
    parts = tables["parts"].merge(fitted(model).scores, on=["date", "symbol"])
    assert (parts[names].std() > 0).all()
    np.testing.assert_allclose(
        parts[["bias", *names[:-1]]].sum(axis=1), parts["score_5"], atol=1e-5
    )


def test_some_steps_keep_a_relations_groups_whole_and_others_the_industries():
    panel, settings = Panel.from_market(MARKET, "basic"), resolve_settings(stocks_per_step=6)
    model = FactorGCL(1, 1, encoder="window")
    steps = plan_epoch(model, panel, range(100, 300), settings, np.random.default_rng(0))
    samples = [stream.sample(days) for stream, days in steps]
    assert np.mean([data["themes"].num_nodes <= 2 for data in samples]) > 0.2
    industries = [data.graph()["hyperedge_index"][1].unique().numel() for data in samples]
    assert np.mean(np.array(industries) == 1) > 0.1


def planted(kind):
    """A stock follows the recent moves of its theme, or the last move of its supplier."""
    if kind == "themes":
        return simulate(100, 600, 4, signal=0, theme_signal=1).market
    market = simulate(60, 600, 4, signal=0).market
    symbols, other = market.symbols, np.random.default_rng(0).permutation(60)
    moves = np.nan_to_num(np.diff(np.log(market.adjusted()), axis=0, prepend=np.nan))
    followed = (moves - moves.mean(axis=1, keepdims=True))[:, other]
    drift = np.exp(0.3 * (followed.cumsum(axis=0) - followed)).astype(np.float32)
    prices = {name: getattr(market, name) * drift for name in PRICE_FIELDS}
    links = Pairs.from_frame(pd.DataFrame({"symbol": symbols, "other": symbols[other]}), symbols)
    return replace(market, **prices, relations={kind: links})


@pytest.mark.slow
@both_models
@pytest.mark.parametrize("kind", ["themes", "suppliers"])
def test_a_signal_in_a_relation_is_found_with_it_and_not_without(model, kind):
    market, quick = planted(kind), {"features": "basic", "horizons": 1, "lag": 0, "epochs": 6}
    runs = [
        quick_fit(market, model, relations=relations, days_per_step=8, **quick)
        for relations in ("auto", "none")
    ]
    with_it, without = (
        evaluate_scores(run.scores, market, lag=0, detailed=False).metrics["horizons"][1]
        for run in runs
    )
    assert with_it["ic"] > 6 * with_it["ic_error"]
    assert abs(without["ic"]) < 3 * without["ic_error"]
    shares = explain_run(runs[0], market).tables["part_shares"].set_index("part")
    assert shares["ic"].drop("score").idxmax() == f"relation:{kind}"
