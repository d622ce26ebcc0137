"""Sums over (source, target) pairs."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pyg_stock.nn._tensors import at_least_float32


def take(values: Tensor, index: Tensor) -> Tensor:
    """``values[..., index]``, by the kernel that is fastest along the last axis."""
    if values.dim() == 1:
        return values.index_select(0, index)
    return values.gather(-1, index.expand(*values.shape[:-1], -1))


def add_up(values: Tensor, index: Tensor, size: int) -> Tensor:
    """The sums of ``values`` [..., P] that share an ``index`` [P], as [..., size]."""
    terms, index = at_least_float32(values), index.expand_as(values) if values.dim() > 1 else index
    return terms.new_zeros(*terms.shape[:-1], size).scatter_add_(-1, index, terms).to(values.dtype)


def spmm(x: Tensor, weight: Tensor, index: Tensor, num_targets: int) -> Tensor:
    """``out[..., i, :]``, the sum of ``weight[..., p] * x[..., source[p], :]`` for target ``i``.

    For CPU tensors with equal leading axes, except that ``x`` may be [..., 1, sources, channels]
    where ``weight`` is [..., heads, pairs]. ``index`` holds the targets in row 0 and the sources in
    row 1, and the caller has checked it. This neither sorts the pairs nor stores their messages.
    """
    return _WeightedSum.apply(x.contiguous(), weight.contiguous(), index, num_targets)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.detach().numpy())


def _views(x: Any, weight: Any, y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three arrays in the kernels' shapes."""
    x = x.reshape(-1, *x.shape[-2:])
    return x, weight.reshape(len(x), -1, weight.shape[-1]), y.reshape(len(x), -1, *y.shape[-2:])


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, index: Tensor, num_targets: int) -> Tensor:
        from pyg_stock.nn import _spmm_kernels  # Numba loads on first use, and never for a GPU.

        ctx.save_for_backward(x, weight)
        ctx.pairs = tuple(_array(index).view(np.uint64)[::-1])
        ctx.kernels, rows = _spmm_kernels, _array(x)
        out = np.empty((*weight.shape[:-1], num_targets, x.size(-1)), rows.dtype)
        ctx.kernels.product(*_views(rows, _array(weight), out), *ctx.pairs)
        return torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), pairs = ctx.saved_tensors, ctx.pairs
        d_y, d_x, d_weight = _array(d_out.contiguous()), None, None
        if ctx.needs_input_grad[0]:
            d_x = torch.from_numpy(np.empty(x.shape, d_y.dtype))
            ctx.kernels.input_gradient(*_views(d_x.numpy(), _array(weight), d_y), *pairs)
        if ctx.needs_input_grad[1]:
            d_weight = weight.new_empty(weight.shape)
            ctx.kernels.weight_gradient(*_views(_array(x), d_weight.numpy(), d_y), *pairs)
        return d_x, d_weight, None, None
