"""A GRU over days that skips a stock's absent days."""

import warnings

import torch
from torch import Tensor, nn

from pyg_stock.errors import UserError
from pyg_stock.nn._tensors import (
    check_features,
    check_positive,
    count_last,
    expand_mask,
    is_eager_cpu,
    zero_absent,
)

PARAMETER_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
FUSED_FROM = 2**16
"""Days x stocks x width from which the compiled CPU kernels are worth loading."""


class GRU(nn.Module):
    r"""The maths and parameter names of :class:`torch.nn.GRU`, tuned for many stocks on a CPU.

    .. math::
        r, z &= \sigma(W_{i} x_t + b_{i} + W_{h} h_{t-1} + b_{h}) \\
        n &= \tanh(W_{in} x_t + b_{in} + r \odot (W_{hn} h_{t-1} + b_{hn})) \\
        h_t &= (1 - z) \odot n + z \odot h_{t-1}

    On a day that ``mask`` leaves out, a stock keeps its state and its output is zero. Large float32
    inputs on a CPU run in fused kernels, which have first derivatives only. Numba compiles them on
    their first use, in a few seconds, and keeps them on disk.

    Args:
        in_channels: Features of a stock on a day.
        hidden_channels: Width of the state.
        num_layers: Stacked layers.

    Shapes:
        - input: ``x`` [T, N, in_channels], ``state`` [num_layers, N, hidden_channels] (zero by
          default), ``mask`` [T, N]
        - output: the top layer's states [T or last, N, hidden_channels], and the final ``state``
    """

    def __init__(self, in_channels: int, hidden_channels: int, num_layers: int = 1) -> None:
        super().__init__()
        check_positive(
            in_channels=in_channels, hidden_channels=hidden_channels, num_layers=num_layers
        )
        self.in_channels = in_channels
        self.hidden_channels = hidden_channels
        self.num_layers = num_layers
        gates = 3 * hidden_channels
        for layer in range(num_layers):
            width = hidden_channels if layer else in_channels
            shapes = (gates, width), (gates, hidden_channels), (gates,), (gates,)
            for name, shape in zip(PARAMETER_NAMES, shapes, strict=True):
                self.register_parameter(f"{name}_l{layer}", nn.Parameter(torch.empty(shape)))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = self.hidden_channels**-0.5
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound)

    def forward(
        self,
        x: Tensor,
        state: Tensor | None = None,
        mask: Tensor | None = None,
        *,
        last: int | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Run over the days of ``x``, returning the ``last`` days' outputs (all by default)."""
        check_features(x, self.in_channels, "days, stocks")
        mask, last = expand_mask(mask, x), count_last(last, len(x))
        shape = (self.num_layers, x.size(1), self.hidden_channels)
        if state is None:
            state = x.new_zeros(shape)
        elif state.shape != shape:
            raise UserError(f"'state' must have shape {list(shape)}, but has {list(state.shape)}")
        layers = [
            [getattr(self, f"{name}_l{layer}") for name in PARAMETER_NAMES]
            for layer in range(self.num_layers)
        ]
        is_large = x.size(0) * x.size(1) * self.hidden_channels >= FUSED_FROM
        is_float32 = x.dtype == state.dtype == layers[0][0].dtype == torch.float32
        if is_eager_cpu(x) and is_large and is_float32:
            from pyg_stock.nn._gru_cpu import fused_gru  # Only large inputs wait for Numba.

            return fused_gru(x, state, mask, last, layers)
        if mask is None and not torch.compiler.is_compiling():
            return _whole_sequence(x, state, last, layers)
        return _step_by_step(x, state, mask, last, layers)

    def __repr__(self) -> str:
        return f"GRU({self.in_channels}, {self.hidden_channels}, num_layers={self.num_layers})"


def _whole_sequence(
    x: Tensor, state: Tensor, last: int, layers: list[list[Tensor]]
) -> tuple[Tensor, Tensor]:
    """The kernel behind ``nn.GRU``, which is cuDNN's on a GPU. It knows no mask."""
    weights = [weight for layer in layers for weight in layer]
    with warnings.catch_warnings():
        # cuDNN packs the weights on each call, which is nothing beside thousands of stocks.
        warnings.filterwarnings("ignore", "RNN module weights are not part")
        out, state = torch.gru(
            x,
            state.contiguous(),
            weights,
            has_biases=True,
            num_layers=len(layers),
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
    return out[-last:], state


def _step_by_step(
    x: Tensor, state: Tensor, mask: Tensor | None, last: int, layers: list[list[Tensor]]
) -> tuple[Tensor, Tensor]:
    states, outputs = list(state.unbind()), []
    for t, value in enumerate(zero_absent(x, mask).unbind()):
        for level, weights in enumerate(layers):
            value = torch.gru_cell(value, states[level], *weights)
            if mask is not None:
                value = torch.where(mask[t].unsqueeze(-1), value, states[level])
            states[level] = value
        outputs.append(value)
    out = zero_absent(torch.stack(outputs[-last:]), None if mask is None else mask[-last:])
    return out, torch.stack(states)
