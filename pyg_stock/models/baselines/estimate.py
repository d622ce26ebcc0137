"""LSTMs generated for each stock, and wavelet convolutions over two hypergraphs."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from pyg_stock.data import Market, correlation_groups
from pyg_stock.models.baselines.blocks import (
    Baseline,
    Block,
    Dropout,
    Encoder,
    Hypergraph,
    Recipes,
    SelfAttention,
    Slots,
    scan,
)

MEMORY_CHANNELS, CODE_CHANNELS = 16, 4


class ESTIMATE(Baseline):
    """The model of Huynh et al. (WSDM 2023), "Efficient Integration of Multi-Order Dynamics and
    Internal Dynamics in Stock Movement Prediction".

    Each training stock has a memory, from which its LSTMs' weights are generated, and a wavelet
    gain. A new stock gets the mean memory, a gain of 1 and no cluster.

    Departures: the hypergraphs are the industries and one clustering of the training returns,
    not four by lead and lag. The wavelets use the closed form for disjoint groups, also where
    industries overlap. The loss is on the last day alone. Unlike the authors' code, gates pass one
    sigmoid, attention stays within a stock, and no later value fills a gap.
    """

    recipes: ClassVar[Recipes] = {
        "tuned": {},
        "paper": {
            "features": "basic",
            "epochs": 500,
            "lr": 1e-4,
            "weight_decay": 5e-3,
            "encoder": "window",
            "window": 20,
            "heads": 4,
            "dropout": 0.4,
        },
    }
    cluster: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_stocks: int,
        features: Sequence[str] = (),
        encoder: Encoder = "streaming",
        window: PositiveInt = 4,
        hidden_channels: PositiveInt = 32,
        state_channels: PositiveInt = 16,
        heads: PositiveInt = 1,
        num_clusters: PositiveInt = 11,
        dropout: Dropout = 0.0,
    ) -> None:
        super().__init__(features, window, encoder)
        self.num_clusters, width = num_clusters, state_channels
        self.memory = Slots(torch.randn(num_stocks, MEMORY_CHANNELS) * 0.1)
        self.embed = nn.Linear(in_channels, hidden_channels)
        self.first = GeneratedLSTM(hidden_channels, hidden_channels)
        self.between = nn.LayerNorm(hidden_channels)
        self.second = GeneratedLSTM(hidden_channels, width)
        self.attention, self.norm = SelfAttention(width, heads), nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)
        self.gains = Slots(torch.ones(num_stocks, 2), default=1.0)
        self.filters = nn.ModuleList(nn.Linear(window * width, window * width, False) for _ in "ab")
        self.shares = nn.Parameter(torch.full((2,), 0.5))
        self.head = nn.Sequential(
            nn.Linear(2 * width, width), nn.ReLU(inplace=True), nn.Linear(width, out_channels)
        )
        self.register_buffer("cluster", torch.full((num_stocks,), -1))

    def prepare(self, returns: Tensor) -> None:
        """Cluster the training stocks by the correlation of their returns."""
        growth = np.log1p(returns.numpy().clip(-0.5, 0.5))
        close = np.where(np.isnan(growth), np.nan, np.exp(np.nancumsum(growth, axis=0)))
        days, stocks = close.shape
        market = Market(pd.date_range("2000", periods=days), pd.RangeIndex(stocks), close)
        groups = correlation_groups(market, slice(None), self.num_clusters)
        self.cluster[groups.stock] = torch.tensor(groups.group).to(self.cluster)

    def score(self, block: Block) -> Tensor:
        nodes, every_slot = block.nodes, block.data["stock"].slot
        slot = every_slot[nodes.stock]
        memory = self.memory(every_slot if block.rolling else slot)
        x = self.between(self.first(self.embed(block.x), memory, block))
        x = block.windows(block.recall(self.second(x, memory, block)))
        x = self.dropout(self.norm(x + self.attention(x, causal=True)))

        clusters = nodes.groups(torch.where(slot < 0, -1, self.cluster[slot]), self.num_clusters)
        gains, shared = self.gains(slot).split(1, dim=1), []
        for graph in (nodes.industries(), clusters):
            z = x.flatten(1)
            for gain, lin in zip(gains, self.filters, strict=True):
                z = F.leaky_relu(wavelet(lin(z), gain, graph), 0.1)
            shared.append(z[:, -x.size(2) :])
        return self.head(torch.cat([x[:, -1], torch.stack(shared, dim=-1) @ self.shares], dim=1))


class GeneratedLSTM(nn.Module):
    """An LSTM whose matrix is, for each stock, a linear function of a short code of its memory.

    The product with that matrix is taken as a sum over the code, so no stock's matrix is formed.
    """

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.code = nn.Sequential(
            nn.Linear(MEMORY_CHANNELS, MEMORY_CHANNELS),
            nn.Tanh(),
            nn.Linear(MEMORY_CHANNELS, CODE_CHANNELS),
            nn.Tanh(),
        )
        self.gates = nn.Linear((CODE_CHANNELS + 1) * (in_channels + channels), 4 * channels)

    def forward(self, x: Tensor, memory: Tensor, block: Block) -> Tensor:
        code = F.pad(self.code(memory), (0, 1), value=1)[..., None]

        def step(value: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            inputs = code * torch.cat([value, state[0]], dim=1)[:, None]
            i, forget, candidate, o = self.gates(inputs.flatten(1)).chunk(4, dim=1)
            c = torch.addcmul(forget.sigmoid() * state[1], i.sigmoid(), candidate.tanh())
            return o.sigmoid() * c.tanh(), c

        return scan(step, x, self.channels, block)


def wavelet(z: Tensor, gain: Tensor, graph: Hypergraph) -> Tensor:
    """``exp(-L) diag(gain) relu(exp(L)) z`` for ``L = I - P``, where P takes each group's mean.

    P is a projection, so ``exp(sL) = P + e^s (I - P)``. At s = 1 only its diagonal is positive.
    """
    own_share = graph.to_nodes(1 / graph.sizes[:, None])
    z = z * (gain * (math.e - (math.e - 1) * own_share))
    return graph.to_nodes(graph.to_edges(z)).lerp(z, 1 / math.e)
