"""ST spells, shares, index weights, relations and features."""

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import Pairs, inspect_data, read_market
from pyg_stock.errors import UserError
from pyg_stock.outputs import OutputFolder

nan = np.nan
DATES = pd.bdate_range("2024-01-10", periods=6)
PRICES = pd.DataFrame({"SH600519": 10.0, "SZ000858": 20.0, "SZ300750": 40.0}, index=DATES)
YEARS = pd.DataFrame({"AA": 10.0, "BB": 20.0}, index=pd.bdate_range("2020-01-01", "2022-12-31"))


def spans(relation, symbols=PRICES.columns):
    frame = (
        relation.to_frame(symbols)
        if isinstance(relation, Pairs)
        else relation.to_frame("group", symbols)
    )
    return frame.to_csv(index=False, header=False, date_format="%d").split()


@pytest.mark.parametrize(
    "text",
    [
        "symbol,start,end\n000858.SZ,2024-01-11,2024-01-14\n600519,2024-01-15,\n",
        "ts_code,trade_date\n000858.SZ,20240111\n000858.SZ,20240112\n600519.SH,20240115\n",
        "code,name,start_date\n858,A,20200101\n858,*ST A,20240111\n858,A,20240115\n"
        "600519,ST B,20240115\n300750,C,20200101\n",
        "date;code;isST\n2024-01-11;sz.000858;1\n2024-01-15;sz.000858;0\n2024-01-15;sh.600519;1\n",
    ],
)
def test_st_as_spans_daily_lists_or_flags(write, text):
    st = read_market(PRICES, st=write(text)).st
    assert st.T.astype(int).tolist() == [[0, 0, 0, 1, 1, 1], [0, 1, 1, 0, 0, 0], [0] * 6]


@pytest.mark.parametrize("rows", ["", "600001.SH,2024-01-11\n"])
def test_an_st_table_may_name_none_of_the_stocks(write, rows):
    assert not read_market(PRICES, st=write(f"symbol,start\n{rows}")).st.any()


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        ("float_shares", 1e6, 2e6),
        ("float_share", 100, 200),
        ("流通股本(万股)", 100, 200),
        ("mcap", 1e7, 2e7),
    ],
)
def test_shares_hold_until_the_next_in_any_unit(column, first, second):
    table = pd.DataFrame({"date": ["2024-01-11", "2024-01-13"], "symbol": "600519"})
    market = read_market(PRICES, shares=table.assign(**{column: [first, second]}))
    np.testing.assert_array_equal(market.market_value[:, 0], [nan, 1e7, 1e7, 2e7, 2e7, 2e7])


def test_index_weights_in_tushares_layout_give_fractions_and_members(write):
    text = (
        "index_code,con_code,trade_date,weight\n399300.SZ,600519.SH,20240111,60\n"
        "399300.SZ,000858.SZ,20240111,39\n399300.SZ,600001.SH,20240111,1\n"
        "399300.SZ,300750.SZ,20240114,100\n"
    )
    market = read_market(PRICES, index_weights=write(text))
    assert market.index_weights[market.index_name("CSI 300")].value.tolist() == [0.6, 0.39, 1]
    assert market.universe("csi300").sum(axis=1).tolist() == [0, 2, 2, 1, 1, 1]
    members = pd.DataFrame({"symbol": ["600519"], "index": "CSI300"})
    both = read_market(PRICES, index_weights=write(text), index_membership=members)
    assert list(both.index_weights) == ["CSI300"]


def test_a_folder_of_relations(write, tmp_path):
    write(PRICES.to_csv())
    write(
        "date,symbol,concept\n2024-01-11,600519,A;B\n2024-01-11,858,A\n2024-01-11,300750,B\n"
        "2024-01-12,858,C\n2024-01-16,600519,A\n2024-01-16,858,C\n",
        "relations/concepts.csv",
    )
    write("supplier,customer,weight\n600519,858,0.5\n858,858,1\n858,1,1\n", "relations/trade/a.csv")
    relations = read_market(tmp_path).relations
    # The one stock of the 12th is an update; the list of the 16th is complete, and ends the others.
    expected = "SH600519,A,11, SH600519,B,11,15 SZ000858,A,11,11 SZ000858,C,12, SZ300750,B,11,15"
    assert spans(relations["concepts"]) == expected.split()
    assert spans(relations["trade"]) == ["SH600519,SZ000858,,,0.5"]
    assert list(read_market(PRICES, relations=tmp_path / "relations").relations) == list(relations)


