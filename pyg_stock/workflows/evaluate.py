"""``pyg-stock evaluate``: is the signal real?"""

from collections.abc import Sequence
from pathlib import Path

from pyg_stock.evaluation import Evaluation, evaluate_scores
from pyg_stock.evaluation.evaluate import FILES, write_evaluation
from pyg_stock.outputs import optional_folder
from pyg_stock.report import write_report
from pyg_stock.workflows.inputs import Data, Scores, open_market, open_scores


def evaluate(
    scores: Scores,
    data: Data,
    out: str | Path | None = None,
    *,
    horizons: Sequence[int] | None = None,
    lag: int | None = None,
    price: str | None = None,
    universe: str | None = None,
) -> Evaluation:
    """Measure ``scores`` against what the market did next, beside the trivial predictors.

    Args:
        scores: A table of scores, ours or another tool's, or a run.
        out: A folder for ``metrics.json``, the tables and ``report.html``.
        horizons: By default those of the ``score_<h>`` columns, or else 1, 5, 10 and 20.
        lag, price, universe: By default a run's own; else the next day's VWAP, on all stocks.
    """
    names, inputs = (*FILES, "report.html"), (scores, data)
    with optional_folder(out, "evaluate", names, inputs=inputs) as folder:
        table, label = open_scores(scores, lag=lag, price=price, universe=universe)
        market = open_market(data, scores)
        evaluation = evaluate_scores(table, market, horizons=horizons, **label)
        if folder:
            write_evaluation(evaluation, folder.stage)
            write_report(folder.stage / "report.html", market=market, evaluation=evaluation)
            folder.publish()
    return evaluation
