"""Tensors with the record of the fit that made them, as safetensors."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import safetensors
import safetensors.torch
from torch import Tensor

from pyg_stock.inference.header import damaged
from pyg_stock.inference.history import FitHistory


@dataclass(frozen=True)
class Snapshot:
    """The bytes of a safetensors file, which go unchanged between processes and to disk."""

    content: bytes
    record: FitHistory

    @classmethod
    def of(cls, tensors: dict[str, Tensor], record: FitHistory) -> Self:
        # Cloned because safetensors refuses tied weights.
        tensors = {name: each.detach().cpu().contiguous().clone() for name, each in tensors.items()}
        text, checksum = json.dumps(asdict(record)), _checksum(safetensors.torch.save(tensors))
        content = safetensors.torch.save(tensors, {"record": text, "sha256": checksum})
        return cls(content, FitHistory(**json.loads(text)))

    @classmethod
    def parse(cls, content: bytes, path: Path) -> Self:
        """From the bytes of ``path``, which is never mapped: a running fit may soon replace it."""
        try:
            safetensors.deserialize(content)
            # The library gives metadata only from a path.
            metadata = json.loads(content[8 : _header_end(content)])["__metadata__"]
            record = FitHistory(**json.loads(metadata["record"]))
        except (safetensors.SafetensorError, ValueError, TypeError, KeyError) as error:
            raise damaged(path) from error
        if metadata.get("sha256") not in (None, _checksum(content)):
            raise damaged(path)
        return cls(content, record)

    def tensors(self) -> dict[str, Tensor]:
        return safetensors.torch.load(self.content)


def _header_end(content: bytes) -> int:
    """The header is its length in eight bytes, then JSON."""
    return 8 + int.from_bytes(content[:8], "little")


def _checksum(content: bytes) -> str:
    """Of the tensors. It goes in the file itself, to guard the epochs of an unfinished run too."""
    return hashlib.sha256(content[_header_end(content) :]).hexdigest()
