"""Layouts, containers, and files that are broken."""

import gzip
import sys
import zipfile

import numpy as np
import pandas as pd
import psutil
import pytest

from pyg_stock.data import inspect_data, limits, read_market, read_prices
from pyg_stock.errors import DataWarning, UserError

DATES = pd.bdate_range("2024-01-10", periods=5, name="Date")
CLOSE = pd.DataFrame(
    {"C": [50.5, 51, 52, 51.5, 53], "LOW": [9.5, np.nan, 9, 8, 8.5], "T": 17.25}, index=DATES
)
LONG = CLOSE.rename_axis(columns="symbol").stack().dropna().rename("close").reset_index()
PLAIN = "date,symbol,close\n2024-01-02,A,1.5\n2024-01-03,A,2.5\n"


def assert_closes(source, **options):
    market = read_market(source, **options)
    assert (list(market.dates), list(market.symbols)) == (list(DATES), list(CLOSE))
    np.testing.assert_array_equal(market.close, CLOSE)
    return market


def test_wide_tables_whose_tickers_look_like_fields(write):
    assert_closes(CLOSE)
    assert_closes(write("My closes\n\n" + CLOSE.to_csv()))
    assert_closes(write(CLOSE.rename_axis(None).to_csv(sep=";", decimal=",")))
    assert_closes(write(CLOSE.to_csv().replace("Date,C,LOW,T", "Ticker,C,LOW,T\nDate,,,")))
    assert_closes(write(CLOSE.reset_index().iloc[:, ::-1].to_csv(index=False)))
    assert_closes(CLOSE.to_period("D"))
    codes = CLOSE.set_axis(["000001", "000858", "600519"], axis=1)
    assert list(read_market(write(codes.to_csv())).symbols) == list(codes)


@pytest.mark.parametrize("name", ["{} Dividend Yield", "{}(DY)", "{}_PE", "YIELD {}"])
def test_other_figures_in_a_wide_table_are_no_stocks(name):
    assert_closes(CLOSE.join((1 / CLOSE).rename(columns=name.format)))


def test_a_wide_tables_figure_may_be_a_feature_and_a_share_class_is_a_stock():
    frame = CLOSE.add_suffix(" US Equity").join((1 / CLOSE).add_suffix(" Yield"))
    market = read_market(frame, feature="yield")
    np.testing.assert_allclose(market.features["yield"], 1 / CLOSE, rtol=1e-6)
    assert read_market(CLOSE.assign(**{"C B": 3.0, "T PRA": 25.0})).shape == (5, 5)


def test_wide_tables_of_names_need_to_be_declared(write):
    path = write(CLOSE.set_axis(["Airbus", "Siemens", "Unilever"], axis=1).to_csv())
    with pytest.raises(UserError, match=r"--column close=\*"):
        read_market(path)
    assert read_market(path, columns={"close": "*"}).shape == (5, 3)


def test_bars_under_unknown_names_are_not_taken_for_stocks(write):
    text = "date,ava,yla,ala,loppu\n2024-01-02,5,7,5,6\n2024-01-03,6,7,5,5.5\n2024-01-04,6,8,6,7\n"
    with pytest.raises(UserError, match=r"ava, yla.*--column close=NAME"):
        read_prices(write(text))
    assert list(read_prices(write(text), columns={"close": "LOPPU"})["close"]) == [6, 5.5, 7]


@pytest.mark.parametrize("by_ticker", [False, True])
@pytest.mark.parametrize("form", ["frame", "csv", "xlsx", "parquet", "flat"])
def test_fields_over_tickers(by_ticker, form, tmp_path):
    fields = {"Volume": CLOSE * 0 + 100, "Close": CLOSE, "Adj Close": CLOSE / 2}
    frame = pd.concat(fields, axis=1, names=["Price", "Ticker"])
    frame = frame.swaplevel(axis=1).sort_index(axis=1) if by_ticker else frame
    path = tmp_path / f"download.{form}"
    if form == "flat":
        frame = frame.set_axis(frame.columns.map("_".join), axis=1)
    elif form != "frame":
        getattr(frame, f"to_{form.replace('xlsx', 'excel')}")(path)
    market = assert_closes(path if path.exists() else frame)
    np.testing.assert_array_equal(market.adjusted(), CLOSE / 2)
    assert np.nanmax(market.volume) == 100


