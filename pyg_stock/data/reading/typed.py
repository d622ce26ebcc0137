"""Parquet files, DataFrames and workbooks, whose cells have types, to tables."""

import datetime as dt
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import PurePath
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import python_calamine

from pyg_stock.data.limits import require_memory
from pyg_stock.data.reading.headers import HEADER_LINES, Request, find_header
from pyg_stock.data.reading.table import NoTableError, Table
from pyg_stock.errors import UserError

_DAMAGE = (
    OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException,
    python_calamine.CalamineError, RuntimeError, UnicodeError, json.JSONDecodeError,
)  # fmt: skip


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into one that names the file."""
    try:
        yield
    except _DAMAGE as error:
        cause = (getattr(error, "strerror", None) or str(error) or "it is damaged").splitlines()[0]
        raise UserError(
            f"{name} cannot be read ({cause[:120].rstrip('.')}). Download or save it again."
        ) from error


def parquet_table(name: str, raw: IO[bytes]) -> Table:
    """The columns are read when they are asked for, so ``raw`` must stay open until then."""
    footer = pq.read_metadata(raw)
    schema = footer.schema.to_arrow_schema()
    texts = [f.name for f in schema if f.type in (pa.string(), pa.large_string())]
    file = pq.ParquetFile(raw, metadata=footer, read_dictionary=texts)
    edges = np.cumsum([0, *(footer.row_group(at).num_rows for at in range(footer.num_row_groups))])
    if edges[-1] > 10**6:  # Asking the system takes longer than reading a small file.
        require_memory(4 * int(edges[-1]) * (len(schema) + 4), name)
    # pandas stores a DataFrame's index after its columns.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = sorted(schema.names, key=lambda name: name not in index)
    header = ["" if n.startswith("__index_level_") else n for n in names]

    def load(position: int, rows: np.ndarray | None = None) -> Iterator[pa.Array]:
        if not edges[-1]:
            yield pa.array([], schema.field(names[position]).type)
        for group, (first, stop) in enumerate(pairwise(edges)):
            chosen = None if rows is None else rows[slice(*rows.searchsorted([first, stop]))]
            if chosen is None or len(chosen):
                with blaming(name):
                    read = file.read_row_group(group, [names[position]], use_threads=False)[0]
                    read.validate(full=pa.types.is_dictionary(read.type))
                    yield from (read if chosen is None else read.take(chosen - first)).chunks

    return Table(name, header, load, np.arange(1, edges[-1] + 1, dtype=np.int32))


def frame_table(name: str, frame: pd.DataFrame) -> Table:
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    series = [
        *(v for v in levels if (v.name and v.name not in frame) or (not v.name and _is_key(v))),
        *(frame.iloc[:, position] for position in range(frame.shape[1])),
    ]
    labels = [v.name if isinstance(v.name, tuple) else (v.name,) for v in series]
    header = ["|".join(str(part) for part in label if part not in (None, "")) for label in labels]

    def load(position: int) -> list[pa.Array]:
        values = series[position]
        try:
            array = pa.array(values, from_pandas=True)
            zoned = values.dtype == object and pa.types.is_timestamp(array.type)
            if not zoned and not isinstance(array.type, pa.BaseExtensionType):
                return [array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array]
        except (pa.ArrowException, OverflowError, TypeError):
            pass
        # Mixed types, periods, or timestamps that each have their own zone.
        return [pa.array([_cell_text(value) for value in values], pa.string())]

    return Table(name, header, load, np.arange(1, len(frame) + 1, dtype=np.int32))


def _is_key(level: pd.Index) -> bool:
    """Whether an unnamed index holds dates or symbols rather than row numbers."""
    return level.dtype.kind not in "iu" or (len(level) > 0 and level.min() > 19_000_000)


def sheet_tables(name: str, path: PurePath, data: bytes, request: Request) -> list[Table]:
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            require_memory(4 * sum(info.file_size for info in archive.infolist()), name)
    book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    found: list[tuple[int, str, Table]] = []
    for sheet in book.sheet_names:
        page = book.get_sheet_by_name(sheet, load_merged_cells=not name.lower().endswith(".ods"))
        lines = [list(map(_cell_text, row)) for row in page.to_python(skip_empty_area=False)]
        # A date or a symbol that is merged down over several rows belongs to each of them.
        for (top, left), (bottom, _) in page.merged_cell_ranges or ():
            for line in lines[top + 1 : bottom + 1]:
                line[left : left + 1] = lines[top][left : left + 1]
        header, first, score = find_header(lines[:HEADER_LINES], request)
        if header and (lines[first:] or request.may_be_empty):
            cells = list(zip(*lines[first:], strict=True)) or [()] * len(header)
            columns = [[pa.array(texts, pa.string())] for texts in cells]
            rows = np.arange(first + 1, len(lines) + 1, dtype=np.int32)
            table = Table(name, header, columns.__getitem__, rows, path)
            found.append((score, sheet, table))
    if not found:
        raise NoTableError(f"{name} has no rows of data.")
    # A cover sheet or a list of tickers names fewer fields than the sheets of data do.
    enough = min(max(score for score, _, _ in found), 2)
    found = [entry for entry in found if entry[0] >= enough]
    for _, sheet, table in found if len(found) > 1 else ():
        table.name = f"{name} [{sheet}]"
        if not sheet.lower().startswith(("sheet", "tabelle", "feuil", "hoja", "foglio")):
            table.path = path / sheet
    return [table for _, _, table in found]


def _cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or value is pd.NaT or value is pd.NA or value != value:
        return ""
    if isinstance(value, float):
        # A fourth decimal keeps 1.234 from looking like a thousand and more.
        return str(int(value)) if value.is_integer() else np.format_float_positional(value) + "000"
    return value.isoformat() if isinstance(value, dt.date) else str(value)
