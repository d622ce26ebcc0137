"""MSTNN's temporal hypergraph attention."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, leaky_relu

from pyg_stock.errors import UserError
from pyg_stock.nn._pairs import PairPassing, Pairs
from pyg_stock.nn._spmm import add_up, take
from pyg_stock.nn._tensors import (
    check_features,
    check_positive,
    count_last,
    expand_mask,
    finite_absent,
    is_eager_cpu,
    resolve_batch,
)
from pyg_stock.nn.temporal_hyperedge_attention import Encoding, TemporalHyperedgeAttention


class TemporalHypergraphConv(PairPassing):
    r"""Attention from stocks to hyperedges, through time, and back to the stocks.

    From "Multi-Scale Temporal Neural Network for Stock Trend Prediction Enhanced by Temporal
    Hyperedge Learning" (IJCAI 2025), rebuilt from its prose. For each day and head, with
    :math:`z_k = x_k \Theta` and :math:`\phi` the LeakyReLU:

    .. math::
        e_j &= \phi \Big( \sum_{k \in j} \alpha_{jk} z_k \Big), &
            \alpha_{jk} &= \mathrm{softmax}_k \, \phi(w_v^\top [z_k \| \bar z_j]) \\
        f_j &= \mathrm{TemporalHyperedgeAttention}(e_j) \\
        x'_i &= \phi \Big( \sum_{j \ni i} \alpha_{ij} f_j \Big), &
            \alpha_{ij} &= \mathrm{softmax}_j \, \phi(w_e^\top [z_i \| f_j])

    :math:`\bar z_j` is the mean over the hyperedge's members. Heads are averaged. A stock that is
    absent or in no hyperedge gets zero, and a hyperedge's days without members are not attended.

    Args:
        in_channels: Features of a stock on a day.
        out_channels: Width of a head, and of the result.
        heads: Attention heads. They share the weights of the attention through time.
        window, encoding: See :class:`TemporalHyperedgeAttention`.
        temporal: Whether to attend through time. If not, :math:`f_j = e_j`.
        dropout: The share of the :math:`\alpha_{jk}` that training drops.

    Shapes:
        - input: ``x`` [T, N, in_channels], ``hyperedge_index`` [2, P], ``membership`` [P] or
          [T, P], ``mask`` [T, N], ``batch`` [N], ``day`` [T]
        - output: [T or last, N, out_channels]. If asked for, also the attention through time
          [T or last, E, heads, window], whose last column is today
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 8,
        window: int = 20,
        encoding: Encoding = "periodic",
        temporal: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        check_positive(in_channels=in_channels, out_channels=out_channels, heads=heads)
        if not 0 <= dropout < 1:
            raise UserError(f"'dropout' must be at least 0 and below 1, but is {dropout}")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.heads = heads
        self.window = window if temporal else 1
        self.dropout = dropout
        self.lin = nn.Linear(in_channels, heads * out_channels, bias=False)
        self.att_stock = nn.Parameter(torch.empty(heads, 2 * out_channels))
        self.att_edge = nn.Parameter(torch.empty(heads, 2 * out_channels))
        self.temporal = (
            TemporalHyperedgeAttention(out_channels, window, encoding) if temporal else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for weight in (self.lin.weight, self.att_stock, self.att_edge):
            nn.init.xavier_uniform_(weight)
        if self.temporal is not None:
            self.temporal.reset_parameters()

    def forward(
        self,
        x: Tensor,
        hyperedge_index: Tensor,
        membership: Tensor | None = None,
        mask: Tensor | None = None,
        batch: Tensor | None = None,
        *,
        day: Tensor | None = None,
        num_edges: int | None = None,
        batch_size: int | None = None,
        last: int | None = None,
        return_attention: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Apply the layer.

        Args:
            x: The stocks' features.
            hyperedge_index: Pairs, with the stock in row 0 and the hyperedge in row 1.
            membership: Whether each pair holds, for all days or on each. True by default.
            mask: Which stocks are present.
            batch: Each stock's batch entry. If entries share hyperedges, each gets its own copy:
                hyperedge ``j`` of entry ``b`` is then row ``b * num_edges + j`` of the attention.
            day: The days' numbers, for the absolute encoding.
            num_edges, batch_size: The counts. Passing them saves a GPU from reading them back.
            last: Compute only this many days at the end.
            return_attention: Also return the attention through time.
        """
        check_features(x, self.in_channels, "days, stocks")
        mask, last = expand_mask(mask, x), count_last(last, len(x))
        pairs = Pairs.from_index(hyperedge_index, x, num_edges)
        batch, batch_size = resolve_batch(batch, batch_size, x)
        may_read_back = is_eager_cpu(x) or return_attention
        if batch is not None and not (may_read_back and pairs.is_separate(batch)):
            pairs = pairs.separate(batch, batch_size)
        if day is not None and day.shape != (len(x),):
            raise UserError(f"'day' must have shape [{len(x)}], but has {list(day.shape)}")
        member = _members(x, pairs, membership, mask)

        needed = last + self.window - 1
        if needed < len(x):
            x, member = x[-needed:], member[-needed:]
            mask, day = (None if part is None else part[-needed:] for part in (mask, day))
        x = finite_absent(x, mask)
        count = add_up(member, pairs.edge, pairs.num_edges)
        f = self._hyperedges(x, pairs, member, count)
        alive = count[:, 0] > 0
        if self.temporal is None:
            attention = alive.to(x.dtype)[:, None, :, None].expand(-1, self.heads, -1, -1)
        else:
            f = self.temporal(
                f, mask=alive.unsqueeze(1), day=day, last=last, return_attention=return_attention
            )
            if return_attention:
                f, attention = f
        out = self._stocks(x[-last:], f, pairs, member[-last:])
        return (out, attention.transpose(1, 2)) if return_attention else out

    @property
    def _theta(self) -> Tensor:
        return self.lin.weight.view(self.heads, self.out_channels, self.in_channels)

    def _score(self, x: Tensor, att: Tensor) -> Tensor:
        """``att . z`` as [T, heads, N], without ever forming ``z``."""
        return torch.bmm((att.unsqueeze(1) @ self._theta).squeeze(1).expand(len(x), -1, -1), x.mT)

    def _hyperedges(self, x: Tensor, pairs: Pairs, member: Tensor, count: Tensor) -> Tensor:
        """The features ``e`` [T, heads, E, out_channels]. Theta is applied after the sums."""
        own, shared = self.att_stock.chunk(2, -1)
        mean = self.to_edges(x, pairs, member[:, 0]) / count.clamp(min=1).mT
        scores = take(self._score(x, own), pairs.stock) + take(
            self._score(mean, shared), pairs.edge
        )
        alpha = _softmax(leaky_relu(scores), member, pairs.edge, pairs.num_edges)
        pooled = self.to_edges(x.unsqueeze(1), pairs, dropout(alpha, self.dropout, self.training))
        return leaky_relu(pooled @ self._theta.mT)

    def _stocks(self, x: Tensor, f: Tensor, pairs: Pairs, member: Tensor) -> Tensor:
        if not is_eager_cpu(x):
            return self._choose(x, f, pairs, member)
        # A stock in one hyperedge has nothing to choose, so its heads are averaged beforehand.
        several = pairs.stock.bincount()[pairs.stock] > 1
        out = self.to_stocks(leaky_relu(f).mean(1), pairs, member[:, 0] * ~several)
        stocks, stock = pairs.stock[several].unique(return_inverse=True)
        rest = Pairs(stock, pairs.edge[several], len(stocks), pairs.num_edges)
        chosen = self._choose(x.index_select(1, stocks), f, rest, member[..., several])
        return out.index_add(1, stocks, chosen)

    def _choose(self, x: Tensor, f: Tensor, pairs: Pairs, member: Tensor) -> Tensor:
        """Each stock's attention over its hyperedges."""
        own, shared = self.att_edge.chunk(2, -1)
        of_edges = (f * shared.unsqueeze(1)).sum(-1)
        scores = take(self._score(x, own), pairs.stock) + take(of_edges, pairs.edge)
        alpha = _softmax(leaky_relu(scores), member, pairs.stock, pairs.num_stocks)
        return leaky_relu(self.to_stocks(f, pairs, alpha)).mean(1)

    def __repr__(self) -> str:
        settings = f"heads={self.heads}, window={self.window}"
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, {settings})"


def _members(x: Tensor, pairs: Pairs, membership: Tensor | None, mask: Tensor | None) -> Tensor:
    """One for each pair that holds on each day, else zero, as [T, 1, P]."""
    member = x.new_ones(len(x), len(pairs.stock))
    if membership is not None:
        pairs.check_values(membership, x, "membership")
        member = member * membership.bool()
    if mask is not None:
        member = member * take(mask, pairs.stock)
    return member.unsqueeze(1)


def _softmax(scores: Tensor, member: Tensor, group: Tensor, num_groups: int) -> Tensor:
    """The softmax of ``scores`` [T, heads, P] over each group's members. Others get zero."""
    lowest = torch.finfo(scores.dtype).min / 2
    scores = scores + (1 - member) * lowest
    top = scores.new_full((*scores.shape[:-1], num_groups), lowest)
    top.scatter_reduce_(-1, group.expand_as(scores), scores.detach(), "amax")
    weight = (scores - take(top, group)).exp() * member
    # A group's best member adds exactly one, so the floor only touches empty groups.
    return weight / take(add_up(weight, group, num_groups).clamp(min=0.5), group)
