"""Relational stock ranking with a temporal graph convolution."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from pyg_stock.models.baselines.blocks import (
    Block,
    Cell,
    Encoder,
    RankingBaseline,
    Recipes,
    Recurrent,
    pair_attention,
)


class TGC(RankingBaseline):
    """The implicit model of Feng et al. (TOIS 2019), "Temporal Relational Ranking for Stock
    Prediction", also called RSR: a relation's strength follows the two stocks' current states.

    Departures: the one relation is a shared industry, with one bias for all industries, since
    their number is the market's. A stock in several takes their mean. Each stock's incoming
    weights sum to 1, as in the paper but not its code. The encoder is trained with the rest;
    tuned, it is FactorGCL's GRU. The ranking loss samples its pairs and standardises the scores.
    """

    recipes: ClassVar[Recipes] = {
        "tuned": {},
        "paper": {"features": "averages", "epochs": 50, "encoder": "window", "cell": "lstm"},
    }

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        features: Sequence[str] = (),
        trend: bool = False,
        encoder: Encoder = "streaming",
        window: PositiveInt = 16,
        hidden_channels: PositiveInt = 64,
        cell: Cell = "gru",
        rank_weight: NonNegativeFloat = 0.1,
    ) -> None:
        super().__init__(features, window, encoder)
        self.trend, self.rank_weight = trend, rank_weight
        self.rnn = Recurrent(in_channels, hidden_channels, cell=cell, embed=self.streaming)
        self.strength = nn.Linear(hidden_channels, 2)
        self.head = nn.Linear(2 * hidden_channels, out_channels)

    def score(self, block: Block) -> Tensor:
        z = self.rnn.embeddings(block)
        graph = block.nodes.industries("lone")
        logits, values = graph.members(self.strength(z)), graph.members(z)
        related = pair_attention(logits, values, graph.edge, graph.num_edges, slope=0.2)
        return self.head(torch.cat([z, graph.merge(related)], dim=1))
