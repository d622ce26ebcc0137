"""From a table of scores to a finished backtest."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyg_stock.data.labels import label_price
from pyg_stock.data.market import Market
from pyg_stock.errors import DataWarning, UserError
from pyg_stock.evaluation.backtest import notes, risk
from pyg_stock.evaluation.backtest.benchmarks import equal_weight_returns, index_returns
from pyg_stock.evaluation.backtest.diagnostics import RandomPortfolios, random_portfolios, sweeps
from pyg_stock.evaluation.backtest.exchange import Exchange, traded
from pyg_stock.evaluation.backtest.journal import Journal
from pyg_stock.evaluation.backtest.ranking import Ranking
from pyg_stock.evaluation.backtest.result import Backtest
from pyg_stock.evaluation.backtest.settings import BacktestSettings
from pyg_stock.evaluation.backtest.strategies import Portfolios, trade
from pyg_stock.evaluation.scores import ScorePanel

CONVENTION = (
    "Returns compound, except CIRR and the mean, which add. The excess is the daily return less "
    "the benchmark's. Drawdown counts from the initial capital. The risk-free rate is zero. "
    "Turnover is bought plus sold over the previous close's value."
)


def run_backtest(
    scores: pd.DataFrame,
    market: Market,
    settings: BacktestSettings | None = None,
    benchmark: pd.Series | None = None,
    *,
    diagnostics: bool = True,
) -> Backtest:
    """Trade ``scores`` on ``market``, from the first fill until the last tranche is sold.

    A stock can be picked if, on the signal day, it has a score, a bar and a place in the universe.

    Args:
        scores: ``date`` (the signal day), ``symbol`` and one or more columns of scores.
        benchmark: An index's closing prices by date. By default the benchmark holds all the
            stocks that could be picked, in equal weights; for ``"longshort"`` it is cash.
        diagnostics: Whether to run the random portfolios and the sweeps too.
    """
    panel = ScorePanel.from_table(scores, market)
    settings = _resolve(settings or BacktestSettings(), panel, market)
    signals, eligible, fresh, members = _eligible_scores(panel, market, settings)
    ranking = Ranking.from_scores(eligible, market.symbols, fresh)
    stop = min(signals.stop + settings.lag + settings.tranches, market.shape[0])
    exchange = Exchange.prepare(market, slice(signals.start, stop), settings)
    found = list(notes.on_signals(eligible, members, ranking, settings))

    name, reference = "equal weight", equal_weight_returns(exchange, ranking, settings)
    equal_weight = reference
    if benchmark is not None:
        reference, gaps = index_returns(benchmark, exchange.dates, len(eligible), settings)
        name = "index" if benchmark.name is None else str(benchmark.name)
        found += gaps
    elif settings.strategy == "longshort":
        name, reference = "cash", np.zeros_like(equal_weight)

    journal = Journal(exchange, settings.tranches)
    history = trade(exchange, settings, Portfolios.single(ranking, settings), journal)
    trades = journal.to_frame()
    found += notes.on_trading(trades, history, journal.stuck, settings)
    for note in found:
        warnings.warn(note, DataWarning, stacklevel=2)

    dates = exchange.dates[settings.lag :]
    daily = pd.DataFrame({"date": dates, "return": history.returns[:, 0], "benchmark": reference})
    daily = daily.assign(turnover=history.turnover[:, 0], cost=history.cost[:, 0])
    account = pd.DataFrame(
        {"date": dates, "value": history.value[:, 0], "cash": history.cash[:, 0]}
    )
    account["holdings"] = journal.holdings
    metrics = _metrics(daily, equal_weight, trades, settings)
    metrics["benchmark_name"] = name
    random, swept = None, {}
    if diagnostics:
        table = random_portfolios(exchange, ranking, settings, reference)
        random = RandomPortfolios(table, metrics["excess"]["after_costs"]["ar"])
        swept = sweeps(exchange, ranking, settings, reference)
    return Backtest(
        daily, account, trades, metrics, random, swept, settings, (*panel.notes, *found)
    )


def _resolve(settings: BacktestSettings, panel: ScorePanel, market: Market) -> BacktestSettings:
    hold = 1 if settings.strategy == "daily" else settings.hold
    return replace(
        settings,
        hold=hold,
        score=panel.column(settings.score, hold),
        price=label_price(market, settings.lag, settings.price),
        drop=settings.replaced if settings.strategy == "dropout" else settings.drop,
    )


def _eligible_scores(
    panel: ScorePanel, market: Market, settings: BacktestSettings
) -> tuple[slice, np.ndarray, np.ndarray, np.ndarray]:
    """The signal days' rows, eligible scores, whether each is scored, and count of members."""
    values = panel.values[str(settings.score)]
    scored = ~np.isnan(values)
    members = traded(market, panel.rows) & market.universe(settings.universe)[panel.rows]
    days = np.flatnonzero((scored & members).any(axis=1))
    if not len(days):
        within = f" and is in {settings.universe}" if settings.universe else ""
        raise UserError(
            f"No stock has a {settings.score!r} on a day on which it has a bar{within}. "
            "Check that the scores belong to these prices and this universe."
        )
    first = panel.rows.start + int(days[0])
    if first + settings.lag >= market.shape[0]:
        raise UserError(
            f"The scores start on {market.dates[first]:%Y-%m-%d} and the prices end on "
            f"{market.dates[-1]:%Y-%m-%d}, so at lag {settings.lag} nothing can be traded. "
            "Score earlier days, or add later prices."
        )
    last = min(panel.rows.start + int(days[-1]), market.shape[0] - 1 - settings.lag)
    span = slice(days[0], last + 1 - panel.rows.start)
    fresh = scored[span].any(axis=1)
    latest = np.maximum.accumulate(np.where(fresh, np.arange(len(fresh)), 0))
    eligible = values[span][latest]
    eligible[~members[span]] = np.nan
    return slice(first, last + 1), eligible, fresh, members[span].sum(axis=1)


def _metrics(
    daily: pd.DataFrame, equal_weight: np.ndarray, trades: pd.DataFrame, settings: BacktestSettings
) -> dict[str, Any]:
    year = settings.days_per_year
    net, benchmark, cost = (daily[name].to_numpy() for name in ("return", "benchmark", "cost"))
    both = {"after_costs": net, "before_costs": net + cost}
    outcome = trades["reason"].where(trades["status"] == "refused", trades["status"])
    return {
        "start": f"{daily['date'].iloc[0]:%Y-%m-%d}",
        "end": f"{daily['date'].iloc[-1]:%Y-%m-%d}",
        "days": len(daily),
        "excess": {key: risk.excess_figures(r - benchmark, year) for key, r in both.items()},
        "portfolio": {key: risk.portfolio_figures(r, year) for key, r in both.items()},
        "benchmark": risk.portfolio_figures(benchmark, year),
        "equal_weight": risk.portfolio_figures(equal_weight, year),
        "turnover": float(daily["turnover"].mean()),
        "annual_cost": float(cost.mean() * year),
        "orders": outcome.value_counts().to_dict(),
        "days_per_year": year,
        "convention": CONVENTION,
    }
