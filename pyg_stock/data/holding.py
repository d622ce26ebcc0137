"""For how long a feature's value holds, when the feature is not stated every day."""

import numpy as np
import pandas as pd

from pyg_stock.data.calendar import as_days

HOLDS = {45: 70, 135: 200}
"""Up to so many days between values, such as a month's or a quarter's, each holds for so many."""
LONGEST_HOLD = 400


def hold(
    values: np.ndarray, dates: pd.DatetimeIndex, days: int | None = None
) -> tuple[np.ndarray, int]:
    """Carry each value of ``[days, stocks]`` forward until the next, for at most ``days``.

    Args:
        days: Calendar days. By default they follow from how often the values are stated, and are
            0 for a feature that is stated every day, in which a gap means that it is missing.

    Returns:
        The values, and the days that were used.
    """
    today = as_days(dates).astype(np.int64)
    days = _usual_hold(~np.isnan(values), today) if days is None else days
    if not days:
        return values, 0
    held = values.copy()
    stated = np.full(values.shape[1], today[0])
    for row in range(1, len(held)):
        missing = np.isnan(held[row])
        stated[~missing] = today[row]
        np.copyto(held[row], held[row - 1], where=missing & (today[row] - stated <= days))
    return held, days


def _usual_hold(known: np.ndarray, today: np.ndarray) -> int:
    """Judged by the feature's first year, in classes far apart, so that later days have no say."""
    first = known.any(axis=1).argmax()
    known = known[: today.searchsorted(today[first] + LONGEST_HOLD)]
    if 2 * np.count_nonzero(known[1:] & known[:-1]) >= np.count_nonzero(known[:-1]) > 0:
        return 0
    stock, row = np.nonzero(known.T)
    steps = np.diff(today[row])[stock[1:] == stock[:-1]]
    usual = np.median(steps) if len(steps) else np.inf
    return next((days for step, days in HOLDS.items() if usual <= step), LONGEST_HOLD)
