"""A sparse-dense product over unsorted pairs and its gradients, compiled by Numba.

``x`` is [days, sources, channels], ``weight`` [days, heads, pairs] and the result ``y``
[days, heads, targets, channels]. Indices are unsigned, which spares Numba's test for negative ones,
and are not checked.
"""

import numpy as np

from pyg_stock.nn._cpu.jit import jit

kernel = jit(fastmath={"contract", "reassoc"})


@kernel
def _clear(values: np.ndarray) -> None:
    """Numba's slice assignment is several times slower than this loop."""
    for i in range(len(values)):
        values[i] = 0


@kernel
def product(
    x: np.ndarray, weight: np.ndarray, y: np.ndarray, source: np.ndarray, target: np.ndarray
) -> None:
    days, heads, _, channels = y.shape
    for day in range(days):
        _clear(y[day].reshape(-1))
        for head in range(heads):
            for pair in range(len(source)):
                i, j, w = source[pair], target[pair], weight[day, head, pair]
                for channel in range(channels):
                    y[day, head, j, channel] += w * x[day, i, channel]


@kernel
def input_gradient(
    d_x: np.ndarray, weight: np.ndarray, d_y: np.ndarray, source: np.ndarray, target: np.ndarray
) -> None:
    days, heads, _, channels = d_y.shape
    for day in range(days):
        _clear(d_x[day].reshape(-1))
        for head in range(heads):
            for pair in range(len(source)):
                i, j, w = source[pair], target[pair], weight[day, head, pair]
                for channel in range(channels):
                    d_x[day, i, channel] += w * d_y[day, head, j, channel]


@kernel
def weight_gradient(
    x: np.ndarray, d_weight: np.ndarray, d_y: np.ndarray, source: np.ndarray, target: np.ndarray
) -> None:
    days, heads, _, channels = d_y.shape
    for day in range(days):
        for head in range(heads):
            for pair in range(len(source)):
                i, j, total = source[pair], target[pair], x.dtype.type(0)
                for channel in range(channels):
                    total += x[day, i, channel] * d_y[day, head, j, channel]
                d_weight[day, head, pair] = total
