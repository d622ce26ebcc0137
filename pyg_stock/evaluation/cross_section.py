"""Operations across each day's stocks, on ``[days, stocks]`` arrays with NaN for no value."""

from collections.abc import Iterator

import numpy as np

BLOCK_CELLS = 65_536
_MISSING = int(np.float32(np.inf).view(np.int32))


def blocks(shape: tuple[int, ...]) -> Iterator[slice]:
    """Runs of days whose temporaries stay in the processor's cache."""
    step = max(BLOCK_CELLS // max(shape[1], 1), 1)
    return (slice(start, start + step) for start in range(0, shape[0], step))


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """``top / bottom``, and NaN where ``bottom`` is not positive."""
    out = np.full(np.broadcast(top, bottom).shape, np.nan)
    return np.divide(top, bottom, out=out, where=bottom > 0)


def only(values: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """``values``, with NaN outside ``keep``."""
    return np.where(keep, values, np.float32(np.nan))


def sort_keys(values: np.ndarray) -> np.ndarray:
    """Integers that sort as ``values`` do in float32, with what is not finite last.

    Their low 32 bits are zero. With a position put there, a sort is a fast, stable argsort.
    """
    floats = np.add(values, 0, dtype=np.float32, order="C")  # -0 becomes 0
    np.copyto(floats, np.inf, where=~np.isfinite(floats))
    bits = floats.view(np.int32)
    bits ^= (bits >> 31) & 0x7FFFFFFF
    return bits.astype(np.int64) << 32


def ranks(values: np.ndarray) -> np.ndarray:
    """Each day's ranks from 0, compared and returned as float32. Ties share their mean rank."""
    out = np.empty(values.shape, dtype=np.float32)
    for rows in blocks(values.shape):
        keys = sort_keys(values[rows])
        missing = keys == _MISSING << 32
        keys |= np.arange(keys.size).reshape(keys.shape)
        keys.sort(axis=1)
        ordered = keys >> 32
        tied = np.zeros(keys.size + 1, dtype=bool)
        same = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != _MISSING)
        tied[:-1].reshape(keys.shape)[:, 1:] = same
        first, last = np.flatnonzero(tied[1:] != tied[:-1]).reshape(-1, 2).T
        place = np.tile(np.arange(keys.shape[1], dtype=np.float32), len(keys))
        place[tied[:-1] | tied[1:]] = np.repeat((place[first] + place[last]) / 2, last - first + 1)
        out[rows].reshape(-1)[keys.ravel() & 0xFFFFFFFF] = place
        np.copyto(out[rows], np.nan, where=missing)
    return out


def quantiles(rank: np.ndarray, count: int) -> np.ndarray:
    """From :func:`ranks`, each stock's quantile from 0 (the lowest), or -1 for no value.

    Tied scores always share a quantile, so the order of the stocks never matters.
    """
    known = ~np.isnan(rank)
    last = np.maximum(known.sum(axis=1, keepdims=True) - 1, 1).astype(np.float32)
    bins = np.maximum(np.ceil(rank * count / last) - 1, 0)
    return np.where(known, bins, -1).astype(np.int8)


def group_sums(groups: np.ndarray, count: int, *arrays: np.ndarray) -> np.ndarray:
    """``[1 + arrays, days, count]``: each group's size, then its sum of each array.

    Args:
        groups: Each stock's group from 0 to ``count - 1``. Stocks with -1 are left out.
    """
    days = len(groups)
    cell = (groups + (np.arange(days)[:, None] * (count + 1) + 1)).ravel()
    weights = (None, *(values.ravel() for values in arrays))
    sums = [np.bincount(cell, values, days * (count + 1)) for values in weights]
    return np.stack(sums).reshape(len(sums), days, count + 1)[..., 1:]
