"""The one parser of ``run.json``, and the checked reading of a run's files. Imports no torch."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, Self

import pydantic
from typing_extensions import TypedDict

from pyg_stock import __version__
from pyg_stock.errors import UserError

FORMAT = 1
MANIFEST, SCORES, GROUPS = "run.json", "scores.parquet", "groups.parquet"
METRICS, REPORT = "metrics.json", "report.html"
WEIGHTS, CHECKPOINTS = "weights", "checkpoints"
_COLUMN = "user:"


@pydantic.with_config(pydantic.ConfigDict(extra="forbid"))
class ReadingOptions(TypedDict, total=False):
    """The keywords of ``read_market`` that a run remembers."""

    columns: dict[str, str]
    date_format: str
    decimal: str
    feature_days: int
    volume_unit: int
    stock: list[str]


class Label(pydantic.BaseModel):
    """The settings that say which returns a run's scores are about."""

    lag: int
    price: str | None
    universe: str | None


class RunHeader(pydantic.BaseModel):
    """The part of ``run.json`` that is needed to use a run's scores, or to read data as it did.

    Attributes:
        finished: Whether every fit has ended and the scores are written.
        stand_in_groups: Whether ``groups.parquet`` takes the place of the market's industries.
        features: The names of the models' input channels.
        feature_version: Which definitions of the features the models learnt from.
        vouched: The user's columns that were let through the leak screen on their word.
        checksums: The SHA-256 of each file of a finished run, by its path within the folder.
    """

    kind: Literal["pyg-stock run"] = "pyg-stock run"
    format: int = FORMAT
    finished: bool = False
    settings: Label
    stand_in_groups: bool
    features: tuple[str, ...]
    feature_version: int = 1
    reading: ReadingOptions = {}
    vouched: tuple[str, ...] = ()
    checksums: dict[str, str] = {}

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
        """The user's columns among the features."""
        return [name.removeprefix(_COLUMN) for name in self.features if name.startswith(_COLUMN)]

    def read_file(self, folder: Path, name: str) -> bytes:
        """The contents of one of the run's files, if they are what training wrote."""
        if name == SCORES and not self.finished:
            raise unfinished(folder, "scores")
        return read_checked(folder / name, self.checksums.get(name))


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
    return UserError(f"{path} is {cause}. Restore it from a copy, or train anew in another folder.")


def unfinished(folder: Path, what: str) -> UserError:
    return UserError(f"{folder} has no {what} yet. Finish it with pyg-stock train --resume.")


def too_new(path: Path, what: str) -> UserError:
    return UserError(
        f"{path} has {what}, which is newer than pyg-stock {__version__}. Upgrade pyg-stock."
    )
