"""Benchmarks' returns. They are bought when the portfolio is, so timing alone makes no excess."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pyg_stock.allocation.benchmark import EQUAL_WEIGHT, Benchmark
from pyg_stock.allocation.costs import Costs
from pyg_stock.errors import UserError
from pyg_stock.evaluation.backtest.exchange import Exchange
from pyg_stock.evaluation.backtest.ledger import Ledger
from pyg_stock.evaluation.backtest.slots import weigh
from pyg_stock.evaluation.scores import signal_dates


@dataclass(frozen=True, eq=False)
class BenchmarkReturns:
    """A benchmark's daily returns from the first fill on. ``swing`` is as in ``History``."""

    name: str
    returns: np.ndarray
    swing: np.ndarray | float = 0.0
    notes: tuple[str, ...] = ()


def equal_weight_returns(
    exchange: Exchange, members: np.ndarray, invested: bool
) -> BenchmarkReturns:
    """Of buying each signal day's ``members`` through the ledger, in its tranches, at no cost.

    Args:
        invested: Whether the portfolio starts from holdings, so that the first night counts too.
    """
    settings = exchange.settings
    free = replace(exchange, settings=replace(settings, lot=0), liquidity=None, volume=None)
    books = settings.tranches
    units, cash = np.zeros((books, 1, members.shape[1])), np.ones((books, 1))
    ledger = Ledger(free, Costs(cost=0.0), units, cash, one_sided=True)
    leaving = np.zeros((books, members.shape[1]), dtype=bool)
    for signal in range(len(exchange.dates) - settings.lag):
        ledger.open_day(signal + settings.lag)
        book, wanted = signal % books, np.flatnonzero(members[signal : signal + 1])
        leaving[book] = units[book, 0] != 0
        leaving[book, wanted] = False
        sales = np.flatnonzero(leaving)
        ledger.fill(sales, units.take(sales), buys=False)
        weigh(ledger, book, wanted, np.ones(len(wanted)))
        ledger.close_day()
    history = ledger.history()
    returns = history.returns[:, 0]
    if invested and members[0].any():
        returns[0] = exchange.returns[settings.lag, members[0]].mean()
    return BenchmarkReturns(EQUAL_WEIGHT, returns, history.swing[..., 0])


def weighted_returns(
    benchmark: Benchmark, exchange: Exchange, rows: slice, signals: int, invested: bool
) -> BenchmarkReturns:
    """Of holding the benchmark's weights from each close to the next.

    Args:
        rows: The exchange's rows of the market.
        signals: How many of them are signal days.
    """
    if benchmark.rows.start > rows.start or benchmark.rows.stop < rows.stop - 1:
        raise UserError(f"The benchmark {benchmark.name} does not cover the backtest's days.")
    overnight = benchmark.weights[rows.start - benchmark.rows.start :][: len(exchange.dates) - 1]
    returns, to_fill = np.zeros((2, len(exchange.dates)))
    returns[1:] = np.vecdot(overnight, exchange.returns[1:])
    after_fill = (exchange.close[1:] - exchange.fill[1:]) / exchange.close[:-1]
    to_fill[1:] = returns[1:] - np.vecdot(overnight, after_fill)
    gone, swing = exchange.write_offs, np.zeros((2, len(exchange.dates)))
    events = np.flatnonzero(gone.day > 0)
    changes = gone.swing(events) * overnight[gone.day[events] - 1, gone.stock[events]]
    np.add.at(swing.T, gone.day[events], changes.T)
    close = np.cumprod(1 + returns)
    fill = close * (1 + to_fill) / (1 + returns)
    held = _in_tranches(close, fill, exchange, signals, invested)
    return BenchmarkReturns(
        benchmark.name, held, swing[:, exchange.settings.lag :], benchmark.notes
    )


def index_returns(
    prices: pd.Series, exchange: Exchange, signals: int, invested: bool
) -> BenchmarkReturns:
    """Of an index, bought at its closing ``prices``."""
    known = _by_date(prices)
    needed = exchange.dates[max(exchange.settings.lag - invested, 0) :]
    if known.index[0] > needed[0] or known.index[-1] < needed[-1]:
        raise UserError(
            f"The benchmark has prices from {known.index[0]:%Y-%m-%d} to {known.index[-1]:%Y-%m-%d}"
            f", but the backtest runs from {needed[0]:%Y-%m-%d} to {needed[-1]:%Y-%m-%d}. Supply "
            "those days, or leave the benchmark out to use the universe itself."
        )
    gaps = needed.difference(known.index)
    notes = [
        f"The benchmark has no price on {len(gaps):,} of {len(needed):,} days, such as "
        f"{day:%Y-%m-%d}. Its last price is used, which overstates the tracking error."
        for day in gaps[:1]
    ]
    close = known.reindex(exchange.dates, method="ffill").to_numpy()
    name = "index" if prices.name is None else str(prices.name)
    returns = _in_tranches(close, close, exchange, signals, invested)
    return BenchmarkReturns(name, returns, notes=tuple(notes))


def _in_tranches(
    close: np.ndarray, fill: np.ndarray, exchange: Exchange, signals: int, invested: bool
) -> np.ndarray:
    """The returns of an index that each tranche buys on its first turn and sells after its last."""
    lag, tranches = exchange.settings.lag, exchange.settings.tranches
    if invested:
        return close[lag:] / np.r_[close[max(lag - 1, 0)], close[lag:-1]] - 1
    close, fill = close[lag:], fill[lag:]
    value = np.ones((tranches, len(close) + 1))
    for first in range(min(tranches, signals)):
        sold = signals + (first - signals) % tranches
        value[first, first + 1 :] = close[first:] / fill[first]
        if sold < len(close):
            value[first, sold + 1 :] = fill[sold] / fill[first]
    total = value.sum(axis=0)
    return total[1:] / total[:-1] - 1


def _by_date(prices: pd.Series) -> pd.Series:
    if not isinstance(prices, pd.Series) or not pd.api.types.is_numeric_dtype(prices):
        raise UserError("The benchmark must be a Series of one index's prices, indexed by date.")
    prices = prices.dropna()
    try:
        codes, dates = signal_dates(prices.index.to_series())
    except UserError as error:
        raise UserError("The benchmark must be indexed by date, written as YYYY-MM-DD.") from error
    known = pd.Series(prices.to_numpy(np.float64), dates[codes]).sort_index()
    if known.empty:
        raise UserError("The benchmark has no prices.")
    if not known.index.is_unique:
        day = known.index[known.index.duplicated()][0]
        raise UserError(f"The benchmark has several prices on {day:%Y-%m-%d}. Keep one index only.")
    bad = known[(known <= 0) | np.isinf(known)]
    if len(bad):
        raise UserError(
            f"The benchmark is {bad.iloc[0]:g} on {bad.index[0]:%Y-%m-%d}. It must hold prices "
            "above zero, not returns."
        )
    return known
