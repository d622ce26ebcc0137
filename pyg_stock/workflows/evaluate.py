"""``pyg-stock evaluate``: is the signal real?"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from pyg_stock.errors import DataWarning
from pyg_stock.evaluation import Evaluation, evaluate_scores
from pyg_stock.evaluation.evaluate import FILES, write_evaluation
from pyg_stock.evaluation.labels import LabelSource, add_run_label_ic
from pyg_stock.evaluation.live.record import is_record
from pyg_stock.outputs import optional_folder
from pyg_stock.report import write_report
from pyg_stock.report.live import write_live_report
from pyg_stock.workflows.inputs import (
    Data,
    Scores,
    input_files,
    open_market,
    open_scores,
    run_header,
)
from pyg_stock.workflows.live import evaluate_record

_PLAIN = (
    "The research sets no range for other horizons, lags, prices, universes or labels, so all "
    "rows of the record are measured as plain scores. Leave those options out to see whether the "
    "model still works."
)


def evaluate(
    scores: Scores,
    data: Data,
    out: str | Path | None = None,
    *,
    horizons: Sequence[int] | None = None,
    lag: int | None = None,
    price: str | None = None,
    universe: str | None = None,
    label: LabelSource | None = None,
) -> Evaluation:
    """Measure ``scores`` against what the market did next, beside the trivial predictors.

    Args:
        scores: A table of scores, ours or another tool's, a run, or the folder of a live
            record. For that, ``metrics["live"]`` says whether the model still works.
        out: A folder for ``metrics.json``, the tables and ``report.html``.
        horizons: By default those of the ``score_<h>`` columns, or else 1, 5, 10 and 20.
        lag, price, universe: By default a run's own; else the next day's VWAP, on all stocks.
        label: Also show the IC with this label, as ``train`` takes it. By default a run's own.
    """
    names, inputs = (*FILES, "report.html"), (scores, label, *input_files(data))
    with optional_folder(out, "evaluate", names, inputs=inputs) as folder:
        live = None
        if is_record(scores) and all(x is None for x in (horizons, lag, price, universe, label)):
            evaluation, live, market = evaluate_record(cast(Path, scores), data)
        else:
            if is_record(scores):
                warnings.warn(_PLAIN, DataWarning, stacklevel=2)
            table, timing = open_scores(scores, lag=lag, price=price, universe=universe)
            market = open_market(data, scores)
            evaluation = evaluate_scores(table, market, horizons=horizons, **timing)
            own = header.settings.label if (header := run_header(scores)) else None
            add_run_label_ic(evaluation.metrics, table, market, label, own)
        if folder:
            write_evaluation(evaluation, folder.stage)
            if live:
                write_live_report(folder.stage / "report.html", market, evaluation, live)
            else:
                write_report(folder.stage / "report.html", market=market, evaluation=evaluation)
            folder.publish()
    return evaluation
