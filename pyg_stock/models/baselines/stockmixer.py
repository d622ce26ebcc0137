"""Perceptrons that mix features, days and stocks in turn."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor, nn

from pyg_stock.models.baselines.blocks import Block, RankingBaseline, Recipes, Slots
from pyg_stock.nn.functional import standardize


class StockMixer(RankingBaseline):
    """The model of Fan and Shen (AAAI 2024), "StockMixer: A Simple Yet Strong MLP-Based
    Architecture for Stock Price Forecasting", with two time scales as in its code.

    Each training stock has its own weights into and out of ``num_states`` market states. A new
    stock adds nothing to those states, and reads them with the mean weights.

    Differences from the paper: absent stocks are left out of the normalisation across stocks, whose
    scale and shift are folded into the next layer. The ranking loss is changed as
    :func:`pairwise_ranking_loss` describes.

    Args:
        num_series: Project the features to this many channels first. With 0 they are used directly.
        num_states: With 0 the stocks are not mixed, which is one of the paper's ablations. The
            tuned recipe does that, because each stock's weights learn how it did in training.
    """

    recipes: ClassVar[Recipes] = {
        "tuned": {"lr": 1e-2, "num_states": 0},
        "paper": {"features": "averages", "window": 16, "num_series": 0},
    }

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_stocks: int,
        features: Sequence[str] = (),
        trend: bool = False,
        window: Annotated[int, Field(gt=0, multiple_of=2)] = 8,
        num_series: NonNegativeInt = 16,
        num_states: NonNegativeInt = 20,
        rank_weight: NonNegativeFloat = 0.1,
    ) -> None:
        super().__init__(features, window)
        self.trend, self.rank_weight, width = trend, rank_weight, num_series or in_channels
        self.project = nn.Linear(in_channels, width) if num_series else nn.Identity()
        self.halve = nn.Linear(2 * width, width)
        self.fine, self.coarse = Mixer(window, width), Mixer(window // 2, width)
        self.collapse = nn.Linear(width, 1)
        self.num_states = num_states
        if num_states:
            self.write = Slots(_uniform(num_stocks, num_states, num_stocks), default=0.0)
            self.state_bias = nn.Parameter(torch.zeros(num_states, 1))
            self.read_out = Slots(_uniform(num_stocks, num_states + 1, num_states))
        self.head = nn.Linear(5 * window // (1 if num_states else 2), out_channels)

    def mix_stocks(
        self, h: Tensor, write: Tensor, read: Tensor, present: Tensor | None = None
    ) -> Tensor:
        """One day's ``[n, C]`` through the market states. The last column of ``read`` is a bias."""
        states = F.hardswish(write.T @ standardize(h, present) + self.state_bias)
        return read @ F.pad(states, (0, 0, 0, 1), value=1)

    def score(self, block: Block) -> Tensor:
        x, nodes = block.windows(self.project(block.x)), block.nodes
        halved = self.halve(x.unflatten(1, (-1, 2)).flatten(2))
        h = self.collapse(torch.cat([x, self.fine(x), self.coarse(halved)], dim=1)).squeeze(-1)
        if not self.num_states:
            return self.head(h)
        slot = block.data["stock"].slot[nodes.stock]
        market = nodes.each(self.mix_stocks, h, self.write(slot), self.read_out(slot))
        return self.head(torch.cat([h, market], dim=1))


class Mixer(nn.Module):
    """Mixes ``[M, T, C]`` over time, each day seeing only those before it, then over features."""

    def __init__(self, days: int, channels: int) -> None:
        super().__init__()
        self.first_norm = nn.LayerNorm([days, channels])
        self.time = nn.Linear(days, days)
        self.second_norm = nn.LayerNorm([days, channels])
        self.features = nn.Sequential(
            nn.Linear(channels, channels), nn.GELU(), nn.Linear(channels, channels)
        )

    def triangular(self, x: Tensor) -> Tensor:
        return F.linear(x.mT, self.time.weight.tril(), self.time.bias).mT

    def forward(self, x: Tensor) -> Tensor:
        x = self.second_norm(x + self.triangular(self.first_norm(x)))
        return x + self.features(x)


def _uniform(rows: int, columns: int, fan_in: int) -> Tensor:
    return torch.empty(rows, columns).uniform_(-1, 1) * fan_in**-0.5
