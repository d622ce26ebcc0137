"""Variants of FactorGCL that were meant to earn more, which ``portfolio_choices`` tests."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from pyg_stock.data.graph import EXPOSED_TO, Sample
from pyg_stock.models import FactorGCL
from pyg_stock.models.contract import Criterion, Forecast
from pyg_stock.nn import TemporalHyperedgeAttention, correlation_loss
from pyg_stock.nn.functional import standardize

WINDOW = 8
MOST_EXPOSURES = 32
SLOW = ("_60", "_120", "_240")


class FactorForecasts(FactorGCL):
    """FactorGCL with a stage that forecasts the returns of the market's ``exposures``."""

    def __init__(self, in_channels: int, out_channels: int, encoder: str = "gated") -> None:
        super().__init__(in_channels, out_channels, encoder=encoder)
        self.encoder = FactorAttention(self.encoder, self.alpha.in_features)


class StyleForecasts(FactorGCL):
    """The same with the slowly changing features as the exposures, which needs no risk model."""

    def __init__(
        self, in_channels: int, out_channels: int, features: Sequence[str], encoder: str = "gated"
    ) -> None:
        super().__init__(in_channels, out_channels, encoder=encoder)
        slow = [at for at, name in enumerate(features) if name.endswith(SLOW)]
        self.encoder = FactorAttention(self.encoder, self.alpha.in_features, slow)


class FactorAttention(nn.Module):
    """An encoder, plus what each exposure's hyperedge makes of its last ``WINDOW`` days.

    The earlier days' embeddings travel in the state, after that of the encoder's one layer.
    """

    def __init__(self, encoder: nn.Module, width: int, channels: Sequence[int] = ()) -> None:
        super().__init__()
        self.channels = list(channels)
        self.encoder, self.attention = encoder, TemporalHyperedgeAttention(width, WINDOW)
        self.identity = nn.Parameter(torch.zeros(MOST_EXPOSURES, width))
        self.mix, self.out = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, data: Sample) -> tuple[Tensor, Tensor]:
        stock, mask = data["stock"], data.scored
        if (earlier := stock.get("state")) is not None:
            stock.state, earlier = earlier[:1], earlier[1:]
        today, state = self.encoder(data)
        today = standardize(today, mask)
        if earlier is None:
            earlier = today.new_zeros(WINDOW - 1, *today.shape[1:])
        seen = torch.cat([earlier, today])

        exposure = self.exposure(data)
        share = exposure / exposure.square().sum(1, keepdim=True).clamp(min=1)
        factors = torch.stack([share.mT @ seen[day : day + len(mask)] for day in range(WINDOW)])
        factors = 3 * factors + self.identity[: exposure.size(-1)]
        factors = factors[-1] + self.attention(factors, last=1)[0]
        forecast = self.out(leaky_relu(self.mix(factors))) * exposure.size(-1) ** -0.5
        return today + exposure @ forecast, torch.cat([state, seen[1 - WINDOW :]])

    def exposure(self, data: Sample) -> Tensor:
        """``[D, N, K]``: the features at ``channels``, or else the market's exposures."""
        mask, edges = data.scored, data[EXPOSED_TO]
        if self.channels:
            return data["stock"].x[-len(mask) :, :, self.channels] * mask[..., None]
        continuous = data["factor"].continuous[edges.edge_index[1]]
        return edges.exposure[-len(mask) :, continuous].unflatten(1, (mask.size(1), -1))


class LargeStocks(FactorGCL):
    """FactorGCL with a third of its loss on the third of the stocks with the most market value."""

    def loss(self, forecast: Forecast, data: Sample, criterion: Criterion) -> Tensor:
        stock = data["stock"]
        small = stock.benchmark < stock.benchmark.quantile(2 / 3, dim=1, keepdim=True)
        large = correlation_loss(
            forecast.output[..., : stock.y.size(-1)],
            stock.y.masked_fill(small[..., None], torch.nan),
            data[EXPOSED_TO].edge_index,
            data.membership(),
        )
        return torch.lerp(criterion(forecast.output), large, 1 / 3)
