"""Operations across a day's stocks, and the position encoding."""

from typing import Any

import torch
from torch import Tensor

from pyg_stock.nn._route import Route, choose_route, first_derivative
from pyg_stock.nn._tensors import (
    at_least_float32,
    check_features,
    exact_matmul,
    expand_mask,
    resolve_batch,
    sanitize_absent,
)

__all__ = ["center", "sinusoidal_encoding", "standardize"]

EPS = 1e-5
"""Added to a variance, as in torch's normalisation layers."""


def center(
    x: Tensor,
    mask: Tensor | None = None,
    batch: Tensor | None = None,
    batch_size: int | None = None,
) -> Tensor:
    """Subtract each feature's mean over the day's present stocks.

    Args:
        x: Features [..., N, C].
        mask: Which stocks are present, [..., N]. The others get zero.
        batch: Each stock's batch entry, [N]. Every entry has its own statistics.
        batch_size: The number of entries. Passing it saves a GPU from reading it back.
    """
    values, section = _cross_section(x, mask, batch, batch_size)
    return section.center(values).to(x.dtype)


def standardize(
    x: Tensor,
    mask: Tensor | None = None,
    batch: Tensor | None = None,
    batch_size: int | None = None,
) -> Tensor:
    """``(x - mean) / sqrt(variance + 1e-5)`` for each feature, over the day's present stocks.

    The variance is that of the population. The arguments are those of :func:`center`.
    """
    values, section = _cross_section(x, mask, batch, batch_size)
    if choose_route(x) is Route.CPU:
        return _Standardize.apply(values, section).to(x.dtype)
    return section.standardize(values).to(x.dtype)


def sinusoidal_encoding(position: Tensor, channels: int) -> Tensor:
    """The Transformer's encoding of ``position`` [...], as [..., channels].

    Channel ``2i`` is ``sin(position / 10000^(2i / channels))``, and channel ``2i + 1`` its cosine.
    The result has the type of ``position``, or the default float type if that holds integers.
    """
    dtype = position.dtype if position.is_floating_point() else torch.get_default_dtype()
    exact = torch.promote_types(dtype, torch.float32)
    even = torch.arange(0, channels, 2, dtype=exact, device=position.device)
    angle = position.to(exact).unsqueeze(-1) * 10000 ** (-even / channels)
    return torch.stack([angle.sin(), angle.cos()], -1).flatten(-2)[..., :channels].to(dtype)


class _CrossSection:
    """Means over the present stocks of each day and batch entry."""

    def __init__(self, present: Tensor, batch: Tensor | None, batch_size: int) -> None:
        self.present, self.batch, self.batch_size = present, batch, batch_size
        self.count = self._total(present).clamp(min=1)

    def _total(self, x: Tensor) -> Tensor:
        if self.batch is None:
            return exact_matmul(self.present.mT, x)
        terms = x * self.present
        total = terms.new_zeros(*x.shape[:-2], self.batch_size, x.size(-1))
        return total.index_add_(-2, self.batch, terms)

    def mean(self, x: Tensor) -> Tensor:
        """The mean that applies to each stock, in a shape that broadcasts against ``x``."""
        mean = self._total(x) / self.count
        return mean if self.batch is None else mean.index_select(-2, self.batch)

    def center(self, x: Tensor) -> Tensor:
        return (x - self.mean(x)).mul_(self.present)

    def standardize(self, x: Tensor) -> Tensor:
        centered = self.center(x)
        return centered * (self.mean(centered.square()) + EPS).rsqrt()


def _cross_section(
    x: Tensor, mask: Tensor | None, batch: Tensor | None, batch_size: int | None
) -> tuple[Tensor, _CrossSection]:
    check_features(x, x.size(-1))
    x, mask = at_least_float32(x), expand_mask(mask, x)
    present = x.new_ones(x.shape[:-1]) if mask is None else mask.to(x.dtype)
    section = _CrossSection(present.unsqueeze(-1), *resolve_batch(batch, batch_size, x))
    return sanitize_absent(x, mask), section


class _Standardize(torch.autograd.Function):
    """Works in place, which a CPU's caches reward."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, section: _CrossSection) -> Tensor:
        out = section.center(x)
        scale = (section.mean(out * out) + EPS).rsqrt()
        ctx.section, ctx.definition = section, section.standardize
        ctx.save_for_backward(x, out.mul_(scale), scale)
        return out

    @staticmethod
    @first_derivative(inputs=1)
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor]:
        (_, out, scale), section = ctx.saved_tensors, ctx.section
        d_x = d_out * out
        torch.addcmul(-scale * section.mean(d_out), out, -scale * section.mean(d_x), out=d_x)
        return (d_x.addcmul_(d_out, scale).mul_(section.present),)
