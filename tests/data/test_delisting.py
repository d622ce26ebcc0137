from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyg_stock.data import Market, Records, delistings, forward_returns

DAYS = 100
DATES = pd.bdate_range("2020-01-01", periods=DAYS)
FALLING, STEADY = np.linspace(10, 2, 41), np.full(41, 10.0)


def market_of(*closes, **fields):
    close = np.full((DAYS, len(closes)), np.nan, dtype=np.float32)
    for column, values in enumerate(closes):
        close[: len(values), column] = values
    return Market(DATES, pd.Index([f"S{n}" for n in range(len(closes))]), close, **fields)


def resuming(before, day, price):
    return [*before, *[np.nan] * (day - len(before)), *[price] * (DAYS - day)]


def test_a_failure_is_told_from_a_takeover_and_both_are_settled_when_the_data_ends():
    flagged = np.zeros((DAYS, 4), dtype=bool)
    flagged[30:41, 2] = True
    gone = delistings(market_of(FALLING, STEADY, STEADY, np.ones(DAYS - 5), st=flagged))
    assert gone.stock.tolist() == [0, 1, 2]
    assert gone.kind.tolist() == ["failure", "takeover", "failure"]
    assert gone.payout.tolist() == [0.45, 1, 0.45]
    assert (gone.last[0], gone.day[0], gone.resumes[0]) == (40, DAYS - 1, DAYS)


def test_with_weekly_bars_a_month_of_silence_is_enough_too():
    market = market_of(np.ones(DAYS - 4), np.ones(DAYS - 3))
    weekly = replace(market, dates=pd.date_range("2020-01-03", periods=DAYS, freq="W-FRI"))
    assert delistings(weekly).stock.tolist() == [0]


def test_a_split_is_no_fall():
    factor = np.where(np.arange(DAYS) < 20, 1, 4).astype(np.float32)[:, None]
    market = market_of([*[40] * 20, *[10] * 21], adj_factor=factor)
    assert delistings(market).kind.tolist() == ["takeover"]


@pytest.mark.parametrize("recovery", [None, 0, 1])
def test_a_stated_return_stands_in_every_case(recovery):
    stated = Records.of(DATES.to_numpy()[[41, 10]], [0, 1], [-0.9, -0.5])
    gone = delistings(market_of(FALLING, STEADY, delisting_returns=stated), recovery)
    assert (gone.kind[0], gone.day[0], gone.payout[0]) == ("stated", 41, pytest.approx(0.1))
    assert gone.payout[1] == (1 if recovery is None else recovery)  # It went on trading.


def test_labels_pay_what_the_ledger_is_paid():
    market = market_of(FALLING, STEADY)
    for recovery, payouts in ((None, [0.45, 1]), (0, [0, 0])):
        (returns,) = forward_returns(market, [5], recovery=recovery)
        np.testing.assert_allclose(returns[39], np.array(payouts) - 1, atol=1e-6)
        assert np.isnan(returns[40:]).all()


def test_a_long_suspension_that_resumes_is_no_delisting():
    market = market_of(resuming(FALLING, 90, 3.0))
    assert not len(delistings(market))
    assert next(forward_returns(market, [5]))[39, 0] == 0
    assert delistings(market, wait=30).resumes.tolist() == [90]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.integers(10, DAYS - 1))
def test_nothing_after_a_cut_changes_the_labels_that_end_by_it(seed, cut):
    rng = np.random.default_rng(seed)
    close = np.exp(rng.normal(-0.03, 0.05, (DAYS, 12)).cumsum(axis=0))
    for stock, (start, length) in enumerate(rng.integers(1, DAYS, (12, 2))):
        close[start : start + length, stock] = np.nan
    stated = Records.of(DATES.to_numpy()[rng.integers(DAYS, size=4)], range(4), [-0.5] * 4)
    market = replace(market_of(*close.T), delisting_returns=stated)
    past = market.until(DATES[cut])
    (whole,), (then,) = forward_returns(market, [3], known_by=[cut]), forward_returns(past, [3])
    np.testing.assert_array_equal(whole[: cut - 3], then[: cut - 3])

    def settled(gone):
        return [
            (s, d, p) for s, d, p in zip(gone.stock, gone.day, gone.payout, strict=True) if d < cut
        ]

    assert settled(delistings(market, wait=25)) == settled(delistings(past, wait=25))
