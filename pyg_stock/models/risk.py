"""The risk network: FactorGCL's cascade, trained to say which stocks move together."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import HeteroData

from pyg_stock.data.graph import EXPOSED_TO
from pyg_stock.nn import HiddenBetaConv, PriorBetaConv, SoftHypergraphConv
from pyg_stock.nn.risk import group_mean, residual_betas

HALF_LIFE = 125
"""Of the past returns that a stock's own betas come from, in days."""
CLIP = 5.0


class RiskNetwork(nn.Module):
    """Gives each of a day's stocks its exposures to hidden risk factors.

    Industries and styles are the prior hyperedges, and hidden hyperedges take up what they leave.
    That gives first exposures, which each stock's own returns then correct. The result is
    standardised, and uncorrelated with the styles.

    ===================================== ======== ==============================================
    Field of the ``HeteroData``           Shape    Meaning
    ===================================== ======== ==============================================
    ``["stock"].x``                       [N, F]   Standardised descriptors
    ``["stock"].styles``                  [N, P]   Standardised styles, and the user's exposures
    ``["stock"].returns``                 [N, T]   The last T days' returns; zero where unknown
    ``["stock"].known``                   [N, T]   One where the return is known, or else zero
    ``["stock"].weight``                  [N]      Weight in regressions; zero if not trading
    ``[EXPOSED_TO].edge_index``           [2, N]   Each stock in turn, and its industry
    ===================================== ======== ==============================================

    Args:
        in_channels: F, the number of descriptors.
        num_styles: P.
        num_factors: The number of hidden factors, and of hidden hyperedges.
        prior, hidden, own_betas: Whether to keep each stage.
        message_passing: Without it, the prior and hidden stages are layers on each stock alone.
    """

    def __init__(
        self,
        in_channels: int,
        num_styles: int,
        num_factors: int = 16,
        hidden_channels: int = 64,
        prior: bool = True,
        hidden: bool = True,
        own_betas: bool = True,
        message_passing: bool = True,
    ) -> None:
        super().__init__()
        width, inputs = hidden_channels, in_channels + num_styles
        self.encoder = nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))
        self.stages = nn.ModuleDict()
        if prior:
            self.stages["prior"] = _Prior(width) if message_passing else _Alone(width)
        if hidden:
            self.stages["hidden"] = (
                _Hidden(width, num_factors) if message_passing else _Alone(width)
            )
        self.head = nn.Linear(width * (len(self.stages) + 1), num_factors)
        self.direct = nn.Linear(inputs, num_factors, bias=False)
        self.own_betas = _OwnBetas(width, num_styles, num_factors) if own_betas else None

    def forward(self, data: HeteroData) -> Tensor:
        """``[N, num_factors]`` exposures."""
        stock = data["stock"]
        trading = stock.weight > 0
        x = torch.cat([stock.x, stock.styles], dim=-1)
        left, parts = self.encoder(x), []
        for stage in self.stages.values():
            parts.append(stage(left, data))
            left = left - parts[-1]
        left = F.silu(left)
        exposure = self.direct(x) + self.head(torch.cat([*parts, left], dim=-1))
        if self.own_betas is not None:
            exposure = self.own_betas(_scaled(exposure, trading), left, data)

        styles = stock.styles * trading[:, None]
        gram = styles.T @ styles + torch.eye(styles.size(1), device=x.device)
        exposure = exposure - group_mean(exposure, trading[:, None].to(x.dtype))
        exposure = exposure - stock.styles @ torch.linalg.solve(gram, styles.T @ exposure)
        return _scaled(exposure, trading).clamp(-CLIP, CLIP)


class _Prior(nn.Module):
    """Industries and styles have a convolution each: a stock's many styles would drown its one
    industry."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.industries = PriorBetaConv(width, width)
        self.styles = SoftHypergraphConv(width, width)

    def forward(self, x: Tensor, data: HeteroData) -> Tensor:
        index, count = data[EXPOSED_TO].edge_index, data["factor"].num_nodes
        return self.industries(x, index, num_edges=count) + self.styles(x, data["stock"].styles)


class _Hidden(nn.Module):
    def __init__(self, width: int, num_factors: int) -> None:
        super().__init__()
        self.conv = HiddenBetaConv(width, width, num_factors)

    def forward(self, x: Tensor, data: HeteroData) -> Tensor:
        return self.conv(x)


class _Alone(nn.Linear):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, bias=False)

    def forward(self, x: Tensor, data: HeteroData) -> Tensor:  # type: ignore[override]
        return F.leaky_relu(super().forward(x))


class _OwnBetas(nn.Module):
    """Moves each exposure towards what the stock's returns say, by a share that it learns."""

    def __init__(self, width: int, num_styles: int, num_factors: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, num_factors)
        self.mix = nn.Linear(num_factors + num_styles + 2, num_factors, bias=False)
        with torch.no_grad():
            self.gate.bias.fill_(-1)
            self.mix.weight.mul_(0.1)

    def forward(self, exposure: Tensor, embedding: Tensor, data: HeteroData) -> Tensor:
        stock, industry = data["stock"], (data[EXPOSED_TO].edge_index[1], data["factor"].num_nodes)
        weight = stock.weight / (stock.weight.sum() + 1e-12) * (stock.weight > 0).sum()
        returns, seen, plain = _beyond_industries(stock.returns, stock.known, weight, *industry)
        both = torch.cat([exposure, stock.styles], dim=-1)
        both = both - group_mean(both, weight[:, None], *industry)
        betas = residual_betas(both, returns, weight, seen)
        step = self.gate(embedding).sigmoid() * betas[:, : exposure.size(1)]
        return exposure + step + self.mix(torch.cat([0.3 * betas, plain], dim=-1))


@torch.no_grad()
def _beyond_industries(
    returns: Tensor, known: Tensor, weight: Tensor, industry: Tensor, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns less their industry's, with every day on one scale and the recent ones larger.

    Also each stock's share of those days, and its betas to the market and to its industry.
    """
    age = torch.arange(returns.size(1) - 1, -1, -1, device=returns.device)
    recency = 0.5 ** (age / HALF_LIFE)
    traded = weight @ known + 1e-6
    scale = (recency / (weight @ returns.square() / traded + 1e-8)).sqrt()
    market = weight @ returns / traded
    members = returns.new_zeros(count, len(weight)).scatter_(0, industry[None], weight[None])
    # The market counts as one more member, so that a stock is never its whole industry.
    means = (members @ returns + market) / (members @ known + 1)
    left = torch.addcmul(returns, means.index_select(0, industry), known, value=-1).mul_(scale)

    market, means = market * scale, (means - market) * scale
    to_market = left @ market / (market @ market + 1e-6)
    to_industry = (left * means.index_select(0, industry)).sum(-1)
    to_industry = to_industry / (means.square().sum(-1) + 5)[industry]
    return left, known @ recency / recency.sum(), torch.stack([3 * to_market, to_industry], -1)


def _scaled(x: Tensor, among: Tensor) -> Tensor:
    """Like ``standardize``, but the stocks that are not ``among`` are scaled too, not zeroed."""
    weight = among[:, None].to(x.dtype)
    x = x - group_mean(x, weight)
    return x * (group_mean(x.square(), weight) + 1e-5).rsqrt()
