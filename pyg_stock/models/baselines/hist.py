"""Information shared through given and hidden concepts."""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from pyg_stock.models.baselines.blocks import (
    Baseline,
    Block,
    Cell,
    Encoder,
    Nodes,
    Recipes,
    Recurrent,
    nearest,
)


class HIST(Baseline):
    """The model of Xu et al. (2021), "HIST: A Graph-based Framework for Stock Trend Forecasting via
    Mining Concept-Oriented Shared Information", in Qlib's form.

    Three modules each forecast from what those before them left over: the given concepts, hidden
    concepts formed around each stock's nearest neighbour, and the stock itself.

    Departures: the concepts are each day's industries. As in Qlib, members are not weighted by
    market value and concepts are not re-estimated. The encoder is trained with the rest; tuned, it
    is FactorGCL's GRU.
    """

    recipes: ClassVar[Recipes] = {
        "tuned": {},
        "paper": {
            "features": "window",
            "lr": 1e-4,
            "encoder": "window",
            "num_layers": 2,
            "cell": "lstm",
        },
    }

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        features: Sequence[str] = (),
        encoder: Encoder = "streaming",
        window: PositiveInt = 60,
        hidden_channels: PositiveInt = 64,
        num_layers: PositiveInt = 1,
        cell: Cell = "gru",
    ) -> None:
        super().__init__(features, window, encoder)
        width = hidden_channels
        self.rnn = Recurrent(in_channels, width, num_layers, cell, embed=self.streaming)
        self.given, self.hidden = ConceptModule(width), ConceptModule(width)
        self.individual = nn.Linear(width, width)
        self.head = nn.Linear(width, out_channels)

    def score(self, block: Block) -> Tensor:
        z, nodes = self.rnn.embeddings(block), block.nodes
        given, z = self.given(z, *given_concepts(z, nodes), nodes)
        hidden, z = self.hidden(z, *hidden_concepts(z, nodes), nodes)
        return self.head(given + hidden + F.leaky_relu(self.individual(z)))


class ConceptModule(nn.Module):
    """Stocks read their day's concepts by cosine. Returns a forecast, and what is left of them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.shared = nn.Linear(channels, channels)
        self.forecast = nn.Linear(channels, channels)
        self.backcast = nn.Linear(channels, channels)

    def forward(
        self, z: Tensor, concepts: Tensor, batch: Tensor, nodes: Nodes
    ) -> tuple[Tensor, Tensor]:
        counts = batch.bincount(minlength=nodes.batch_size).tolist()
        queries = F.normalize(z, dim=1).split(nodes.counts)
        keys, values = F.normalize(concepts, dim=1).split(counts), concepts.split(counts)
        read = [(q @ k.T).softmax(dim=1) @ v for q, k, v in zip(queries, keys, values, strict=True)]
        shared = self.shared(torch.cat(read))
        return F.leaky_relu(self.forecast(shared)), z - self.backcast(shared)


def given_concepts(z: Tensor, nodes: Nodes) -> tuple[Tensor, Tensor]:
    """Each industry's embedding, and its cross-section."""
    graph = nodes.industries()
    concepts = graph.to_edges(z, "sum") / (graph.sizes[:, None] + 1)
    return concepts, graph.to_edges(nodes.batch, "any")


def hidden_concepts(z: Tensor, nodes: Nodes) -> tuple[Tensor, Tensor]:
    """A concept for each stock that is another's nearest neighbour, and its cross-section."""
    index, cosine = nearest(z, nodes, 1)
    neighbour, found = index[:, 1], cosine[:, 1] > 0
    unit = F.normalize(z, dim=1)
    weight = (unit * unit.index_select(0, neighbour)).sum(dim=1) * found
    picked = neighbour[found].unique()
    concepts = z.index_add(0, neighbour, weight[:, None] * z)
    return concepts.index_select(0, picked), nodes.batch[picked]
