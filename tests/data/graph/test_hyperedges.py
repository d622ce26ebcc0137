from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pyg_stock.data import Memberships
from pyg_stock.data.graph import Panel, edge_type
from pyg_stock.data.graph.hyperedges import Hyperedges
from pyg_stock.errors import UserError
from tests.data.graph.linked import SECOND_SNAPSHOT, dense, with_relations


@pytest.fixture(scope="module")
def panel(market):
    return Panel.from_market(with_relations(market), "basic")


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 2, *[st.integers(0, 9)] * 2), min_size=1))
def test_overlapping_spans_count_once_on_exactly_their_days(spans):
    dates, symbols = pd.bdate_range("2020-01-01", periods=10), pd.Index(list("abc"))
    frame = pd.DataFrame(
        [(symbols[s], f"g{g}", dates[a], dates[b]) for s, g, a, b in spans],
        columns=["symbol", "group", "start", "end"],
    )
    edges = Hyperedges.of(Memberships.from_frame(frame, "group", symbols), dates, symbols)
    found = [(s, edges.names[g], day) for s, g, a, b in edges.spans.T for day in range(a, b)]
    expected = {(s, f"g{g}", day) for s, g, a, b in spans for day in range(a, b + 1)}
    assert sorted(found) == sorted(expected)


def test_a_snapshot_holds_from_its_date_on_with_its_weights(panel):
    data = panel.sample(range(SECOND_SNAPSHOT - 1, SECOND_SNAPSHOT + 1))
    names = [panel.relations["themes"].names[group] for group in data["themes"].n_id]
    before, after = (
        dict(zip(names, day[7].tolist(), strict=True)) for day in dense(data, "themes")
    )
    assert {name: w for name, w in before.items() if w} == {"theme 2": 2}
    assert {name: w for name, w in after.items() if w} == {"new 1": 0.5}
    assert panel.sample(range(100, 104))["themes"].num_nodes == 5


def test_a_pair_is_a_hyperedge_of_two_while_both_are_nodes(panel):
    mask = torch.ones_like(panel.mask)
    mask[101, 3] = False
    data = replace(panel, mask=mask).sample(range(100, 102), np.array([3, 0, 1]))
    (pair,) = data["suppliers"].n_id
    assert panel.relations["suppliers"].names[pair] == "SIM00000 and SIM00003"
    assert dense(data, "suppliers")[..., 0].tolist() == [[1, 1, 0], [1, 0, 0]]
    edges = data[edge_type("suppliers")]
    assert edges.edge_index[0, edges.other].tolist() == [0]


def test_relations_never_count_as_industries(market, panel):
    data, plain = (each.sample(range(200, 206)) for each in (panel, Panel.from_market(market)))
    assert_close(dense(data), dense(plain))
    values = torch.randn(6, 40, 2)
    assert_close(data.industry_mean(values, data.scored), plain.industry_mean(values, data.scored))


def test_unknown_and_reserved_names_are_refused(market):
    linked = with_relations(market)
    with pytest.raises(UserError, match="no relation 'theme'. Did you mean themes"):
        Panel.from_market(linked, relations=["theme"])
    with pytest.raises(UserError, match="Add the table relations/themes"):
        Panel.from_market(market, relations=["themes"])
    with pytest.raises(UserError, match="Rename relations/factor"):
        Panel.from_market(replace(market, relations={"factor": linked.relations["themes"]}))
