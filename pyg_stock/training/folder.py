"""Writing a run's folder: one writer at a time, and nothing lost unasked."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd

from pyg_stock.data import Market
from pyg_stock.errors import UserError
from pyg_stock.files import atomic_path, remove, write_json
from pyg_stock.inference.manifest import MANIFEST, Manifest, MarketStamp, source_hash, storable
from pyg_stock.inference.run import (
    CHECKPOINTS,
    GROUPS,
    METRICS,
    REPORT,
    SCORES,
    WEIGHTS,
    Key,
    snapshot_path,
)
from pyg_stock.inference.settings import Settings
from pyg_stock.inference.snapshots import Snapshot

SCRATCH_PREFIX = ".pyg-stock-panels-"
_LOCK = ".pyg-stock.lock"
_PARTIAL = f".{'[0-9a-f]' * 32}.partial*"
_SNAPSHOTS = "fold[0-9]*-member[0-9]*.safetensors"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold ``folder`` against other runs. The system frees the lock of a killed process."""
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(
            f"Another run is writing to {folder}. Wait for it, or give another --out."
        ) from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    try:
        for left in folder.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(left, ignore_errors=True)
        yield
    finally:
        lock.release()


def refuse_foreign(folder: Path, marker: str) -> None:
    """Refuse a folder that has the user's files, and not the file ``marker`` that makes it ours."""
    if not folder.is_dir() or (folder / marker).exists():
        return
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            raise UserError(
                f"{folder} holds other files, such as {path.name}. Give a new or empty --out, "
                "or --overwrite to write beside them."
            )


def memory_mapped(market: Market, folder: Path) -> Market:
    """The market with its arrays in nameless files, taking no memory until they are next read."""

    def mapped(values: np.ndarray) -> np.ndarray:
        with tempfile.TemporaryFile(dir=folder) as file:
            values.tofile(file)
            return np.asarray(np.memmap(file, values.dtype, "c", shape=values.shape))

    try:
        return market.map(mapped)
    except OSError:  # No room on the disk, or more columns than files may be open.
        return market


class RunFolder:
    """Where one run is written. Check and write it under :func:`locked`.

    Args:
        resume: Go on with the run that the folder holds.
        overwrite: Replace it.
        reading: The options for reading its data, which the run is to remember.
    """

    def __init__(
        self,
        path: Path,
        resume: bool = False,
        overwrite: bool = False,
        reading: dict[str, Any] | None = None,
    ) -> None:
        if resume and overwrite:
            raise UserError("Give either --resume or --overwrite; not both.")
        self.path, self.resume, self.overwrite = path, resume, overwrite
        self.reading = reading or {}
        self.earlier: Manifest | None = None

    def check(self, settings: Settings) -> None:
        """Refuse to lose earlier work, and find the run to resume. This changes no file."""
        wanted, self.earlier = _flat(storable(settings)), None
        if self.overwrite:
            return
        refuse_foreign(self.path, MANIFEST)
        if not (self.path / MANIFEST).exists():
            return
        earlier = Manifest.read(self.path)
        if not earlier.finished and not any((self.path / WEIGHTS).glob(_SNAPSHOTS)):
            return  # It ended before its first epoch, so there is nothing to lose.
        if not self.resume:
            state = "a finished run. Give another --out"
            if not earlier.finished:
                state = "an unfinished run. Give --resume to go on"
            raise UserError(f"{self.path} holds {state}, or --overwrite to replace it.")
        for name, value in _flat(earlier.settings).items():
            if name != "device" and wanted.get(name) != value:
                raise self._changed(f"{name} was {value!r}, and is now {wanted.get(name)!r}")
        if earlier.source != source_hash(settings.model):
            raise self._changed(f"the code of {settings.model} has changed since it began")
        self.earlier = earlier

    def check_market(self, market: MarketStamp) -> None:
        if self.earlier and self.earlier.market.fingerprint != market.fingerprint:
            raise self._changed(f"the data of {market.name} has changed since it began")

    def begin(self, manifest: Manifest, groups: pd.DataFrame | None) -> None:
        """Clear the way. It comes after all checks, so that a mistake costs no earlier run."""
        if self.earlier and (self.earlier.features, self.earlier.folds) != (
            manifest.features,
            manifest.folds,
        ):
            raise self._changed("this release of pyg-stock gives it other features or folds")
        self._delete(_PARTIAL, f"{WEIGHTS}/{_PARTIAL}", f"{CHECKPOINTS}/{_PARTIAL}")
        if not self.earlier:
            self._delete(METRICS, REPORT, SCORES, GROUPS)
            self._delete(f"{CHECKPOINTS}/{_SNAPSHOTS}", f"{WEIGHTS}/{_SNAPSHOTS}")
            write_json(self.path / MANIFEST, manifest.to_json())
        if groups is not None:
            self._write_table(groups, GROUPS)

    def checkpoint(self, key: Key) -> Snapshot | None:
        path = snapshot_path(self.path, CHECKPOINTS, key)
        return Snapshot.read(path) if path.exists() else None

    def save_epoch(self, key: Key, weights: Snapshot, checkpoint: Snapshot) -> None:
        # In this order, a checkpoint never has weights older than itself.
        weights.write(snapshot_path(self.path, WEIGHTS, key))
        checkpoint.write(snapshot_path(self.path, CHECKPOINTS, key))

    def finish(
        self, manifest: Manifest, weights: dict[Key, Snapshot], scores: pd.DataFrame
    ) -> None:
        for key, snapshot in weights.items():
            snapshot.write(snapshot_path(self.path, WEIGHTS, key))
        self._write_table(scores, SCORES)
        write_json(self.path / MANIFEST, manifest.to_json())
        self._delete(f"{CHECKPOINTS}/{_SNAPSHOTS}")
        with suppress(OSError):
            (self.path / CHECKPOINTS).rmdir()

    def _write_table(self, table: pd.DataFrame, name: str) -> None:
        with atomic_path(self.path / name) as scratch:
            scratch.write_bytes(table.to_parquet(index=False))

    def _delete(self, *patterns: str) -> None:
        for pattern in patterns:
            for path in self.path.glob(pattern):
                remove(path)

    def _changed(self, cause: str) -> UserError:
        return UserError(
            f"Cannot resume {self.path}: {cause}. Give another --out, or start anew with "
            "--overwrite."
        )


def _flat(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude={"options"}) | settings.options
