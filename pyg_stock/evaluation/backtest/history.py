"""The daily figures of portfolios that have been traded."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class History:
    """``[days, portfolios]`` from the first fill on. Rates are over the previous close's value.

    Attributes:
        start: ``[portfolios]``, the value before the first day.
        swing: ``[2, days, portfolios]``, what the returns gain if every write-off at an assumed
            price pays nothing, and if it pays its last price.
    """

    returns: np.ndarray
    turnover: np.ndarray
    cost: np.ndarray
    value: np.ndarray
    cash: np.ndarray
    start: np.ndarray
    swing: np.ndarray

    @classmethod
    def from_closes(cls, closes: np.ndarray) -> Self:
        """From the value, cash, money traded, costs and two swings at each close.

        Args:
            closes: ``[6, 1 + days, portfolios]``, from the close before the first fill.
        """
        value, cash, before = closes[0, 1:], closes[1, 1:], while_solvent(closes[0, :-1])
        returns = np.where(np.isinf(before), 0.0, np.maximum(value / before - 1, -1))
        rates = closes[2:, 1:] / before
        return cls(returns, rates[0], rates[1], value, cash, closes[0, 0], rates[2:])


def while_solvent(value: np.ndarray) -> np.ndarray:
    """The daily ``value`` to divide by. A short book can lose more than all, and then it ends."""
    return np.where(np.logical_and.accumulate(value > 0), value, np.inf)
