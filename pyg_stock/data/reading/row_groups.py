"""Reading only the latest rows of Parquet files, and the few earlier ones that they depend on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pyg_stock.data.market import MIN_BARS
from pyg_stock.data.merging import Part
from pyg_stock.data.reading.dates import read_dates
from pyg_stock.data.reading.names import VOCABULARY
from pyg_stock.data.reading.reader import Reader, read_labels
from pyg_stock.data.reading.sources import PARQUET, File
from pyg_stock.data.reading.table import Table
from pyg_stock.data.reading.typed import Picked, parquet_tables

FIRST_DAYS, SEASONING_DAYS = 14, 120
"""A stock needs earlier bars unless it has one, and ``MIN_BARS``, within so many calendar days."""
EARLIER_BARS = MIN_BARS + 10
"""Some to spare, for those that the checks leave out."""
Read = Callable[[Sequence[Table]], list[Part]]


@dataclass(frozen=True, eq=False)
class RowGroup:
    """A block of a Parquet file, whose first and last day the file's footer states.

    Attributes:
        tables: Gives the file's table of some rows of some groups.
        date, symbol: The positions of those columns.
    """

    tables: Callable[[Picked], Table]
    number: int
    date: int
    symbol: int
    first: int
    last: int

    @classmethod
    def all_of(cls, sources: Sequence[object], reader: Reader) -> list[Self]:
        """The groups of long Parquet tables with dates that sort; none if a source is otherwise."""
        groups, kinds = [], set()
        for file in sources:
            if not isinstance(file, File) or file.path.suffix.lower() not in PARQUET:
                return []
            try:
                with file.open() as raw:
                    footer = pq.read_metadata(raw)
                tables = parquet_tables(file.name, file.open, footer)
                whole = tables({})
                found = reader.fields(whole, VOCABULARY)
                date, symbol = found["date"], found["symbol"]
                stored = footer.schema.names.index(whole.header[date])
                kinds.add(
                    (symbol, footer.schema.to_arrow_schema().field(whole.header[symbol]).type)
                )
                for number in range(footer.num_row_groups):
                    stated = footer.row_group(number).column(stored).statistics
                    # A time zone may move a stamp to the day before or after.
                    first, last = _day(stated.min) - 1, _day(stated.max) + 1
                    groups.append(cls(tables, number, date, symbol, first, last))
            except (KeyError, ValueError, AttributeError, OSError, pa.ArrowException):
                return []
        return groups if len(kinds) == 1 else []

    def table(self, rows: np.ndarray | None = None) -> Table:
        return self.tables({self.number: rows})


def recent_parts(groups: list[RowGroup], days: range, reader: Reader, read: Read) -> list[Part]:
    """The rows of ``days``, and earlier ones of the stocks that were suspended as those began."""
    picked: dict[Callable[[Picked], Table], Picked] = {}
    for group in (each for each in groups if each.last >= days.start and each.first < days.stop):
        rows = None
        if group.first < days.start or group.last >= days.stop:
            day = read_dates(group.table(), group.date, reader.options)
            rows = np.flatnonzero((day >= days.start) & (day < days.stop))
        if rows is None or len(rows):
            picked.setdefault(group.tables, {})[group.number] = rows
    tables = [file(rows_of) for file, rows_of in picked.items()]
    if not (parts := read(tables)):
        return parts
    stored = _stored_symbols(tables, groups[0].symbol)
    wanted = stored[stored.index.isin(_lacking_bars(parts, days.start))]
    return parts + _earlier_parts(groups, wanted, days.start, reader, read)


def _lacking_bars(parts: list[Part], since: int) -> pd.Index:
    """The stocks whose last price and age are not known from the first days."""
    counts = []
    for part in parts:
        bars = _is_bar(part)
        within = (bars & (part.day < since + days) for days in (FIRST_DAYS, SEASONING_DAYS, 10**6))
        columns = [np.bincount(part.stock[rows], minlength=len(part.symbols)) for rows in within]
        counts.append(pd.DataFrame(np.transpose(columns), part.symbols))
    total = pd.concat(counts).groupby(level=0).sum()
    return total.index[((total[0] == 0) | (total[1] < MIN_BARS)) & (total[2] > 0)]


def _earlier_parts(
    groups: list[RowGroup], wanted: pd.Series, since: int, reader: Reader, read: Read
) -> list[Part]:
    """Walk back through the groups, until each ``wanted`` stock has enough bars or none is left."""
    parts: list[Part] = []
    found: dict[str, list[int]] = {}
    for group in sorted((g for g in groups if g.first < since), key=lambda g: -g.last):
        done = [s for s, days in found.items() if sum(d > group.last for d in days) >= EARLIER_BARS]
        found = {symbol: days for symbol, days in found.items() if symbol not in done}
        if (wanted := wanted.drop(done, errors="ignore") if done else wanted).empty:
            break
        rows = _rows_of(group.table().column(group.symbol), pa.array(wanted.to_numpy()))
        if len(rows):
            rows = rows[read_dates(group.table(rows), group.date, reader.options) < since]
        for part in read([group.table(rows)]) if len(rows) else ():
            parts.append(part)
            for stock in np.unique(part.stock):
                days = np.sort(part.day[(part.stock == stock) & _is_bar(part)])
                found.setdefault(part.symbols[stock], []).extend(days[-EARLIER_BARS:].tolist())
    return parts


def _is_bar(part: Part) -> np.ndarray:
    return part.values.get("close", np.zeros(len(part.day))) > 0


def _stored_symbols(tables: list[Table], position: int) -> pd.Series:
    """The values of a column of symbols, by the symbols that they are read as."""
    distinct = (table.column(position).unique() for table in tables)
    plain = [each.dictionary_decode() if hasattr(each, "indices") else each for each in distinct]
    stored = pa.chunked_array(plain).unique().drop_null()
    labels, codes = read_labels(replace(tables[0], column=lambda _: stored), position)
    return pd.Series(stored.to_pylist(), [labels[code] for code in codes], dtype=object)


def _rows_of(column: pa.Array, wanted: pa.Array) -> np.ndarray:
    if not isinstance(column, pa.DictionaryArray):
        return pc.indices_nonzero(pc.is_in(column, wanted.cast(column.type))).to_numpy()
    codes = _rows_of(column.dictionary, wanted)
    return _rows_of(column.indices, pa.array(codes)) if len(codes) else codes


def _day(stated: object) -> int:
    """A date, or one spelt with the year first, as days since 1970."""
    day = pd.Timestamp.fromisoformat(str(stated)).date()
    return int(np.datetime64(day, "D").astype(int))
