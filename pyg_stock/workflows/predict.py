"""``pyg-stock predict``: what do I hold tomorrow?"""

import importlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from pyg_stock.data.reading.prices import PREDICTION_KEYS
from pyg_stock.errors import UserError
from pyg_stock.evaluation import write_csv
from pyg_stock.files import atomic_path
from pyg_stock.workflows.inputs import (
    Data,
    Model,
    RunSource,
    as_path,
    is_run,
    open_market,
    open_run,
)


def predict(
    run: RunSource,
    data: Data,
    out: str | Path | None = None,
    *,
    dates: str | None = None,
    score: str | None = None,
    model: Model = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Score and rank the stocks, as ``date, symbol, rank`` and a score for each horizon.

    Args:
        out: A ``.csv`` or ``.parquet`` file. Earlier predictions in it are replaced.
        dates: ``START:END``, or one day; by default the last day of ``data``.
        score: The column to rank by; by default the one nearest to 10 days.
        model: The class, or ``package.module:Class``, if the run is of the user's own model.
        overwrite: Replace ``out`` even if it holds something else.
    """
    path = None if out is None else as_path(out)
    if path:
        _check_target(path, overwrite)
    if isinstance(run, str | Path) and is_run(run):
        # Importing torch and reading a large market each take seconds, and can share them.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(importlib.import_module, "pyg_stock.inference.predict")
            data = open_market(data, run)
    from pyg_stock.inference.predict import predict_scores

    table = predict_scores(open_run(run, model), open_market(data, run), dates, score)
    if path and _is_parquet(path):
        with atomic_path(path) as scratch:
            scratch.write_bytes(table.to_parquet(index=False))
    elif path:
        write_csv(table, path)
    return table


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _check_target(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise UserError(f"Cannot write {path}: --out must be a file ending in .csv or .parquet.")
    if overwrite or not path.exists() or not path.stat().st_size:
        return
    with suppress(OSError, ValueError), path.open("rb") as file:
        header = pq.read_schema(file).names if _is_parquet(path) else pd.read_csv(file, nrows=0)
        if list(header)[: len(PREDICTION_KEYS)] == PREDICTION_KEYS:
            return
    raise UserError(
        f"{path} holds something other than predictions. Give another --out, or --overwrite."
    )
