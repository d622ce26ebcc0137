"""Traded value is in money, and holds no later split."""

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import read_market
from pyg_stock.errors import UserError
from tests.data.walks import long, steps, walk

TRUE = walk()
FACTOR = steps(TRUE, (30, 0, 2), (40, 1, 3), (20, 2, 1.0137)).cumprod()
QUOTED = TRUE / FACTOR
VOLUME = (1e5 * walk(seed=1) * FACTOR).round()
MONEY = QUOTED * VOLUME
FORWARD = FACTOR / FACTOR.iloc[-1]
SPLITS = FORWARD.assign(C=1.0)


def bars(close, **others):
    return long(close, high=close * 1.01, low=close * 0.99, **others)


@pytest.mark.parametrize(
    ("frame", "unit"),
    [
        (bars(QUOTED, volume=VOLUME, amount=MONEY), 1),
        (bars(QUOTED, volume=VOLUME / 100, amount=MONEY), 100),
        (bars(QUOTED, volume=VOLUME / 100, amount=MONEY / 1000), 100),
        (bars(QUOTED, volume=VOLUME / 1000, amount=MONEY), 1000),
        (bars(QUOTED, volume=VOLUME, turnover=MONEY / 1e5), 1),
        (bars(QUOTED, Capacity=VOLUME, Turnover=MONEY), 1),
        (bars(QUOTED, volume=VOLUME, turnover=VOLUME / 4e8), 1),
        (bars(QUOTED * FORWARD, volume=VOLUME, amount=MONEY), 1),
        (
            bars(QUOTED * 0.4, vol=VOLUME / 100, amount=MONEY / 1000).rename(
                columns={"symbol": "ts_code"}
            ),
            100,
        ),
        (bars(TRUE, volume=VOLUME / FACTOR, money=MONEY, factor=FACTOR), 1),
        (bars(TRUE, volume=VOLUME / FACTOR, **{"$factor": FACTOR}), 1),
        (bars(TRUE, volume=VOLUME, **{"$factor": FACTOR}), 1),
        (bars(QUOTED, adjusted_close=QUOTED * FORWARD, volume=VOLUME / SPLITS), 1),
        (bars(QUOTED, adjusted_close=QUOTED * FORWARD, volume=VOLUME), 1),
    ],
)
def test_traded_value_is_the_money_that_changed_hands(frame, unit):
    market = read_market(frame)
    np.testing.assert_allclose(market.traded_value, MONEY, rtol=1e-4)
    assert market.volume_unit == unit


@pytest.mark.parametrize("floats", [False, True])
@pytest.mark.parametrize(
    ("suffix", "volume", "unit"), [(".SH", 1e4, 100), (".SH", 1e6, 1), (".KS", 1e4, 1)]
)
def test_a_shares_volumes_that_are_too_small_count_lots(suffix, volume, unit, floats):
    close = walk(5, [f"{600000 + k}{suffix}" for k in range(40)])
    shares = {"float_shares": close * 0 + 1e8} if floats else {}
    assert read_market(long(close, volume=close * 0 + volume, **shares)).volume_unit == unit


def test_the_user_may_state_the_unit():
    frame = long(TRUE, volume=VOLUME)
    for source in (frame, read_market(frame)):
        value = read_market(source, volume_unit=100).traded_value
        np.testing.assert_allclose(value, 100 * TRUE * VOLUME, rtol=1e-6)
    with pytest.raises(UserError, match="cannot be 0"):
        read_market(frame, volume_unit=0)


def test_real_amounts_are_in_yuan(real_data):
    path = real_data / "vendor" / "tushare_000001.SZ.csv"
    market = read_market(path)
    np.testing.assert_allclose(market.amount[:, 0], 1000 * pd.read_csv(path)["amount"], rtol=1e-6)
    assert market.volume_unit == 100
