"""Which limits a portfolio passes, and by how much."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyg_stock.allocation.mandate import Terms
from pyg_stock.allocation.rebalance import rules_for, stock_limits

TOLERANCE = 1e-7


class Breach(NamedTuple):
    """A limit that is not met, and the stock, industry or factor concerned, if any."""

    limit: str
    subject: str
    bound: float
    value: float
    hard: bool


def find_breaches(
    terms: Terms, weights: np.ndarray, held: np.ndarray, value: float
) -> list[Breach]:
    """The breaches of an account worth ``value`` that trades from ``held`` to ``weights``."""
    return [
        Breach(name, subject, float(bound), float(found), terms.limits.is_hard(name))
        for name, subject, bound, found in _beyond(terms, weights, held, value)
    ]


def _beyond(
    terms: Terms, weights: np.ndarray, held: np.ndarray, value: float
) -> Iterator[tuple[str, str, float, float]]:
    limits, trades = terms.limits, weights - held
    levels = terms.measures.levels(weights, held, terms.benchmark)
    for rule in rules_for(terms, held):
        found = levels[rule.measure] * rule.unit + rule.offset
        # Less than the smallest trade cannot be invested.
        slack = TOLERANCE + (rule.name == "invested") * min(limits.min_trade / max(value, 1), 0.01)
        if not rule.low - slack <= found <= rule.high + slack:
            yield rule.name, rule.subject, min(max(found, rule.low), rule.high), found
    if limits.max_names and (names := np.count_nonzero(weights)) > limits.max_names:
        yield "max_names", "", limits.max_names, int(names)

    def stocks(
        name: str, bounds: np.ndarray, found: np.ndarray, passed: np.ndarray
    ) -> Iterator[tuple[str, str, float, float]]:
        for at in np.flatnonzero(passed):
            yield name, terms.symbols[at], bounds[at], found[at]

    for name, low, high in stock_limits(terms):
        nearest = np.clip(weights, low, high)
        base = terms.benchmark if name == "active_weight" else 0
        yield from stocks(name, nearest - base, weights - base, abs(weights - nearest) > TOLERANCE)
    for name, side in (("no_buy", 1), ("no_sell", -1)):
        yield from stocks(name, held, weights, terms.lists[name] & (side * trades > TOLERANCE))
    if limits.min_trade:
        size = np.abs(trades) * value
        small = (size > 0) & (size < limits.min_trade - TOLERANCE * value) & (weights != 0)
        yield from stocks("min_trade", np.full(len(size), limits.min_trade), size, small)
