"""Given a price for each factor and limit, every stock's best weight has a closed form."""

from math import sqrt

import numpy as np

from pyg_stock._jit import jit

HELD, BENCHMARK, SPECIFIC, BUY, SELL, IMPACT, BORROW, LOWER, UPPER = 0, 1, 2, 3, 4, 5, 6, 7, 10
"""The rows of the table of stocks. ``LOWER`` and ``UPPER`` each begin three nested bounds."""
TURNOVER, GROSS, VARIANCE = range(3)
"""The measures that are not linear in the weights. They come first."""
CURVED = 3

kernel = jit(error_model="numpy", fastmath={"reassoc", "contract"})


@kernel
def respond(
    stocks: np.ndarray,
    penalties: np.ndarray,
    slopes: np.ndarray,
    prices: np.ndarray,
    weights: np.ndarray,
    give: np.ndarray,
) -> tuple[float, float, float]:
    """Fill in each stock's best weight, and how fast that gives way to a steeper slope.

    Args:
        penalties: For a unit of weight beyond the first and the second bounds.
        slopes: What a unit of each stock costs, at the prices of the linear measures.
        prices: Of the turnover, the gross weight and half the variance.

    Returns:
        The turnover, the gross weight and half the specific variance.
    """
    turnover = gross = variance = 0.0
    for i in range(len(slopes)):
        held, benchmark = stocks[HELD, i], stocks[BENCHMARK, i]
        bend = prices[VARIANCE] * stocks[SPECIFIC, i]
        pull = -slopes[i] - bend * (held - benchmark)
        costs = (
            stocks[BUY, i] + prices[TURNOVER],
            stocks[SELL, i] + prices[TURNOVER],
            stocks[IMPACT, i],
            bend,
        )
        weight, rate, floor, ceiling = 0.0, 0.0, -np.inf, np.inf
        # Past a bound its penalty joins the pull, which then either holds the weight at the bound
        # or still carries it on to the next.
        for tier in range(3):
            change, rate = _trade(pull - prices[GROSS], costs)
            if held + change < 0 and stocks[LOWER + 2, i] < 0:
                change, rate = _trade(pull + prices[GROSS] + stocks[BORROW, i], costs)
                if held + change > 0:
                    change, rate = -held, 0.0
            weight = held + change
            if not floor <= weight <= ceiling:
                weight, rate = min(max(weight, floor), ceiling), 0.0
                break
            if weight > stocks[UPPER + tier, i]:
                weight = floor = stocks[UPPER + tier, i]
                rate, pull = 0.0, pull - penalties[tier]
                if floor == stocks[UPPER + 2, i]:
                    break
            elif weight < stocks[LOWER + tier, i]:
                weight = ceiling = stocks[LOWER + tier, i]
                rate, pull = 0.0, pull + penalties[tier]
                if ceiling == stocks[LOWER + 2, i]:
                    break
            else:
                break
        weights[i], give[i] = weight, rate
        turnover += abs(weight - held)
        gross += abs(weight)
        variance += stocks[SPECIFIC, i] * (weight - benchmark) ** 2
    return turnover, gross, variance / 2


@kernel
def _trade(pull: float, costs: tuple[float, float, float, float]) -> tuple[float, float]:
    """The change at which fees, impact and risk balance the pull; and its derivative."""
    buy, sell, impact, bend = costs
    excess = max(pull - buy, -pull - sell)
    if excess <= 0:
        return 0.0, 0.0
    # bend * x + 1.5 * impact * sqrt(x) = excess is a quadratic in sqrt(x).
    root = 2 * excess / (1.5 * impact + sqrt(2.25 * impact**2 + 4 * bend * excess))
    return root**2 if pull > buy else -(root**2), root / (bend * root + 0.75 * impact)
