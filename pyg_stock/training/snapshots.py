"""Tensors with the record of the fit that made them, as safetensors."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import safetensors
import safetensors.torch
from torch import Tensor

from pyg_stock.errors import UserError
from pyg_stock.files import atomic_path
from pyg_stock.training.loop import Record


@dataclass(frozen=True)
class Snapshot:
    """The bytes of a safetensors file, which go unchanged between processes and to disk."""

    content: bytes
    record: Record

    @classmethod
    def of(cls, tensors: dict[str, Tensor], record: Record) -> Self:
        text = json.dumps(asdict(record))
        # Cloned because safetensors refuses tied weights.
        tensors = {name: each.detach().cpu().contiguous().clone() for name, each in tensors.items()}
        return cls(safetensors.torch.save(tensors, {"record": text}), Record(**json.loads(text)))

    @classmethod
    def read(cls, path: Path) -> Self:
        record = read_record(path)
        return cls(path.read_bytes(), record)

    def tensors(self) -> dict[str, Tensor]:
        return safetensors.torch.load(self.content)

    def write(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            scratch.write_bytes(self.content)


def read_record(path: Path) -> Record:
    """The record in a snapshot's header, which also vouches for the file's length."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return Record(**json.loads(file.metadata()["record"]))
    except (OSError, safetensors.SafetensorError, ValueError, TypeError, KeyError) as error:
        raise damaged(path) from error


def damaged(path: Path) -> UserError:
    cause = "truncated or damaged" if path.exists() else "missing"
    return UserError(f"{path} is {cause}. Copy the run again, or train it anew with --overwrite.")
