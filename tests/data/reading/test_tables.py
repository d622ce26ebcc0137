"""Industries, index members, exposures and scores."""

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import market_caveats, read_market, read_scores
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
    with pytest.raises(UserError, match="no symbol column"):
        read_scores(SCORES.drop(columns="symbol"))
