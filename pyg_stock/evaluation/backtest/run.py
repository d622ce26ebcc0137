"""From a table of scores or weights to a finished backtest."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pyg_stock.data.market import Market
from pyg_stock.errors import UserError
from pyg_stock.evaluation.backtest import notes
from pyg_stock.evaluation.backtest.controls import RANDOM_PORTFOLIOS
from pyg_stock.evaluation.backtest.exchange import buyable
from pyg_stock.evaluation.backtest.history import History
from pyg_stock.evaluation.backtest.journal import Journal
from pyg_stock.evaluation.backtest.orders import Holdings
from pyg_stock.evaluation.backtest.ranking import Ranking, RankingView, ShuffledView
from pyg_stock.evaluation.backtest.result import Backtest
from pyg_stock.evaluation.backtest.settings import BacktestSettings
from pyg_stock.evaluation.backtest.slots import trade
from pyg_stock.evaluation.backtest.strategies import top_policy
from pyg_stock.evaluation.backtest.sweeps import sweeps
from pyg_stock.evaluation.backtest.testbed import Testbed, tradable_signals
from pyg_stock.evaluation.backtest.weights import trade_weights, weight_column
from pyg_stock.evaluation.scores import (
    ScorePanel,
    default_column,
    score_columns,
    with_key_columns,
    with_one_score,
)


def run_backtest(
    scores: pd.DataFrame,
    market: Market,
    settings: BacktestSettings | None = None,
    benchmark: pd.Series | None = None,
    *,
    diagnostics: bool = True,
    start: Holdings | None = None,
) -> Backtest:
    """Trade ``scores`` on ``market``, from the first fill until the last tranche is sold.

    A stock can be picked if, on the signal day, it has a score, trades, is in the universe and is
    not under special treatment.

    Args:
        scores: ``date`` (the signal day), ``symbol`` and one or more columns of scores; for the
            strategy ``"weights"``, a column ``weight``.
        benchmark: An index's closing prices by date. By default the benchmark is the universe,
            weighted by its index weights or market values. Without those, it is equal weights in
            all the stocks that could be bought. For a long-short portfolio it is cash.
        diagnostics: Whether to run the random portfolios and the sweeps too.
        start: For ``"weights"``, what is held at the first signal's close, instead of the capital.
    """
    settings = settings or BacktestSettings()
    if settings.strategy == "weights":
        panel = ScorePanel.from_table(scores, market)
        settings = replace(settings, score=weight_column(scores, panel, settings.score))
        return trade_weights(panel, market, settings, benchmark, start, diagnostics)
    if start is not None:
        raise UserError(f"The strategy {settings.strategy} starts in cash. Leave out the holdings.")
    hold = 1 if settings.strategy == "daily" else settings.hold
    drop = settings.replaced if settings.strategy == "dropout" else settings.drop
    scores = with_key_columns(scores)
    score = default_column(list(map(str, score_columns(scores))), settings.score, hold)
    settings = replace(settings, hold=hold, drop=drop, score=score)
    panel = ScorePanel.from_table(with_one_score(scores, score), market)

    signals, eligible, fresh = _eligible_scores(panel, market, settings)
    ranking = Ranking.from_scores(eligible, market.symbols, fresh)
    testbed = Testbed(market, signals, settings, benchmark, scored=ranking.eligible)
    exchange, top = testbed.exchange, min(settings.top, market.shape[1])

    def follow(view: RankingView, journal: Journal | None = None) -> History:
        policy = top_policy(exchange, view, np.full(len(view.delay), top))
        return trade(exchange, policy, settings.costs, journal)

    journal = Journal(exchange, settings.tranches)
    history = follow(RankingView(ranking, np.zeros(1, dtype=int)), journal)
    random = (
        follow(ShuffledView(ranking, RANDOM_PORTFOLIOS, settings.seed)) if diagnostics else None
    )
    found = notes.on_signals(eligible, testbed.members, ranking, settings)
    result = testbed.result(history, journal, random, panel.notes, found, panel.in_sample)
    if diagnostics:
        tables, span = sweeps(testbed, ranking)
        result.sweeps.update(tables)
        # Trading again is exact where the estimate is not: when much of the capital vanishes.
        if result.metrics["delisting_range"]:
            result.metrics["delisting_range"] = span
    return result


def _eligible_scores(
    panel: ScorePanel, market: Market, settings: BacktestSettings
) -> tuple[slice, np.ndarray, np.ndarray]:
    """The signal days' rows, the latest scores of those who may be picked, and the scored days."""
    values = panel.values[str(settings.score)]
    scored, members = ~np.isnan(values), buyable(market, panel.rows, settings)
    days = np.flatnonzero((scored & members).any(axis=1)) + panel.rows.start
    if not len(days):
        within = f" and is in {settings.universe}" if settings.universe else ""
        raise UserError(
            f"No stock has a {settings.score!r} on a day on which it trades{within}. Check that "
            "the scores belong to these prices and this universe. Indices, funds and, without "
            "--buy-st, ST stocks are never picked."
        )
    signals = tradable_signals(market, slice(int(days[0]), int(days[-1]) + 1), settings.lag)
    span = slice(signals.start - panel.rows.start, signals.stop - panel.rows.start)
    fresh = scored[span].any(axis=1)
    latest = np.maximum.accumulate(np.where(fresh, np.arange(len(fresh)), 0))
    eligible = values[span][latest]
    eligible[~members[span]] = np.nan
    return signals, eligible, fresh
