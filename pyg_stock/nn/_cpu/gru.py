"""Runs the compiled GRU kernels under autograd, on as many threads as torch may use."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyg_stock.nn._cpu import gru_kernels as kernels
from pyg_stock.nn._cpu.matmul_kernel import LANES
from pyg_stock.nn._route import first_derivative

TASK = 5 * kernels.BLOCK
"""Stocks that a thread takes at a time. It is fixed, so results do not depend on the threads."""


def fused_gru(
    definition: Callable[..., tuple[Tensor, Tensor]],
    x: Tensor,
    state: Tensor,
    mask: Tensor | None,
    last: int,
    weights: Sequence[Tensor],
) -> tuple[Tensor, Tensor]:
    """One layer. ``definition`` is the same in plain operations, and takes the other arguments."""
    hidden, (w_input, w_state, *biases) = state.size(-1), weights
    absent = torch.zeros(x.shape[:2], dtype=torch.bool) if mask is None else ~mask
    if x.requires_grad:
        x, w_input = _widen(x), _widen(w_input)
    by_gate = (w.unflatten(0, (3, hidden)) for w in (w_input, _widen(w_state), *biases))
    tensors = x.contiguous(), _widen(state), *(_widen(w.movedim(1, -1)) for w in by_gate)
    training = torch.is_grad_enabled() and any(t.requires_grad for t in tensors)

    def widened(x: Tensor, state: Tensor, *weights: Tensor) -> tuple[Tensor, Tensor]:
        return definition(x, state, mask, last, [w.movedim(-1, 1).flatten(0, 1) for w in weights])

    out, final = _Layer.apply(*tensors, absent, last, training, widened)
    return (out, final) if hidden % LANES == 0 else (out[..., :hidden], final[:, :hidden])


def _widen(x: Tensor) -> Tensor:
    """Pad the last axis to whole tiles. A state that starts at zero and has no weights stays so."""
    return pad(x, (0, -x.size(-1) % LANES)) if x.size(-1) % LANES else x


def _array(x: Tensor) -> np.ndarray:
    return x.detach().contiguous().numpy()


def _empty(*shape: int) -> np.ndarray:
    """An array on a cache-line boundary. NumPy asks for huge pages, which are cheaper to touch."""
    size = int(np.prod(shape))
    memory = np.empty(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size].reshape(shape)


def _copy(x: Tensor) -> np.ndarray:
    return x.detach().clone(memory_format=torch.contiguous_format).numpy()


def _in_tasks(work: Callable[[int, int], Any], stocks: int) -> list[Any]:
    begins = range(0, stocks, TASK)
    ends = [*begins[1:], stocks]
    threads = min(torch.get_num_threads(), len(begins))
    if threads == 1:
        return list(map(work, begins, ends))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, begins, ends))


class _Layer(torch.autograd.Function):
    """Weights are [3, inputs, hidden] and biases [3, hidden]."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        start: Tensor,
        w_input: Tensor,
        w_state: Tensor,
        b_input: Tensor,
        b_state: Tensor,
        absent: Tensor,
        shown: int,
        training: bool,
        definition: Callable[..., tuple[Tensor, Tensor]],
    ) -> tuple[Tensor, Tensor]:
        ctx.definition, (stocks, hidden) = definition, start.shape
        bias = torch.cat([b_input[:2] + b_state[:2], b_input[2:], b_state[2:]])
        bias = bias.unsqueeze(1).expand(-1, kernels.BLOCK, -1)
        blocks = -(-stocks // kernels.BLOCK) if training else 0
        records = _empty(blocks, len(x), 5, kernels.BLOCK, hidden)
        state, out = _copy(start), _empty(shown, stocks, hidden)
        given = [_array(t) for t in (x, absent, w_input, w_state, bias)]
        _in_tasks(lambda *span: kernels.forward(*span, *given, state, out, records), stocks)
        inputs = x, start, w_input, w_state, b_input, b_state
        ctx.save_for_backward(*inputs, absent, torch.from_numpy(records))
        return torch.from_numpy(out), torch.from_numpy(state)

    @staticmethod
    @first_derivative(inputs=6)
    def backward(ctx: Any, d_out: Tensor, d_final: Tensor) -> tuple[Tensor | None, ...]:
        x, _, w_input, w_state, _, _, absent, records = ctx.saved_tensors
        (days, stocks, inputs), hidden = x.shape, d_final.size(1)
        needs_x, needs_start = ctx.needs_input_grad[:2]
        d_state, d_x = _copy(d_final), _empty(days if needs_x else 0, stocks, inputs)
        given = [_array(t) for t in (x, absent, w_input.mT, w_state.mT, records, d_out)]

        def work(begin: int, end: int) -> tuple[Tensor, Tensor]:
            d_weights = torch.zeros(3, inputs + hidden, hidden, dtype=x.dtype)
            d_bias = torch.zeros(4, kernels.BLOCK * hidden, dtype=x.dtype)
            sums = d_weights.numpy(), d_bias.numpy()
            kernels.backward(begin, end, *given, d_state, needs_start, d_x, *sums)
            return d_weights, d_bias

        results = _in_tasks(work, stocks)
        d_weights, d_bias = (torch.stack(parts).sum(0) for parts in zip(*results, strict=True))
        d_bias = d_bias.view(4, -1, hidden).sum(1)
        return (
            torch.from_numpy(d_x) if needs_x else None,
            torch.from_numpy(d_state) if needs_start else None,
            *d_weights.split([inputs, hidden], 1),
            d_bias[:3],
            d_bias[[0, 1, 3]],
        )
