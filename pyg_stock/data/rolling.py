"""Trailing windows over ``[days, stocks]`` arrays."""

import numpy as np


class Rolling:
    """Reductions of a series over each day's last ``window`` days, or as many as there are.

    A window is joined from two shorter ones, which later calls reuse. Unlike with a running sum,
    rounding cannot carry in from outside the window: a value does not depend on where the data
    starts, and one absurd bar is forgotten with its window.
    """

    def __init__(self, values: np.ndarray, reduce: np.ufunc = np.add) -> None:
        self.reduce = reduce
        self.known = {1: values}

    def __call__(self, window: int) -> np.ndarray:
        if window not in self.known:
            recent = _split(window)
            near, far = self(recent), self(window - recent)
            joined = np.empty_like(near)
            joined[:recent] = near[:recent]
            self.reduce(near[recent:], far[:-recent], out=joined[recent:])
            self.known[window] = joined
        return self.known[window]


def _split(window: int) -> int:
    """The length of the recent part, chosen so that 5, 20, 60 and 240 build on one another."""
    if window % 2 == 0 and window != 60:
        return window // 2
    return window // 3 if window % 3 == 0 else window - 1


def shifted(values: np.ndarray, days: int) -> np.ndarray:
    """The values of ``days`` ago; the first row stands in before the start."""
    out = np.empty_like(values)
    out[:days] = values[:1]
    out[days:] = values[:-days]
    return out
