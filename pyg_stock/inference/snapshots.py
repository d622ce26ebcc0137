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
from pyg_stock.inference.history import FitHistory


@dataclass(frozen=True)
class Snapshot:
    """The bytes of a safetensors file, which go unchanged between processes and to disk."""

    content: bytes
    record: FitHistory

    @classmethod
    def of(cls, tensors: dict[str, Tensor], record: FitHistory) -> Self:
        text = json.dumps(asdict(record))
        # Cloned because safetensors refuses tied weights.
        tensors = {name: each.detach().cpu().contiguous().clone() for name, each in tensors.items()}
        return cls(
            safetensors.torch.save(tensors, {"record": text}), FitHistory(**json.loads(text))
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read at one go and never mapped, since a running fit may be about to replace it."""
        try:
            content = path.read_bytes()
            safetensors.deserialize(content)
            # The library gives metadata only from a path. The header is its length, then JSON.
            header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
            return cls(content, FitHistory(**json.loads(header["__metadata__"]["record"])))
        except (OSError, safetensors.SafetensorError, ValueError, TypeError, KeyError) as error:
            raise damaged(path) from error

    def tensors(self) -> dict[str, Tensor]:
        return safetensors.torch.load(self.content)

    def write(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            scratch.write_bytes(self.content)


def damaged(path: Path) -> UserError:
    cause = "truncated or damaged" if path.exists() else "missing"
    return UserError(f"{path} is {cause}. Copy the run again, or train it anew with --overwrite.")
