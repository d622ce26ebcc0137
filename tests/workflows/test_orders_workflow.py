import json
import warnings
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

import pyg_stock
from benchmarks.replay_orders import backtest_orders, events, replay
from pyg_stock import BadDataError, DataWarning, NotYetError, UserError
from pyg_stock.cli import main
from pyg_stock.data import match_symbols, write_market
from pyg_stock.data.reading.holdings import read_holdings
from pyg_stock.workflows.inputs import open_scores
from tests.evaluation.portfolio import books

pytestmark = pytest.mark.filterwarnings("ignore::pyg_stock.DataWarning")

CODES = [f"{1 + n:06d}" for n in range(25)] + [f"{600000 + n}" for n in range(25)]
CODES += [f"{688001 + n}" for n in range(10)]
ROW = books.FIRST + 80
DAY = books.MARKET.dates[ROW]
WHOLE = replace(books.MARKET, symbols=pd.Index(CODES), chinese=frozenset(CODES))
ALL_SCORES = books.SCORES.assign(
    symbol=books.SCORES["symbol"].map(dict(zip(books.MARKET.symbols, CODES, strict=True)))
)
MARKET, SCORES = WHOLE.until(DAY), ALL_SCORES[ALL_SCORES["date"] <= DAY]
PRICE = pd.Series(MARKET.close[-1].astype(float), CODES).dropna()
TODAY = SCORES[SCORES["date"] == DAY].set_index("symbol")["score"].dropna().sort_values()
HELD = (2e4 // PRICE).iloc[::2]  # Odd lots, all of them.
WORST = next(symbol for symbol in TODAY.index if symbol in HELD)
VALUE = (HELD * PRICE).sum()


def orders(out=None, scores=SCORES, market=MARKET, **options):
    options = {"holdings": HELD, "cash": 1e4, "risk": books.MODEL} | options
    return pyg_stock.orders(scores, market, out, **options)


def signed(result):
    table = result.table.set_index("symbol")
    return table["shares"].where(table["side"] == "buy", -table["shares"])


def after(result):
    return HELD.add(signed(result), fill_value=0)


def with_last_bar(symbol, change, fields=("open", "high", "low", "close", "vwap")):
    bars = {name: getattr(MARKET, name).copy() for name in fields}
    for values in bars.values():
        values[-1, CODES.index(symbol)] *= change
    return replace(MARKET, **bars)


@pytest.fixture(scope="module")
def usual():
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return orders()


def test_evenings_from_cut_files_give_the_backtests_orders(tmp_path):
    market, days = books.MARKET.until(books.MARKET.dates[ROW + 6]), books.MARKET.dates[ROW:]
    scores = books.SCORES[books.SCORES["date"] < days[6]]
    options = {"risk": books.MODEL, "lot": 100, "max_weight": 0.05, "hard": ["tracking_error"]}
    alone = {"start": DAY, "shuffles": 0, "capacity": (), "capital": 5e6}
    first = pyg_stock.portfolio(scores, market, **options, **alone).books.shares[:2].min(axis=0)
    paying, splitting, halted = np.argsort(-first)[:3]
    bars = {name: values.copy() for name, values in market.bars.items()}
    for stock, factor in ((paying, 1.02), (splitting, 1.5)):
        for name, values in bars.items():
            values[ROW + 3 :, stock] *= factor if name in ("adj_factor", "volume") else 1 / factor
    for values in bars.values():
        values[ROW + 2 : ROW + 5, halted] = np.nan
    market = replace(market, **bars)

    backtest = pyg_stock.portfolio(scores, market, **options, **alone)
    wanted = backtest_orders(backtest, market.symbols)
    assert min(events(backtest, market).values()) > 0 and wanted.any(axis=1).all()
    pd.testing.assert_frame_equal(replay(scores, market, backtest, tmp_path, **options), wanted)


def test_lots_follow_the_board_and_odd_lots_go_whole(usual):
    shares, left = signed(usual), after(usual)
    closed = shares.index[left[shares.index] == 0]
    assert (shares[closed] % 100 != 0).any() and (left >= 0).all()
    rest = shares.drop(closed).abs()
    assert (rest % 100 == 0).all() and rest.filter(regex="^688").min() >= 200
    assert usual.table["side"].tolist() == sorted(usual.table["side"], reverse=True)


def test_elsewhere_a_lot_is_one_share():
    market = books.MARKET.until(DAY)
    table = orders(scores=books.SCORES, market=market, holdings={}, cash=1e6).table
    assert table["shares"].dtype == np.int64 and (table["shares"] % 100 != 0).any()
    assert table["limit_up"].isna().all() and set(table["side"]) == {"buy"}


def test_the_rows_and_the_summary_are_what_they_say(usual):
    table, figures, value = usual.table.set_index("symbol"), usual.summary, VALUE + 1e4
    money = signed(usual) * PRICE[table.index]
    volume = pd.DataFrame(MARKET.traded_value[-20:], columns=CODES).mean()[table.index]
    main_board = ~table.index.str.startswith("688")
    expected = {
        "price": PRICE[table.index],
        "value": money.abs(),
        "volume_share": money.abs() / volume,
        "weight_before": (HELD * PRICE).reindex(table.index).fillna(0) / value,
        "weight_after": (after(usual) * PRICE)[table.index] / value,
    }
    for name, values in expected.items():
        assert table[name].to_numpy() == pytest.approx(values.to_numpy(), 1e-5, 1e-6), name
    ceiling = 1.1 * table["price"][main_board]
    assert table["limit_up"][main_board].to_numpy() == pytest.approx(ceiling, abs=0.011)
    assert figures["turnover"] == pytest.approx(money.abs().sum() / value)
    assert figures["cost"]["fees"] == pytest.approx(0.0015 * money.abs().sum())
    assert figures["cost"]["total"] == pytest.approx(table["cost"].sum(), abs=0.2)
    assert figures["cash"]["after"] == pytest.approx(1e4 - money.sum() - figures["cost"]["total"])

    risk = books.MODEL.forecast(MARKET).on(DAY)
    index = pd.Series(np.where(MARKET.mask[-1], MARKET.market_value[-1], 0), CODES)
    active = ((after(usual) * PRICE / value).sub(index / index.sum(), fill_value=0))[risk.symbols]
    error = (252 * risk.variance(active.to_numpy())) ** 0.5
    assert figures["tracking_error"]["after"] == pytest.approx(error, rel=0.02)
    assert usual.exposures["after"].to_numpy() == pytest.approx(active @ risk.exposures, abs=0.01)
    worst = table[table["weight_after"] == 0]["rank"].idxmax()
    assert table["reason"][worst] == "low score; closes the position"
    assert table["rank"][worst] == TODAY[PRICE.index].rank(ascending=False)[worst]
    assert table["reason"][table["rank"].idxmin()] == "high score"


@pytest.mark.parametrize("cash", [1e4, 0, -0.3 * VALUE, -0.9 * VALUE])
def test_the_cash_lasts_if_every_price_moves_against_the_orders(cash):
    result = orders(cash=cash, min_fee=5, tax=0.001)
    money = signed(result) * PRICE[signed(result).index]
    left = cash - (money + 0.02 * money.abs()).sum() - result.summary["cost"]["total"]
    assert -0.0001 * VALUE < left < 0.1 * VALUE and result.summary["cash"]["after"] > 0


def test_a_redemption_that_cannot_be_raised_is_an_error(tmp_path):
    tied = pd.DataFrame({"symbol": HELD.index, "shares": HELD.to_numpy(), "sellable": 100})
    with pytest.raises(UserError, match=r"cash falls short by .*--accept limits"):
        orders(tmp_path / "o.csv", holdings=tied, cash=-0.8 * VALUE)
    assert not (tmp_path / "o.csv").exists()
    result = orders(holdings=tied, cash=-0.8 * VALUE, accept="limits")
    assert set(signed(result)) == {-100} and list(result.accepted) == ["limits"]
    with pytest.raises(UserError, match="nothing is left"):
        orders(cash=-2 * VALUE)


@pytest.mark.parametrize(
    "limits",
    [
        {"max_weight": 0.025},
        {"tracking_error": 0.03},
        {"industry_band": 0.01},
        {"active_weight": 0.02},
        {"cash_buffer": 0.1},
        {"min_trade": 8000},
    ],
)
def test_hard_limits_hold_after_rounding(limits):
    ((name, bound),) = limits.items()
    result = orders(**limits, hard=[name])
    weights, figures = after(result) * PRICE / (VALUE + 1e4), result.summary
    partial = result.table[result.table["weight_after"] > 0]
    room = {
        "max_weight": bound - weights.max(),
        "tracking_error": bound - figures["tracking_error"]["after"],
        "industry_band": bound - result.exposures.query("kind == 'industry'")["after"].abs().max(),
        "cash_buffer": figures["cash"]["after"] / figures["value"] - bound,
        "min_trade": partial["value"].min() - bound,
    }
    assert len(result.table) > 5 and not result.breaches["hard"].any()
    assert room.get(name, 0) > -1e-7


def test_coarse_lots_pass_a_soft_limit_rather_than_leave_the_money_idle():
    with pytest.warns(DataWarning, match="these soft limits.*max_weight"):
        result = orders(cash=-1e5, max_weight=0.02)
    assert result.summary["cash"]["after"] < 0.05 * result.summary["value"]
    assert result.breaches.query("limit == 'max_weight'")["by_rounding"].all()


def test_a_repair_below_the_smallest_trade_is_made_larger():
    cap = (HELD * PRICE).max() / (VALUE + 1e4) - 1e-5
    limits = {"stocks": {(HELD * PRICE).idxmax(): cap}, "max_weight": 0.2, "turnover": 0.0}
    result = orders(**limits, min_trade=3000, hard=["max_weight", "min_trade"])
    assert result.table.set_index("symbol")["value"][(HELD * PRICE).idxmax()] >= 3000


def test_a_hard_limit_on_a_suspended_holding_is_an_error_unless_accepted(tmp_path):
    market = with_last_bar(WORST, np.nan, MARKET.bars)
    with pytest.raises(UserError, match=f"exit of {WORST} .*suspended, last traded"):
        orders(market=market, exit=[WORST])
    result = orders(tmp_path / "o.csv", market=market, exit=[WORST], accept="limits")
    assert result.breaches.query("hard")["subject"].tolist() == [WORST]
    assert set(pd.read_csv(tmp_path / "o.csv")["accepted"]) == {"limits"}


def test_every_odd_holding_is_accounted_for():
    members = MARKET.symbols[MARKET.universe("SIM50")[-1]]
    tied, twice = [symbol for symbol in HELD.index if symbol in members and symbol != WORST][:2]
    table = pd.DataFrame({"symbol": HELD.index, "shares": HELD.to_numpy()})
    table["sellable"] = table["shares"].mask(table["symbol"] == tied, 0)
    table["symbol"] = table["symbol"].str.lstrip("0")
    more = {"symbol": ["510300", "00003", "CASH", twice], "shares": [500, 200, 1e4, 100]}
    market = with_last_bar(WORST, np.nan, MARKET.bars)
    with pytest.warns(DataWarning) as caught:
        result = orders(
            market=market, holdings=pd.concat([table, pd.DataFrame(more)]), universe="SIM50"
        )
    said, held = " ".join(str(each.message) for each in caught), result.holdings.set_index("symbol")
    assert "00003 (200), 510300 (500)" in said and "lists cash (CASH)" in said
    assert f"{WORST} (suspended" in said and f"several rows for {twice}" in said
    assert held["shares_before"][twice] == HELD[twice] + 100
    assert held["note"]["510300"].startswith("unknown")
    assert WORST not in signed(result) and signed(result).get(tied, 0) >= 0
    outside = HELD.index.difference(members).drop(WORST, errors="ignore")
    assert (signed(result).reindex(outside).fillna(0) <= 0).all()
    assert held["note"][outside].str.startswith("not among").all()


@pytest.mark.parametrize("change", [0.55, 2.7])
def test_a_suspect_stock_is_frozen_and_cannot_inflate_the_account(change):
    result = orders(market=with_last_bar(WORST, change))
    assert WORST in result.suspects and WORST not in signed(result)
    assert result.holdings.set_index("symbol")["note"][WORST].startswith("frozen")
    assert result.summary["value"] < (VALUE + 1e4) * 1.005


def test_a_bad_day_is_refused_unless_accepted_and_the_file_then_says_so(tmp_path):
    volume = MARKET.volume.copy()
    volume[-1] *= 100
    broken, out = replace(MARKET, volume=volume), tmp_path / "o.csv"
    with pytest.raises(BadDataError, match="--accept units"):
        orders(out, market=broken)
    assert not out.exists()
    assert len(orders(out, market=broken, accept="units").table) > 5
    assert set(pd.read_csv(out)["accepted"]) == {"units"}


@pytest.mark.parametrize("cash", [1e4, -0.3 * VALUE])
def test_fractions_keep_a_buffer_but_for_the_costs(cash):
    figures = orders(cash=cash, lot=0, cash_buffer=0.1, hard=["tracking_error"]).summary
    assert figures["cash"]["after"] + figures["cost"]["total"] == pytest.approx(
        0.1 * (VALUE + cash)
    )


def test_a_long_short_account_marks_its_short_sales():
    result = orders(book="longshort", cash=1e6)
    short = after(result)[after(result) < 0].index
    assert len(short) and (signed(result)[short] < 0).all()
    assert result.table.set_index("symbol")["reason"][short].str.endswith("short sale").all()


def test_holdings_of_another_day_market_or_price_are_refused():
    table = pd.DataFrame({"symbol": HELD.index, "shares": HELD.to_numpy()})
    with pytest.raises(NotYetError, match="lacks the fills"):
        orders(holdings=table.assign(date=MARKET.dates[-2]))
    cases = {
        "would be added up": pd.concat(table.assign(date=day) for day in MARKET.dates[-2:]),
        f"no price for {len(HELD)}": table.assign(symbol="X" + table["symbol"]),
        "as quoted": table.assign(last_price=PRICE[HELD.index].to_numpy() / 7),
    }
    for message, holdings in cases.items():
        with pytest.raises(BadDataError, match=message):
            orders(holdings=holdings)
    one = (PRICE[HELD.index] / np.where(HELD.index == WORST, 2, 1)).to_numpy()
    assert list(orders(holdings=table.assign(last_price=one, date=DAY)).suspects) == [WORST]


def test_stale_or_broken_scores_are_refused():
    earlier, today = SCORES[SCORES["date"] < DAY], SCORES[SCORES["date"] == DAY]
    with pytest.raises(NotYetError, match=f"scores end on {MARKET.dates[-2]:%Y-%m-%d}"):
        orders(scores=earlier)
    assert list(orders(scores=earlier, accept="scores").accepted) == ["scores"]
    broken = {
        "cut off": today[:20],
        "same score": today.assign(score=1.0),
        "repeat those": earlier[earlier["date"] == MARKET.dates[-2]].assign(date=DAY),
    }
    for message, rows in broken.items():
        with pytest.raises(BadDataError, match=message) as error:
            orders(scores=pd.concat([earlier, rows]))
        assert error.value.checks == ("scores",)


def test_asof_uses_nothing_later_and_earlier_scores_calibrate(usual):
    assert orders(scores=ALL_SCORES, market=WHOLE, asof=DAY).table.equals(usual.table)
    with pytest.warns(DataWarning, match="mostly assumed"):
        alone = orders(scores=SCORES[SCORES["date"] == DAY])
    assert not alone.table.equals(usual.table)
    with pytest.raises(NotYetError):
        orders(asof=WHOLE.dates[ROW + 1])


def test_without_a_risk_model_it_fits_the_portfolios():
    options = {"cash": 1e6, "holdings": {}, "risk": None}
    with pytest.warns(DataWarning, match="fitted each time"):
        result = orders(**options)
    alone = {"start": DAY, "shuffles": 0, "capacity": (), "capital": 1e6, "lot": 100}
    scores = ALL_SCORES[ALL_SCORES["date"] <= WHOLE.dates[ROW + 1]]
    wanted = backtest_orders(pyg_stock.portfolio(scores, WHOLE, **alone), WHOLE.symbols).iloc[0]
    assert signed(result).to_dict() == wanted[wanted != 0].to_dict()


def test_the_portfolio_score_is_the_default_where_there_is_one(usual):
    both = SCORES.rename(columns={"score": "score_portfolio"}).assign(score_10=-SCORES["score"])
    result = orders(scores=both)
    assert result.summary["score"] == "score_portfolio" and result.table.equals(usual.table)


def test_a_run_scores_the_day_and_keeps_its_record(tmp_path):
    quick = {"epochs": 1, "refit_epochs": 0, "members": 1, "days_per_step": 32, "horizons": (5,)}
    run = pyg_stock.train(books.MARKET.until(DAY), tmp_path / "run", **quick)
    days, live = books.MARKET.dates[ROW + 1 : ROW + 9], tmp_path / "live"
    options = {"market": books.MARKET, "holdings": {}, "cash": 1e7, "asof": days[-1]}
    gap = f"{days[0]:%Y-%m-%d}:{days[-2]:%Y-%m-%d}"
    pyg_stock.predict(run, books.MARKET, dates=gap, record=live)
    result = orders(scores=run.folder, record=live, **options)
    recorded = open_scores(live)[0]
    assert recorded["date"].max() == days[-1] and result.summary["score"] == "score_portfolio"
    whole = pd.concat([run.scores[run.scores["date"] <= DAY], recorded])
    assert result.table.equals(orders(scores=whole, **options).table)
    assert not result.table.equals(orders(scores=run, **options).table)


def test_a_record_still_gives_orders_after_a_switch_to_a_run_without_a_portfolio_score(tmp_path):
    quick = {"epochs": 1, "refit_epochs": 0, "members": 1, "days_per_step": 32, "horizons": (5,)}
    days, live = books.MARKET.dates[ROW + 1 : ROW + 3], tmp_path / "live"
    for day, weight in zip(days, (0.02, 0), strict=True):
        out = tmp_path / f"run{weight}"
        run = pyg_stock.train(books.MARKET.until(DAY), out, portfolio=weight, **quick)
        pyg_stock.predict(run, books.MARKET, asof=day, record=live)
    first, last = (rows for _, rows in open_scores(live)[0].groupby("date"))
    assert not first["score_portfolio"].equals(first["score_5"])
    assert last["score_portfolio"].equals(last["score_5"])
    assert len(orders(scores=live, market=books.MARKET, holdings={}, cash=1e7, asof=days[-1]).table)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_a_rerun_gives_the_same_bytes_and_replaces_no_other_orders(tmp_path, usual, suffix):
    out = tmp_path / f"orders{suffix}"
    usual.save(out)
    first, written = out.read_bytes(), out.stat().st_mtime_ns
    orders(out, holdings=HELD[::-1])
    assert out.stat().st_mtime_ns == written
    other = replace(usual, table=usual.table[1:])
    with pytest.raises(UserError, match="may have been sent"):
        other.save(out)
    assert out.read_bytes() == first
    other.save(out, replace=True)
    assert read_holdings(out, columns={"side": "reason"})["symbol"].tolist() == (
        other.table["symbol"].tolist()
    )


def test_text_stays_text_in_a_spreadsheet(tmp_path, usual):
    symbols = ["000001", "600000", "=HYPERLINK(1)", "MAR1", "1E5", "TRUE"]
    result = replace(usual, table=usual.table[:6].assign(symbol=symbols))
    result.save(tmp_path / "o.csv")
    result.save(tmp_path / "o.xlsx")
    text = pd.read_csv(tmp_path / "o.csv", dtype=str)
    assert text["symbol"].tolist() == [s if s == "600000" else f"'{s}" for s in symbols]
    assert text["code"][0] == "000001"
    assert match_symbols(text["symbol"], symbols).tolist() == list(range(6))
    cells = openpyxl.load_workbook(tmp_path / "o.xlsx")["orders"]["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(s, "s") for s in symbols]


def test_mistakes_are_refused_before_the_work(tmp_path):
    HELD.rename_axis("symbol").rename("shares").to_csv(path := tmp_path / "held.csv")
    mistakes = {
        "is an input": {"out": path, "holdings": path},
        "must be a file ending": {"out": tmp_path / "orders.txt"},
        "amount of money": {"cash": np.nan},
        "have no capital": {"capital": 1e6},
        "needs a run": {"record": tmp_path / "live"},
        "Did you mean limits": {"accept": "limit"},
    }
    for message, options in mistakes.items():
        with pytest.raises(UserError, match=message):
            orders(market=tmp_path / "absent", **options)


def test_the_command(tmp_path, capsys, usual):
    write_market(WHOLE, tmp_path / "market")
    ALL_SCORES.to_parquet(tmp_path / "scores.parquet")
    books.MODEL.save(tmp_path / "risk")
    inputs = [tmp_path / "scores.parquet", tmp_path / "market", "--risk", tmp_path / "risk"]
    inputs += ["--holdings", tmp_path / "held.csv", "--out", tmp_path / "orders.csv"]

    def run(*more):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, ["orders", *inputs, "--asof", DAY.date(), *more])))
        return ended.value.code, capsys.readouterr()

    assert run("--cash", 0)[0] == 75
    HELD.rename_axis("symbol").rename("Saldo").to_csv(tmp_path / "held.csv")
    status, printed = run("--cash", 0)
    assert status == 1 and "--holdings-column shares=NAME" in printed.err
    inputs += ["--holdings-column", "shares=Saldo"]
    status, printed = run("--cash", 1e4, "--json")
    result = json.loads(printed.out)["result"]
    assert status == 0 and result["cash"] == pytest.approx(usual.summary["cash"])
    assert len(result["exposures"]) == len(usual.exposures)
    assert run("--cash", -5e4)[0] == 1
    status, printed = run("--cash", -5e4, "--replace")
    assert status == 0 and "tracking error" in printed.out and "Expected cost" in printed.out
