"""Targets that still meet their limits once the orders are rounded to lots."""

from dataclasses import replace

import numpy as np

from pyg_stock.allocation.breaches import Breach
from pyg_stock.allocation.rebalance import formulate
from pyg_stock.evaluation.backtest import Holdings, OrderRules, Quotes, size_orders
from pyg_stock.evaluation.backtest.orders import cash_flows, lot_sizes
from pyg_stock.evaluation.portfolio.lot_search import IDLE_CASH, LotSearch
from pyg_stock.evaluation.portfolio.planner import Decision, Planner


def targets_in_lots(
    planner: Planner, decision: Decision, holdings: Holdings, quotes: Quotes, rules: OrderRules
) -> np.ndarray:
    """The decision's weights, changed where :func:`size_orders` would round them past a limit.

    The orders are then moved by whole lots, and the weights are those that give exactly them.
    """
    if not (rules.lot and decision.solved and decision.value > 0):
        return decision.weights
    orders, aimed = size_orders(decision.weights, holdings, quotes, rules), decision.breaches()

    def missed(orders: np.ndarray) -> list[Breach]:
        return order_breaches(decision, orders, holdings, quotes, rules)

    # The optimiser gives up a repair that is under the smallest trade, where a larger one may do.
    if planner.limits.min_trade and any(each.hard for each in aimed):
        strict = _search(planner, decision, holdings, quotes, rules, orders, strict=True)
        if not any(each.hard for each in missed(strict)):
            return _weights_for(strict, holdings)
    if {each[:2] for each in missed(orders)} <= {each[:2] for each in aimed}:
        return decision.weights
    return _weights_for(_search(planner, decision, holdings, quotes, rules, orders), holdings)


def order_breaches(
    decision: Decision, orders: np.ndarray, holdings: Holdings, quotes: Quotes, rules: OrderRules
) -> list[Breach]:
    """The limits that are not met after ``orders``, which are shares by stock.

    The cash must keep its buffer after costs, and must not run out within the headroom.
    """
    after = (holdings.shares + orders) * holdings.price / decision.value
    slack = {"cash_buffer": np.inf, "invested": IDLE_CASH}
    found = [e for e in decision.breaches(after) if abs(e.bound - e.value) > slack.get(e.limit, 0)]
    buffer = decision.opening.terms.limits.cash_buffer
    for least, headroom in ((buffer, 0.0), (0.0, rules.headroom)):
        flows = cash_flows(
            orders, holdings.price, quotes.thinness, replace(rules, headroom=headroom)
        )
        if (cash := float(holdings.cash + flows.sum()) / decision.value) < least - 1e-12:
            return [*found, Breach("cash_buffer", "", least, cash, True)]
    return found


def _search(
    planner: Planner,
    decision: Decision,
    holdings: Holdings,
    quotes: Quotes,
    rules: OrderRules,
    orders: np.ndarray,
    strict: bool = False,
) -> np.ndarray:
    opening, value, limits = decision.opening, decision.value, planner.limits
    columns, target = opening.columns, decision.weights[opening.columns]
    prospects = planner.prospects(opening, holdings, quotes, planner.outlook)
    problem = formulate(opening.terms, prospects, decision.held[columns])
    if limits.max_names:  # No move may keep or open a position that the target is without.
        closed = target == 0
        problem.lower[2, closed] = problem.upper[2, closed] = 0
    price = holdings.price[columns]
    board, thinness = (
        np.broadcast_to(each, orders.shape)[columns]
        for each in (quotes.smallest_order, quotes.thinness)
    )
    lot = np.broadcast_to(lot_sizes(rules.lot, board), board.shape)
    smallest = np.ceil(np.maximum(board, limits.min_trade / price) / lot).clip(min=1) * lot

    def flows(moves: np.ndarray) -> np.ndarray:
        # Sizing sets a minimum fee aside for each buy, on top of its rate.
        worst = cash_flows(moves, price, thinness, rules) - rules.costs.min_fee * (moves > 0)
        return (
            np.array([cash_flows(moves, price, thinness, replace(rules, headroom=0)), worst])
            / value
        )

    spare = holdings.cash / value - np.array([limits.cash_buffer, 0]) - 1e-12
    shares = holdings.shares[columns]
    search = LotSearch(problem, target, shares, price / value, lot, smallest, flows, spare, strict)
    found = orders.copy()
    found[columns] = search.run(orders[columns])
    return found


def _weights_for(orders: np.ndarray, holdings: Holdings) -> np.ndarray:
    """A hair beyond each order, so that rounding down cannot cost it a lot."""
    after = holdings.shares + orders
    return (after + 1e-4 * np.sign(orders) * (after != 0)) * holdings.price / holdings.value
