"""``pyg-stock predict``: what do I hold tomorrow?"""

import re
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from pyg_stock.errors import UserError
from pyg_stock.evaluation import write_csv
from pyg_stock.files import changing
from pyg_stock.outputs import OutputFile
from pyg_stock.workflows.inputs import Data, Model, RunSource, as_path, input_files, open_run

_HEADER = re.compile(r"date,symbol,rank(,score_\d+)+(,prob_up)?(,in_sample)?")


def predict(
    run: RunSource,
    data: Data,
    out: str | Path | None = None,
    *,
    dates: str | None = None,
    score: str | None = None,
    model: Model = None,
    device: str = "cpu",
    overwrite: bool = False,
) -> pd.DataFrame:
    """Score and rank the stocks, as ``date, symbol, rank`` and a score for each horizon.

    If the model has learnt from any of the days, a last column ``in_sample`` marks those.

    Args:
        out: A ``.csv`` or ``.parquet`` file. Earlier predictions are replaced, and nothing else.
        dates: ``START:END``, or one day; by default the last day of ``data``.
        score: The column to rank by; by default the one nearest to 10 days.
        model: The class, or ``package.module:Class``, if the run is of the user's own model.
        device: ``cpu``, ``cuda``, ``cuda:1``, or ``auto`` for CUDA where there is one.
        overwrite: Has no effect.
    """
    target = None if out is None else predictions_file(out, data)
    fitted, market = open_run(run, data, model)
    from pyg_stock.inference.predict import predict_scores

    table = predict_scores(fitted, market, dates, score, device)
    if target:
        with target.writing() as scratch, changing(target.path):
            if _is_parquet(scratch):
                scratch.write_bytes(table.to_parquet(index=False))
            else:
                write_csv(table, scratch)
    return table


def predictions_file(out: str | Path, data: Data) -> OutputFile:
    """Refuse ``out`` unless it is free, or holds earlier predictions."""
    path = as_path(out)
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise UserError(f"Cannot write {path}: --out must be a file ending in .csv or .parquet.")
    return OutputFile(path, "predict", inputs=input_files(data), adopt=_holds_predictions)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _holds_predictions(path: Path) -> bool:
    """Or nothing at all, as a file that a script has made for them does."""
    try:
        with path.open("rb") as file:
            header = pq.read_schema(file).names if _is_parquet(path) else pd.read_csv(file, nrows=0)
    except (OSError, ValueError):
        return not path.stat().st_size
    return bool(_HEADER.fullmatch(",".join(header)))
