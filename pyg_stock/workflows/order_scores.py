"""The scores for a day's orders, and the earlier ones that calibrate their expected returns."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pyg_stock.allocation.outlook import HORIZON
from pyg_stock.errors import DataWarning, NotYetError, UserError
from pyg_stock.evaluation.live.record import LiveRecord
from pyg_stock.evaluation.portfolio.planner import STALE_DAYS
from pyg_stock.evaluation.portfolio.signals import with_portfolio_score
from pyg_stock.evaluation.scores import IN_SAMPLE, KEYS, portfolio_column, score_columns
from pyg_stock.inference.header import SCORES, RunHeader, return_settings
from pyg_stock.workflows.day import Day
from pyg_stock.workflows.inputs import (
    Data,
    Model,
    RunSource,
    Scores,
    as_path,
    as_run,
    open_scores,
    run_header,
)
from pyg_stock.workflows.live import add_to_record

if TYPE_CHECKING:
    from pyg_stock.inference.run import Fitted


@dataclass(frozen=True, eq=False)
class GivenScores:
    """Anyone's scores, which must reach the day.

    Attributes:
        label: The ``lag``, ``price`` and ``universe`` that they are about, if a record says so.
        as_of: Whether the user chose the day, and so expects later scores to be left out.
    """

    table: pd.DataFrame
    label: dict[str, Any]
    as_of: bool
    carry = STALE_DAYS

    def until(self, day: Day, score: str | None) -> pd.DataFrame:
        """One column of them on the market's days. Those of a weekend count for the Friday."""
        market, dates = day.market, self.table["date"]
        first, last = market.dates[[0, -1]]
        notes = list(market.notes)
        later = dates > last if self.as_of else dates >= last + pd.offsets.BDay()
        if later.any() and not self.as_of:
            notes.append(
                f"The scores run to {dates.max():%Y-%m-%d}, but {market.name} ends on "
                f"{last:%Y-%m-%d}, and the orders are for that close. Is it out of date?"
            )
        if not (within := ~later & (dates >= first)).any():
            raise (NotYetError if dates.max() < last else UserError)(
                f"The scores ({dates.min():%Y-%m-%d} to {dates.max():%Y-%m-%d}) are not for "
                f"{last:%Y-%m-%d}, the last day of {market.name}. Score that day."
            )
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=3)
        return with_portfolio_score(self.table, score)[within]


@dataclass(frozen=True, eq=False)
class RunScores:
    """A run's scores: the day's, made now; its test period's; and the record's in between."""

    run: RunSource
    header: RunHeader
    record: LiveRecord | None
    load: Callable[[], "Fitted"]
    device: str
    # Scores that were carried through the days which neither has would seem to last.
    carry = 0

    @property
    def label(self) -> dict[str, Any]:
        return return_settings(self.header.settings)

    def until(self, day: Day, score: str | None) -> pd.DataFrame:
        """One column of them on the market's days. The day's scores are added to the record."""
        from pyg_stock.inference.predict import predict_scores

        run, (first, last) = self.load(), day.market.dates[[0, -1]]
        # Suspect stocks keep their scores, as in a backtest, so that no other's rank moves.
        today = predict_scores(run, day.market, device=self.device)
        wanted = [*KEYS, portfolio_column(score_columns(today), score, HORIZON)]
        earlier = self._tested(wanted, first, last)
        if self.record:
            add_to_record(self.record, _as_predicted(today, day), run, day.market)
        if self.record and IN_SAMPLE not in today:  # Only then is the record sure to have a day.
            live = self.record.read(first)[0]
            lacking = ~live["date"].isin(earlier["date"].unique()) & (live["date"] < last)
            # An earlier run's rows in the record may not have this column.
            earlier = pd.concat([earlier, live[lacking].filter(wanted)])
        return pd.concat([earlier, today[wanted]], ignore_index=True)

    def _tested(self, columns: list[str], first: pd.Timestamp, last: pd.Timestamp) -> pd.DataFrame:
        """The run's stored scores from ``first`` up to the day before ``last``."""
        if not isinstance(self.run, str | Path):
            stored = self.run.scores
            return stored.loc[(stored["date"] >= first) & (stored["date"] < last), columns]
        content = pa.BufferReader(self.header.read_file(as_path(self.run), SCORES))
        days = [("date", ">=", first), ("date", "<", last)]
        return pq.read_table(content, columns=columns, filters=days).to_pandas()


def open_order_scores(
    scores: Scores, data: Data, record: str | Path | None, model: Model, device: str, as_of: bool
) -> GivenScores | RunScores:
    if header := run_header(scores):
        live = None if record is None else LiveRecord.at(record)
        run = cast(RunSource, scores)
        return RunScores(run, header, live, partial(as_run, run, model, data), device)
    if record is not None:
        raise UserError(
            "--record needs a run, but the scores are not from a run's folder. Leave it out, and "
            "put the earlier days in the table of scores."
        )
    return GivenScores(*open_scores(scores), as_of)


def _as_predicted(today: pd.DataFrame, day: Day) -> pd.DataFrame:
    """The table that ``predict`` gives, which is without the suspect stocks."""
    table = today[~today["symbol"].isin(list(day.suspects))].reset_index(drop=True)
    return table.assign(rank=table.index + 1, accepted=day.overridden)
