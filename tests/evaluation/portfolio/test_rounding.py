from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyg_stock.allocation import Limits
from pyg_stock.evaluation import ScorePanel
from pyg_stock.evaluation.backtest import Exchange, Holdings, OrderRules, size_orders
from pyg_stock.evaluation.portfolio import Planner
from pyg_stock.evaluation.portfolio.rounding import order_breaches, targets_in_lots
from tests.evaluation.portfolio import books

ROW = books.FIRST + 60
TODAY = slice(ROW, ROW + 1)
PANEL = ScorePanel.from_table(books.SCORES, books.MARKET)
CASES = {
    "tracking_error": {"tracking_error": 0.01},
    "industry_band": {"industry_band": 0.005, "factor_band": 0.05},
    "max_weight": {"max_weight": 0.06, "min_trade": 5000},
    "active_weight": {"active_weight": 0.015, "cash_buffer": 0.05},
    "max_names": {"max_names": 15},
    "turnover": {"turnover": 0.3},
    "gross": {"book": "longshort", "tracking_error": 0.1},
}


@cache
def planner_for(case):
    limits = Limits(**CASES[case], hard=[name for name in CASES[case] if name != "book"])
    rules = books.settings(lot=100, participation=0.05, min_fee=5)
    planner = Planner(PANEL, books.MARKET, books.RISK, TODAY, rules, limits)
    return planner, Exchange.prepare(planner.market, TODAY, rules), OrderRules.of(rules)


def decide(case, seed, value, cash):
    planner, exchange, rules = planner_for(case)
    rng, price = np.random.default_rng(seed), exchange.quote[0].astype(float)
    quotes = replace(exchange.quotes(0), smallest_order=rng.choice([100, 200], len(price)))
    weights = planner.index.weights[0] * rng.lognormal(0, 0.3, len(price)) * quotes.can_trade
    shares = np.floor(weights / weights.sum() * value / price)
    holdings = Holdings(
        shares, price, cash * value, np.floor(shares * rng.choice([0.9, 1], len(price)))
    )
    decision = planner.decide(planner.open(ROW, shares != 0), holdings, quotes)
    return planner, decision, holdings, quotes, rules


def hard(breaches):
    return {each[:2] for each in breaches if each.hard}


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(CASES)),
    st.integers(0, 1000),
    st.sampled_from([5e6, 1e8]),
    st.sampled_from([-0.1, 0, 0.01, 0.2]),
)
def test_lots_meet_the_hard_limits_that_the_targets_meet(case, seed, value, cash):
    planner, decision, holdings, quotes, rules = decide(case, seed, value, cash)
    target = targets_in_lots(planner, decision, holdings, quotes, rules)
    orders = size_orders(target, holdings, quotes, rules)
    if not hard(decision.breaches()):
        assert not hard(order_breaches(decision, orders, holdings, quotes, rules))
    whole = (orders % 100 == 0) & (np.abs(orders) >= quotes.smallest_order)
    assert (whole | (orders == 0) | (orders == -holdings.shares)).all()
    assert (-orders <= holdings.sellable)[holdings.sellable < holdings.shares].all()
    assert (np.abs(orders) * holdings.price <= 0.05 * quotes.volume + 1e-3).all()


@pytest.mark.parametrize("case", ["tracking_error", "industry_band", "active_weight"])
def test_rounding_alone_would_break_them_and_the_cure_is_small(case):
    broken = 0
    for seed in range(6):
        planner, decision, holdings, quotes, rules = decide(case, seed, 5e6, 0)
        plain = size_orders(decision.weights, holdings, quotes, rules)
        broken += bool(hard(order_breaches(decision, plain, holdings, quotes, rules)))
        target = targets_in_lots(planner, decision, holdings, quotes, rules)
        assert np.abs(target - decision.weights).sum() < 0.05
    assert broken
