"""Writing files so that a crash or a full disk never leaves half of one."""

import json
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyg_stock.errors import UserError


@contextmanager
def _changing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Windows refuses to replace or delete a file that a spreadsheet has open.
        fix = " Is it read-only, or open elsewhere?" if isinstance(error, PermissionError) else ""
        raise UserError(f"Cannot write {path}: {error.strerror or error}.{fix}") from error


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path beside ``path`` that replaces it only if the block succeeds."""
    path = Path(path)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    with _changing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete an earlier result, if there is one, which would pass for a part of the new one."""
    with _changing(path):
        path.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with atomic_path(path) as scratch:
        # A file name that the locale cannot decode reaches the text as lone surrogates.
        scratch.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def write_json(path: str | Path, value: Any) -> None:
    """Write strict JSON: an undefined figure becomes ``null``."""
    write_text(path, json.dumps(_plain(value), indent=2, ensure_ascii=False, default=str) + "\n")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
