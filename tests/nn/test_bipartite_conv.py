import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.loader import DataLoader
from torch_geometric.nn import HeteroConv
from torch_geometric.transforms import ToUndirected
from torch_geometric.utils import scatter

from pyg_stock.errors import UserError
from pyg_stock.nn import HyperedgeToStockConv, StockToHyperedgeConv
from tests.nn import reference
from tests.nn.helpers import (
    EDGES,
    INDEX,
    STOCKS,
    assert_same,
    leaf,
    poisoned,
    some_absent,
    with_extensions,
)

UP, DOWN = ("stock", "in", "group"), ("group", "rev_in", "stock")


@with_extensions
def test_each_half_equals_its_formula(route):
    up, down = StockToHyperedgeConv(3, 4).double(), HyperedgeToStockConv(4, 2).double()
    x, e, weight, mask = leaf(4, STOCKS, 3), leaf(4, EDGES, 4), leaf(4, 9), some_absent(4)
    pooled, read = [], []
    for day in range(4):
        b = reference.incidence_matrix(INDEX, weight[day], STOCKS, EDGES) * mask[day, :, None]
        d_n = reference.inverse_diagonal(b.abs().sum(1), 0.5)
        d_e = reference.inverse_diagonal(b.abs().sum(0), 1)
        pooled.append(d_e @ b.T @ d_n @ x[day] @ up.lin.weight.T)
        read.append(d_n @ b @ e[day] @ down.lin.weight.T)
    spoilt = weight.masked_fill(~mask[:, INDEX[0]], torch.nan)
    out = up((poisoned(x, mask), e), INDEX, spoilt, mask)
    assert_same(out, torch.stack(pooled), [x, weight, up.lin.weight])
    out = down((e, poisoned(x, mask)), INDEX.flip(0), spoilt, mask)
    assert_same(out, torch.stack(read), [e, weight, down.lin.weight])


class TwoSteps(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up = HeteroConv({UP: StockToHyperedgeConv(-1, 4)})
        self.down = HeteroConv({DOWN: HyperedgeToStockConv(-1, 2)})

    def forward(self, x_dict, edge_index_dict, **options):
        x_dict = x_dict | self.up(x_dict, edge_index_dict, **options)
        return self.down(x_dict, edge_index_dict, **options)["stock"]


def graph(stocks, index):
    data = HeteroData()
    data["stock"].x, data["stock"].mask = torch.randn(stocks, 3), torch.arange(stocks) != 1
    data["group"].num_nodes = EDGES
    data[UP].edge_index, data[UP].edge_weight = index, torch.randn(index.size(1))
    return ToUndirected()(data)


@pytest.mark.filterwarnings("ignore:There exist node types")
def test_in_hetero_conv_the_halves_make_the_whole_for_each_graph_of_a_batch(route):
    model, graphs = TwoSteps(), [graph(STOCKS, INDEX), graph(4, INDEX[:, 1:5])]
    (data,) = DataLoader(graphs, batch_size=2)
    options = {"edge_weight_dict": data.edge_weight_dict, "mask_dict": data.mask_dict}
    out = model(data.x_dict, data.edge_index_dict, **options)

    def whole(data):
        stock, edges = data["stock"], data[UP]
        b = reference.incidence_matrix(edges.edge_index, edges.edge_weight, len(stock.x), EDGES)
        theta = model.down.convs[DOWN].lin.weight @ model.up.convs[UP].lin.weight
        return reference.hypergraph_conv(stock.x, b * stock.mask[:, None], theta)

    expected = torch.cat([whole(each) for each in graphs])
    assert_same(out, expected, list(model.parameters()), tolerance=1e-5)


@pytest.mark.filterwarnings("ignore:There exist node types")
def test_the_explainer_masks_each_edge_type():
    data = graph(STOCKS, INDEX)
    config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(TwoSteps(), GNNExplainer(2), "model", config, edge_mask_type="object")
    found = explainer(data.x_dict, data.edge_index_dict, index=0)
    assert torch.equal(found[UP].edge_mask > 0, INDEX[1] == 0)
    assert torch.equal(found[DOWN].edge_mask > 0, INDEX[0] == 0)


def test_a_message_can_read_its_target():
    class Difference(HyperedgeToStockConv):
        def message(self, x_j, x_i):
            return x_j - x_i

    conv, e, x = Difference(3, 2), torch.randn(EDGES, 3), torch.randn(STOCKS, 2)
    x[0], mask = 0, torch.arange(STOCKS) > 0
    expected = scatter(conv.lin(e)[INDEX[1]] - x[INDEX[0]], INDEX[0], 0, STOCKS)
    torch.testing.assert_close(conv((e, poisoned(x, mask)), INDEX.flip(0), mask=mask), expected)


def test_the_number_of_targets():
    conv, x = StockToHyperedgeConv(3, 2), torch.randn(STOCKS, 3)
    assert len(conv(x, INDEX)) == len(conv((x, None), INDEX)) == 4
    assert len(conv(x, INDEX, size=(STOCKS, 6))) == 6


def test_mistakes_are_named():
    conv, x = HyperedgeToStockConv(3, 2), torch.randn(STOCKS, 3)
    with pytest.raises(UserError, match="needs the features of the hyperedges"):
        conv((None, x), INDEX.flip(0))
    with pytest.raises(UserError, match="Row 0 of the index names hyperedge 6"):
        conv((torch.randn(EDGES, 3), x), INDEX)
