"""Which symbols are stocks, which are Chinese, and what their other columns say of them."""

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import read_market
from pyg_stock.errors import UserError
from tests.data.walks import long, walk


@pytest.mark.parametrize(
    ("stocks", "others"),
    [
        ("600000.SH,000001.SZ,000905.SZ", "000001.SH,sh000905,399001.SZ,510300.SH,159915.SZ"),
        ("600000,000905,300750", "399006,510300"),
        ("KO,BRK-B,IDX,DIA.MC,INDEX", "^GSPC,SPX Index,US 10Y Yield,EURUSD=X,SPY"),
        ("510300.SH,159915.SZ,600000.SH", "000300.SH"),
        ("^GSPC,^N225", ""),
        ("500209,532540", ""),
    ],
)
def test_indices_and_funds_among_stocks_are_known(stocks, others):
    others = set(filter(None, others.split(",")))
    market = read_market(long(walk(5, [*stocks.split(","), *others])))
    assert market.non_stocks == others
    assert market.universe(None).sum() == 5 * len(stocks.split(","))


def test_the_file_or_the_user_may_say_what_a_symbol_is():
    frame = long(walk(5, ["A", "B", "GLD", "SPY"]))
    frame["quoteType"] = np.where(frame["symbol"] == "GLD", "ETF", "EQUITY")
    assert read_market(frame).non_stocks == {"GLD", "SPY"}
    assert read_market(frame, stock="g*").non_stocks == {"SPY"}
    industries = pd.DataFrame({"symbol": ["A", "SPY"], "industry": "Eyewear"})
    assert read_market(frame, industries=industries).non_stocks == {"GLD"}
    with pytest.raises(UserError, match="Did you mean GLD"):
        read_market(frame, stock="GLDD")


@pytest.mark.parametrize(
    ("symbols", "scale", "chinese"),
    [
        (["600519", "000858", "300750"], 1, True),
        (["005930", "000660", "035420"], 1, False),
        (["000660", "000270"], 1000, False),
        (["500209", "532540"], 1, False),
    ],
)
def test_bare_codes_are_chinese_only_on_evidence(symbols, scale, chinese):
    market = read_market(long((walk(5, symbols) * scale).round(2 if scale == 1 else -1)))
    assert market.chinese == set(symbols if chinese else ())


def test_an_st_flag_and_a_market_value_reach_the_market():
    close = walk(5)
    flag, value = close * 0, close * 300
    flag.iloc[1:4, 0], close.iloc[2, 0] = 1, np.nan
    market = read_market(long(close, isST=flag, total_mv=2 * value, circ_mv=value))
    assert market.st[:, 0].tolist() == [False, True, True, True, False]
    assert not market.st[:, 1:].any()
    np.testing.assert_allclose(market.market_value[:, 1], 1e4 * value["B"], rtol=1e-6)
    assert not market.features
