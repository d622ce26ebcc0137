"""Reading small files, and writing so that a crash or a full disk never leaves half of one."""

import hashlib
import json
import math
import os
import shutil
import sys
import tomllib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pyg_stock.errors import UserError


@contextmanager
def changing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to change ``path`` into a message for the user."""
    try:
        yield
    except OSError as error:
        # Windows refuses to replace or delete a file that a spreadsheet has open.
        fix = " Is it read-only, or open elsewhere?" if isinstance(error, PermissionError) else ""
        raise UserError(f"Cannot write {path}: {error.strerror or error}.{fix}") from error


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path beside ``path`` that replaces it only if the block succeeds."""
    target = Path(os.path.realpath(path))  # A link stays, and the file behind it is replaced.
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial{target.suffix}")
    with changing(Path(path)):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            ready_to_replace(scratch, target)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


def ready_to_replace(scratch: Path, target: Path) -> None:
    """Flush ``scratch`` to the disk, and give it the group and permissions of ``target``."""
    with scratch.open("rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        if sys.platform != "win32":
            with suppress(PermissionError):  # Only a member of a group may give a file to it.
                os.chown(scratch, -1, target.stat().st_gid)
        shutil.copymode(target, scratch)


def checksum(path: Path) -> str:
    """The SHA-256 of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_toml(path: Path, example: str) -> dict[str, Any]:
    """A user's TOML file. If it is not valid, the error shows the line ``example``."""
    try:
        return tomllib.loads(path.expanduser().read_text("utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Write lines like {example}, and put text and "
            "symbols in quotes."
        ) from None


def write_text(path: str | Path, text: str) -> None:
    with atomic_path(path) as scratch:
        # A file name that the locale cannot decode reaches the text as lone surrogates.
        scratch.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def write_json(path: str | Path, value: Any) -> None:
    write_text(path, to_json(value) + "\n")


def to_json(value: Any, *, one_line: bool = False) -> str:
    """Strict JSON: an undefined figure becomes ``null``, and a table a list of rows.

    Args:
        one_line: For a pipe, and so in ASCII, which every console's code page has.
    """
    indent = None if one_line else 2
    return json.dumps(_plain(value), indent=indent, ensure_ascii=one_line, default=str)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if is_dataclass(value):
        return _plain(vars(value))
    if hasattr(value, "itertuples"):
        return _plain(value.reset_index(drop=not any(value.index.names)).to_dict("records"))
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return None if isinstance(value, float) and not math.isfinite(value) else value
