"""PyG's own tools on a sample."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch.testing import assert_close
from torch_geometric.data import Batch
from torch_geometric.nn import SAGEConv

from pyg_stock.data.graph import EXPOSED_TO, Panel, Sample, edge_type
from pyg_stock.errors import UserError
from pyg_stock.models import FactorGCL
from tests.data.graph.linked import dense, with_relations

RELATIONS = (None, "suppliers", "themes")
REVERSE = ("factor", "rev_exposed_to", "stock")


@pytest.fixture(scope="module")
def panel(market):
    return Panel.from_market(with_relations(market), horizons=(1, 5))


def cut(panel, stocks=None, first=200):
    return panel.sample(range(first, first + 6), stocks, history=2, future=3, labels=True)


def assert_same(found, expected):
    assert type(found) is type(expected)
    assert found.validate()
    assert_close(found.to_dict(), expected.to_dict(), equal_nan=True)


def test_pyg_sees_every_node_type_and_edge_type(panel):
    data = cut(panel)
    edge_types = [edge_type(name) for name in RELATIONS]
    assert data.validate()
    assert data.metadata() == (["stock", "factor", "suppliers", "themes"], edge_types)
    assert list(data.edge_index_dict) == edge_types
    assert data[EXPOSED_TO].num_edges == data[EXPOSED_TO].exposure.size(1)
    assert data.num_node_features["stock"] == len(panel.features)


@pytest.mark.parametrize(
    "again", [copy.copy, Sample.clone, lambda data: pickle.loads(pickle.dumps(data))]
)
def test_the_index_answers_to_both_names(panel, again):
    edges = again(cut(panel))[EXPOSED_TO]
    assert edges.hyperedge_index is edges["hyperedge_index"] is edges.get("hyperedge_index")
    assert "hyperedge_index" in edges
    edges.hyperedge_index = index = edges.edge_index.flip(1)
    assert edges.edge_index is index
    assert set(edges) == {"edge_index", "exposure"}


def test_validate_finds_a_wrong_index_and_a_wrong_axis(panel):
    data = cut(panel)
    data[EXPOSED_TO].edge_index = data[EXPOSED_TO].edge_index + 1
    with pytest.raises(ValueError, match="larger source indices"):
        data.validate()
    data = cut(panel)
    data["stock"].x = data["stock"].x.transpose(0, 1)
    with pytest.raises(ValueError, match="'x' of 'stock' must have days on its first axis"):
        data.validate()


@pytest.mark.parametrize("stocks", [np.arange(8), np.array([30, 2, 17])])
def test_a_subgraph_is_the_sample_of_those_stocks(market, stocks):
    """Eight stocks on eight days, which no rule by shapes could tell apart."""
    panel = Panel.from_market(replace(market, exposures={"size": market.volume}), horizons=(1,))
    whole, expected = cut(panel), cut(panel, stocks)
    found = whole.subgraph({"stock": torch.from_numpy(stocks)})
    assert isinstance(found, Sample)
    assert found.validate()
    assert_close(found["stock"].to_dict(), expected["stock"].to_dict(), equal_nan=True)
    assert_close(dense(found), dense(expected))
    assert_same(whole, cut(panel))


def test_a_subgraph_by_mask_or_of_groups(panel):
    data = cut(panel)
    keep = torch.arange(40) % 3 > 0
    found = data.subgraph({"stock": keep, "themes": torch.tensor([4, 1])})
    assert_close(dense(found, "themes"), dense(data, "themes")[:, keep][..., [4, 1]])
    assert_close(found["themes"].n_id, data["themes"].n_id[[4, 1]])


def test_batches_come_apart_again_and_keep_relations_apart(panel):
    samples = [cut(panel, np.arange(12)), cut(panel, np.arange(5, 30), first=100)]
    batch = Batch.from_data_list(samples)
    assert batch.validate()
    for name in RELATIONS:
        assert_close(
            dense(batch, name)[-1], torch.block_diag(*(dense(s, name)[-1] for s in samples))
        )
    for same in (batch, batch.transform(lambda data: data)):
        for found, expected in zip(same.to_data_list(), samples, strict=True):
            assert_same(found, expected)


def test_a_transform_sees_nodes_first_and_changes_no_input(panel):
    data = cut(panel)

    def double(view):
        assert view["stock"].x.shape == (40, 8, len(panel.features))
        assert view[EXPOSED_TO].exposure.shape == (view[EXPOSED_TO].num_edges, 8)
        view["stock"].x = 2 * view["stock"].x
        return view

    assert_close(data.transform(double)["stock"].x, 2 * data["stock"].x)
    assert_same(data, cut(panel))
    with pytest.raises(UserError, match="must return a HeteroData"):
        data.transform(lambda view: None)


def test_to_undirected_keeps_the_exposures(panel):
    data = cut(panel)
    both = data.transform(T.ToUndirected())
    assert both.validate()
    assert_close(both[REVERSE].edge_index, data[EXPOSED_TO].edge_index.flip(0))
    assert_close(both[REVERSE].exposure, data[EXPOSED_TO].exposure)


def test_remove_isolated_nodes_removes_those_alone(market):
    industries = market.industries.take(market.industries.stock % 4 > 0)
    panel = Panel.from_market(replace(market, industries=industries), horizons=(1,))
    found = cut(panel).transform(T.RemoveIsolatedNodes())
    assert_same(found, cut(panel, np.flatnonzero(np.arange(40) % 4)))


def test_transforms_that_sort_edges_take_the_exposures_along(market):
    data = cut(Panel.from_market(replace(market, exposures={"size": market.volume}), horizons=(1,)))
    found = data.transform(T.RemoveDuplicatedEdges())
    assert not torch.equal(found[EXPOSED_TO].edge_index, data[EXPOSED_TO].edge_index)
    assert_close(dense(found), dense(data))


def test_composed_transforms_leave_a_sample_that_models_and_batches_take(panel):
    data = cut(panel)
    steps = [
        T.ToUndirected(),
        T.AddMetaPaths([[("stock", "factor"), ("factor", "stock")]]),
        T.AddSelfLoops(),
        T.Constant(node_types=["factor"]),
        T.RemoveIsolatedNodes(),
        T.ToDevice("cpu"),
    ]
    found = data.transform(T.Compose(steps))
    assert found.validate()
    assert found["stock", "metapath_0", "stock"].num_edges > 40
    assert Batch.from_data_list([found, found])["factor"].x.shape == (8, 1)
    model = FactorGCL(len(panel.features), 2, relations=["themes"])
    assert_close(model(found).output, model(data).output)


def test_by_day_gives_a_plain_layer_each_days_present_members(panel):
    data = cut(panel)
    data["stock"].mask[-2, 3] = False
    graph = data.by_day()
    assert graph.validate()
    conv = SAGEConv((-1, -1), 1, bias=False, root_weight=False)
    for name in RELATIONS:
        pair = graph["stock"].x, graph[name or "factor"].x
        found = conv(pair, graph[edge_type(name)].edge_index)
        weight = dense(data, name)[2:] * data.scored[..., None]
        share = (weight != 0) / (weight != 0).sum(dim=1, keepdim=True).clamp(min=1)
        assert_close(found, conv.lin_l(share.mT @ data["stock"].x[2:]).flatten(0, 1))
        assert_close(graph[edge_type(name)].edge_weight.sum(), weight.sum())
