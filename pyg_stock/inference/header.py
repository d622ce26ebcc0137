"""The one parser of ``run.json``, and the checked reading of a run's files. Imports no torch."""

import hashlib
import io
import json
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
import pydantic
from typing_extensions import TypedDict

from pyg_stock import __version__
from pyg_stock.data import Market
from pyg_stock.data.profile import Profile
from pyg_stock.errors import UserError

FORMAT = 1
MANIFEST, SCORES, GROUPS = "run.json", "scores.parquet", "groups.parquet"
METRICS, REPORT, TRIAL = "metrics.json", "report.html", "trial.parquet"
WEIGHTS, CHECKPOINTS = "weights", "checkpoints"


@pydantic.with_config(pydantic.ConfigDict(extra="forbid"))
class ReadingOptions(TypedDict, total=False):
    """The keywords of ``read_market`` that a run remembers."""

    columns: dict[str, str]
    date_format: str
    decimal: str
    feature_days: int
    volume_unit: int
    stock: list[str]


class Target(pydantic.BaseModel):
    """The settings that say what a run predicts, and the features asked for."""

    lag: int
    price: str | None
    universe: str | None
    label: str = "return"
    feature: tuple[str, ...] = ()


def return_settings(settings: pydantic.BaseModel) -> dict[str, Any]:
    """Those of a run's settings that say which returns its scores are about."""
    return settings.model_dump(include={"lag", "price", "universe"})


class FunctionStamp(pydantic.BaseModel):
    """A feature that is a function of the market.

    Attributes:
        code: Checksums of all that it runs, which are valid under that minor version of ``python``.
        columns: The market's own features that it was shown.
    """

    python: str
    code: dict[str, str]
    columns: tuple[str, ...]


class MarketStamp(pydantic.BaseModel):
    """The market that a run was trained on, without its prices."""

    name: str
    simulated: bool
    fingerprint: str
    exposures: tuple[str, ...]
    calendar: tuple[date, ...] = pydantic.Field(repr=False, min_length=1)
    profile: Profile | None = pydantic.Field(None, repr=False)

    @classmethod
    def of(cls, market: Market) -> Self:
        return cls(
            name=market.name,
            simulated=market.simulated,
            fingerprint=market.fingerprint(),
            exposures=tuple(sorted(market.exposures)),
            calendar=tuple(market.dates.date),
            profile=Profile.of(market),
        )

    def without(self, columns: set[str]) -> Self:
        """The stamp of a run that does not read those columns, so that later data may lack them."""
        if not self.profile:
            return self
        cover = {name: share for name, share in self.profile.cover.items() if name not in columns}
        return self.model_copy(update={"profile": self.profile.model_copy(update={"cover": cover})})

    @property
    def dates(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.calendar)

    @property
    def first_date(self) -> pd.Timestamp:
        return pd.Timestamp(self.calendar[0])


Method = Literal["warm", "full"]


class Update(pydantic.BaseModel):
    """How one fold was added to an earlier run, its parent.

    Attributes:
        parent: The parent's folder, as it was then. Nothing is read from there again.
        parent_checksum: The SHA-256 of all the parent's weights, which identifies it anywhere.
        base: The last fold that was trained from scratch. A warm update starts from its weights.
        trial: The first and last of the days on which the update was tried, if there were enough.
        accepted: The checks of the data that the user overrode, each with the cause of its failure.
        seconds: Summed over the update's fits.
    """

    parent: str | None
    parent_checksum: str
    method: Method
    base: int
    trial: tuple[str, str] | None = None
    accepted: dict[str, str] = {}
    seconds: float = 0.0


