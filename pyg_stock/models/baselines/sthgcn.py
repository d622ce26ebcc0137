"""Gated convolutions in time around hypergraph convolutions."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from pyg_stock.models.baselines.blocks import (
    Baseline,
    Block,
    DailyBatchNorm,
    Encoder,
    Hypergraph,
    Linear,
    Recipes,
)
from pyg_stock.nn import SoftHypergraphConv

KERNEL = 3
DAYS_LOST = 5 * (KERNEL - 1)


class GatedConv(nn.Module):
    """``relu(conv x * sigmoid(conv x) + conv x)`` over the steps of ``[S, B, C]``, unpadded."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin = Linear(KERNEL * in_channels, 3 * out_channels)
        # With random weights on all three days, today's features would fade in each of five layers.
        with torch.no_grad():
            self.lin.weight[:, :-in_channels] = 0
            nn.init.xavier_uniform_(self.lin.weight[:, -in_channels:], gain=2)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        x = block.recall(x, KERNEL)
        taps = [x.narrow(0, tap, len(x) - KERNEL + 1) for tap in range(KERNEL)]
        value, gate, skip = self.lin(torch.cat(taps, dim=-1)).chunk(3, dim=-1)
        return torch.addcmul(skip, value, gate.sigmoid()).relu_()


class SpatioTemporalLayer(nn.Module):
    """A hypergraph convolution at each step, between two gated ones in time, then a norm."""

    def __init__(self, in_channels: int, channels: int, graph_channels: int, skip: float) -> None:
        super().__init__()
        self.skip = skip
        self.before = GatedConv(in_channels, channels)
        self.conv = SoftHypergraphConv(channels, graph_channels)
        self.after = GatedConv(graph_channels, channels)
        self.norm = DailyBatchNorm(channels)

    def forward(self, x: Tensor, graph: Hypergraph, block: Block) -> Tensor:
        x = block.by_node(self.before(x, block)).transpose(0, 1)
        mixed = self.conv(x, graph.hyperedge_index, num_edges=graph.num_edges)
        x = (mixed.add(self.conv.lin(x), alpha=self.skip) if self.skip else mixed).relu()
        x = self.after(block.by_step(x.transpose(0, 1)), block)
        return block.by_step(self.norm(block.by_node(x), block.steps))


class STHGCN(Baseline):
    """The model of Sawhney et al. (ICDM 2020), "Spatiotemporal Hypergraph Convolution Network for
    Stock Movement Forecasting".

    Five gated convolutions shorten the window by 10 days, and the output layer reads the days that
    remain.

    Differences from the paper: the trend has two classes instead of three. The gate multiplies, as
    in the paper, although the authors' code adds it. Batch normalisation is by feature instead of
    by stock. Each stock also has a hyperedge of its own, which keeps its own features. When
    streaming, each day is convolved once over its own hypergraph.

    Args:
        skip: Add this multiple of a stock's own projected features to each hypergraph convolution.
            Without it, two layers leave a stock only about a quarter of its own signal.
    """

    recipes: ClassVar[Recipes] = {
        # Long enough for gradients to reach most of the days that the convolutions read.
        "tuned": {"lr": 4e-3, "days_per_step": DAYS_LOST, "skip": 2.0},
        "paper": {
            "features": "averages",
            "epochs": 300,
            "lr": 2e-4,
            "weight_decay": 5e-4,
            "encoder": "window",
            "window": 50,
            "hidden_channels": 64,
        },
    }

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        features: Sequence[str] = (),
        encoder: Encoder = "streaming",
        window: Annotated[int, Field(gt=DAYS_LOST)] = 12,
        hidden_channels: PositiveInt = 32,
        graph_channels: PositiveInt = 16,
        skip: NonNegativeFloat = 0.0,
    ) -> None:
        super().__init__(features, window, encoder)
        self.days_left = window - DAYS_LOST
        self.layers = nn.ModuleList(
            SpatioTemporalLayer(width, hidden_channels, graph_channels, skip)
            for width in (in_channels, hidden_channels)
        )
        self.last = GatedConv(hidden_channels, hidden_channels)
        self.head = nn.Linear(self.days_left * hidden_channels, out_channels)

    def encode(self, block: Block) -> Tensor:
        x, graph = block.x, block.steps.industries("all")
        for layer in self.layers:
            x = layer(x, graph, block)
        return self.last(x, block)

    def score(self, block: Block) -> Tensor:
        x = block.recall(self.encode(block), self.days_left)
        return self.head(block.windows(x, self.days_left).flatten(1))
