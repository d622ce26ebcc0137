"""``pyg-stock explain``: why does the model score as it does?"""

from pathlib import Path

from pyg_stock.training.explain import Explanation, explain_run
from pyg_stock.workflows.inputs import Data, Model, RunSource, as_path, open_market, open_run


def explain(
    run: RunSource,
    data: Data,
    out: str | Path | None = None,
    *,
    dates: str | None = None,
    score: str | None = None,
    model: Model = None,
) -> Explanation:
    """Split FactorGCL's scores and describe its hidden factors, or show MSTNN's attention.

    Args:
        out: A folder for the tables.
        dates: ``START:END``, within what one fold scores. By default its last 250 test days.
        score: The score to split into parts; by default the one nearest to 10 days.
        model: The class, or ``package.module:Class``, if the run is of the user's own subclass.
    """
    explanation = explain_run(open_run(run, model), open_market(data, run), dates, score)
    if out is not None:
        explanation.save(as_path(out))
    return explanation
