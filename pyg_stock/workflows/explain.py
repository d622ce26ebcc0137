"""``pyg-stock explain``: why does the model score as it does?"""

from collections.abc import Sequence
from pathlib import Path

from pyg_stock.errors import UserError
from pyg_stock.outputs import optional_folder
from pyg_stock.training.explain import Explanation, explain_run
from pyg_stock.training.explain.run import FILES, explain_features
from pyg_stock.workflows.inputs import Data, Model, RunSource, input_files, open_run


def explain(
    run: RunSource,
    data: Data,
    out: str | Path | None = None,
    *,
    dates: str | None = None,
    score: str | None = None,
    importance: bool = False,
    together: str | Sequence[str] = (),
    model: Model = None,
    device: str = "cpu",
) -> Explanation:
    """Split FactorGCL's scores and describe its hidden factors, or show MSTNN's attention.

    Args:
        out: A folder for the tables.
        dates: ``START:END``, within what one fold scores. By default its last 250 test days.
        score: The score to split into parts; by default the one nearest to 10 days.
        importance: Show instead which features the run relies on, whatever its model: the fall
            in its validation IC when each is shuffled among the stocks.
        together: For that, sets and patterns, each of whose features are shuffled as one.
        model: The class, or ``package.module:Class``, if the run is of the user's own subclass.
        device: ``cpu``, ``cuda``, ``cuda:1``, or ``auto`` for CUDA where there is one.
    """
    together = [together] if isinstance(together, str) else together
    if dates and (importance or together):
        raise UserError("--importance always uses the validation days. Leave out --dates.")
    with optional_folder(out, "explain", FILES, inputs=input_files(data)) as output:
        opened = open_run(run, data, model)
        if importance or together:
            explanation = explain_features(*opened, score, together, device)
        else:
            explanation = explain_run(*opened, dates, score, device)
        if output:
            explanation.publish(output)
    return explanation
