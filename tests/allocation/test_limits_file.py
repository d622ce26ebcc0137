import datetime

import pytest

from pyg_stock import DataWarning, UserError
from pyg_stock.allocation import StockList, read_limits

TOML = """
tracking_error = 0.03
max_weight = 0.05
industry_band = [-0.01, 0.02]
hard = ["max_weight"]
no_buy = "banned.csv"
no_sell = ["A"]

[factors]
size = 0.3

[[exit]]
symbols = ["B", "C"]
start = 2021-03-01
"""


def test_a_file_and_options_make_one_set_of_limits(tmp_path):
    (tmp_path / "limits.toml").write_text(TOML, "utf-8-sig")
    (tmp_path / "banned.csv").write_text("Ticker;From;To\n000001;2021-01-04;\n000002;;2021-02-01\n")
    limits = read_limits(
        tmp_path / "limits.toml", max_weight=0.04, hard=["turnover"], no_sell=["D"]
    )
    assert (limits.tracking_error, limits.max_weight) == (0.03, 0.04)
    assert limits.industry_band == (-0.01, 0.02) and limits.factors == {"size": (-0.3, 0.3)}
    assert limits.hard == ("max_weight", "turnover")
    assert limits.no_sell == (StockList(symbols=["A"]), StockList(symbols=["D"]))
    assert limits.exit == (StockList(symbols=["B", "C"], start=datetime.date(2021, 3, 1)),)
    assert limits.no_buy == (
        StockList(symbols=["000001"], start="2021-01-04"),
        StockList(symbols=["000002"], end="2021-02-01"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_wieght = 0.05", "no limit or key max_wieght. Did you mean max_weight"),
        ("max_weight = 5", "max_weight cannot be 5: .* write 5% as 0.05"),
        ("max_weight = 5%", "not valid TOML"),
        ("max_weight = true", "max_weight cannot be True"),
        ("tracking_error = nan", "tracking_error cannot be nan"),
        ("active_weight = [0.02, 0.01]", "lower one first"),
        ("active_weight = -0.01", "a number of at least 0"),
        ("min_trade = 0.001", "amount of money"),
        ('hard = ["turnovr"]', "Did you mean turnover"),
        ('hard = "turnover"', "list in square brackets"),
        ('book = "long"', "book cannot be 'long'"),
        ("no_buy = [600000]", "Put it in quotes"),
        ("[[exit]]\nstart = 2021-01-01", "has no symbols"),
        ('[[exit]]\nsymbols = ["A"]\nturnover = 0.1', "Move it above"),
        ('[[exit]]\nsymbols = ["A"]\nstart = 2021-02-01\nend = 2021-01-01', "before its start"),
    ],
)
def test_a_mistake_names_the_file_the_value_and_the_fix(tmp_path, text, message):
    (tmp_path / "limits.toml").write_text(text)
    with pytest.raises(UserError, match=f"limits.toml.*{message}"):
        read_limits(tmp_path / "limits.toml")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match="Cannot read .*none.toml"):
        read_limits(tmp_path / "none.toml")


def test_a_list_may_be_empty_but_not_ambiguous(tmp_path):
    (tmp_path / "list.csv").write_text("symbol,start,end\n")
    with pytest.warns(DataWarning, match="taken to be empty"):
        assert read_limits(exit=tmp_path / "list.csv").exit == ()
    (tmp_path / "list.csv").write_text("symbol,start\nA,01/02/2021\n")
    with pytest.raises(UserError, match="write dates as 2021-06-30") as error:
        read_limits(exit=tmp_path / "list.csv")
    assert "--" not in str(error.value)
