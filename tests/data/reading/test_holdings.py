import pandas as pd
import pytest

from pyg_stock import UserError
from pyg_stock.data.reading.holdings import is_cash, read_holdings


def read(tmp_path, text, encoding="utf-8", name="holdings.csv", **options):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_holdings(tmp_path / name, **options)


def rows(table, *more):
    stocks = table[[not is_cash(symbol) for symbol in table["symbol"]]]
    return list(stocks[["symbol", "shares", *more]].itertuples(index=False, name=None))


def test_a_chinese_terminals_export(tmp_path):
    text = (
        "币种\t余额\t可用\t参考市值\t资产\n人民币\t5000.00\t5000.00\t99000.00\t104000.00\n\n"
        "证券代码\t证券名称\t股票余额\t可用余额\t成本价\t市价\t交易市场\n"
        '="000001"\t平安银行\t1200\t1000\t10.512\t11.03\t深圳Ａ股\n'
        '="600519"\t贵州茅台\t100\t100\t1500.1\t1688.00\t上海Ａ股\n'
        "700\t腾讯控股\t200\t200\t300.5\t290.20\t沪港通\n"
        "\t合计\t1500\t1300\t\t\t\n"
    )
    assert rows(read(tmp_path, text, "gbk", "table.xls"), "sellable", "last_price") == [
        ("000001.SZ", 1200, 1000, 11.03),
        ("600519.SH", 100, 100, 1688),
        ("00700.HK", 200, 200, 290.2),
    ]


def test_an_american_export_with_a_title_cash_and_a_total(tmp_path):
    text = (
        '"Positions for account Individual ...123 as of 04:15 PM ET, 2024/03/15"\n\n'
        '"Symbol","Description","Qty (Quantity)","Price","Mkt Val (Market Value)"\n'
        '"AAPL","APPLE INC","1,200","$172.62","$207,144.00"\n'
        '"BRK/B","BERKSHIRE","10.5","$408.13","$4,285.37"\n'
        '"TSLA","TESLA","-50","$163.57","-$8,178.50"\n'
        '"Cash & Cash Investments","--","--","--","$5,000.00"\n'
        '"Account Total","--","--","--","$208,250.87"\n'
    )
    table = read(tmp_path, text)
    assert rows(table) == [("AAPL", 1200), ("BRK/B", 10.5), ("TSLA", -50)]
    assert table["symbol"].iloc[-1] == "Cash & Cash Investments" and "last_price" not in table


def test_an_export_with_a_money_fund_and_a_disclaimer(tmp_path):
    text = (
        "Account Number,Symbol,Description,Quantity,Last Price,Type\n"
        "X1,SPAXX**,HELD IN MONEY MARKET,,,Cash,\n"
        "X1,NA,NANO LABS,300,$1.70,Cash,\n"
        "X1,NA,NANO LABS,20,$1.70,Margin,\n"
        "X1,Pending Activity,,,,,\n\n"
        '"The data in this spreadsheet is provided to you, solely for your use."\n\n'
        '"Date downloaded 03/15/2024 5:02 PM ET"'
    )
    assert rows(read(tmp_path, text)) == [("NA", 300), ("NA", 20)]


def test_tax_lots_below_their_position_are_not_counted_twice(tmp_path):
    text = (
        "DataDiscriminator,Symbol,Quantity,Side\nSummary,IBM,30,Long\nLot,IBM,10,Long\n"
        "Lot,IBM,20,Long\nSummary,F,40,Short\nLot,F,40,Short\n"
    )
    assert rows(read(tmp_path, text)) == [("IBM", 30), ("F", -40)]


@pytest.mark.parametrize(
    "text",
    [
        "symbol,shares\nA,1000\nB,2500\n",
        'symbol,shares\nA,"1,000"\nB,"2,500"\n,"3,500"\n',
        "Ticker;Stück;Kurs\nA;1.000;12,50\nB;2.500;3,10\nSumme;3.500;\n",
        "symbol,shares\nA,1000\nsymbol,shares\nB,2500\nTotal,3500",
        "代码,持仓数量(手)\nA,10\nB,25\n",
        "代码,持仓数量(万股)\nA,0.1\nB,0.25\n",
    ],
)
def test_spellings_of_one_account(tmp_path, text):
    assert rows(read(tmp_path, text)) == [("A", 1000), ("B", 2500)]


def test_tables_series_and_mappings_and_a_second_reading(tmp_path):
    first = read(tmp_path, "日期,代码,数量,可卖\n20240315,858,300,100\n20240315,1,50,\n")
    pd.testing.assert_frame_equal(read_holdings(first), first)
    assert first["date"].tolist() == [pd.Timestamp("2024-03-15")] * 2
    assert read_holdings(first).attrs == {"path": str(tmp_path / "holdings.csv")}
    shares = {"000858": 300, "000001": 50}
    for source in (shares, pd.Series(shares), first):
        assert rows(read_holdings(source)) == list(shares.items())


def test_a_header_alone_is_an_empty_account(tmp_path):
    empty = pd.DataFrame({"symbol": [], "shares": []})
    empty.to_excel(tmp_path / "new.xlsx", index=False)
    for source in (empty, {}, tmp_path / "new.xlsx"):
        assert read_holdings(source).empty
    assert read(tmp_path, "date,symbol,shares,sellable,exchange\n").empty


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("Error: your session has expired\n", "no rows|no symbol"),
        ("symbol,weight\nA,0.5\n", "no shares column.*--column shares=NAME"),
        ("symbol,shares\nA,100\nB,\n", "row 3.*number of shares"),
        ("symbol,shares\nA,100\nB,many\n", "row 3.*'many'"),
        ("symbol,shares,type\nA,100,Cash\n,30,Cash\n", "row 3.*its symbol"),
        ("symbol,shares\nA,100\nC,5\nB,1,200\n", "row 4.*too many cells"),
        ("symbol,shares,sellable\nA,100,all\n", "row 2.*'all'"),
    ],
)
def test_a_holding_is_never_lost_or_guessed(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_a_column_can_be_named(tmp_path):
    table = read(tmp_path, "symbol,Saldo,qty\nA,7,1\n", columns={"shares": "Saldo"})
    assert rows(table) == [("A", 7)]
    with pytest.raises(UserError, match="fits no column"):
        read(tmp_path, "symbol,qty\nA,1\n", columns={"shares": "Saldo"})


def test_a_sheet_of_trades_is_not_added_to_the_holdings(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for sheet in ("Positions", "Trades"):
            pd.DataFrame({"symbol": ["A"], "qty": [1]}).to_excel(book, sheet_name=sheet)
    with pytest.raises(UserError, match=r"Both .*Positions.* and .*Trades"):
        read_holdings(tmp_path / "book.xlsx")
