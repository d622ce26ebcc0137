"""Scoring days with a saved run. It needs no labels, so the last day of a file can be scored."""

import pandas as pd

from pyg_stock.data import Market
from pyg_stock.evaluation.scores import KEYS
from pyg_stock.inference.predictor import Predictor, requested_rows, requested_score
from pyg_stock.inference.run import Fitted


def predict_scores(
    run: Fitted,
    market: Market,
    dates: str | None = None,
    score: str | None = None,
) -> pd.DataFrame:
    """``date, symbol, rank`` and the scores, each day's best stock first.

    A day is scored by the fold whose test period holds it, and later days by the last fold.

    Args:
        dates: ``START:END``, or one day; by default the market's last day.
        score: The column to rank by; by default the one nearest to 10 days. Ties go by symbol.
    """
    predictor = Predictor(run, market)
    rows = requested_rows(market, dates) if dates else range(market.shape[0])[-1:]
    score = requested_score(run.settings, score, *["prob_up"] * run.settings.trend)
    predictor.require_nodes(rows)
    predictor.warn_about(rows)
    table = pd.concat(
        predictor.scorer(fold, days).scores() for fold, days in predictor.by_fold(rows)
    )
    table = table.sort_values(["date", score, "symbol"], ascending=[True, False, True])
    table.insert(len(KEYS), "rank", table.groupby("date").cumcount().to_numpy() + 1)
    table.attrs = {"ranked_by": score, "simulated": market.simulated}
    return table.reset_index(drop=True)
