"""The graph layers obey what PyG's ``MessagePassing`` promises, whichever route they would take."""

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter

from pyg_stock import nn
from pyg_stock.errors import UserError
from pyg_stock.nn import soft_hypergraph_conv
from pyg_stock.nn._route import Route
from tests.nn.catalogue import build, every_graph_layer, features, run
from tests.nn.helpers import EDGES, INDEX, STOCKS, assert_same, leaf

STEPS = "propagate", "message", "aggregate", "message_and_aggregate"


@pytest.fixture(params=["sparse", "dense", "device"])
def shortcut(request, monkeypatch):
    """What a layer would take if nothing closed the gate."""
    if request.param == "dense":
        monkeypatch.setattr(soft_hypergraph_conv, "DENSE_PAIRS", 0)
    if request.param == "device":
        monkeypatch.setattr("pyg_stock.nn._route.CPU_DTYPES", ())


def twins(form, methods=None, **options):
    """A stock layer, a changed one with the same weights, and an input."""
    layer, changed = build(form).double(), build(form, methods, **options).double()
    changed.load_state_dict(layer.state_dict())
    return layer, changed, features(dtype=torch.float64)


def assert_agree(form, ours, theirs, x):
    outputs = run(ours, form, x), run(theirs, form, x)
    assert_same(*outputs, [x, *ours.parameters()], [x, *theirs.parameters()])


def assert_differ(form, ours, theirs, x):
    assert not torch.allclose(run(ours, form, x), run(theirs, form, x))


@every_graph_layer
def test_without_fusion_the_result_is_the_same(shortcut, form):
    layer, plain, x = twins(form)
    plain.fuse = False
    assert plain._choose_route(x) is Route.PLAIN
    assert_agree(form, plain, layer, x)


@every_graph_layer
def test_decomposed_layers(form):
    layer, decomposed, x = twins(form, decomposed_layers=2)
    assert_agree(form, decomposed, layer, x)


@every_graph_layer
def test_every_way_to_double_the_sums_is_obeyed(shortcut, form):
    def message(self, x_j, weight):
        return 2 * weight.unsqueeze(-1) * x_j

    def aggregate(self, inputs, index, dim_size):
        return 2 * scatter(inputs, index, -2, dim_size)

    def update(self, inputs):
        return 2 * inputs

    def message_and_aggregate(self, adj_t, x):
        return 2 * torch.sparse.mm(adj_t, x)

    def propagate(self, *args, **kwargs):
        return 2 * MessagePassing.propagate(self, *args, **kwargs)

    methods = aggregate, update, message_and_aggregate, propagate
    layer, expected, x = twins(form, {"message": message})
    assert_differ(form, expected, layer, x)
    others = [build(form, {method.__name__: method}) for method in methods]
    for step in STEPS:
        others.append(build(form))
        getattr(others[-1], f"register_{step}_forward_hook")(lambda _, __, out: 2 * out)
    others += [build(form), build(form)]
    others[-1].message = message.__get__(others[-1])
    others[-2].aggr_module.register_forward_hook(lambda _, __, out: 2 * out)
    for other in others:
        other.double().load_state_dict(layer.state_dict())
        assert_agree(form, other, expected, x)


@every_graph_layer
@pytest.mark.parametrize("step", STEPS)
def test_a_hook_closes_the_gate_until_it_is_removed(form, step):
    (layer, hooked, x), calls = twins(form), []
    handle = getattr(hooked, f"register_{step}_forward_pre_hook")(lambda *_: calls.append(step))
    assert_agree(form, hooked, layer, x)
    assert calls
    handle.remove()
    assert hooked._choose_route(x) is Route.CPU


@every_graph_layer
@pytest.mark.parametrize("aggr", ["mean", "max"])
def test_aggr(shortcut, form, aggr):
    def aggregate(self, inputs, index, dim_size):
        return scatter(inputs, index, -2, dim_size, aggr)

    layer, chosen, x = twins(form, aggr=aggr)
    expected = build(form, {"aggregate": aggregate}).double()
    expected.load_state_dict(layer.state_dict())
    assert_differ(form, chosen, layer, x)
    assert_agree(form, chosen, expected, x)


def test_messages_are_those_of_the_users_pairs(shortcut):
    conv, x, seen = nn.PriorBetaConv(3, 4), torch.randn(STOCKS, 3), []
    conv.register_propagate_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    conv.register_message_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]["x_j"]))
    conv(x, INDEX)
    torch.testing.assert_close(seen[:3], [INDEX, x[INDEX[0]], INDEX.flip(0)])


def test_a_subclass_that_changes_no_step_keeps_the_shortcuts():
    layer = build("PriorBetaConv(3, 4)", {"extra_repr": lambda self: "mine"})
    assert layer._choose_route(features()) is Route.CPU


