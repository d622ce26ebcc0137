"""Made-up bars in the layouts of real vendors. Each file holds the same two days of one stock."""

# ruff: noqa: E501

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import read_market, read_prices

BARS = {
    "open": [1200.5, 1215.0],
    "high": [1230.0, 1250.75],
    "low": [1190.25, 1210.0],
    "close": [1220.5, 1240.25],
    "volume": [1234500, 250000],
}
VWAP = [1210.0, 1230.0]

# name: (file name, encoding, symbol, has a VWAP, text)
VENDORS = {
    "alpha vantage": ("daily_IBM.csv", "utf-8", "IBM", False, """\
timestamp,open,high,low,close,volume
2024-03-15,1215.0000,1250.7500,1210.0000,1240.2500,250000
2024-03-14,1200.5000,1230.0000,1190.2500,1220.5000,1234500
"""),
    "alpha vantage's library": ("IBM.csv", "utf-8", "IBM", False, """\
date,1. open,2. high,3. low,4. close,5. adjusted close,6. volume,7. dividend amount,8. split coefficient
2024-03-14,1200.5,1230,1190.25,1220.5,1220.5,1234500,0,1
2024-03-15,1215,1250.75,1210,1240.25,1240.25,250000,0,1
"""),
    "tiingo": ("NAN.csv", "utf-8", "NAN", False, """\
symbol,date,close,high,low,open,volume,adjClose,adjHigh,adjLow,adjOpen,adjVolume,divCash,splitFactor
NAN,2024-03-14T00:00:00.000Z,1220.5,1230,1190.25,1200.5,1234500,610.25,615,595,600,2469000,0,1
NAN,2024-03-15T00:00:00.000Z,1240.25,1250.75,1210,1215,250000,620.125,625,605,607,500000,0,1
"""),
    "polygon": ("x.csv", "utf-8", "INF", True, """\
T,v,vw,o,c,h,l,t,n
INF,1234500,1210,1200.5,1220.5,1230,1190.25,1710388800000,77
INF,2.5e+05,1230,1215,1240.25,1250.75,1210,1710475200000,78
"""),
    "polygon flat file": ("x.csv", "utf-8", "A", False, """\
ticker,volume,open,close,high,low,window_start,transactions
A,1234500,1200.5,1220.5,1230,1190.25,1710388800000000000,7
A,250000,1215,1240.25,1250.75,1210,1710475200000000000,8
"""),
    "crsp": ("crsp.csv", "utf-8", "10107", False, """\
PERMNO,date,TICKER,BIDLO,ASKHI,PRC,VOL,RET,SHROUT,CFACPR,OPENPRC
10107,20240314,OLD,1190.25,1230,1220.5,1234500,C,900,2,1200.5
10107,20240315,NEW,1210,1250.75,-1240.25,250000,0.016,900,2,1215
"""),
    "yfinance history": ("TCS.NS.csv", "utf-8", "TCS.NS", False, """\
Date,Open,High,Low,Close,Volume,Dividends,Stock Splits
2024-03-14 00:00:00+05:30,1200.5,1230,1190.25,1220.5,1234500,0.0,0.0
2024-03-15 00:00:00+05:30,1215,1250.75,1210,1240.25,250000,0.0,0.0
"""),
    "yfinance, one ticker": ("x.csv", "utf-8", "C", False, """\
Price,Close,High,Low,Open,Volume
Ticker,C,C,C,C,C
Date,,,,,
2024-03-14,1220.5,1230,1190.25,1200.5,1234500
2024-03-15,1240.25,1250.75,1210,1215,250000
"""),
    "yahoo's page": ("KO.txt", "utf-16", "KO", False, """\
Date\tOpen\tHigh\tLow\tClose*\tAdj Close**\tVolume
Mar 15, 2024\t1,215.00\t1,250.75\t1,210.00\t1,240.25\t1,240.25\t250,000
Mar 14, 2024\t0.48 Dividend
Mar 14, 2024\t1,200.50\t1,230.00\t1,190.25\t1,220.50\t1,220.50\t1,234,500
*Close price adjusted for splits.
"""),
    "quantmod": ("x.csv", "utf-8", "BRK.B", False, """\
"Index" "BRK.B.Open" "BRK.B.High" "BRK.B.Low" "BRK.B.Close" "BRK.B.Volume" "BRK.B.Adjusted"
2024-03-14 1200.5 1230 1190.25 1220.5 1234500 1220.5
2024-03-15 1215 1250.75 1210 1240.25 250000 1240.25
"""),
    "nse quote": ("Quote-Equity-INFY-EQ-14-03-2024-to-15-03-2024.csv", "utf-8-sig", "INFY", True, """\
"Date ","series ","OPEN ","HIGH ","LOW ","PREV. CLOSE ","ltp ","close ","vwap ","52W H ","52W L ","VOLUME ","VALUE ","No of trades "
"15-Mar-2024","EQ","1,215.00","1,250.75","1,210.00","1,220.50","1,241.00","1,240.25","1,230.00","1,300.00","900.00","2,50,000","30,75,00,000.00","1,234"
"14-Mar-2024","EQ","1,200.50","1,230.00","1,190.25","1,199.00","1,221.00","1,220.50","1,210.00","1,300.00","900.00","12,34,500","1,49,37,45,000.00","2,345"
"""),
    "nse bhavcopy": ("cm.csv", "utf-8", "M&M", True, """\
SYMBOL,SERIES,OPEN,HIGH,LOW,CLOSE,LAST,PREVCLOSE,TOTTRDQTY,TOTTRDVAL,TIMESTAMP,TOTALTRADES,ISIN,
M&M,EQ,1200.5,1230,1190.25,1220.5,1221,1199,1234500,1493745000,14-MAR-2024,5,INE000A01010,
M&M,N1,99,99,99,99,99,99,10,990,14-MAR-2024,1,INE000A07010,
M&M,BE,1215,1250.75,1210,1240.25,1241,1220.5,250000,307500000,15-MAR-2024,6,INE000A01010,
"""),
    "nse, newer bhavcopy": ("x.csv", "utf-8", "INFY", True, """\
TradDt,BizDt,Sgmt,FinInstrmId,ISIN,TckrSymb,SctySrs,OpnPric,HghPric,LwPric,ClsPric,LastPric,PrvsClsgPric,TtlTradgVol,TtlTrfVal,Rsvd1
2024-03-14,2024-03-14,CM,1594,INE0,INFY,EQ,1200.5,1230,1190.25,1220.5,1221,1199,1234500,1493745000,
2024-03-15,2024-03-15,CM,1594,INE0,INFY,EQ,1215,1250.75,1210,1240.25,1241,1220.5,250000,307500000,
"""),
    "bse": ("500209.csv", "utf-8", "500209", True, """\
Date,Open Price,High Price,Low Price,Close Price,WAP,No.of Shares,No. of Trades,Total Turnover (Rs.),% Deli. Qty to Traded Qty,Spread High-Low
15-March-2024,1215,1250.75,1210,1240.25,1230,250000,9,307500000,41.5,40.75
14-March-2024,1200.5,1230,1190.25,1220.5,1210,1234500,8,1493745000,40.1,39.75
"""),
    "baostock": ("x.csv", "gbk", "sh.600519", True, """\
date,code,open,high,low,close,preclose,volume,amount,adjustflag,turn,tradestatus,pctChg,isST
2024-03-13,sh.600519,1199,1199,1199,1199,1199,,,3,,0,,0
2024-03-14,sh.600519,1200.5,1230,1190.25,1220.5,1199,1234500,1493745000,3,0.1,1,1.7,0
2024-03-15,sh.600519,1215,1250.75,1210,1240.25,1220.5,250000,307500000,3,0.1,1,1.6,0
"""),
    "wind": ("x.csv", "gbk", "600519.SH", True, """\
代码,名称,日期,开盘价(元),最高价(元),最低价(元),收盘价(元),涨跌幅(%),成交额(百万),成交量(万股)
600519.SH,某某酒业,2024年3月14日,"1,200.50","1,230.00","1,190.25","1,220.50",1.7,"1,493.745",123.45
600519.SH,某某酒业,2024年3月15日,"1,215.00","1,250.75","1,210.00","1,240.25",1.6,307.5,25

数据来源：Wind
"""),
    "joinquant": ("000001.XSHE.csv", "utf-8", "000001.XSHE", True, """\
,open,close,high,low,volume,money,factor,paused
2024-03-14,2401,2441,2460,2380.5,1234500,1493745000,2,0.0
2024-03-15,2430,2480.5,2501.5,2420,250000,307500000,2,0.0
2024-03-18,2480.5,2480.5,2480.5,2480.5,0,0,2,1.0
"""),
    "tongdaxin": ("SH#600000.txt", "gbk", "SH600000", True, """\
600000 某某银行 日线 不复权
      日期\t    开盘\t    最高\t    最低\t    收盘\t    成交量\t    成交额
2024/03/14,1200.50,1230.00,1190.25,1220.50,1234500,1493745000.00
2024/03/15,1215.00,1250.75,1210.00,1240.25,250000,307500000.00
数据来源:通达信
"""),
    "tonghuashun": ("300750.xls", "gbk", "300750", True, """\
时间\t开盘\t最高\t最低\t收盘\t涨幅\t总手\t金额\t
2024-03-14,四\t1200.5\t1230\t1190.25\t1220.5\t1.70%\t123.45万\t14.93745亿\t
2024-03-15,五\t1215\t1250.75\t1210\t1240.25\t+1.60%\t25万\t3.075亿\t
"""),
    "akshare, saved by excel": ("x.csv", "gbk", "000858", False, """\
,日期,股票代码,开盘,收盘,最高,最低,成交量
0,2024/3/14,858,1200.5,1220.5,1230,1190.25,1234500
1,2024/3/15,858,1215,1240.25,1250.75,1210,250000
"""),
    "taiwan's exchange": ("STOCK_DAY_2002_202403.csv", "cp950", "2002", True, """\
"113年03月 2002 某鋼 各日成交資訊"
"日期","成交股數","成交金額","開盤價","最高價","最低價","收盤價","漲跌價差","成交筆數",
"113/03/14","1,234,500","1,493,745,000","1,200.50","1,230.00","1,190.25","1,220.50","+1.00","900",
"113/03/15","250,000","307,500,000","1,215.00","1,250.75","1,210.00","1,240.25","+19.75","800",
"說明:"
"""),
    "taiwan's open data": ("x.csv", "utf-8", "2330", False, """\
Date,Code,TradeVolume,OpeningPrice,HighestPrice,LowestPrice,ClosingPrice
1130314,2330,1234500,1200.5,1230,1190.25,1220.5
1130315,2330,250000,1215,1250.75,1210,1240.25
"""),
    "thai years": ("PTT.csv", "utf-8", "PTT", False, """\
Date,Open,High,Low,Close,Volume
14/03/2567,1200.5,1230,1190.25,1220.5,1234500
15/03/2567,1215,1250.75,1210,1240.25,250000
"""),
    "vietnamese metastock": ("excel_vnm.csv", "utf-8", "VNM", False, """\
<Ticker>,<DTYYYYMMDD>,<OpenFixed>,<HighFixed>,<LowFixed>,<CloseFixed>,<Volume>
VNM,20240315,1215,1250.75,1210,1240.25,250000
VNM,20240314,1200.5,1230,1190.25,1220.5,1234500
"""),
    "tradingview": ("NYSE_DLY_BRK.B, 1D_5f3a1.csv", "utf-8", "BRK.B", False, """\
time,open,high,low,close,Volume,Pivot High
1710423000,1200.5,1230,1190.25,1220.5,1234500,0
1710509400,1215,1250.75,1210,1240.25,250000,1
"""),
    "euronext": ("AIRBUS_historical_price.csv", "utf-8", "AIRBUS", True, """\
"Historical Data"
"From 2024-03-14 to 2024-03-15"
NL0000000000
Date;Open;High;Low;Last;Close;"Number of Shares";"Number of Trades";Turnover;vwap
15/03/2024;1215.00;1250.75;1210.00;1241.00;1240.25;250000;9;307500000;1230.0000
14/03/2024;1200.50;1230.00;1190.25;1221.00;1220.50;1234500;8;1493745000;1210.0000
"""),
    "stooq, polish": ("pkn_d.csv", "utf-8", "pkn", False, """\
Data,Otwarcie,Najwyższy,Najniższy,Zamknięcie,Wolumen
2024-03-14,1200.5,1230,1190.25,1220.5,1234500
2024-03-15,1215,1250.75,1210,1240.25,250000
"""),
    "investing, german": ("SAP Historische Daten.csv", "utf-8-sig", "SAP", False, """\
"Datum","Zuletzt","Eröffn.","Hoch","Tief","Vol.","+/- %"
"15.03.2024","1.240,25","1.215,00","1.250,75","1.210,00","250,00K","1,62%"
"14.03.2024","1.220,50","1.200,50","1.230,00","1.190,25","1,2345M","-0,10%"
"""),
    "investing, french": ("TTEF - Données Historiques.csv", "utf-8", "TTEF", False, """\
"Date","Dernier","Ouv."," Plus Haut","Plus Bas","Vol.","Variation %"
"15/03/2024","1\u202f240,25","1\u202f215,00","1\u202f250,75","1\u202f210,00","250,00K","1,62%"
"14/03/2024","1\u202f220,50","1\u202f200,50","1\u202f230,00","1\u202f190,25","1,2345M","0,10%"
"""),
    "investing, spanish": ("Datos históricos ITX.csv", "cp1252", "ITX", False, """\
Fecha;Último;Apertura;Máximo;Mínimo;Vol.;% var.
15 de marzo de 2024;1.240,25 €;1.215,00 €;1.250,75 €;1.210,00 €;250.000;1,62%
14 de marzo de 2024;1.220,50 €;1.200,50 €;1.230,00 €;1.190,25 €;1.234.500;0,10%
"""),
    "swiss excel": ("NESN.csv", "cp1252", "NESN", False, """\
sep=;
Datum;Eröffnung;Hoch;Tief;Schlusskurs;Volumen
45365;CHF 1'200.50;CHF 1'230.00;CHF 1'190.25;CHF 1'220.50;1'234'500
;;;;;
45366;CHF 1'215.00;CHF 1'250.75;CHF 1'210.00;CHF 1'240.25;250'000
"""),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::pyg_stock.errors.DataWarning")
@pytest.mark.parametrize("vendor", VENDORS)
def test_vendor_layout(vendor, write):
    name, encoding, symbol, has_vwap, text = VENDORS[vendor]
    prices = read_prices(write(text, name, encoding))
    assert list(prices["date"]) == list(pd.to_datetime(["2024-03-14", "2024-03-15"]))
    assert list(prices["symbol"]) == [symbol] * 2
    assert prices[list(BARS)].to_dict("list") == BARS
    assert set(prices) - {"adj_factor", "amount", "st", "float_shares"} == {
        "date",
        "symbol",
        *BARS,
        *["vwap"] * has_vwap,
    }
    if has_vwap:
        np.testing.assert_allclose(prices["vwap"], VWAP)
    if "amount" in prices:
        np.testing.assert_allclose(prices["amount"], prices["volume"] * VWAP)


@pytest.mark.parametrize("year", [1984, 1995])
def test_weekdays_tell_taiwans_two_digit_years(year, write):
    dates = pd.bdate_range(f"{year}-03-01", periods=25)
    path = write("date,close\n" + "".join(f"84/{date:%m/%d},5\n" for date in dates))
    assert list(read_prices(path)["date"]) == list(dates)
    assert read_prices(path, date_format="taiwan")["date"][0].year == 1995


def test_limit_flags_are_no_prices(write):
    text = (
        "Date,High,Low,Close,UpperLimit,LowerLimit\n2024-03-14,9,8,9,0,0\n2024-03-15,11,9,11,1,0\n"
    )
    market = read_market(write(text))
    np.testing.assert_array_equal(market.limit_up, [[np.nan], [11]])
    assert np.isnan(market.limit_down).all()


def test_daily_files_dated_by_their_names(write, tmp_path):
    header = "SC_CODE,SC_NAME,SC_GROUP,SC_TYPE,CLOSE,LAST,NO_OF_SHRS\n"
    write(header + "500002,ABB ,A ,Q,10.5,10.4,7\n500003,AEG ,B ,Q,3.5,3.4,8\n", "EQ010224.CSV")
    write(header + "500002,ABB ,A ,Q,11.5,11.4,7\n500003,AEG ,B ,Q,4.5,4.4,8\n", "EQ020224.CSV")
    market = read_market(tmp_path)
    assert list(market.dates) == list(pd.to_datetime(["2024-02-01", "2024-02-02"]))
    assert market.close.tolist() == [[10.5, 3.5], [11.5, 4.5]]


@pytest.mark.parametrize(
    ("name", "symbol", "first", "close", "adjusted", "rows"),
    [
        ("yahoo_000001.SZ.csv", "000001.SZ", "2015-01-05", 11.125, 10.411111, 300),
        ("yfinance_price_ticker_3rows.csv", "AAPL", "2015-01-02", 27.3325, 24.347172, 300),
        ("stooq_bulk_aapl.us.txt", "AAPL.US", "1984-09-07", 0.0992653, None, 300),
        ("nasdaq_HistoricalQuotes.csv", "nasdaq_HistoricalQuotes", "2020-04-27", 283.17, None, 20),
        ("investing_BKNG Historical Data.csv", "BKNG", "2021-11-11", 2479.04, None, 300),
        ("tushare_000001.SZ.csv", "000001.SZ", "2019-01-02", 9.19, None, 300),
        ("netease_600519.csv", "600519", "2019-12-17", 1169.98, None, 300),
        ("ariva_wkn_840400_historic.csv", "840400", "2018-11-02", 184.92, None, 300),
        ("kaggle_djia_all_stocks.csv", "AXP", "2017-01-03", 75.35, None, 49),
        ("qlib_cn", "SH600000", "2010-01-04", 21.19, 62.9285, 300),
    ],
)
def test_real_samples(real_data, name, symbol, first, close, adjusted, rows):
    prices = read_prices(real_data / "vendor" / name)
    stock = prices[prices["symbol"] == symbol]
    bar = stock.iloc[0]
    assert (len(stock), bar["date"]) == (rows, pd.Timestamp(first))
    assert bar["close"] == pytest.approx(close)
    assert bar["close"] * bar.get("adj_factor", 1) == pytest.approx(adjusted or close)
    assert not read_market(real_data / "vendor" / name).features


@pytest.mark.parametrize(
    ("name", "stocks", "bars", "lost"),
    [
        ("nasdaq", 1026, 2_199_290, 6),
        pytest.param("nyse", 1737, 3_726_494, 10, marks=pytest.mark.slow),
        pytest.param("ashare", 5029, 8_145_037, 0, marks=pytest.mark.slow),
    ],
)
def test_real_markets_keep_their_good_bars(real_data, name, stocks, bars, lost):
    market = read_market(real_data / name)
    assert market.shape[1] == stocks
    assert market.mask.sum() == bars - lost
