"""A GRU fed with long-term and short-term relations at every step."""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn
from torch_geometric.utils import scatter

from pyg_stock.data.graph import Sample
from pyg_stock.models.baselines.blocks import (
    Baseline,
    Block,
    Encoder,
    Nodes,
    Recipes,
    Recurrent,
    nearest,
    returns_of,
)


class LSRIGRU(Baseline):
    """The model of Zhu et al. (CIKM 2024), "LSR-IGRU: Stock Trend Prediction Based on Long
    Short-Term Relationships and Improved GRU".

    The long graph links a stock to its industry's stocks and to a node for the industry, and those
    nodes to each other. The short graph links stocks whose overnight returns have been alike.

    Departures: there is one level of industries, and their nodes stay out of the short graph.
    Rows of both graphs sum to 1. The short graph keeps ``num_peers`` neighbours, uses close returns
    where there are no opens, and is never a later day's: a window has its last day's, and a stream
    each day's own. The head is linear.

    Args:
        lookback: The days of overnight returns behind the short graph.
    """

    recipes: ClassVar[Recipes] = {
        "tuned": {},
        "paper": {
            "features": "window",
            "epochs": 15,
            "lr": 1e-4,
            "encoder": "window",
            "hidden_channels": 15,
            "graph_channels": 15,
            "num_peers": 20,
        },
    }

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        features: Sequence[str] = (),
        encoder: Encoder = "streaming",
        window: PositiveInt = 15,
        hidden_channels: PositiveInt = 64,
        graph_channels: PositiveInt = 16,
        num_peers: PositiveInt = 10,
        lookback: PositiveInt = 61,
    ) -> None:
        super().__init__(features, window, encoder, lookback)
        self.num_peers, self.lookback = num_peers, lookback
        shapes = (in_channels, 2 * graph_channels), (2 * graph_channels, graph_channels)
        self.long = nn.ModuleList(nn.Linear(*shape) for shape in shapes)
        self.short = nn.ModuleList(nn.Linear(*shape) for shape in shapes)
        self.rnn = Recurrent(
            in_channels + 2 * graph_channels, hidden_channels, embed=self.streaming
        )
        self.head = nn.Linear(hidden_channels, out_channels)

    def long_term(self, x: Tensor, nodes: Nodes) -> Tensor:
        graph, groups = nodes.industries(), nodes.industry_days
        members, mean = graph.sizes[:, None, None], graph.to_edges(x)
        industries, market = (
            scatter(groups.fill_absent(each), groups.batch, 0, groups.batch_size)[groups.batch]
            for each in (torch.ones_like(members), mean)
        )
        # The first round leaves each stock with its industry's mean, so both are done by industry.
        first, second = self.long
        stock = first(mean).tanh()
        industry = first((members * mean + market) / (members + industries).clamp(min=1)).tanh()
        return graph.to_nodes(second((members * stock + industry) / (members + 1)).tanh())

    def short_graph(self, data: Sample, nodes: Nodes) -> tuple[Tensor, Tensor]:
        """Each node's neighbours, itself first, and their weights before rows are normalised."""
        returns = nodes.windows(returns_of(data, self.features, overnight=True), self.lookback)
        index, cosine = nearest(returns, nodes, self.num_peers)
        return index, (1 + cosine) / 2 * (cosine > 0)

    def short_term(self, x: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        weight = weight / weight.sum(dim=1, keepdim=True)
        for lin in self.short:
            x = lin(x)
            mixed = F.embedding_bag(index, x.flatten(1), per_sample_weights=weight, mode="sum")
            x = mixed.view_as(x).tanh()
        return x

    def score(self, block: Block) -> Tensor:
        x, nodes = block.by_node(block.x), block.steps
        short = self.short_term(x, *self.short_graph(block.data, nodes))
        related = block.by_step(torch.cat([self.long_term(x, nodes), short], dim=-1))
        return self.head(block.today(self.rnn(torch.cat([block.x, related], dim=-1), block)))
