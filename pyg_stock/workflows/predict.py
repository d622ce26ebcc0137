"""``pyg-stock predict``: check the last day of the data, and rank its stocks."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from pyg_stock.evaluation.live.record import LiveRecord
from pyg_stock.evaluation.scores import PORTFOLIO_SCORE
from pyg_stock.outputs import OutputFile
from pyg_stock.workflows.day import HISTORY, check_day, open_day, read_day
from pyg_stock.workflows.inputs import (
    Data,
    Model,
    RunSource,
    as_run,
    importing_models,
    input_files,
)
from pyg_stock.workflows.live import add_to_record
from pyg_stock.workflows.table_file import is_parquet, table_file, write_table

_HEADER = re.compile(
    rf"date,symbol,rank(,score_\d+)+(,{PORTFOLIO_SCORE})?(,prob_up)?(,in_sample)?(,accepted)?"
)
"""That of any run's predictions, which the file may hold from before it had a record."""


def predict(
    run: RunSource,
    data: Data,
    out: str | Path | None = None,
    *,
    dates: str | None = None,
    asof: object = None,
    accept: Iterable[str] | str = (),
    record: str | Path | None = None,
    score: str | None = None,
    model: Model = None,
    device: str = "cpu",
    overwrite: bool = False,
) -> pd.DataFrame:
    """Score and rank the stocks. The table has ``date, symbol, rank`` and each of the run's scores.

    If the model has learned from any of the days, a column ``in_sample`` marks them. If a data
    check was overridden, a column ``accepted`` names it. Stocks whose last bar looks wrong are
    left out, and are listed in ``attrs["suspects"]``.

    Args:
        out: A ``.csv`` or ``.parquet`` file to write. It may hold earlier predictions.
        dates: ``START:END``, or one day. The default is the last day of ``data``.
        asof: A day, or ``"today"``. Later data is ignored, and ``data`` must reach this day.
        accept: The names of data checks that are allowed to fail, such as ``"coverage"``.
        record: The folder of a live record. Days that it does not have yet are added to it.
        score: The column to rank by. The default is the score with the horizon nearest 10 days.
        model: The class, or ``package.module:Class``, if the model is your own.
        device: ``cpu``, ``cuda``, ``cuda:1``, or ``auto`` to use a GPU if there is one.
        overwrite: Not needed. Earlier predictions are always replaced, and other files never are.

    Raises:
        NotYetError: If ``data`` does not exist, or ends before ``asof``.
        BadDataError: If ``data`` cannot be read, or fails a check.
    """
    target = None if out is None else predictions_file(out, data)
    live = None if record is None else LiveRecord.at(record)
    with importing_models(run):
        if dates:
            latest = read_day(data, run, asof)
        else:
            day = open_day(data, run, asof=asof, accept=accept)
    from pyg_stock.inference.predict import predict_scores
    from pyg_stock.inference.predictor import Predictor, requested_rows

    fitted = as_run(run, model, data)
    if dates:
        # Nobody acts on an earlier day, so the last day is checked only if it is asked for.
        acted_on = requested_rows(latest.market, dates).stop == latest.market.shape[0]
        day = check_day(latest, run, acted_on=acted_on, accept=accept)
    elif day.market.earlier is not None:
        needed = Predictor(fitted, day.market).days_needed(day.market.shape[0] - 1)
        if needed > HISTORY:
            day = open_day(data, run, asof=asof, days=needed, accept=accept)
    table = predict_scores(fitted, day.market, dates, score, device, day.suspects)
    day.warn()
    if day.accepted:
        table["accepted"] = day.overridden
    table.attrs |= {"accepted": dict(day.accepted), "suspects": day.suspects}
    if live:
        add_to_record(live, table, fitted, day.market)
    if target:
        write_table(target, table)
    return table


def predictions_file(out: str | Path, data: Data) -> OutputFile:
    """Refuse ``out`` unless it is free, or holds earlier predictions."""
    return table_file(out, "predict", input_files(data), _holds_predictions)


def _holds_predictions(path: Path) -> bool:
    """An empty file counts too, since a script may create one for the predictions."""
    try:
        with path.open("rb") as file:
            header = pq.read_schema(file).names if is_parquet(path) else pd.read_csv(file, nrows=0)
    except (OSError, ValueError):
        return not path.stat().st_size
    return bool(_HEADER.fullmatch(",".join(header)))
