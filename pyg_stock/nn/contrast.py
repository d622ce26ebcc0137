"""FactorGCL's temporal residual contrast."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import normalize

from pyg_stock.errors import UserError
from pyg_stock.nn._tensors import (
    at_least_float32,
    check_features,
    check_positive,
    expand_mask,
    finite_absent,
    is_eager_cpu,
    resolve_batch,
)

CPU_BLOCK, DEVICE_BLOCK = 128, 4096
"""Queries whose similarities are held at once: what fits a cache, and what keeps a GPU busy."""
MILD_TEMPERATURE = 0.025
"""From here up, ``exp(cosine / temperature)`` fits float32 without subtracting the maximum."""


def info_nce(
    query: Tensor,
    key: Tensor,
    temperature: float = 0.1,
    *,
    mask: Tensor | None = None,
    batch: Tensor | None = None,
    max_negatives: int = 8192,
) -> Tensor:
    r"""The InfoNCE loss that matches each stock's query to its own key, among the day's keys.

    .. math::
        \ell_i = -\log \frac{\exp(\cos(q_i, k_i) / \tau)}{\sum_j \exp(\cos(q_i, k_j) / \tau)}

    Memory is linear in the stocks: similarities are formed a block at a time, and the gradient is
    taken in the same pass. So there is no second derivative.

    Args:
        query, key: Embeddings [..., N, C].
        temperature: :math:`\tau`.
        mask: Which stocks are present, [..., N].
        batch: Each stock's batch entry, [N]. Negatives come from the same day and entry.
        max_negatives: A larger cross-section is dealt at random into equal groups in which a stock
            meets at most this many others. That makes the time linear too.

    Returns:
        The mean of :math:`\ell_i` over all present stocks, or zero if there are none.
    """
    check_features(query, query.size(-1), name="query")
    check_positive(temperature=temperature, max_negatives=max_negatives)
    if key.shape != query.shape:
        raise UserError(f"'key' must have shape {list(query.shape)}, but has {list(key.shape)}")
    mask = expand_mask(mask, query)
    batch, batch_size = resolve_batch(batch, None, query)
    days, stocks = query.shape[:-2].numel(), query.size(-2)
    query, key = (
        normalize(at_least_float32(finite_absent(side, mask)), dim=-1).flatten(0, -2)
        for side in (query, key)
    )
    present = query.new_ones(len(query)) if mask is None else mask.flatten().to(query.dtype)

    everyone = torch.arange(stocks, device=query.device)
    entries = [everyone] if batch is None else [everyone[batch == b] for b in range(batch_size)]
    groups: list[Tensor] = []
    for rows in (entry + day * stocks for day in range(days) for entry in entries):
        if is_eager_cpu(query):
            rows = rows[present[rows] > 0]
        if len(rows) > max_negatives + 1:
            shuffled = rows[torch.randperm(len(rows), device=rows.device)]
            groups += shuffled.tensor_split(-(-len(rows) // (max_negatives + 1)))
        elif len(rows):
            groups.append(rows)
    training = torch.is_grad_enabled() and (query.requires_grad or key.requires_grad)
    total = _InfoNCE.apply(query / temperature, key, present, groups, temperature, training)
    return total / present.sum().clamp(min=1)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b`` in the type of ``a``: autocast leaves an operation with ``out`` alone."""
    return torch.mm(a, b, out=a.new_empty(len(a), b.size(1)))


def _contrast_group(
    query: Tensor, key: Tensor, present: Tensor, temperature: float, training: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """One group's summed loss, and its gradients if ``training``."""
    on_cpu = is_eager_cpu(query)
    present = present.unsqueeze(1)
    loss = -(query * key * present).sum()
    d_query, d_key = -key * present, -query * present
    size = CPU_BLOCK if on_cpu else DEVICE_BLOCK
    for start in range(0, len(query), size):
        rows = slice(start, start + size)
        logits = _product(query[rows], key.t())
        if not on_cpu:  # On a CPU, the group holds only present stocks.
            logits += (1 - present.t()) * (torch.finfo(logits.dtype).min / 2)
        if not on_cpu or temperature < MILD_TEMPERATURE:
            top = logits.amax(1, keepdim=True)
            logits -= top
            loss = loss + (top * present[rows]).sum()
        odds = logits.exp_()
        total = odds.sum(1, keepdim=True)
        loss = loss + (total.log() * present[rows]).sum()
        if training:
            share = present[rows] / total
            d_query[rows] += _product(odds, key) * share
            d_key.addmm_(odds.t(), query[rows] * share)
    return loss, d_query, d_key


class _InfoNCE(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        key: Tensor,
        present: Tensor,
        groups: list[Tensor],
        temperature: float,
        training: bool,
    ) -> Tensor:
        total, d_query, d_key = query.new_zeros(()), torch.zeros_like(query), torch.zeros_like(key)
        for rows in groups:
            loss, d_query[rows], d_key[rows] = _contrast_group(
                query[rows], key[rows], present[rows], temperature, training
            )
            total = total + loss
        ctx.save_for_backward(d_query, d_key)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        d_query, d_key = ctx.saved_tensors
        return d_total * d_query, d_total * d_key, None, None, None, None


class TemporalResidualContrast(nn.Module):
    r"""Asks a stock's past residual to pick out its own future one (FactorGCL, AAAI 2025).

    .. math::
        \mathcal{L} = \mathrm{InfoNCE}(p(e_\alpha), p(e'_\alpha))

    :math:`p` is ``projection``, two linear layers around a LeakyReLU. See :func:`info_nce`.

    Args:
        channels: Features of a residual.
        temperature: Divides the cosine similarities.

    Shapes:
        - input: ``past`` and ``future`` [..., N, channels], ``mask`` [..., N], ``batch`` [N]
        - output: a scalar
    """

    def __init__(self, channels: int, temperature: float = 0.1) -> None:
        super().__init__()
        check_positive(channels=channels, temperature=temperature)
        self.channels = channels
        self.temperature = temperature
        self.projection = nn.Sequential(
            nn.Linear(channels, channels), nn.LeakyReLU(), nn.Linear(channels, channels)
        )

    def reset_parameters(self) -> None:
        for layer in self.projection:
            if isinstance(layer, nn.Linear):
                layer.reset_parameters()

    def forward(
        self,
        past: Tensor,
        future: Tensor,
        mask: Tensor | None = None,
        batch: Tensor | None = None,
    ) -> Tensor:
        check_features(past, self.channels, name="past")
        check_features(future, self.channels, name="future")
        query, key = (
            self.projection(finite_absent(e, expand_mask(mask, e))) for e in (past, future)
        )
        return info_nce(query, key, self.temperature, mask=mask, batch=batch)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, temperature={self.temperature})"
