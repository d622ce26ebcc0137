"""Tiny markets written out by hand, and random ones with every kind of trouble."""

import warnings

import numpy as np
import pandas as pd

from pyg_stock.data import Market
from pyg_stock.errors import DataWarning
from pyg_stock.evaluation.backtest import BacktestSettings, run_backtest

GAP = np.nan
RANKED = ("tranches", "daily", "dropout", "longshort")


def market_of(close, start="2019-03-04", **fields):
    """A market from ``{symbol: prices by day}``; other fields are lists of such rows."""
    arrays = {name: np.array(rows, dtype=np.float32).T for name, rows in fields.items()}
    prices = np.array(list(close.values()), dtype=np.float32).T
    return Market(
        pd.bdate_range(start, periods=len(prices)), pd.Index(list(close)), prices, **arrays
    )


def table_of(market, values, name="score"):
    """The table of ``[days, stocks]`` scores that start on the market's first day."""
    values = np.asarray(values, dtype=float)
    day, stock = np.nonzero(~np.isnan(values))
    columns = {"date": market.dates[day], "symbol": market.symbols[stock], name: values[day, stock]}
    return pd.DataFrame(columns)


def ranked(market, *days):
    """Scores from each day's symbols, best first, such as ``"ABC"``."""
    values = np.full((len(days), market.shape[1]), np.nan)
    for day, symbols in enumerate(days):
        for place, symbol in enumerate(symbols):
            values[day, market.symbols.get_loc(symbol)] = -place
    return table_of(market, values)


def run(scores, market, benchmark=None, diagnostics=False, **settings):
    """A backtest of 1,000 at no cost, unless told otherwise. Its warnings stay in ``.notes``."""
    settings = BacktestSettings(**({"capital": 1000, "cost": 0.0} | settings))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return run_backtest(scores, market, settings, benchmark, diagnostics=diagnostics)


def signals_of(market, scores, strategy):
    """The table for ``strategy``. As weights, scores become shares that sum to at most 1."""
    if strategy != "weights":
        return table_of(market, scores)
    sizes = np.where(np.abs(scores) > 0.5, scores, 0)
    total = np.abs(sizes).sum(axis=1, keepdims=True)
    return table_of(market, (sizes + np.abs(sizes) / 2) / np.maximum(1.5 * total, 1), "weight")


def orders(result, market):
    """``(day, symbol, side, reason)`` for each order."""
    trades = result.trades.assign(date=market.dates.get_indexer(result.trades["date"]))
    return list(trades[["date", "symbol", "side", "reason"]].itertuples(index=False, name=None))


def rough_market(seed, days=24, stocks=9):
    """A-shares with limit moves, halts, a late listing, a delisting and a split; and scores."""
    rng = np.random.default_rng(seed)
    shape = (days, stocks)
    moves = rng.normal(0, 0.07, shape).clip(-0.1, 0.1)
    factor = np.ones(shape)
    factor[rng.integers(1, days) :, 2] = 2
    close = rng.uniform(10, 40, stocks) * np.cumprod(1 + moves, axis=0) / factor
    trades = rng.random(shape) > 0.1
    trades[0] = True
    trades[: rng.integers(days), 0] = trades[rng.integers(1, days) :, 1] = False
    vwap, open_ = (close * rng.uniform(0.99, 1.01, shape) for _ in range(2))
    locked = np.abs(moves) == 0.1
    vwap[locked] = open_[locked] = close[locked]
    fields = {"close": close, "open": open_, "vwap": vwap, "adj_factor": factor}
    fields["high"] = np.maximum.reduce([close, open_, vwap])
    fields["low"] = np.minimum.reduce([close, open_, vwap])
    fields["volume"] = np.random.default_rng(seed).integers(1000, 30_000, shape)
    bars = {k: np.where(trades, v.round(2), np.nan).astype(np.float32) for k, v in fields.items()}
    symbols = pd.Index([f"SH6000{stock:02d}" for stock in range(stocks)])
    market = Market(pd.bdate_range("2019-03-04", periods=days), symbols, **bars)
    return market, rng.standard_normal(shape).astype(np.float32)
