"""Industries, index members, exposures and scores."""

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import Form, market_caveats, read_market, read_scores, read_table
from pyg_stock.data.reading.forms import WEIGHTS
from pyg_stock.errors import UserError

DATES = pd.bdate_range("2024-01-10", periods=6)
PRICES = pd.DataFrame({"SH600519": 10.0, "SZ000858": 20.0}, index=DATES)


def members(groups, name):
    return groups.members(name, DATES, 2).T.astype(int).tolist()


def test_industries_in_another_spelling(write):
    text = (
        "行业分类\n证券代码;行业;纳入日期;剔除日期\n600519.SH;白酒;01.01.2020;14.01.2024\n"
        "600519.SH;食品;15.01.2024;31.12.9999\n858;白酒;;\n000001.SZ;银行;;\n"
    )
    groups = read_market(PRICES, industries=write(text, "sw.csv", "gbk")).industries
    assert groups.names == ("白酒", "食品")
    assert members(groups, "白酒") == [[1, 1, 1, 0, 0, 0], [1] * 6]
    assert members(groups, "食品") == [[0, 0, 0, 1, 1, 1], [0] * 6]


def test_the_finer_classification_is_used_unless_another_is_named():
    table = pd.DataFrame({"Ticker": ["600519"], "Sector": "Staples", "Industry": "n/a"})
    market = read_market(PRICES, industries=table)
    assert market.industries.names == ("n/a",)
    assert any("undated" in caveat for caveat in market_caveats(market))
    coarse = read_market(PRICES, industries=table, columns={"industry": "sector"})
    assert coarse.industries.names == ("Staples",)


def test_a_market_passes_through_and_can_be_given_tables():
    market = read_market(PRICES)
    assert read_market(market) is market
    table = pd.DataFrame({"symbol": ["SH600519"], "theme": ["Drink"]})
    assert read_market(market, industries=table).industries.names == ("Drink",)


def test_spellings_of_a_group_are_one_group(write):
    path = write("symbol,industry\n600519,Santé\n858,SANTÉ\n")
    assert read_market(PRICES, industries=path).industries.names == ("Santé",)


def test_dated_lists_of_members_become_spans(write):
    text = (
        "index_code,con_code,trade_date,weight\nCSI,600519.SH,20240111,50\n"
        "CSI,000858.SZ,20240111,50\nCSI,000858.SZ,20240115,100\n"
    )
    groups = read_market(PRICES, index_membership=write(text)).indices
    assert members(groups, "CSI") == [[0, 1, 1, 0, 0, 0], [0, 1, 1, 1, 1, 1]]
    assert len(groups.stock) == 2


def test_a_bare_list_of_members_is_named_after_its_file(write):
    market = read_market(PRICES, index_membership=write("symbol\n858\n", "Mine.csv"))
    assert members(market.indices, "Mine") == [[0] * 6, [1] * 6]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("symbol,industry\nAAPL,Tech\n", "none of its symbols, such as 'AAPL'.*'SH600519'"),
        ("symbol,industry,start\n600519,A,soon\n", "row 2: start is 'soon'"),
        ("symbol,industry,start,end\n600519,A,2024-02-01,2024-01-01\n", "before the start"),
        ("symbol,industry\n600519,\n", "holds no industries"),
        ("symbol,a,b\n600519,A,B\n", "--column industry=NAME"),
        ("symbol,industry\n600519,Food, drink\n858,Drink\n1,Banks\n", "row 2 is cut off or has"),
    ],
)
def test_bad_industries_are_refused(text, cause, write):
    with pytest.raises(UserError, match=cause):
        read_market(PRICES, industries=write(text))


