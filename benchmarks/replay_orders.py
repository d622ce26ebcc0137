"""Replay real evenings through ``orders``, and compare them with the portfolio's backtest.

    python benchmarks/replay_orders.py RUN DATA --risk RISK --universe CSI500 --start 2019-05-06

Each evening gets prices and scores in files that end on its day, and the holdings and cash that the
fills of the earlier evenings' orders have left. The exit status is 1 if any order differs.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pyg_stock
from pyg_stock.data import Market, write_market
from pyg_stock.evaluation.backtest import Holdings, Simulator
from pyg_stock.evaluation.portfolio import Portfolio


def replay(
    scores: pd.DataFrame, market: Market, backtest: Portfolio, folder: Path, **options: Any
) -> pd.DataFrame:
    """The signed shares in each evening's file, by day and symbol. The ledger fills them."""
    symbols, signals = market.symbols, backtest.calibration["date"]
    placed = pd.DataFrame(0.0, signals, symbols)

    def evening(row: int, account: Holdings) -> np.ndarray:
        day = market.dates[row]
        write_market(market.until(day), folder / "market")
        scores[scores["date"] <= day].to_parquet(folder / "scores.parquet")
        held = pd.DataFrame({"symbol": symbols, "shares": account.shares})
        held[account.shares != 0].to_csv(folder / "holdings.csv", index=False)
        out = folder / f"{day:%Y-%m-%d}.csv"
        inputs = {"holdings": folder / "holdings.csv", "cash": float(account.cash), "asof": day}
        pyg_stock.orders(folder / "scores.parquet", folder / "market", out, **inputs, **options)
        orders = pd.read_csv(out, index_col="symbol", keep_default_na=False)
        signed = orders["shares"].where(orders["side"] == "buy", -orders["shares"])
        placed.loc[day] = signed.reindex(symbols, fill_value=0).astype(float)
        # The ledger takes weights. These come out as the very shares of the file.
        return (account.shares + placed.loc[day].to_numpy()) * account.price / account.value

    Simulator(market, market.rows(signals.iloc[0], signals.iloc[-1]), backtest.settings).run(
        evening
    )
    return placed


def backtest_orders(backtest: Portfolio, symbols: pd.Index) -> pd.DataFrame:
    assert backtest.books is not None
    orders = pd.DataFrame(backtest.books.orders, backtest.calibration["date"], backtest.symbols)
    return orders.reindex(columns=symbols, fill_value=0.0)


def events(backtest: Portfolio, market: Market) -> dict[str, int]:
    """What happened overnight to the stocks that were held."""
    assert backtest.books is not None
    days = market.select(market.symbols.get_indexer(backtest.symbols))
    days = days.between(*backtest.daily["date"].iloc[[0, -1]])
    held = backtest.books.shares[:-1] != 0
    factor = pd.DataFrame(days.adjusted() / days.close).ffill().to_numpy()
    growth = factor[1:] / factor[:-1]
    return {
        "dividends": int((held & (growth > 1.0001) & (growth < 1.095)).sum()),
        "splits and bonus issues": int((held & (growth >= 1.095)).sum()),
        "days of suspension": int((held & ~days.traded[1:]).sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores")
    parser.add_argument("data")
    for name in ("--risk", "--universe", "--start"):
        parser.add_argument(name, required=True)
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--config", help="a TOML file of limits")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pyg_stock.DataWarning)

    market = pyg_stock.read_market(arguments.data)
    first = market.rows(arguments.start).start
    market = market.until(market.dates[first + arguments.days])
    # Only the index's members of these years are kept, which makes the files quicker to write.
    members = market.universe(arguments.universe)[max(first - 500, 0) :].any(axis=0)
    market = market.select(np.flatnonzero(members))
    scores = pyg_stock.read_scores(arguments.scores)
    scores = scores[scores["symbol"].isin(market.symbols) & (scores["date"] < market.dates[-1])]
    options = {name: getattr(arguments, name) for name in ("risk", "universe", "config")}

    alone = {"shuffles": 0, "capacity": (), "start": arguments.start}
    backtest = pyg_stock.portfolio(scores, market, lot=100, **alone, **options)
    with tempfile.TemporaryDirectory() as folder:
        placed = replay(scores, market, backtest, Path(folder), **options)
    wanted = backtest_orders(backtest, market.symbols)
    differs = placed != wanted
    print(f"{len(placed)} evenings, {placed.index[0]:%Y-%m-%d} to {placed.index[-1]:%Y-%m-%d}")
    print(", ".join(f"{count} {name}" for name, count in events(backtest, market).items()))
    print(f"{(wanted != 0).sum().sum():,} orders, of which {differs.sum().sum():,} differ")
    if differs.any(axis=None):
        sys.exit(f"The first is on {differs.any(axis=1).idxmax():%Y-%m-%d}.")


if __name__ == "__main__":
    main()
