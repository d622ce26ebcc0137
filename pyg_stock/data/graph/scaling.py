"""Bringing columns of any scale to z-scores, in a way that no single absurd value can spoil."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

CLIP = 5.0
OUTLIER = 50
"""An outlier lies more than this many median deviations from the median: 34 normal sigmas."""


@np.errstate(invalid="ignore")
def standardize(
    values: np.ndarray, among: np.ndarray, clip: float = CLIP, tolerance: float = 0.0
) -> np.ndarray:
    """Each row of ``values`` as clipped z-scores of its entries ``among``; zero if not finite.

    Args:
        tolerance: Outliers are left out of the mean and the deviation, but only in a row that has
            an entry farther than this from its mean. Looking for them takes two sorts.
    """
    # Sums in double precision keep the result from depending on the order or number of columns.
    count = np.maximum(np.count_nonzero(among, axis=1, keepdims=True), 1)
    mean = (values * among).sum(axis=1, keepdims=True, dtype=np.float64) / count
    if not np.isfinite(mean).all():
        finite = np.isfinite(values)
        return standardize(np.where(finite, values, 0), among & finite, clip, tolerance) * finite
    scores = values - mean.astype(values.dtype)
    squares = np.square(scores * among)
    variance = squares.sum(axis=1, keepdims=True, dtype=np.float64) / count
    varies = variance > 1e-12 * mean**2
    scores *= (varies / np.sqrt(np.where(varies, variance, 1))).astype(values.dtype)
    if (rows := squares.max(axis=1, initial=0) > tolerance**2).any():
        typical = _without_outliers(values[rows], among[rows])
        scores[rows] = standardize(values[rows], typical, clip, np.inf)
    return np.clip(scores, -clip, clip, out=scores)


def standardize_over_time(series: np.ndarray, window: int) -> np.ndarray:
    """Each value of ``[days]`` as a z-score of the ``window`` days that end on its own."""
    padded = np.concatenate([np.full(window - 1, np.nan), series])
    windows = sliding_window_view(padded, window)
    return standardize(windows, np.ones(windows.shape, dtype=bool))[:, -1]


def _without_outliers(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    distance = np.abs(values - _median(values, among))
    # Values at the median do not count, or the ones of a rare flag would all be outliers.
    return among & (distance <= OUTLIER * _median(distance, among & (distance > 0)))


def _median(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """``[rows, 1]``: the lower median of the entries ``among``; infinite where there are none."""
    middle = np.maximum(np.count_nonzero(among, axis=1, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.sort(np.where(among, values, np.inf)), middle, axis=1)