def test_a_wide_file_for_each_field(write, tmp_path):
    write(CLOSE.to_csv(), "close.csv")
    write((CLOSE * 4).to_csv(), "volume.csv")
    write((CLOSE * 8).to_csv(), "market_cap.csv")
    write((CLOSE * 2).to_csv(), "pb.csv")
    market = assert_closes(tmp_path, feature="pb")
    np.testing.assert_array_equal(market.volume, CLOSE * 4)
    np.testing.assert_array_equal(market.market_value, CLOSE.ffill() * 8)
    np.testing.assert_array_equal(market.features["pb"], CLOSE * 2)


def test_dataframes_with_keys_in_the_index():
    assert_closes(LONG.set_index(["Date", "symbol"]))
    assert_closes(LONG.set_index(["Date", "symbol"]).rename_axis([None, None]))
    assert_closes(LONG.sample(frac=1, random_state=0).astype({"symbol": "category"}))
    assert_closes(LONG.astype(object))


def test_reading_leaves_the_dataframe_alone():
    frame = LONG.assign(open=0.0)
    assert_closes(frame)
    assert (frame["open"] == 0).all()


def test_a_sheet_for_each_stock(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Made on Monday"]}).to_excel(book, sheet_name="Cover")
        for symbol in CLOSE:
            CLOSE[symbol].rename("Close").to_excel(book, sheet_name=symbol, startrow=2, startcol=1)
    assert_closes(tmp_path / "book.xlsx")


def test_merged_cells_serve_every_row(tmp_path):
    LONG.set_index(["Date", "symbol"]).to_excel(tmp_path / "book.xlsx")
    assert_closes(tmp_path / "book.xlsx")


def test_archives_are_read_in_place(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("../../market/prices.csv", LONG.to_csv())
        archive.writestr("market/prices.csv", LONG.to_csv())
        archive.writestr("market/industries.csv", "symbol,industry\nC,Banks\n")
        archive.writestr("__MACOSX/market/._prices.csv", b"\0\5")
    assert assert_closes(tmp_path / "all.zip").industries.names == ("Banks",)
    assert [path.name for path in tmp_path.iterdir()] == ["all.zip"]


def test_appended_and_overlapping_files_merge_by_date_and_symbol(write, tmp_path):
    write("date,code,close\n2024-01-02,SH600519,1.5\n2024-01-03,SH600519,2.5\n", "a.csv")
    write("date,code,close\n2024-03-01,600519.SH,3.5\n2024-01-03,600519.SH,2.5\n", "b.csv")
    write("date,code,adj_factor\n2024-01-02,600519.SH,2\n2024-01-03,600519.SH,2\n", "c.csv")
    market = read_market(tmp_path)
    assert (list(market.symbols), market.adjusted().tolist()) == (["SH600519"], [[3], [5], [7]])


def test_a_column_is_a_feature_only_when_asked(write):
    header = "date,close,pe,Market Cap,ret_lead1,turn [5],turn_20,note,volume"
    path = write(f"{header}\n2024-01-02,1.5,(12.5),9,1%,5,20,x,7\n")

    def features(**options):
        return {name: v.item() for name, v in read_market(path, **options).features.items()}

    assert features() == {}
    assert {"pe", "ret_lead1"} <= set(inspect_data(path).layouts[0].ignored)
    assert features(feature="PE") == {"PE": -12.5}
    assert features(feature=["turn*", "turn [5]"]) == {"turn [5]": 5, "turn_20": 20}
    assert not features(feature="*").keys() & {"date", "close", "note", "volume"}
    assert features(feature="volume") == {"volume": 7}
    assert features(columns={"size": "market cap"}, feature="size") == {"size": 9}
    assert read_prices(path, feature="pe")["pe"].item() == -12.5
    with pytest.raises(UserError, match=r"--feature turn20 fits no column.*mean turn_20"):
        features(feature="turn20")
    with pytest.raises(UserError, match="note is 'x', which is not a number"):
        features(feature="note")
    with pytest.raises(UserError, match="Did you mean 'close'"):
        read_market(path, columns={"clsoe": "pe"})
    with pytest.raises(UserError, match="volume=Shares fits no column"):
        read_market(path, columns={"volume": "Shares"})


@pytest.mark.parametrize("header", ["Date,Adj Close,Adj Open", "日期,收盘价(前复权),后复权开盘价"])
def test_adjusted_prices_alone_serve_as_the_prices(header, write):
    prices = read_prices(write(f"{header},Name\n2024-01-02,1.5,2.5,Coca Cola\n", "KO.csv"))
    assert prices.drop(columns="date").to_dict("records") == [
        {"symbol": "KO", "open": 2.5, "close": 1.5}
    ]


def test_codes_that_were_saved_as_floats(write):
    path = write("date,permno,close\n2024-01-02,10107.0,1.5\n2024-01-02,14593.0,2.5\n")
    assert list(read_market(path).symbols) == ["10107", "14593"]


def test_files_without_a_header_take_column_numbers(write):
    path = write("2024-01-02,1.5,100\n2024-01-03,2.5,200\n")
    with pytest.raises(UserError, match="--column date="):
        read_prices(path)
    assert list(read_prices(path, columns={"date": "1", "close": "2"})["close"]) == [1.5, 2.5]


def test_titles_totals_and_repeated_headers(write):
    text = "Report,2024-01-05\nSymbol,A\n\n" + PLAIN + ",,\n" + PLAIN + "Average,,2.0\nSource: us\n"
    with pytest.warns(DataWarning, match="without a date.*row 11"):
        assert list(read_prices(write(text))["close"]) == [1.5, 2.5]


def test_a_stray_file_is_skipped_with_a_note(write, tmp_path):
    write(PLAIN, "A.csv")
    write("Date,Close\n", "B.csv")
    write("symbol,name\nA,Agile\n", "tickers.csv")
    assert "Found 2, first in B.csv" in read_market(tmp_path).notes[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "date,close\n", "no rows"),
        ("a.csv", "date,symbol,close\n2024-01-02,A,\n", "no row with a date and a positive close"),
        ("a.csv", "date,open,high\n2024-01-02,1,2\n", "no close column.*date, open, high"),
        ("a.csv", "symbol,close\nA,1.5\n", "no date column"),
        ("a.csv", "date,close,Close\n2024-01-02,1,2\n", "both 'close' and 'Close'"),
        ("a.csv", PLAIN + "2024-01-04,A,1,234.5\n", "row 4 is cut off or has too many"),
        ("a.csv", "date,close\n2024-01-02,1,5\n2024-01-03,2,5\n", "row 2 is cut off or has too"),
        ("a.csv", "date,close,volume\n2024-01-02,10.5,7\n2024-01-03,1", "row 3 is cut off"),
        ("a.csv", "date,close,vol\n2024-01-02,1.5,7\n2024-01-03,9\n", "row 3 has fewer cells"),
        ("a.csv", "Day,Px,Shs\n2024-01-02,1.5,200\n2024-01-03,1.6,300\n", "no close column"),
        ("a.csv", "DATE,OPEN,LOW,VOL\n2024-01-02,1.5,1.4,2.5\n", "no close column"),
        ("a.csv", "date,close\n050102,1.5\n", "not a date"),
        ("a.csv", PLAIN + '2024-01-04,"B,1\n' + "2024-01-05,A,3\n", "quotation mark"),
        ("a.csv", PLAIN + "2024-01-02,B,1\n2024-01-03,,1\n", "row 5: symbol is empty"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "not text"),
        ("a.csv.gz", gzip.compress(PLAIN.encode())[:-9], "cannot be read"),
        ("a.parquet", LONG.to_parquet()[:-20], "cannot be read"),
        ("a.xlsx", b"PK\x03\x04 and no more", "cannot be read"),
        ("a.zip", b"no archive", "cannot be read"),
        ("a.pkl", b"anything", "pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_broken_files_are_named_with_the_cause(name, content, cause, write):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read_prices(write(content, name))


def test_missing_and_empty_places(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        read_market(tmp_path / "nowhere")
    with pytest.raises(UserError, match="holds no CSV"):
        read_market(tmp_path)


@pytest.mark.parametrize("unit", ["stocks", "days", "files", "columns", "bytes"])
def test_sizes_past_a_limit_are_refused(unit, write, tmp_path, monkeypatch):
    write(LONG.to_csv(), "a.csv")
    write(PLAIN, "b.csv")
    monkeypatch.setitem(limits.LIMITS, unit, 1)
    with pytest.raises(UserError, match=f"{unit}, and the limit is 1"):
        read_market(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has this cap.")
def test_a_cap_on_the_process_counts_as_a_lack_of_memory(monkeypatch):
    cap = psutil.Process().memory_info().vms + 2**28
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (cap, cap))
    with pytest.raises(UserError, match=r"needs about 1\.0 GiB of memory, and 0\.[0-3] GiB"):
        limits.require_memory(2**30, "This")


def test_a_panel_past_the_free_memory_is_refused_before_it_is_made():
    count = 190_000
    dates = pd.bdate_range("1850-01-01", periods=50_000)
    frame = pd.DataFrame({"date": dates[np.arange(count) % 50_000], "close": 1.0})
    frame = frame.assign(symbol=np.arange(count), **{f"f{k}": 1.0 for k in range(30)})
    with pytest.raises(UserError, match=r"190,000 stocks over 50,000 days, needs about .* GiB"):
        read_market(frame, feature="f*")


def test_qlib_folder(write, tmp_path):
    def field(symbol, name, *values):
        write(np.array(values, "<f4").tobytes(), f"features/{symbol}/{name}.day.bin")

    write("2024-01-02\n2024-01-03\n2024-01-04\n", "calendars/day.txt")
    write("SH600000\t2024-01-02\t2030-01-01\n", "instruments/all.txt")
    write("SH600000\t2024-01-03\t2030-01-01\n", "instruments/csi300.txt")
    field("sh600000", "close", 0, 20, np.nan, 22)
    field("sh600000", "factor", 0, 2, np.nan, 4)
    field("sh600000", "change", 0, 0, np.nan, 10)
    field("_qlib_prn", "close", 1, 7, 8)
    market = read_market(tmp_path)
    assert list(market.symbols) == ["PRN", "SH600000"]
    np.testing.assert_array_equal(market.close.T, [[np.nan, 7, 8], [10, np.nan, 5.5]])
    np.testing.assert_array_equal(market.adjusted().T, [[np.nan, 7, 8], [20, np.nan, 22]])
    assert market.universe("csi300")[:, 1].tolist() == [False, True, True]
    assert not market.features
    assert read_market(tmp_path, feature="ch*").features["change"][2, 1] == 10
    field("_qlib_prn", "close", 2, 7, 8)
    with pytest.raises(UserError, match=r"close\.day\.bin is damaged"):
        read_market(tmp_path)


def test_a_run_saved_among_the_prices_is_not_read(write, tmp_path):
    write(LONG.to_csv(), "all.csv")
    write("{}", "run/run.json")
    write(LONG.rename(columns={"close": "score_1"}).to_parquet(), "run/scores.parquet")
    assert not assert_closes(tmp_path).notes


def test_predictions_saved_among_the_prices_are_not_read(write, tmp_path):
    write(LONG.to_csv(), "all.csv")
    picks = write("date,symbol,rank,score_1,prob_up\n2024-01-02,ZZZ,1,0.3,0.6\n", "picks.csv")
    assert_closes(tmp_path)
    with pytest.raises(UserError, match="holds predictions"):
        read_market(picks)


def test_a_market_is_float32_whatever_it_was_read_from():
    market = assert_closes(LONG.assign(volume=7, pe=1.5), feature="pe")
    assert {v.dtype for v in (market.bars | market.features).values()} == {np.dtype("float32")}


def test_valid_utf_8_is_never_taken_for_another_encoding(write):
    rows = "".join(f"2024-01-{day:02d}|L’Oréal|£{day}.10\n" for day in range(2, 30))
    assert set(read_prices(write("date|name|clôture\n" + rows))["symbol"]) == {"L’Oréal"}


def test_a_feature_is_one_feature_in_any_letter_case(write, tmp_path):
    write("date,close,pe\n2024-01-02,1.5,10\n", "A.csv")
    write("DATE,CLOSE,PE\n2024-01-02,2.5,20\n", "B.csv")
    features = read_market(tmp_path, feature="p*").features
    assert {name: values.tolist() for name, values in features.items()} == {"pe": [[10, 20]]}
