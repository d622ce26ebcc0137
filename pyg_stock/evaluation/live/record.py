"""The live record: a folder with one file of predictions for each day, none of which ever changes.

``record.json`` holds the format's version, and what is known of each run that has added to it.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pydantic

from pyg_stock.allocation.outlook import HORIZON
from pyg_stock.data.reading.typed import blaming
from pyg_stock.errors import DataWarning, UserError, plural
from pyg_stock.evaluation.scores import IN_SAMPLE, KEYS, PORTFOLIO_SCORE, default_column
from pyg_stock.files import changing
from pyg_stock.outputs.record import Record
from pyg_stock.outputs.replacing import locked_record, replace_files

FORMAT = 1
MANIFEST = "record.json"
STAMPS = ("run", "data", "made_at", "accepted")
_DAYS = "????-??-??.parquet"


class Research(pydantic.BaseModel):
    """A mean daily IC that was found before going live, and its standard error if known."""

    ic: float
    error: float | None
    days: int


class RunNote(pydantic.BaseModel):
    """All that is needed of a run to evaluate its rows, so that the run may be deleted.

    Attributes:
        label: The ``lag``, ``price`` and ``universe`` of the returns that it predicts.
        tested: By horizon, the IC of its test period, if that is long enough to rely on.
        validated: The mean IC over the horizons on its validation days.
        learnt: The first and the last day that its latest models learned from.
        reading: The keywords with which ``read_market`` read its data.
    """

    label: dict[str, Any]
    horizons: tuple[int, ...]
    tested: dict[int, Research]
    validated: Research | None
    learnt: tuple[str, str]
    feature_set: str
    features: tuple[str, ...]
    feature_version: int
    reading: dict[str, Any]


class Manifest(pydantic.BaseModel):
    """``record.json``. Later releases may add fields with defaults, and change nothing else."""

    kind: Literal["pyg-stock live record"] = "pyg-stock live record"
    format: int = FORMAT
    runs: dict[str, RunNote] = {}


def is_record(folder: object) -> bool:
    return isinstance(folder, str | Path) and (Path(folder).expanduser() / MANIFEST).is_file()


@dataclass(frozen=True)
class LiveRecord:
    """A record's folder, which need not exist yet."""

    folder: Path

    @classmethod
    def at(cls, folder: str | Path) -> Self:
        """Refuse ``folder`` unless it is a record, or free to become one."""
        record = cls(Path(folder).expanduser())
        taken = record.folder.is_file() or any(record.folder.glob("[!.]*"))
        if taken and not is_record(record.folder):
            raise UserError(f"{folder} exists and is not a live record. Give a new folder.")
        record.runs()
        return record

    def runs(self) -> dict[str, RunNote]:
        if not (path := self.folder / MANIFEST).exists():
            return {}
        try:
            version = pydantic.TypeAdapter(dict).validate_json(path.read_bytes())["format"]
            if version <= FORMAT:
                return Manifest.model_validate_json(path.read_bytes()).runs
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{path} is damaged, or does not belong to a live record. Restore it from a backup."
            ) from None
        raise UserError(f"{path} has format {version}, which is too new. Upgrade pyg-stock.")

    def add(
        self, table: pd.DataFrame, run: str, note: RunNote, data: str, now: pd.Timestamp
    ) -> None:
        """Add the days of ``table`` that the record lacks: all of them, or none."""
        if IN_SAMPLE in table:
            _warn("Days that the model was trained on are kept out of the live record.")
            table = table[~table[IN_SAMPLE]].drop(columns=IN_SAMPLE)
        accepted = table.get("accepted", "")
        table = table.drop(columns="accepted", errors="ignore")
        table = table.assign(run=run, data=data, made_at=now, accepted=accepted)
        table.attrs = {}
        days = {f"{day:%Y-%m-%d}.parquet": rows for day, rows in table.groupby("date")}
        with locked_record(self.folder) as written:
            runs = self.runs()
            self._require_like(runs, note)
            kept = [name for name in days if (self.folder / name).exists()]
            if other := [name for name in kept if not _same(self._day(name), days[name])]:
                _warn(
                    f"{self.folder} already has other scores for {plural(len(other), 'day')}, up "
                    f"to {Path(other[-1]).stem}. They are kept, because a record never changes."
                )
            contents = {k: v.to_parquet(index=False) for k, v in days.items() if k not in kept}
            if contents and run not in runs:
                manifest = Manifest(runs=runs | {run: note}).model_dump_json(indent=2)
                contents = {MANIFEST: manifest.encode()} | contents
            staged = {name: self.folder / f".{name}.staged" for name in contents}
            with changing(self.folder):
                for name, content in contents.items():
                    staged[name].write_bytes(content)
            replace_files(self.folder, written, "predict", staged)

    def read(self, since: pd.Timestamp | None = None) -> tuple[pd.DataFrame, dict[str, RunNote]]:
        """The rows by date and rank, all or those ``since`` a day, and the record's runs."""
        first = "" if since is None else f"{since:%Y-%m-%d}"
        names = sorted(path.name for path in self.folder.glob(_DAYS) if path.name >= first)
        runs, written = self.runs(), Record.read(self.folder).files
        for name in sorted(name for name in written if name >= first):
            if Path(name).match(_DAYS) and not written[name].is_at(self.folder / name):
                raise UserError(
                    f"{self.folder / name} has been changed or deleted since it was recorded, so "
                    "the record cannot be trusted. Restore the file from a backup."
                )
        if not names:
            raise UserError(f"{self.folder} holds no scores yet. Add some with predict --record.")
        rows = pd.concat(map(self._day, names), ignore_index=True)
        if unknown := set(rows["run"].unique()) - set(runs):
            raise UserError(
                f"{self.folder} has scores of the run {min(unknown)}, which its {MANIFEST} does "
                "not list. Remove the files that were copied from another record."
            )
        if PORTFOLIO_SCORE in rows:
            # On the days of a run without that score, the optimiser took the one that it had.
            stand_in = rows[default_column(list(rows), None, HORIZON)]
            rows[PORTFOLIO_SCORE] = rows[PORTFOLIO_SCORE].fillna(stand_in)
        return rows, runs

    def _day(self, name: str) -> pd.DataFrame:
        with blaming(str(self.folder / name)):
            return pd.read_parquet(self.folder / name)

    def _require_like(self, runs: dict[str, RunNote], note: RunNote) -> None:
        for name, other in runs.items():
            if (other.label, other.horizons) != (note.label, note.horizons):
                raise UserError(
                    f"{self.folder} holds the scores of {name}, whose lag, price, universe or "
                    "horizons differ from this run's. Give --record a new folder."
                )


def scores_of(rows: pd.DataFrame) -> pd.DataFrame:
    """A record's rows as a plain table of scores."""
    return rows.drop(columns=["rank", *STAMPS])


def made_in_time(rows: pd.DataFrame, calendar: pd.DatetimeIndex) -> np.ndarray:
    """Which rows were made by the end of the next trading day (in UTC), before their outcome."""
    after = calendar.append(calendar[-1:] + pd.offsets.BDay())
    following = after[after.searchsorted(rows["date"], "right").clip(max=len(calendar))]
    deadline = np.maximum(following, rows["date"] + pd.offsets.BDay()) + pd.Timedelta(days=1)
    return (rows["made_at"].dt.tz_convert(None) < deadline).to_numpy()


def _same(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    one, two = (scores_of(each).set_index(list(KEYS)).sort_index() for each in (first, second))
    alike = one.shape == two.shape and one.index.equals(two.index)
    return alike and np.allclose(one, two, atol=1e-4)


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)
