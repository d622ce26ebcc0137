"""Graph attention over all of a day's stocks."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import PositiveInt
from torch import Tensor, nn

from pyg_stock.models.baselines.blocks import (
    Baseline,
    Block,
    Cell,
    Dropout,
    Encoder,
    Nodes,
    Recipes,
    Recurrent,
    pair_attention,
)


class GAT(Baseline):
    """The attention of Veličković et al. (ICLR 2018), as Qlib applies it to stocks: one head, every
    stock attending to all of the day's, and values that are not projected.

    Departures: the encoder is trained with the rest, not loaded from a fitted LSTM. Tuned, it is
    FactorGCL's GRU.
    """

    recipes: ClassVar[Recipes] = {
        "tuned": {},
        "paper": {
            "features": "window",
            "lr": 1e-4,
            "encoder": "window",
            "num_layers": 2,
            "cell": "lstm",
            "dropout": 0.7,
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
        dropout: Dropout = 0.0,
    ) -> None:
        super().__init__(features, window, encoder)
        width = hidden_channels
        self.rnn = Recurrent(in_channels, width, num_layers, cell, dropout, self.streaming)
        self.attention = nn.Sequential(nn.Linear(width, width), nn.Linear(width, 2, bias=False))
        self.head = nn.Sequential(
            nn.Linear(width, width), nn.LeakyReLU(inplace=True), nn.Linear(width, out_channels)
        )

    def attend(self, z: Tensor, nodes: Nodes) -> Tensor:
        section = nodes.fill_absent(nodes.batch, nodes.batch_size)
        return pair_attention(self.attention(z), z, section, nodes.batch_size + 1)

    def score(self, block: Block) -> Tensor:
        z = self.rnn.embeddings(block)
        return self.head(z + self.attend(z, block.nodes))
