import pandas as pd
import pytest

from pyg_stock.data.calendar import holes, periods_per_year


@pytest.mark.parametrize("length", [8, 30, 300])
@pytest.mark.parametrize(
    ("frequency", "periods"),
    [("B", 252), ("D", 365), ("W-FRI", 52), ("2W", 26), ("BME", 12), ("MS", 12), ("QE", 4)],
)
def test_periods_a_year_come_from_the_dates(frequency, periods, length):
    dates = pd.date_range("1950-01-04", periods=length, freq=frequency)
    assert periods_per_year(dates) == periods
    assert not holes(dates).any()


def test_holidays_stray_weekends_and_other_weeks_change_nothing():
    days = pd.bdate_range("2020-01-01", "2020-12-31")
    festival = days[(days < "2020-01-24") | (days > "2020-02-02")]
    assert not holes(festival).any()
    assert periods_per_year(festival.union(pd.to_datetime(["2020-05-09"]))) == 252
    assert periods_per_year(days - pd.Timedelta(days=1)) == 252


def test_a_missing_month_is_a_hole():
    days = pd.bdate_range("2020-01-01", "2020-06-30")
    days = days[days.month != 3]
    assert days[holes(days)].tolist() == [pd.Timestamp("2020-04-01")]
    assert periods_per_year(days) == 252