def test_exposures_are_carried_forward_and_never_back(write):
    text = (
        "Date;Code;size;value\n2023-12-31;600519.SH;1,5;-1\n2024-01-13;600519.SH;9;-2\n"
        "2024-01-14;600519.SH;2,5;\n2024-01-16;000858.SZ;7;0\n2024-02-01;000858.SZ;8;0\n"
    )
    exposures = read_market(PRICES, exposures=write(text)).exposures
    np.testing.assert_array_equal(
        exposures["size"].T, [[1.5] * 3 + [2.5] * 3, [np.nan] * 4 + [7] * 2]
    )
    assert exposures["value"][:, 0].tolist() == [-1] * 3 + [-2] * 3


SCORES = pd.DataFrame(
    {"date": DATES[[0, 0, 1]], "symbol": ["000858", "=A", "NAN"], "score": [0.25, -1e-9, 3.0]}
)
QLIB = SCORES.set_index(["date", "symbol"]).rename_axis(["datetime", "instrument"])


def assert_scores(source, **options):
    assert read_scores(source, **options).to_dict("list") == SCORES.to_dict("list")


def test_scores_in_many_forms(write):
    assert_scores(QLIB)
    assert_scores(QLIB["score"].rename(None).rename_axis([None, None]))
    assert_scores(QLIB.rename(columns={"score": "anything"}).iloc[::-1])
    assert_scores(write(QLIB.to_csv(sep=";", decimal=",")))
    assert_scores(write(SCORES.replace("=A", "'=A").to_csv()))
    assert_scores(
        SCORES.pivot(index="date", columns="symbol", values="score").rename(columns={"=A": "'=A"}),
        columns={"score": "*"},
    )
    assert_scores(write(SCORES.to_parquet(), "run/scores.parquet").parent)


def test_every_numeric_column_of_scores_is_kept():
    frame = SCORES.assign(Score_5=1.0, prob_up=0.5, name="x").rename(columns={"score": "score_1"})
    assert list(read_scores(frame)) == ["date", "symbol", "score_1", "score_5", "prob_up"]
    frame = SCORES.rename(columns={"score": "Pred"}).assign(label=1.0)
    assert list(read_scores(frame)) == ["date", "symbol", "score", "label"]
    assert list(read_scores(frame, columns={"score": "label"})["score"]) == [1, 1, 1]


def test_a_pickle_is_loaded_only_when_allowed(tmp_path):
    QLIB.to_pickle(tmp_path / "pred.pkl")
    with pytest.raises(UserError, match="--allow-pickle"):
        read_scores(tmp_path / "pred.pkl")
    assert_scores(tmp_path / "pred.pkl", allow_pickle=True)


def test_bad_scores_are_refused():
    with pytest.raises(UserError, match=r"000858 on 2024-01-10: score 0\.25, but score 9 in row 4"):
        read_scores(pd.concat([SCORES, SCORES.assign(score=9.0)]))
    with pytest.raises(UserError, match="'high', which is not a number"):
        read_scores(SCORES.assign(score="high"))
    with pytest.raises(UserError, match="'high', which is not a number"):
        read_scores(SCORES.assign(score_5="high"))
    with pytest.raises(UserError, match="no symbol column"):
        read_scores(SCORES.drop(columns="symbol"))


def test_a_dated_classification_ends_when_the_next_begins(write):
    text = "代码,计入日期,行业代码\n600519,20010508,11\n600519,20240115,22\n858,20050104,11\n"
    groups = read_market(PRICES, industries=write(text)).industries
    assert members(groups, "11") == [[1, 1, 1, 0, 0, 0], [1] * 6]
    assert members(groups, "22") == [[0, 0, 0, 1, 1, 1], [0] * 6]


@pytest.mark.parametrize("cell", ["{},{}", "{}; {}", "['{}', '{}']"])
def test_a_cell_may_list_the_members(write, cell):
    text = f'date,tickers\n2024-01-11,"{cell.format("600519", "000858")}"\n2024-01-16,000858\n'
    groups = read_market(PRICES, index_membership=write(text, "Mine.csv")).indices
    assert members(groups, "Mine") == [[0, 1, 1, 1, 0, 0], [0, 1, 1, 1, 1, 1]]


