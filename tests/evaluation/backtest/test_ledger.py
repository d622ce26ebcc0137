"""What must hold for any market and any rules."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pyg_stock.data.market import forward_fill
from pyg_stock.evaluation.backtest import STRATEGIES
from pyg_stock.evaluation.backtest.limits import at_limits
from tests.evaluation.backtest.paper import rough_market, run, signals_of, table_of

seeds = st.integers(0, 10**6)
rules = st.fixed_dictionaries(
    {
        "strategy": st.sampled_from(STRATEGIES),
        "top": st.integers(1, 6),
        "hold": st.integers(1, 4),
        "lag": st.integers(1, 2),
        "price": st.sampled_from(["vwap", "open", "close"]),
        "cost": st.sampled_from([0.0, 0.003, 0.02]),
        "lot": st.sampled_from([0, 100]),
        "min_fee": st.sampled_from([0, 5]),
        "delist_after": st.sampled_from([2, 250]),
        "recovery": st.sampled_from([0.5, 1.0]),
        "tax": st.sampled_from([0.0, 0.001]),
        "impact": st.sampled_from([0.0, 0.5]),
        "participation": st.sampled_from([None, 0.05]),
        "capital": st.just(1e5),
    }
)


@settings(max_examples=60)
@given(seeds, rules)
def test_value_is_conserved(seed, rules):
    """Replaying the list of trades gives the same cash and value: nothing else moves money."""
    market, scores = rough_market(seed)
    result = run(signals_of(market, scores, rules["strategy"]), market, **rules)
    marks = np.nan_to_num(forward_fill(market.adjusted())).astype(float)
    factors = forward_fill(market.adj_factor).astype(float)
    trades = list(result.trades.itertuples())
    written_back = "written back" in result.metrics["orders"]
    cash, held, short, owed = 1e5, np.zeros(9), np.zeros(9), 0.0
    for day, account in enumerate(result.account.itertuples(), start=rules["lag"]):
        cash -= owed * 0.08 / 252
        for trade in (trade for trade in trades if trade.date == account.date):
            stock = market.symbols.get_loc(trade.symbol)
            sign = 1 if trade.side in ("buy", "cover") else -1
            units = sign * trade.shares / factors[day, stock]
            cash -= sign * trade.value + trade.fee
            held[stock] += units
            short[stock] -= units * (trade.side in ("short", "cover"))
        if rules["strategy"] == "weights":
            short = np.maximum(-held, 0)
        owed = short @ marks[day]
        assert abs(cash - account.cash) < 1e-6
        assert abs(cash + held @ marks[day] - account.value) < 1e-6
        assert min(short.min(), (held + short).min()) > -1e-6
        assert rules["strategy"] in ("longshort", "weights") or written_back or cash > -1e-6
    assert_allclose(1e5 * np.cumprod(1 + result.daily["return"]), result.account["value"])


@given(seeds, rules)
def test_fills_are_at_the_days_price_and_never_where_the_exchange_forbids(seed, rules):
    market, scores = rough_market(seed)
    result = run(signals_of(market, scores, rules["strategy"]), market, **rules)
    fills = result.trades[result.trades["status"] == "filled"]
    cell = market.dates.get_indexer(fills["date"]), market.symbols.get_indexer(fills["symbol"])
    up, down = at_limits(market, rules["price"])
    assert not np.where(fills["side"].isin(["buy", "cover"]), up[cell], down[cell]).any()
    assert_allclose(fills["value"], fills["shares"] * market.quoted(rules["price"])[cell], 1e-6)
    books = result.settings.tranches * (2 if rules["strategy"] == "longshort" else 1)
    assert (
        rules["strategy"] == "weights" or result.account["holdings"].max() <= books * rules["top"]
    )
    if rules["participation"]:
        dealt = fills.groupby([*cell, fills["side"].isin(["buy", "cover"])])["value"].transform(
            "sum"
        )
        assert (dealt <= 0.05 * market.traded_value[cell] * (1 + 1e-6)).all()
    assert not rules["lot"] or (fills["shares"] % 1 == 0).all()


@given(seeds, rules, st.integers(4, 20))
def test_deleting_or_changing_the_future_changes_no_earlier_day(seed, rules, cut):
    market, scores = rough_market(seed)
    other, other_scores = rough_market(seed + 1)
    date = market.dates[cut]
    whole = run(signals_of(market, scores, rules["strategy"]), market, **rules)
    changed = market.map(np.copy)
    for name, values in changed.bars.items():
        values[cut + 1 :] = other.bars[name][cut + 1 :]
    # Even the scores of the last days before the cut are too late to have been traded.
    unused = cut + 1 - rules["lag"]
    scores[unused:] = other_scores[unused:]
    for future in (changed, market.between(end=date)):
        result = run(
            signals_of(future, scores[: future.shape[0]], rules["strategy"]), future, **rules
        )
        for part in ("daily", "trades"):
            tables = (getattr(each, part) for each in (result, whole))
            pd.testing.assert_frame_equal(*(table[table["date"] <= date] for table in tables))


@given(seeds, rules)
def test_the_order_of_columns_and_rows_does_not_matter_even_with_ties(seed, rules):
    market, scores = rough_market(seed)
    table = signals_of(market, scores.round(), rules["strategy"])
    shuffled = market.select(np.random.default_rng(seed).permutation(9))
    first, second = run(table, market, **rules), run(table[::-1], shuffled, **rules)
    pd.testing.assert_frame_equal(first.daily, second.daily)
    keys = ["date", "tranche", "symbol", "side", "status"]
    trades = (each.trades.sort_values(keys, ignore_index=True) for each in (first, second))
    pd.testing.assert_frame_equal(*trades)


def tranches_by_hand(market, scores, top, hold, rate):
    """The values of the tranche strategy, one stock at a time."""
    fill, close = market.adjusted("vwap").astype(float), market.adjusted().astype(float)
    up, down = at_limits(market, "vwap")
    tranches = [{"cash": 1000 / hold, "units": {}, "wanted": []} for _ in range(hold)]
    last, values = np.zeros(market.shape[1]), []
    for day in range(1, market.shape[0]):
        price = np.where(market.mask[day], fill[day], last)
        can_buy, can_sell = market.mask[day] & ~up[day], market.mask[day] & ~down[day]

        def deal(tranche, stock, amount, price=price):
            tranche["cash"] -= amount + abs(amount) * rate
            tranche["units"][stock] = tranche["units"].get(stock, 0) + amount / price[stock]

        due = tranches[(day - 1) % hold]
        due["wanted"] = [s for s in np.argsort(-scores[day - 1]) if market.mask[day - 1, s]][:top]
        for tranche in tranches:
            for stock, units in list(tranche["units"].items()):
                if stock not in tranche["wanted"] and can_sell[stock]:
                    deal(tranche, stock, -units * price[stock])
                    del tranche["units"][stock]
        kept = {s: units * price[s] for s, units in due["units"].items() if s in due["wanted"]}
        new = [s for s in due["wanted"] if s not in kept][: top - len(due["units"])]
        sizes = kept | dict.fromkeys(new, 0)
        gaps = {s: (due["cash"] + sum(kept.values())) / len(sizes) - v for s, v in sizes.items()}
        for stock, gap in gaps.items():
            if gap < 0 and can_sell[stock]:
                deal(due, stock, gap)
        needed, cash = sum(max(gap, 0) for gap in gaps.values()) * (1 + rate), due["cash"]
        for stock, gap in gaps.items():
            if gap > 0 and can_buy[stock]:
                deal(due, stock, gap * min(1, cash / needed))
        last = np.where(market.mask[day], close[day], last)
        values.append(
            sum(t["cash"] + sum(u * last[s] for s, u in t["units"].items()) for t in tranches)
        )
    return values


@given(seeds, st.integers(1, 10), st.integers(1, 5))
def test_tranches_agree_with_a_plain_loop(seed, top, hold):
    market, scores = rough_market(seed, days=20)  # Too few for a write-off, which the loop lacks.
    result = run(table_of(market, scores), market, top=top, hold=hold, cost=0.01)
    assert_allclose(result.account["value"], tranches_by_hand(market, scores, top, hold, 0.005))
