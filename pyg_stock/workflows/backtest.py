"""``pyg-stock backtest``: does the signal survive trading?"""

import dataclasses
import difflib
from pathlib import Path
from typing import Any

import pandas as pd

from pyg_stock.data import match_symbols, read_prices
from pyg_stock.errors import UserError
from pyg_stock.evaluation.backtest import Backtest, BacktestSettings, run_backtest
from pyg_stock.report import write_report
from pyg_stock.workflows.inputs import Data, Scores, open_market, open_scores, results_folder


def backtest(
    scores: Scores,
    data: Data,
    out: str | Path | None = None,
    *,
    benchmark: str | Path | pd.DataFrame | pd.Series | None = None,
    benchmark_symbol: str | None = None,
    **settings: Any,
) -> Backtest:
    """Trade ``scores`` through a ledger, with costs, price limits and suspensions.

    Args:
        scores: A table of scores, or a run, whose lag, price and universe are then the defaults.
        out: A folder for ``daily.csv``, ``trades.csv``, ``metrics.json`` and ``report.html``.
        benchmark: An index's prices. By default the benchmark is the equal-weighted universe.
        benchmark_symbol: Which index, if the file holds several; by default the universe's.
        settings: Fields of :class:`~pyg_stock.evaluation.backtest.BacktestSettings`.
    """
    folder = results_folder(out)
    known = [field.name for field in dataclasses.fields(BacktestSettings)]
    for name in settings.keys() - known:
        choices = difflib.get_close_matches(name, known, n=1) or known
        raise UserError(f"A backtest has no setting {name!r}. Try: {', '.join(choices)}.")
    table, chosen = open_scores(scores, **settings)
    rules = BacktestSettings(**chosen)
    if benchmark is None and benchmark_symbol is not None:
        raise UserError("--benchmark-symbol chooses within a file. Give that as --benchmark.")
    if benchmark is not None and not isinstance(benchmark, pd.Series):
        benchmark = _index_prices(read_prices(benchmark), benchmark_symbol, rules.universe)
    market = open_market(data, scores)
    result = run_backtest(table, market, rules, benchmark)
    result.metrics["simulated"] = market.simulated
    if folder:
        result.save(folder)
        write_report(folder / "report.html", market=market, backtests=[result])
    return result


def _index_prices(prices: pd.DataFrame, symbol: str | None, universe: str | None) -> pd.Series:
    symbols = [str(each) for each in prices["symbol"].unique()]
    wanted = symbol or (symbols[0] if len(symbols) == 1 else universe)
    position = match_symbols([wanted], symbols)[0] if wanted else -1
    if position < 0:
        problem = f"no symbol {symbol!r}" if symbol else f"{len(symbols):,} symbols"
        raise UserError(
            f"The benchmark's file has {problem}. Choose one with --benchmark-symbol, such as "
            f"{', '.join(symbols[:5])}."
        )
    rows = prices[prices["symbol"] == symbols[position]].set_index("date")
    return (rows["close"] * rows.get("adj_factor", 1)).rename(symbols[position])