def test_the_attention_is_edge_update(shortcut):
    def edge_update(self, member, index, dim_size):
        count = scatter(member, index, -1, dim_size).clamp(min=1)
        return (member / count[..., index]).expand(-1, self.heads, -1)

    form, shapes = "TemporalHypergraphConv(3, 4, heads=2, window=3)", []
    layer, uniform, x = twins(form, {"edge_update": edge_update})
    assert_differ(form, uniform, layer, x)
    layer.att_stock.data.zero_(), layer.att_edge.data.zero_()
    layer.register_edge_update_forward_hook(lambda _, __, alpha: shapes.append(alpha.shape))
    assert_same(run(uniform, form, x), run(layer, form, x), [x])
    assert shapes == [(4, 2, 9), (2, 2, 9)]


class Cascade(torch.nn.Module):
    def __init__(self, conv, top_k):
        super().__init__()
        self.conv, self.hidden = conv, nn.HiddenBetaConv(4, 4, 3, top_k)

    def forward(self, x, index):
        x = self.conv(x.expand(2, -1, -1), index)[-1]
        return x + 0.1 * self.hidden(x)


@pytest.mark.parametrize(
    ("form", "top_k", "shortcut"),
    [
        ("SoftHypergraphConv(3, 4)", None, "dense"),
        ("PriorBetaConv(3, 4)", 2, "sparse"),
        ("TemporalHypergraphConv(3, 4, heads=1, temporal=False)", None, "sparse"),
    ],
    indirect=["shortcut"],
)
def test_the_explainer_finds_a_planted_membership(shortcut, form, top_k):
    """Stock 0 has no features. All that it gets comes from stock 5, through hyperedge 1."""
    index = torch.tensor([[0, 0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 0, 0, 1, 1, 1, 2, 2]])
    model, x = Cascade(build(form), top_k), 0.01 * torch.randn(8, 3)
    x[0], x[5] = 0, 10
    model.conv.lin.weight.data.abs_()
    for name, parameter in model.conv.named_parameters():
        parameter.data *= not name.startswith("att_")
    before = model(x, index)
    explainer = Explainer(
        model,
        GNNExplainer(epochs=30, lr=0.2, edge_size=0.05, edge_ent=0),
        "model",
        {"mode": "regression", "task_level": "node", "return_type": "raw"},
        edge_mask_type="object",
    )
    mask = explainer(x, index, index=0).edge_mask
    assert (mask > 0.5).nonzero().flatten().tolist() == [1, 6]
    assert torch.equal(model(x, index), before)
    assert model.conv._choose_route(x) is Route.CPU


@pytest.mark.parametrize("form", ["PriorBetaConv(3, 4)", "TemporalHypergraphConv(3, 4)"])
def test_the_explainer_reaches_a_subclass_of_a_class_in_use(form):
    layer, child, x = twins(form, {"extra_repr": lambda self: "mine"})
    set_masks(child, torch.ones(9), INDEX, apply_sigmoid=False)
    torch.testing.assert_close(child(x, INDEX), layer(x, INDEX))
    set_masks(child, torch.zeros(9), INDEX, apply_sigmoid=False)
    assert not child(x, INDEX).any()
    clear_masks(child)
    assert torch.equal(child(x, INDEX), layer(x, INDEX))


def test_a_mask_for_other_pairs_is_refused():
    conv = nn.SoftHypergraphConv(3, 4)
    set_masks(conv, torch.ones(9), INDEX)
    with pytest.raises(UserError, match="masks 9 pairs, but .* has 14"):
        conv(torch.randn(STOCKS, 3), torch.rand(STOCKS, 2))


class Hypergraph(Data):
    def __inc__(self, key, value, *args, **kwargs):
        return torch.tensor([[self.num_nodes], [EDGES]]) if key == "edge_index" else 0


@pytest.mark.parametrize(
    "form",
    [
        "SoftHypergraphConv(3, 4)",
        "PriorBetaConv(3, 4)",
        "HiddenBetaConv(3, 4, 5)",
        "HiddenBetaConv(3, 4, 5, top_k=2)",
        "TemporalHypergraphConv(3, 4, window=2)",
    ],
)
def test_a_loaders_batch_equals_its_graphs_alone(route, form):
    conv = build(form).double()
    graphs = [
        Hypergraph(x=leaf(stocks, 3, 3), edge_index=index)
        for stocks, index in ((STOCKS, INDEX), (4, INDEX[:, 1:5]))
    ]

    def apply(data):
        index = [] if form.startswith("Hidden") else [data.edge_index]
        return conv(data.x.transpose(0, 1), *index, batch=data.batch)

    (batch,) = DataLoader(graphs, batch_size=2)
    alone = torch.cat([apply(graph) for graph in graphs], 1)
    assert_same(apply(batch), alone, list(conv.parameters()))
