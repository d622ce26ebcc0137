"""A policy's backtest stock by stock, for attribution."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pyg_stock.evaluation.backtest.history import while_solvent
from pyg_stock.evaluation.backtest.journal import Journal


@dataclass(frozen=True, eq=False)
class Books:
    """``[days, stocks]`` from the first fill on. Money is a share of the previous close's value.

    A day's return is the sum over stocks of ``weights * returns + trading``, less the three costs.

    Attributes:
        weights: The positions held overnight.
        returns: Each stock's, from close to close, with dividends and write-offs.
        trading: The rest of the gain, above all that from the day's fills to its close.
        fees, impact, borrowing: The costs. The fees include the tax.
        shares: Held at the close.
        orders: The shares ordered for the day, as sized on their signal day; negative to sell.
    """

    weights: np.ndarray
    returns: np.ndarray
    trading: np.ndarray
    fees: np.ndarray
    impact: np.ndarray
    borrowing: np.ndarray
    shares: np.ndarray
    orders: np.ndarray

    @classmethod
    def of(cls, journal: Journal, units: np.ndarray, cash: np.ndarray, orders: np.ndarray) -> Self:
        """From the ``units`` and the ``cash`` at each close, from the one before the first fill."""
        exchange, entries = journal.exchange, journal.entries()
        settings, lag = exchange.settings, exchange.settings.lag
        days = np.arange(lag - 1, len(exchange.dates)).clip(min=0)
        positions = units * exchange.close[days]
        before = while_solvent(positions.sum(axis=1) + cash)[:-1, None]
        entries = entries[entries["day"] >= lag]
        cell = (entries["day"] - lag) * orders.shape[1] + entries["stock"]

        def total(field: str) -> np.ndarray:
            return np.bincount(cell, entries[field], orders.size).reshape(orders.shape) / before

        weights, returns = positions[:-1] / before, exchange.returns[lag:]
        gain = np.diff(positions, axis=0) / before + total("cash")
        nights = days[1:, None] > 0
        return cls(
            *(weights, returns, gain - weights * returns, total("fee"), total("impact")),
            np.maximum(-weights, 0) * (nights * settings.borrow / exchange.year),
            exchange.shares(units[1:], exchange.factor[lag:]),
            orders,
        )