@pytest.mark.parametrize("padding", ["", ",,"])
def test_a_quoted_notice_below_a_table_is_no_stray_quote(write, padding):
    text = 'Ticker,Name,Sector\n600519,M,Drink\n\n"First line.\nFees, taxes, risks, more."'
    assert read_market(PRICES, industries=write(f"{text}{padding}\n")).industries.names == (
        "Drink",
    )


@pytest.mark.parametrize("name", ["rank", "Pred Rank", "排名"])
def test_a_lone_rank_needs_its_direction(name):
    ranks = SCORES.drop(columns="score").assign(**{name: [2, 1, 1]})
    with pytest.raises(UserError, match=f"--column rank={name} if 1 is best"):
        read_scores(ranks)
    assert read_scores(ranks, columns={"rank": name})["score"].tolist() == [-2, -1, -1]
    assert read_scores(ranks, columns={"score": name})["score"].tolist() == [2, 1, 1]
    assert read_scores(ranks.assign(mine=7.0))["score"].tolist() == [7, 7, 7]


@pytest.mark.parametrize("name", ["label", "LABEL0", "y", "fwd_ret_5d"])
def test_a_lone_outcome_is_no_forecast(name):
    with pytest.raises(UserError, match="names the outcome"):
        read_scores(SCORES.rename(columns={"score": name}))
    with pytest.raises(UserError, match="names the outcome"):
        read_scores(QLIB["score"].rename(name))


def test_infinite_scores_and_the_in_sample_mark_are_kept(write):
    frame = SCORES.assign(score=[np.inf, -1e39, -np.inf], in_sample=[True, False, None])
    for source in (frame, write(frame.to_csv(sep=";", decimal=","))):
        scores = read_scores(source)
        assert scores["score"].tolist() == [np.inf, -1e39, -np.inf]
        assert scores["in_sample"].tolist() == [True, False, False]
    assert scores.attrs["path"] == str(source)


def test_weights_as_users_save_them(write):
    expected = {"date": [DATES[0]] * 2, "symbol": ["AA", "BB"], "weight": [0.25, 0.75]}
    for text, name in (
        ("My book\nTicker;Date;Weight (%)\nBB;2024-01-10;75,0\nAA;2024-01-10;25,0\n", "w.csv"),
        ("date,symbol,w\n2024-01-10,AA,25%\n2024-01-10,BB,75%\n", "w.csv"),
        ("date,AA,BB\n2024-01-10,0.25,0.75\n", "w.csv"),
        ("symbol,weight\nAA,0.25\nBB,0.75\nTotal,1\n", "book_2024-01-10.csv"),
    ):
        assert read_table(write(text, name), WEIGHTS).to_dict("list") == expected


def test_a_table_may_have_other_keys_or_no_date():
    form = Form("links", {"a": "left", "b": "right"}, {}, {"value": "value"}, needs=("a", "b"))
    rows = pd.DataFrame({"Left": ["y", "x", "x"], "Right": "z", "Value": [2.0, 1.0, 1.0]})
    assert read_table(rows, form).to_numpy().tolist() == [["x", "z", 1], ["y", "z", 2]]
    assert len(read_table(rows, form, unique=False)) == 3
    with pytest.raises(UserError, match="conflict"):
        read_table(rows.assign(Value=[1, 2, 3]), form)


@pytest.mark.parametrize(
    ("header", "name", "encoding"),
    [("symbol,industry", "平安银行", "gbk"), ("證券代號,產業別", "半導體", "cp950")],
)
def test_gbk_is_told_from_big5(write, header, name, encoding):
    path = write(f"{header}\n600519,{name}\n", encoding=encoding)
    columns = dict(zip(("symbol", "industry"), header.split(","), strict=True))
    assert read_market(PRICES, industries=path, columns=columns).industries.names == (name,)
