"""``pyg-stock predict``: what do I hold tomorrow?"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from pyg_stock.evaluation.live.record import LiveRecord
from pyg_stock.outputs import OutputFile
from pyg_stock.workflows.day import HISTORY, Day, check_day, open_day, read_day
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

_HEADER = re.compile(r"date,symbol,rank(,score_\d+)+(,prob_up)?(,in_sample)?(,accepted)?")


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
    """Score and rank the stocks, as ``date, symbol, rank`` and a score for each horizon.

    If the model has learnt from any of the days, a column ``in_sample`` marks those. A column
    ``accepted`` names the checks that were overridden, if any were. Stocks whose last bar is
    suspect are left out, and listed in ``attrs["suspects"]``.

    Args:
        out: A ``.csv`` or ``.parquet`` file. Earlier predictions are replaced, and nothing else.
        dates: ``START:END``, or one day; by default the last day of ``data``.
        asof: A day, or ``"today"``. Nothing later is used, and ``data`` must reach it.
        accept: The checks of the data that may fail, such as ``"coverage"``.
        record: The folder of a live record, to which the days that it lacks are added.
        score: The column to rank by; by default the one nearest to 10 days.
        model: The class, or ``package.module:Class``, if the run is of the user's own model.
        device: ``cpu``, ``cuda``, ``cuda:1``, or ``auto`` for CUDA where there is one.
        overwrite: Has no effect.

    Raises:
        NotYetError: If ``data`` does not exist, or ends before ``asof``.
        BadDataError: If it cannot be read, or fails a check.
    """
    target = None if out is None else predictions_file(out, data)
    table, _ = score_day(run, data, dates, asof, accept, score, model, device, record=record)
    if target:
        write_table(target, table)
    return table


def score_day(
    run: RunSource,
    data: Data,
    dates: str | None = None,
    asof: object = None,
    accept: Iterable[str] | str = (),
    score: str | None = None,
    model: Model = None,
    device: str = "cpu",
    *,
    record: str | Path | None = None,
    days: int | None = HISTORY,
    universes: Iterable[str | None] = (),
) -> tuple[pd.DataFrame, Day]:
    """What :func:`predict` returns, and the day that it checked; see :func:`open_day`."""
    live = None if record is None else LiveRecord.at(record)
    checks: dict[str, Any] = {"accept": accept, "universes": list(universes)}
    with importing_models(run):
        if dates:
            latest = read_day(data, run, asof)
        else:
            day = open_day(data, run, asof=asof, days=days, **checks)
    from pyg_stock.inference.predict import predict_scores
    from pyg_stock.inference.predictor import Predictor, requested_rows

    fitted = as_run(run, model, data)
    if dates:
        # Nobody acts on an earlier day, so the last is judged only if it is among them.
        acted_on = requested_rows(latest.market, dates).stop == latest.market.shape[0]
        day = check_day(latest, run, acted_on=acted_on, **checks)
    elif day.market.earlier is not None:
        needed = Predictor(fitted, day.market).days_needed(day.market.shape[0] - 1)
        if needed > max(days or 0, HISTORY):
            day = open_day(data, run, asof=asof, days=needed, **checks)
    table = predict_scores(fitted, day.market, dates, score, device, day.suspects)
    day.warn()
    if day.accepted:
        table["accepted"] = day.overridden
    table.attrs |= {"accepted": dict(day.accepted), "suspects": day.suspects}
    if live:
        add_to_record(live, table, fitted, day.market)
    return table, day


def predictions_file(out: str | Path, data: Data) -> OutputFile:
    """Refuse ``out`` unless it is free, or holds earlier predictions."""
    return table_file(out, "predict", input_files(data), _holds_predictions)


def _holds_predictions(path: Path) -> bool:
    """Or nothing at all, as a file that a script has made for them does."""
    try:
        with path.open("rb") as file:
            header = pq.read_schema(file).names if is_parquet(path) else pd.read_csv(file, nrows=0)
    except (OSError, ValueError):
        return not path.stat().st_size
    return bool(_HEADER.fullmatch(",".join(header)))
