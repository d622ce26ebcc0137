"""Sizing orders from what a close knows."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from pyg_stock.allocation.costs import Costs
from pyg_stock.evaluation.backtest import Holdings, OrderRules, Quotes, size_orders

KEEP = np.nan


def sized(target, shares, cash, price=10.0, sellable=None, cost=0.0, quotes=(), **rules):
    count = len(target)
    known = {"can_trade": True, "can_enter": True, "smallest_order": 0} | dict(quotes)
    known = Quotes(**{name: np.broadcast_to(value, count) for name, value in known.items()})
    holdings = Holdings(np.array(shares, float), np.broadcast_to(price, count), cash, sellable)
    rules = OrderRules(costs=Costs(cost=cost), **rules)
    return size_orders(np.array(target, float), holdings, known, rules).tolist()


def test_orders_are_the_change_in_weight_at_the_close():
    assert sized([0.2, 0.5, 0], [500, 0, 100], 4000, [10, 20, 10]) == approx([-300, 250, -100])


def test_a_stock_at_its_weight_or_without_one_gets_no_order():
    assert sized([1 / 3, KEEP, 0], [100, 100, 0], 1000) == [0, 0, 0]


def test_lots_round_towards_the_holding_and_odd_lots_go_with_the_whole_position():
    assert sized([0, 0.1, 0.399], [250, 350, 0], 4000, lot=100) == [-250, -200, 300]


def test_an_order_is_at_least_the_boards_smallest_unless_it_closes_the_position():
    star = {"smallest_order": 200}
    assert sized([0.15, 0.25, 0], [0, 400, 150], 4500, lot=100, quotes=star) == [0, 0, -150]


def test_a_lot_of_one_share_is_still_a_hundred_on_chinas_boards():
    assert sized([0.137, 0.137], [0, 0], 1e4, lot=1, quotes={"smallest_order": [0, 100]}) == [
        137,
        100,
    ]


def test_sales_stop_at_the_sellable_shares_and_buys_at_the_cash():
    assert sized([0, 1], [1000, 0], 0, sellable=np.array([400, 0])) == approx([-400, 400])


def test_fees_and_headroom_are_left_in_cash_on_both_sides():
    sold, bought = sized([0, 1], [1000, 0], 0, cost=0.02, headroom=0.05)
    assert [sold, bought] == approx([-1000, 1000 * 0.95 * 0.99 / (1.05 * 1.01)])


def test_suspended_stocks_stay_put_and_barred_ones_only_shrink():
    quotes = {"can_trade": [False, True, True, True], "can_enter": [True, False, False, False]}
    assert sized([0, 0.5, 0.1, -0.1], [200, 200, 200, 200], 2000, quotes=quotes) == approx(
        [0, 0, -100, -200]
    )


def test_the_usual_volume_caps_both_sides():
    found = sized([0, 1], [950, 0], 9000, lot=100, participation=0.1, quotes={"volume": 35_000})
    assert found == [-300, 300]


def test_a_redemption_is_raised_in_full_from_the_stocks_that_are_being_sold():
    found = sized([0.35, 0.35, KEEP], [1000, 1000, 700], -3900, cost=0.01, lot=100)
    assert found == [-200, -200, 0]  # rounding towards the holding would sell 100 of each


def test_a_short_sale_pays_for_a_buy():
    assert sized([1.3, -0.3], [0, 0], 1000) == approx([130, -30])


@settings(max_examples=100)
@given(st.integers(0, 10**6), st.sampled_from([0, 100]), st.sampled_from([0, 5]))
def test_any_orders_can_be_paid_for_when_every_price_moves_against_them(seed, lot, min_fee):
    rng = np.random.default_rng(seed)
    shares = rng.integers(0, 3000, (3, 8)) * (rng.random((3, 8)) < 0.7)
    price, cash, sellable = rng.uniform(2, 50, 8), rng.uniform(0, 5e4, 3), rng.integers(0, 3000, 8)
    target = rng.dirichlet(np.ones(8), 3) * (rng.random((3, 8)) < 0.8)
    quotes = Quotes(
        *rng.random((2, 8)) < 0.9, rng.choice([100, 200], 8), rng.uniform(1e5, 1e6, 8), 1e-4
    )
    costs = Costs(cost=0.003, tax=0.001, impact=0.5, min_fee=min_fee)
    rules = OrderRules(costs=costs, lot=lot, participation=0.1, headroom=0.02)
    holdings = Holdings(shares.astype(float), price, cash, sellable)
    orders = size_orders(target, holdings, quotes, rules)

    value = np.abs(orders) * price * np.where(orders > 0, 1.02, 0.98)
    fees = np.maximum(0.0015 * value, np.minimum(min_fee, value)) + 0.001 * value * (orders < 0)
    assert (cash - (np.sign(orders) * value + fees + 0.5e-4 * value**1.5).sum(axis=1) > -1e-6).all()
    assert (-orders <= np.minimum(shares, sellable)).all()
    assert (np.abs(orders) * price <= 0.1 * quotes.volume + 1e-6).all()
    wanted = (target - holdings.weights) * holdings.value[:, None] / price
    assert (orders * wanted >= 0).all() and (np.abs(orders) <= np.abs(wanted) + 1e-6).all()
    whole = (orders % 100 == 0) & (np.abs(orders) >= quotes.smallest_order)
    assert not lot or (whole | (orders == 0) | (orders == -shares)).all()
    alone = size_orders(
        target[1], Holdings(holdings.shares[1], price, cash[1], sellable), quotes, rules
    )
    assert alone == approx(orders[1])
