"""MSTNN's multi-scale filter, made causal."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from pyg_stock.errors import UserError
from pyg_stock.nn._cpu.spmm import spmm
from pyg_stock.nn._lazy import LazyWidth, new_parameter
from pyg_stock.nn._route import Route, choose_route
from pyg_stock.nn._tensors import at_least_float32, check_positive, count_last, gather

TODAY_NOISE = 0.01
"""Spread of the weights around "today only", so that a feature's channels can part ways."""
SPARSE_BELOW = 3
"""On a CPU, kernels that touch fewer than one day in this many are applied as a sparse product."""
BLOCK_DAYS = 64


class MultiScaleConv3d(LazyWidth):
    r"""Filters each feature's history across years, months and days (MSTNN, IJCAI 2025).

    .. math::
        x'_t = \sum_{a, b, c} w_{abc} \, x_{t - a M D - b D - c}

    This is a 3D convolution over a cube of years x :math:`M` months x :math:`D` days that *ends*
    on day :math:`t`, read at its last corner, so no day sees a later one. Missing history (days
    before the start of ``x``, and values that are not finite) counts as zero. Kernel ``k`` is
    ``weights[k]``, [in_channels * multiplier, a, b, c].

    Args:
        in_channels: Features of a stock on a day, each with its own filters, or -1 to take them
            from the first input.
        multiplier: Filters for each feature and kernel.
        cube: Years, months in a year and days in a month.
        kernels: Each kernel's extent in years, months and days.
        init: ``"xavier"``, or ``"today"`` to start close to passing today's value through.

    Attributes:
        history: The largest lag. A day's output is complete with this many days before it.
        out_channels: ``len(kernels) * in_channels * multiplier``, nested in that order.

    Shapes:
        - input: ``x`` [T, N, in_channels]. A view of [in_channels, T, N] storage is fastest.
        - output: [T or last, N, out_channels]
    """

    def __init__(
        self,
        in_channels: int,
        multiplier: int = 1,
        cube: Sequence[int] = (3, 12, 30),
        kernels: Sequence[Sequence[int]] = ((3, 3, 3), (3, 5, 5)),
        init: Literal["xavier", "today"] = "xavier",
    ) -> None:
        super().__init__()
        check_positive(multiplier=multiplier)
        if not kernels or not all(_fits(kernel, cube) for kernel in kernels):
            raise UserError(
                f"'kernels' must be (years, months, days) that fit the cube {cube}, not {kernels}"
            )
        if init not in ("xavier", "today"):
            raise UserError(f"'init' must be 'xavier' or 'today', but is {init!r}")
        self._set_width(in_channels)
        self.multiplier = multiplier
        self.cube = tuple(cube)
        self.kernels = tuple(tuple(kernel) for kernel in kernels)
        self.init = init
        self.history = max(self._lag(a - 1, b - 1, c - 1) for a, b, c in kernels)
        self.weights = nn.ParameterList(
            new_parameter(in_channels * multiplier, *kernel) for kernel in kernels
        )
        self.reset_parameters()

    @property
    def out_channels(self) -> int:
        return max(len(self.kernels) * self.in_channels * self.multiplier, -1)

    def _lazy_shapes(self) -> dict[str, tuple[int, ...]]:
        filters = self.in_channels * self.multiplier
        return {f"weights.{k}": (filters, *kernel) for k, kernel in enumerate(self.kernels)}

    def reset_parameters(self) -> None:
        for weight in self._sized(self.weights):
            if self.init == "today":
                nn.init.normal_(weight, std=TODAY_NOISE)
                weight.data[:, 0, 0, 0] += 1
            else:
                bound = (6 / (weight[0].numel() * (1 + self.multiplier))) ** 0.5
                nn.init.uniform_(weight, -bound, bound)

    def forward(self, x: Tensor, *, last: int | None = None) -> Tensor:
        """Filter ``x``, computing only the ``last`` days (all by default)."""
        self._check_width(x, "days, stocks")
        last, on_cpu = count_last(last, len(x)), choose_route(x) is Route.CPU
        series = x[-(last + self.history) :].permute(2, 0, 1).contiguous()
        if not on_cpu or not series.sum().isfinite():  # On a CPU, looking is cheaper.
            series = series.nan_to_num(0, 0, 0)
        taps = [w.view(self.in_channels, self.multiplier, -1) for w in self.weights]
        lags = [self._lags(kernel, x.device) for kernel in self.kernels]
        scattered = self.history > SPARSE_BELOW * sum(map(len, lags))
        apply = _filter_rows if scattered and on_cpu and x.numel() else _filter_banded
        return apply(series, taps, lags, last, self.history)

    def _lags(self, kernel: Sequence[int], device: torch.device) -> Tensor:
        a, b, c = (torch.arange(size, device=device) for size in kernel)
        return self._lag(a.view(-1, 1, 1), b.view(-1, 1), c).flatten()

    def _lag(self, year: Any, month: Any, day: Any) -> Any:
        return (year * self.cube[1] + month) * self.cube[2] + day

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.in_channels}, multiplier={self.multiplier}, "
            f"cube={self.cube}, kernels={self.kernels})"
        )


def _fits(kernel: Sequence[int], cube: Sequence[int]) -> bool:
    return len(kernel) == len(cube) == 3 and all(
        1 <= size <= limit for size, limit in zip(kernel, cube, strict=True)
    )


def _filter_banded(
    series: Tensor, taps: list[Tensor], lags: list[Tensor], last: int, history: int
) -> Tensor:
    """Filter ``series`` [features, T, N] by one banded matrix a feature, a few days at a time.

    Each kernel has ``taps`` [features, filters, taps] at ``lags`` [taps].
    """
    features, length, stocks = series.shape
    block = min(last, BLOCK_DAYS)
    day = torch.arange(block, device=series.device).unsqueeze(1)
    bands = [
        weight.new_zeros(*weight.shape[:2], block, history + block).scatter(
            -1,
            (history + day - lag).expand(*weight.shape[:2], -1, -1),
            weight.unsqueeze(2).expand(-1, -1, block, -1),
        )
        for weight, lag in zip(taps, lags, strict=True)
    ]
    band, parts = torch.stack(bands, 1), []
    for start in range(length - last, length, block):
        days, missing = min(block, length - start), max(history - start, 0)
        rows = series[:, start - history + missing : start + days]
        out = band[..., :days, missing : history + days].flatten(1, 3) @ rows
        out = out.view(features, *band.shape[1:3], days, stocks).transpose(0, 1).flatten(0, 2)
        parts.append(out.permute(1, 2, 0))
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _filter_rows(
    series: Tensor, taps: list[Tensor], lags: list[Tensor], last: int, history: int
) -> Tensor:
    """The same as a sparse product from days to days, which reads only the rows that it needs."""
    today, out = torch.arange(series.size(1) - last, series.size(1)).unsqueeze(1), []
    features = at_least_float32(series).split(1)
    for weights, lag in zip(taps, lags, strict=True):
        rows = today - lag
        day, tap = (rows >= 0).nonzero().t()
        source = rows[day, tap]
        out += [
            spmm(feature, weight.to(feature), source, day, last).transpose(0, 1)
            for feature, weight in zip(features, gather(weights, tap), strict=True)
        ]
    return torch.cat(out, 1).mT.contiguous().to(series.dtype)