class RunHeader(pydantic.BaseModel):
    """The part of ``run.json`` that is needed to use a run's scores, or to read data as it did.

    Attributes:
        finished: Whether every fit has ended and the scores are written.
        stand_in_groups: Whether ``groups.parquet`` takes the place of the market's industries.
        features: The names of the models' input channels.
        feature_version: Which definitions of the features the models learned from.
        folds: The first and last date of each fold's ``train``, ``valid`` and ``test``.
        vouched: The user's columns that were exempted from the leak screen with ``--vouch``.
        functions: The features that are functions of the market, by name.
        checksums: The SHA-256 of each file of a finished run, by its path within the folder.
        updates: Those that added the last folds, one each, the oldest first.
    """

    kind: Literal["pyg-stock run"] = "pyg-stock run"
    format: int = FORMAT
    finished: bool = False
    settings: Target
    stand_in_groups: bool
    features: tuple[str, ...]
    feature_version: int = 1
    folds: list[dict[str, tuple[str, str]]]
    relations: tuple[str, ...] = ()
    market: MarketStamp
    reading: ReadingOptions = {}
    vouched: tuple[str, ...] = ()
    functions: dict[str, FunctionStamp] = {}
    checksums: dict[str, str] = {}
    updates: tuple[Update, ...] = ()

    @pydantic.model_validator(mode="after")
    def _read_as_then(self) -> Self:
        """Under the first definitions, a column's value held for its own day alone."""
        if self.feature_version == 1 and self.own_columns:
            self.reading.setdefault("feature_days", 0)
        return self

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        found = read_manifest(path, "run", "train", FORMAT)
        try:
            return cls.model_validate(found)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "extra_forbidden":
                raise too_new(path, f"the setting {first['loc'][-1]!r}") from None
            raise damaged(path) from error

    @property
    def own_columns(self) -> list[str]:
        """The user's columns that the features are, or are made from."""
        names = [name.partition(":")[2] for name in self.features if ":" in name]
        names += [name for function in self.functions.values() for name in function.columns]
        return [name for name in dict.fromkeys(names) if name not in self.functions]

    @property
    def command(self) -> str:
        """The command that writes this run."""
        return "update" if self.updates else "train"

    def lacks(self, folder: Path, what: str) -> UserError:
        """The error for a part that the run will have once it is finished."""
        fix = f"Finish it with pyg-stock {self.command} --resume."
        return UserError(f"{folder} has no {what} yet. {fix}")

    def read_file(self, folder: Path, name: str) -> bytes:
        """The contents of one of the run's files, if they are what training wrote."""
        if name == SCORES and not self.finished:
            raise self.lacks(folder, "scores")
        return read_checked(folder / name, self.checksums.get(name))

    def read_table(self, folder: Path, name: str) -> pd.DataFrame:
        """One of the run's Parquet files."""
        content = self.read_file(folder, name)
        try:
            return pd.read_parquet(io.BytesIO(content))
        except (OSError, ValueError) as error:
            raise damaged(folder / name) from error


def read_manifest(path: Path, what: str, command: str, newest: int) -> dict[str, Any]:
    """The JSON that describes ``what`` a ``command`` saved, if its format is at most ``newest``."""
    if not path.is_file():
        raise UserError(
            f"{path.parent} is not a {what}: it has no {path.name}. Give the --out of pyg-stock "
            f"{command}."
        )
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise damaged(path) from error
    if not isinstance(found, dict) or found.get("kind") != f"pyg-stock {what}":
        raise UserError(f"{path} was not written by pyg-stock, so {path.parent} is not a {what}.")
    if isinstance(found.get("format"), int) and found["format"] > newest:
        raise too_new(path, f"format {found['format']}")
    return found


def read_checked(path: Path, checksum: str | None) -> bytes:
    """A saved file's contents, which must have the SHA-256 ``checksum`` if one was recorded."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise damaged(path) from error
    if checksum not in (None, hashlib.sha256(content).hexdigest()):
        raise damaged(path)
    return content


def damaged(path: Path) -> UserError:
    cause = "truncated or damaged" if path.exists() else "missing"
    return UserError(f"{path} is {cause}. Restore it from a copy, or train again in a new folder.")


def too_new(path: Path, what: str) -> UserError:
    return UserError(
        f"{path} has {what}, which is newer than pyg-stock {__version__}. Upgrade pyg-stock."
    )
