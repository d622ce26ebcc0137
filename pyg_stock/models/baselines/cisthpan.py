"""A channel-independent patch Transformer with a hypergraph for each channel, pretrained."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pyg_stock.data.graph import Sample
from pyg_stock.models.baselines.blocks import (
    Block,
    DailyBatchNorm,
    Dropout,
    Hypergraph,
    HypergraphAttention,
    Nodes,
    RankingBaseline,
    Recipes,
    TransformerLayer,
    correlated_peers,
)

MASKED_SHARE = 0.4


class CISTHPAN(RankingBaseline):
    """The model of Xia et al. (AAAI 2024), "CI-STHPAN: Pre-trained Attention Network for Stock
    Selection with Channel-Independent Spatio-Temporal Hypergraph".

    Channels share all weights and meet only in the head. The first ``pretrain_epochs`` rebuild
    patches that were hidden.

    Departures: the window is 60 days, not 512. Each day's peers come from that day's window, where
    the authors' come from the whole split; the distance is Euclidean, as their code's is in effect.
    The head reads every channel, not only the close. Fine-tuning is one phase at a constant rate.
    The ranking loss samples its pairs and standardises the scores.

    Args:
        num_series: Project the features to this many channels first, and let the head also read
            the means that z-scoring takes from their windows. 0 takes the features as they are.
    """

    recipes: ClassVar[Recipes] = {
        "tuned": {"pretrain_epochs": 1},
        "paper": {
            "features": "averages",
            "pretrain_epochs": 100,
            "epochs": 30,
            "lr": 1e-4,
            "num_series": 0,
            "num_patches": 5,
            "patch": 12,
            "hidden_channels": 128,
            "num_layers": 3,
            "heads": 16,
            "graph_heads": 4,
            "num_peers": 20,
            "dropout": 0.2,
            "rank_weight": 4.0,
        },
    }

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        features: Sequence[str] = (),
        trend: bool = False,
        num_series: NonNegativeInt = 2,
        num_patches: Annotated[int, Field(ge=2)] = 3,
        patch: PositiveInt = 4,
        hidden_channels: PositiveInt = 16,
        num_layers: PositiveInt = 1,
        heads: PositiveInt = 1,
        graph_heads: PositiveInt = 1,
        num_peers: PositiveInt = 3,
        dropout: Dropout = 0.0,
        rank_weight: NonNegativeFloat = 0.1,
    ) -> None:
        super().__init__(features, num_patches * patch)
        self.trend, self.rank_weight = trend, rank_weight
        self.patch, self.num_peers = patch, num_peers
        width, flat = hidden_channels, num_patches * hidden_channels
        self.project = nn.Linear(in_channels, num_series) if num_series else nn.Identity()
        self.embed = nn.Linear(patch, width)
        self.positions = nn.Parameter(torch.empty(num_patches, width).uniform_(-0.02, 0.02))
        self.layers = nn.ModuleList(
            TransformerLayer(width, heads, 2 * width, dropout, DailyBatchNorm)
            for _ in range(num_layers)
        )
        self.gather, self.spread = nn.Linear(flat, width), nn.Linear(width, flat)
        self.convs = nn.ModuleList(
            HypergraphAttention(width, width, count, dropout, "sum") for count in (graph_heads, 1)
        )
        self.norms = nn.ModuleList(DailyBatchNorm(width) for _ in range(4))
        self.rebuild = nn.Linear(width, patch)
        self.head = nn.Linear((num_series or in_channels) * flat, out_channels)
        self.level_head = nn.Linear(num_series, out_channels, bias=False) if num_series else None

    def series(self, block: Block) -> tuple[Tensor, Tensor]:
        """Each node's z-scored windows ``[M, C, T]``, and their means ``[M, C]``."""
        x = block.windows(self.project(block.x)).mT.contiguous()
        return F.layer_norm(x, x.shape[-1:], eps=1e-8), x.mean(dim=-1)

    def encode(self, series: Tensor, nodes: Nodes) -> Tensor:
        """``[M, C, patches, hidden_channels]``."""
        v = self.embed(series.unflatten(-1, (-1, self.patch))) + self.positions
        for layer in self.layers:
            v = layer(v, nodes)
        graph = self.peers(series, nodes)
        a = self.norms[0](F.leaky_relu(self.gather(v.flatten(2)), 0.2), nodes)
        for level, conv in enumerate(self.convs, start=1):
            a = self.norms[level](a + conv(a.flatten(0, 1), graph).view_as(a), nodes)
        return self.norms[3](v + F.leaky_relu(self.spread(a), 0.2).view_as(v), nodes)

    def peers(self, series: Tensor, nodes: Nodes) -> Hypergraph:
        """The channels' hypergraphs side by side, over the ``M × C`` series.

        Among z-scored windows, the nearest are the most correlated.
        """
        graphs = [correlated_peers(x, nodes, self.num_peers) for x in series.detach().unbind(1)]
        parts = [graph.hyperedge_index * len(graphs) + c for c, graph in enumerate(graphs)]
        index = torch.cat(parts, dim=1)
        size = len(nodes) * len(graphs)
        return Hypergraph(index[0], index[1], size, size)

    def score(self, block: Block) -> Tensor:
        series, means = self.series(block)
        output = self.head(self.encode(series, block.nodes).flatten(1))
        return output if self.level_head is None else output + self.level_head(means)

    def pretraining_loss(self, data: Sample) -> Tensor:
        """The squared error on the hidden patches, which the peers are also found without."""
        block = self.read(data)
        # The projection is not trained here: it would learn whatever is easiest to rebuild.
        patches = self.series(block)[0].detach().unflatten(-1, (-1, self.patch))
        place = torch.rand_like(patches[..., :1]).argsort(dim=2)
        hidden = block.nodes.fill_absent(place < round(MASKED_SHARE * patches.size(2)))
        rebuilt = self.rebuild(self.encode((patches * ~hidden).flatten(2), block.nodes))
        errors = (rebuilt - patches).square() * hidden
        return errors.sum() / (hidden.sum() * self.patch).clamp(min=1)