def test_a_new_weight_begins_a_new_span():
    table = pd.DataFrame({"date": DATES[:3], "symbol": "858", "fund": "F", "weight": [1, 1, 2]})
    relation = read_market(PRICES, relations={"funds": table}).relations["funds"]
    assert spans(relation) == ["SZ000858,F,10,11,1.0", "SZ000858,F,12,,2.0"]


@pytest.mark.parametrize(
    ("table", "text", "cause"),
    [
        ("st", "symbol,name\n600519,ST A\n", "has no dates"),
        ("st", "symbol,start\nAAPL,2024-01-10\n", "none of its symbols"),
        ("st", "date,symbol,st\n2024-01-10,858,maybe\n", "row 2: st is 'maybe'"),
        ("shares", "date,symbol,x,y\n2024-01-10,858,1,2\n", "--column float_shares=NAME"),
        ("index_weights", "date,symbol,weight\n2024-01-10,858,-1\n", "cannot be negative"),
        ("relations", "symbol,x\n858,A\n", "--column group=NAME or --column other=NAME"),
        ("relations", "symbol,group,weight\n858,A,\n858,B,1\n", "row 2: its weight is empty"),
        ("relations", "symbol,group,weight\n858,A,2\n858,A,1\n", "conflict for SZ000858"),
        ("features", "ts_code,end_date,roe\n858,20231231,1\n", "day of publication"),
        ("features", "date,symbol,note\n2024-01-10,858,hi\n", "holds no features"),
    ],
)
def test_bad_tables_are_refused(write, table, text, cause):
    with pytest.raises(UserError, match=cause):
        read_market(PRICES, **{table: write(text)})


def test_daily_features_keep_their_gaps_and_may_be_of_the_whole_market(write, tmp_path):
    write(PRICES.to_csv())
    daily = pd.DataFrame({"date": DATES, "symbol": "858", "pe": [1, 2, nan, 0, 5, 6]})
    write(daily.to_csv(), "features/stocks.csv")
    write(daily.drop(columns="symbol").rename(columns={"pe": "vix"}).to_csv(), "features/macro.csv")
    market = read_market(tmp_path)
    np.testing.assert_array_equal(market.features["pe"][:, 1], daily["pe"])
    np.testing.assert_array_equal(market.market_features["vix"], daily["pe"])
    assert np.isnan(market.features["pe"][:, 0]).all()
    assert any("pe covers 27.8%" in note for note in market.notes)


REPORTS = pd.DataFrame(
    {
        "ts_code": "AA",
        "ann_date": [20191030, 20200425, 20200425, 20200828, 20201030, 20201130],
        "end_date": [20190930, 20191231, 20200331, 20200630, 20200930, 20200630],
        "roe": [1, 2, 3, 4, 5, 6],
    }
)


def test_a_quarterly_figure_holds_from_its_publication_for_a_stated_time():
    market = read_market(YEARS, features=REPORTS)
    assert list(market.features) == ["roe"]
    roe = pd.Series(market.features["roe"][:, 0], market.dates)
    days = ["2020-01-01", "2020-04-24", "2020-04-27", "2020-12-01", "2021-05-18", "2021-05-19"]
    np.testing.assert_array_equal(roe[days], [1, 1, 3, 5, 5, nan])
    assert any("roe, for at most 200 days" in note for note in market.notes)
    brief = read_market(YEARS, features=REPORTS, feature_days=1).features["roe"]
    assert brief[~np.isnan(brief)].tolist() == [3, 3, 4, 5]


def test_a_column_joined_on_its_publication_dates_is_held_too_and_never_looks_ahead():
    prices = YEARS.rename_axis(index="date", columns="symbol").stack().to_frame("close")
    prices["eps"] = np.where(np.arange(len(prices)) // 2 % 63 == 5, np.arange(len(prices)), nan)
    eps = read_market(prices, feature="eps").features["eps"]
    assert np.isnan(eps[:5]).all()
    assert not np.isnan(eps[5:]).any()
    for days in (7, 70, 200):
        past = read_market(prices[: 2 * days], feature="eps")
        np.testing.assert_array_equal(past.features["eps"], eps[:days])


def test_results_and_a_stock_called_st_in_a_folder_of_stocks(write, tmp_path):
    for symbol in ("AA", "ST"):
        write(PRICES.iloc[:, 0].rename("close").to_csv(), f"{symbol}.csv")
    for folder in (tmp_path, tmp_path / "out"):
        with OutputFolder(folder, "backtest", ["daily.csv", "exposures.csv"]) as out:
            for name in ("daily.csv", "exposures.csv"):
                (out.stage / name).write_text("date,symbol,price\n2024-01-10,XX,1\n")
            out.publish()
    assert read_market(tmp_path).symbols.tolist() == ["AA", "ST"]
    assert inspect_data(tmp_path).usable
