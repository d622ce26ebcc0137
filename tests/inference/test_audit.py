from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_stock.data import Memberships, forward_returns
from pyg_stock.data.graph.features import FEATURE_SETS, Feature
from pyg_stock.inference.audit import audit_run
from pyg_stock.inference.audit.data import data_checks
from pyg_stock.inference.audit.future import with_another_future, without_future
from tests.training import leaks
from tests.training.fitted import MARKET, factorgcl, mstnn, quick_fit


def statuses(checks):
    return {check.check: check.status for check in checks}


@pytest.mark.parametrize("fitted", [factorgcl, mstnn])
def test_our_models_pass(fitted):
    found = statuses(audit_run(fitted(), MARKET))
    assert {"Future deleted", "Future changed", "Saved scores", "Purged splits"} < set(found)
    assert set(found.values()) == {"pass"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("factorgcl", {"recipe": "paper", "days_per_step": 1}),
        ("mstnn", {"recipe": "paper"}),
        *((name, {"universe": "SIM50"}) for name in ("factorgcl", "master")),
        ("stockmixer", {"universe": "SIM50", "num_states": 20}),
    ],
)
def test_other_recipes_and_models_pass(model, settings):
    run = quick_fit(MARKET, model, **settings)
    assert "fail" not in statuses(audit_run(run, MARKET)).values()


@pytest.mark.parametrize("days_per_step", [1, 16])
@pytest.mark.parametrize(
    "model", [leaks.CentredConvolution, leaks.WholePeriodScaling, leaks.FaintLeak]
)
def test_a_model_that_looks_ahead_fails(model, days_per_step):
    run = quick_fit(MARKET, model, days_per_step=days_per_step, features="basic")
    found = statuses(audit_run(run, MARKET, cuts=1))
    assert found["Future deleted"] == found["Future changed"] == "fail"


def test_a_model_that_knows_who_will_trade_fails():
    found = statuses(audit_run(quick_fit(MARKET, leaks.KnowsWhoTradesTomorrow), MARKET))
    assert found["Future changed"] == "fail"


def test_a_feature_scaled_by_the_whole_period_fails(monkeypatch):
    leak = Feature(lambda bars: bars.price / bars.price.max(axis=0), 1.0)
    monkeypatch.setitem(FEATURE_SETS["basic"], "over_maximum", leak)
    found = statuses(audit_run(quick_fit(MARKET, leaks.Honest, features="basic"), MARKET))
    assert found["Future deleted"] == found["Future changed"] == found["Saved scores"] == "fail"


def test_saved_scores_that_cannot_be_reproduced_fail_unless_the_data_is_another():
    run = replace(mstnn())
    run.scores = mstnn().scores.assign(score_1=lambda table: table["score_1"] * 1.1)
    assert statuses(audit_run(run, MARKET, cuts=1))["Saved scores"] == "fail"
    revised = replace(MARKET, volume=MARKET.volume**1.5)
    assert statuses(audit_run(mstnn(), revised, cuts=1))["Saved scores"] == "warn"


def test_splits_purged_by_less_than_the_look_ahead_fail(monkeypatch):
    run = quick_fit(MARKET, leaks.Honest)
    run.manifest.code = {}
    monkeypatch.setattr(leaks.Honest, "future", 7, raising=False)
    assert statuses(audit_run(run, MARKET, cuts=1))["Purged splits"] == "fail"


def test_survivors_and_undated_groups_are_flagged():
    market = MARKET.select(np.flatnonzero(MARKET.mask[-1]))
    frame = pd.DataFrame({"symbol": market.symbols, "group": "SIM50"})
    undated = Memberships.from_frame(frame, "group", market.symbols)
    settings = factorgcl().settings.model_copy(update={"universe": "SIM50"})
    found = statuses(data_checks(replace(market, industries=undated, indices=undated), settings))
    names = ["Delisted stocks", "Dated industries", "Dated index members"]
    assert found == dict.fromkeys(names, "warn")


def test_a_leaking_column_fails_unless_it_was_vouched_for():
    market = replace(MARKET, features={"mine": next(forward_returns(MARKET, [5]))})
    run = quick_fit(market, leaks.Honest, features="basic")
    assert statuses(audit_run(run, market, cuts=1))["Feature mine"] == "fail"
    run.manifest.vouched = ("mine",)
    assert statuses(audit_run(run, market, cuts=1))["Feature mine"] == "warn"


@given(st.integers(1, 600), st.integers(0, 99))
def test_the_altered_markets_share_the_past_and_not_the_future(row, seed):
    def industries(market):
        return market.industries.primary(market.dates, market.shape[1])

    other = with_another_future(MARKET, row, np.random.default_rng(seed))
    for read in (industries, lambda m: m.universe("SIM50"), lambda m: np.nan_to_num(m.volume)):
        assert (read(other)[: row + 1] == read(MARKET)[: row + 1]).all()
        assert (read(other)[row + 1] != read(MARKET)[row + 1]).any()
    past, listed = without_future(MARKET, row), MARKET.mask[: row + 1].any(axis=0)
    assert (industries(past) == industries(MARKET)[: row + 1, listed]).all()
    ends = past.industries.end[past.industries.end < Memberships.LATEST]
    assert (np.concatenate([past.industries.start, ends]) <= MARKET.dates[row]).all()
