"""Top-k with dropout beside Qlib's backtest, with a check that both give the same returns.

    python benchmarks/backtest_speed.py $PYG_STOCK_DATA/ashare

Needs pyqlib. Both engines are timed once their data is loaded. Ours is timed from the table of
scores to the finished result, with its limits, benchmark, trades and risk figures.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyg_stock.data import Market, read_market
from pyg_stock.data.market import forward_fill
from pyg_stock.errors import DataWarning
from pyg_stock.evaluation.backtest import BacktestSettings, run_backtest

# Without lots: Qlib adds a tenth of a share before rounding down, and now and then gains a lot.
DROPOUT = BacktestSettings(
    strategy="dropout",
    top=50,
    drop=5,
    price="close",
    cost=0.002,
    min_fee=5,
    reserve=0.05,
    buy_st=True,
)
WEIGHTS = BacktestSettings(strategy="weights", lot=100, impact=0.5, participation=0.1)
LOOKBACK = 20


class QlibRun(NamedTuple):
    daily: pd.DataFrame
    loading_seconds: float
    trading_seconds: float


def reversal(market: Market) -> pd.DataFrame:
    """Scores that favour the last month's losers. Ranks, since Qlib's rule for ties is unstated."""
    close = market.adjusted()
    fall = pd.DataFrame(close[:-LOOKBACK] / close[LOOKBACK:]).rank(axis=1, method="first")
    day, stock = np.nonzero(fall.notna().to_numpy())
    dates, symbols = market.dates[LOOKBACK:][day], market.symbols[stock]
    return pd.DataFrame({"date": dates, "symbol": symbols, "score": fall.to_numpy()[day, stock]})


def without_blocked_sales(market: Market) -> Market:
    """The market with its gaps filled and only an upper limit, supplied, at 10%.

    After a blocked sale Qlib buys all the same and holds more than k, which we do not imitate.
    Its lots know no STAR board, so those symbols are disguised.
    """
    market = market.map(forward_fill, symbols=market.symbols.str.replace("SH68", "STAR68"))
    previous = np.vstack([market.close[:1], market.adjusted()[:-1] / market.adj_factor[1:]])
    up = (previous * 1.1).round(2)
    return replace(market, limit_up=up, limit_down=np.zeros_like(up))


def qlib_backtest(
    scores: pd.DataFrame, market: Market, settings: BacktestSettings, folder: Path
) -> QlibRun:
    """Run Qlib in a process of its own, which stays off the network and works in ``folder``."""
    _write_qlib_folder(market, settings, folder)
    signal = scores.set_index(["date", "symbol"])["score"].rename_axis(["datetime", "instrument"])
    dates = market.dates[market.dates > scores["date"].min()]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run_qlib, signal, dates, settings, folder.resolve()).result()


def _write_qlib_folder(market: Market, settings: BacktestSettings, folder: Path) -> None:
    price = settings.price or "close"
    fields = {name: market.adjusted(name) for name in {"close", price}}
    fields |= {"factor": market.adj_factor, "volume": market.volume}
    fields["change"] = pd.DataFrame(fields["close"]).pct_change(fill_method=None).to_numpy()
    if settings.limits:
        fields["headroom"] = market.limit_up - market.quoted(price)
    for name in ("calendars", "instruments"):
        (folder / name).mkdir(parents=True)
    # Qlib's last step needs a day after the last bar.
    days = market.dates.append(market.dates[-1:] + pd.Timedelta(days=1)).strftime("%Y-%m-%d")
    (folder / "calendars/day.txt").write_text("\n".join(days), encoding="utf-8")
    spans = (f"{symbol}\t{days[0]}\t{days[-2]}" for symbol in market.symbols)
    (folder / "instruments/all.txt").write_text("\n".join(spans), encoding="utf-8")
    for column, symbol in enumerate(market.symbols):
        stock = folder / "features" / symbol.lower()
        stock.mkdir(parents=True)
        for name, values in fields.items():
            np.r_[0, values[:, column]].astype("<f4").tofile(stock / f"{name}.day.bin")


def _refuse_network(event: str, _: object) -> None:
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise PermissionError(f"Qlib must work offline, but tried {event}.")


def _run_qlib(
    signal: pd.Series, dates: pd.DatetimeIndex, settings: BacktestSettings, folder: Path
) -> QlibRun:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.chdir(folder)
    sys.addaudithook(_refuse_network)
    import qlib
    from qlib.backtest.exchange import Exchange
    from qlib.contrib.evaluate import backtest_daily
    from qlib.contrib.strategy import TopkDropoutStrategy

    qlib.init(provider_uri=str(folder), kernels=1, expression_cache=None, dataset_cache=None)
    never = "Lt($close,0)"
    start = time.perf_counter()
    exchange = Exchange(
        start_time=dates[0],
        end_time=dates[-1],
        deal_price=settings.price,
        limit_threshold=("Lt($headroom,0.0004)" if settings.limits else never, never),
        open_cost=settings.cost / 2,
        close_cost=settings.cost / 2,
        min_cost=settings.min_fee,
        trade_unit=settings.lot or None,
    )
    strategy = TopkDropoutStrategy(
        signal=signal,
        topk=settings.top,
        n_drop=settings.drop,
        risk_degree=1 - settings.reserve,
        forbid_all_trade_at_limit=False,
    )
    loaded = time.perf_counter()
    report, positions = backtest_daily(
        dates[0],
        dates[-1],
        strategy,
        account=settings.capital,
        benchmark=pd.Series(0.0, dates),
        exchange_kwargs={"exchange": exchange},
    )
    done = time.perf_counter()
    daily = report[["turnover", "cost"]].assign(
        holdings=[len(position.get_stock_list()) for position in positions.values()]
    )
    daily["return"] = report["return"] - report["cost"]
    return QlibRun(daily, loaded - start, done - loaded)


def main() -> None:
    from measure import hardware, markdown_table, seconds

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="A-share prices with volume and adj_factor")
    parser.add_argument("--days", type=int, default=730, help="the last so many trading days")
    parser.add_argument("--stocks", type=int, help="only the first so many stocks")
    args = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)

    market = read_market(args.data)
    market = market.between(market.dates[-args.days - LOOKBACK - 1 :][0])
    market = market.select(np.flatnonzero(market.mask.any(axis=0))[: args.stocks])
    shared = without_blocked_sales(market)
    scores = reversal(shared)
    with tempfile.TemporaryDirectory() as folder:
        theirs = qlib_backtest(scores, shared, DROPOUT, Path(folder))
    ours = run_backtest(scores, shared, DROPOUT, diagnostics=False)
    gap = np.abs(ours.daily["return"].to_numpy() - theirs.daily["return"].to_numpy()).max()
    dropout = seconds(lambda: run_backtest(scores, shared, DROPOUT, diagnostics=False))

    scores = reversal(market)
    bare = seconds(lambda: run_backtest(scores, market, diagnostics=False))
    full = seconds(lambda: run_backtest(scores, market))
    best = scores.sort_values("score").groupby("date").tail(300)
    weights = best[["date", "symbol"]].assign(weight=1 / 300)
    table = seconds(lambda: run_backtest(weights, market, WEIGHTS, diagnostics=False))
    rows = [
        ("Qlib, dropout", f"{theirs.trading_seconds:.2f}", "1.0x"),
        ("pyg_stock, dropout", f"{dropout:.2f}", f"{theirs.trading_seconds / dropout:.1f}x"),
        ("pyg_stock, tranches", f"{bare:.2f}", ""),
        ("pyg_stock, tranches with random portfolios and sweeps", f"{full:.2f}", ""),
        ("pyg_stock, 300 weights a day, with lots and impact", f"{table:.2f}", ""),
    ]
    print(f"{market.shape[1]:,} stocks, {len(ours.daily)} days. {hardware()}\n")
    print(markdown_table(["Backtest", "Seconds", "Speed"], rows))
    print(f"\nQlib's loading, not counted: {theirs.loading_seconds:.1f} s.")
    print(f"Largest difference in a day's return: {gap:.1e}")
    if not gap < 1e-6:
        sys.exit("The two backtests disagree.")


if __name__ == "__main__":
    main()
