"""Finding the files in a source, and turning each into tables."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import IO, Any, TypeAlias

import pandas as pd
import pyarrow as pa

from pyg_stock.data.limits import require_memory, require_within
from pyg_stock.data.reading.headers import Request
from pyg_stock.data.reading.table import Table
from pyg_stock.data.reading.text import text_table
from pyg_stock.data.reading.typed import blaming, frame_table, parquet_table, sheet_tables
from pyg_stock.data.writing import COMMAND
from pyg_stock.errors import UserError
from pyg_stock.outputs import written_files

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
TEXT = (".csv", ".tsv", ".txt", ".tab", ".dat", ".psv", ".prn", ".mst")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
COMPRESSED: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
}
SUFFIXES = (*TEXT, *EXCEL, *PARQUET, *COMPRESSED, ".zip")
LARGE_BYTES = 2**27


class AbsentError(UserError):
    """A source does not exist, or holds no prices."""


@dataclass(frozen=True)
class File:
    """A file on disk or in a zip archive. Archives are read in place and never unpacked.

    Attributes:
        name: What messages call it.
        path: Its place within the source.
        open: Opens it for reading bytes.
        symbol: The stock that it is about, where that is known in advance.
    """

    name: str
    path: PurePath
    open: Callable[[], IO[bytes]]
    symbol: str | None = None

    @cached_property
    def bare(self) -> PurePath:
        """The path without the suffixes of formats; ``600519.SH`` keeps its own."""
        path = self.path
        while path.suffix.lower() in SUFFIXES:
            path = path.with_suffix("")
        return path


def list_sources(source: Source) -> list[File | pd.DataFrame]:
    return [source] if isinstance(source, pd.DataFrame) else [*list_files(source)]


def list_files(source: str | os.PathLike[str], results: bool = True) -> list[File]:
    """The file itself, or the files in a folder or archive that may hold tables.

    Args:
        results: Whether to list the files that our commands have written in the folder.
    """
    root = Path(source).expanduser()
    with blaming(str(root)):
        if not root.exists():
            raise AbsentError(f"{root} does not exist. Give the path of a file or a folder.")
        paths = [root]
        if root.is_dir():
            paths = []
            written: dict[Path, str] = {}
            for folder, inner, names in os.walk(root):
                inner[:] = [name for name in inner if not _is_aside(Path(folder, name))]
                paths += [Path(folder, name) for name in names if _is_table(PurePath(name))]
                require_within(len(paths), "files", str(root))
                written |= {} if results else written_files(folder)
            paths = [path for path in paths if written.get(path, COMMAND) == COMMAND]
    files = []
    for path in sorted(paths):
        place = PurePath(path.name) if path == root else path.relative_to(root)
        if path.suffix.lower() == ".zip":
            files += _members(path, place.parent)
        else:
            files.append(File(str(path), place, partial(_open, path)))
    if not files:
        raise AbsentError(f"{root} holds no CSV, Parquet or Excel file.")
    return files


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _is_aside(folder: Path) -> bool:
    """A hidden folder, or a run: release 0.2.0 kept no record of a run's files."""
    return folder.name.startswith(".") or (folder / "run.json").is_file()


def _is_table(path: PurePath) -> bool:
    hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    about = path.stem.lower() in ("readme", "license", "source", "notes")
    return path.suffix.lower() in SUFFIXES and not hidden and not about


def _members(path: Path, folder: PurePath) -> list[File]:
    with blaming(str(path)), zipfile.ZipFile(path) as archive:
        members = [info for info in archive.infolist() if _is_table(PurePath(info.filename))]
    require_within(len(members), "files", str(path))
    require_within(sum(info.file_size for info in members), "bytes", str(path))
    # Thousands of members share one parsed directory; thousands of archives hold no handle.
    shared = zipfile.ZipFile(io.BytesIO(path.read_bytes())) if len(members) > 20 else None

    def opened(info: zipfile.ZipInfo) -> IO[bytes]:
        if shared:
            return shared.open(info)
        with zipfile.ZipFile(path) as archive:
            return archive.open(info)

    return [
        File(f"{path}/{info.filename}", folder / info.filename, partial(opened, info))
        for info in sorted(members, key=lambda info: info.filename)
    ]


def tables(source: File | pd.DataFrame | Table, request: Request) -> list[Table]:
    """The table in a file or a DataFrame, or one for each sheet of a workbook."""
    if isinstance(source, Table):
        return [source]
    if isinstance(source, pd.DataFrame):
        return [frame_table("The DataFrame", source)]
    if source.path.suffix.lower() in (".pkl", ".pickle"):
        raise UserError(
            f"{source.name} is a pickle, and loading a pickle can run any code. Save it as CSV or "
            "Parquet. If it holds scores and you trust it, pass --allow-pickle."
        )
    with blaming(source.name):
        data = read_bytes(source)
        # Vendors send text named .xls, so the first bytes decide.
        if data.startswith(b"PAR1"):
            found = [parquet_table(source.name, pa.BufferReader(data))]
        elif data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return sheet_tables(source.name, source.bare, data, request)
        else:
            found = [text_table(source.name, data, request)]
    found[0].path, found[0].symbol = source.bare, source.symbol
    return found


def seekable(file: File, stack: ExitStack) -> IO[bytes]:
    """For reading parts. Only a large file stays open in ``stack``, as there may be thousands."""
    with file.open() as raw:
        size = os.fstat(raw.fileno()).st_size if isinstance(raw, io.BufferedReader) else 0
    if size < LARGE_BYTES:
        return pa.BufferReader(read_bytes(file))
    require_within(size, "bytes", file.name)
    return stack.enter_context(file.open())


def read_bytes(file: File) -> bytes:
    with file.open() as raw:
        decompress = COMPRESSED.get(file.path.suffix.lower())
        if isinstance(raw, io.BufferedReader):
            require_within(size := os.fstat(raw.fileno()).st_size, "bytes", file.name)
            if not decompress and size < LARGE_BYTES:
                return raw.read()
        stream = decompress(raw) if decompress else raw
        chunks: list[bytes] = []
        while chunk := stream.read(2**24):
            chunks.append(chunk)
            if len(chunks) > 1:
                require_within(len(chunks) * 2**24, "bytes", file.name)
                require_memory(4 * len(chunks) * 2**24, file.name)
    return b"".join(chunks)
