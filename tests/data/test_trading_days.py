"""Which dates are trading days."""

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import market_caveats, read_market
from pyg_stock.errors import DataWarning
from tests.data.walks import findings, long, walk

OPEN = pd.bdate_range("2024-01-01", periods=60).delete([20, 41])


@pytest.mark.parametrize("volume", [None, "zero", "copied"])
def test_filled_weekends_and_holidays_are_no_trading_days(volume):
    close = walk(dates=OPEN)
    traded = {"volume": (100 * close).round()} if volume else {}
    filled = {
        name: table.asfreq("D", fill_value=0) if volume == "zero" else table.asfreq("D", "ffill")
        for name, table in traded.items()
    }
    market = read_market(long(close.asfreq("D", "ffill"), **filled))
    assert market.fingerprint() == read_market(long(close, **traded)).fingerprint()
    assert market.periods_per_year == 252


def test_a_market_that_trades_at_weekends_keeps_them():
    close = walk(dates=pd.date_range("2024-01-01", periods=60)).assign(PEG=1.0)
    assert read_market(long(close)).mask.sum() == close.size


def test_flat_prices_on_weekdays_are_kept():
    assert read_market(long(walk(symbols=list("ABCDEFGH")) * 0 + 5)).shape == (60, 8)


@pytest.mark.parametrize(
    ("larger", "smaller", "suffix"), [(4, 1, ""), (16, 4, ""), (95, 5, ""), (99, 1, ".T")]
)
def test_two_holiday_calendars_lose_no_bars(larger, smaller, suffix):
    close = walk(
        symbols=[f"S{k}" for k in range(larger)] + [f"X{k}{suffix}" for k in range(smaller)]
    )
    close.iloc[[10, 30, 31], :larger] = np.nan
    close.iloc[[15, 40], larger:] = np.nan
    assert read_market(long(close)).mask.sum() == close.count().sum()
    assert "partial_days" in findings(long(close))


def test_a_currency_makes_no_trading_day():
    close = walk(dates=pd.date_range("2024-01-01", periods=60), symbols=["A", "B", "BTC-USD"])
    close.loc[close.index.day_of_week >= 5, ["A", "B"]] = np.nan
    assert read_market(long(close)).dates.day_of_week.max() == 4


def test_a_missing_month_is_reported():
    frame = long(walk().drop(pd.bdate_range("2024-02-01", "2024-02-29")))
    assert "between 2024-01-31 and 2024-03-01" in str(findings(frame)["missing_days"])
    with pytest.warns(DataWarning, match="between 2024-01-31 and 2024-03-01") as warned:
        market = read_market(frame)
    assert str(warned[0].message) in market_caveats(market)
