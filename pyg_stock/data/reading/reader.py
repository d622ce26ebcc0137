"""What all readers share: finding the named columns of a table, and reading its keys and values."""

import re
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from pyg_stock.data.findings import Example, Log
from pyg_stock.data.reading.date_text import LAST_DAY, NO_DATE
from pyg_stock.data.reading.dates import distinct, read_dates
from pyg_stock.data.reading.headers import Request
from pyg_stock.data.reading.names import plain, ranks
from pyg_stock.data.reading.options import (
    AmbiguousError,
    IfPresent,
    NoSuchFeatureError,
    Options,
    fits,
)
from pyg_stock.data.reading.sources import File, tables
from pyg_stock.data.reading.table import NoTableError, Table
from pyg_stock.data.symbols import clean_text
from pyg_stock.errors import UserError, did_you_mean

Result = TypeVar("Result")
UNREADABLE_SHARE = 0.01


@dataclass(frozen=True)
class Layout:
    """How a group of like files was understood.

    Attributes:
        file: The first of the files.
        form: Such as ``"long table"``, ``"one stock a file"`` or ``"industries"``.
        columns: Our name for each column that is used, and the file's.
        ignored: The columns that are not used.
        units: Sentences on spellings and units, and on what was derived.
        count: How many files or sheets are like this.
    """

    file: str
    form: str
    columns: dict[str, str]
    ignored: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    count: int = 1


@dataclass
class Reader:
    """One act of reading: the user's options, and all that is learnt on the way."""

    options: Options
    log: Log = field(default_factory=Log)
    layouts: dict[tuple[str, ...], Layout] = field(default_factory=dict)
    matched: set[str] = field(default_factory=set)

    def each_table(
        self,
        sources: Sequence[File | pd.DataFrame | Table],
        vocabulary: dict[str, str],
        read: Callable[[Table], Result],
    ) -> list[Result]:
        """Apply ``read`` to every table. Ambiguous ones wait for their siblings' evidence."""
        request = Request(vocabulary, self.options)
        results, waiting, empty = [], [], []
        proved: dict[tuple[str, ...], dict[str, set[str]]] = {}
        for source in sources:
            name = "The DataFrame" if isinstance(source, pd.DataFrame) else source.name
            try:
                for table in tables(source, request):
                    try:
                        results.append(read(table))
                    except AmbiguousError:
                        waiting.append(table)
                    for key, value in table.conventions.items():
                        proved.setdefault(tuple(table.header), {}).setdefault(key, set()).add(value)
            except NoTableError as error:
                empty.append((name, error))
            except UserError as error:
                self.log.refuse_file(name, error)
        for table in waiting:
            agreed = proved.get(tuple(table.header), {})
            table.hints = {key: min(values) for key, values in agreed.items() if len(values) == 1}
            try:
                results.append(read(table))
            except UserError as error:
                self.log.refuse_file(table.name, error)
        if empty and not results:
            raise empty[0][1]
        message = "Files that hold no dated table, or only predictions, are skipped."
        self.log.add("skipped_file", "masked", message, len(empty), (Example(n) for n, _ in empty))
        return results

    def fields(
        self, table: Table, vocabulary: dict[str, str], taken: Container[int] = ()
    ) -> dict[str, int]:
        """The position of each field of ``vocabulary`` among the columns not ``taken``."""
        found = self.named(table, vocabulary)
        keys = [
            ""
            if at in taken
            else "pct" * name.startswith("%") + plain(name) + "pct" * ("%" in name[1:])
            for at, name in enumerate(table.header)
        ]
        if not set("ohlc") <= set(keys):
            keys = ["" if len(key) == 1 and key.isascii() else key for key in keys]
        elif "symbol" in vocabulary and {"T", "t"} <= set(table.header):
            found.setdefault("symbol", table.header.index("T"))  # As Polygon has it.
        for name, names in vocabulary.items():
            rank = ranks(names)
            known = [
                (rank[key], position)
                for position, key in enumerate(keys)
                if key in rank and position not in found.values()
            ]
            if name in found or not known:
                continue
            found[name] = first = min(known)[1]
            for other in (position for place, position in known if place == min(known)[0]):
                if (
                    other != first
                    and distinct(table.column(other))[0] != (distinct(table.column(first))[0])
                ):
                    raise UserError(
                        f"{table.name}: both {table.header[first]!r} and {table.header[other]!r} "
                        f"could be the {name}. Choose with --column {name}={first + 1} (a name or "
                        "a column's number)."
                    )
        return found

    def named(self, table: Table, wanted: Iterable[str]) -> dict[str, int]:
        """The positions of those of ``wanted`` for which the user named a column of this table."""
        found = {}
        for ours in (name for name in wanted if name in self.options.columns):
            theirs = self.options.columns[ours]
            for spell in (str, str.casefold, plain):
                names = [spell(name) for name in table.header]
                if spell(theirs) and spell(theirs) in names:
                    found[ours] = names.index(spell(theirs))
                    break
            else:
                if theirs.isdecimal() and 1 <= int(theirs) <= len(table.header):
                    found[ours] = int(theirs) - 1
        self.matched.update(found)
        return found

    def finish(self, features: Collection[str] = ()) -> None:
        """Refuse an option that fitted nothing, given the ``features`` that were read."""
        layouts = self.layouts.values()
        seen = dict.fromkeys(n for lay in layouts for n in (*lay.ignored, *lay.columns.values()))
        for ours in sorted(self.options.columns.keys() - self.matched):
            raise UserError(
                f"--column {ours}={self.options.columns[ours]} fits no column here. "
                f"The columns are: {', '.join(list(seen)[:20])}."
            )
        for asked in self.options.features:
            if not (isinstance(asked, IfPresent) or any(fits(asked, name) for name in features)):
                columns = list(dict.fromkeys([*features, *seen]))[:200]
                raise NoSuchFeatureError(asked, columns, did_you_mean(asked, columns))

    def describe(
        self,
        table: Table,
        form: str,
        used: dict[str, int],
        units: Iterable[str] = (),
        also_used: Iterable[int] = (),
    ) -> None:
        """Record how a table was understood."""
        units = (*(f"{key}: {value}" for key, value in table.conventions.items()), *units)
        key = (form, *table.header, *units)
        if known := self.layouts.get(key):
            self.layouts[key] = replace(known, count=known.count + 1)
            return
        columns = {name: table.header[at] or f"column {at + 1}" for name, at in used.items()}
        taken = {*used.values(), *also_used}
        ignored = tuple(
            n for at, n in enumerate(table.header) if not (at in taken or is_unnamed(n))
        )
        self.layouts[key] = Layout(table.name, form, columns, ignored, units)

    def days(self, table: Table, position: int, filled: np.ndarray) -> np.ndarray:
        """Each row's day, or ``NO_DATE`` for titles, totals and rows that are not ``filled``."""
        days = read_dates(table, position, self.options)
        dated = (days != NO_DATE) & (days != LAST_DAY)
        undated = np.flatnonzero(filled & ~dated)
        if len(undated):
            texts, codes = distinct(table.column(position))
            wordy = np.array([*(not re.search(r"^\W*\d|\d{4}", text) for text in texts), True])
            bad = undated[~wordy[codes[undated]]] if dated.any() else undated
            if len(bad) or len(undated) > 5 + UNREADABLE_SHARE * len(days):
                fix = (
                    "another --date-format"
                    if self.options.date_format
                    else "the format with --date-format (such as %d/%m/%Y)"
                )
                raise UserError(
                    f"{table.example((bad if len(bad) else undated)[0], position)}, which is not a "
                    f"date. Mend it, or give {fix}."
                )
            examples = (table.example(row, position) for row in undated)
            self.log.add(
                "no_date", "masked", "Rows without a date are left out.", len(undated), examples
            )
        refuse_broken(table, dated)
        for row in (row for row in table.short if dated[row] and filled[row]):
            raise UserError(
                f"{table.name}, row {table.rows[row]} has fewer cells than the header, so its "
                f"values may be shifted. Add a {table.separator!r} for each empty cell."
            )
        return days if dated.all() else np.where(dated, days, NO_DATE)

    def accept(
        self,
        table: Table,
        position: int,
        unreadable: np.ndarray,
        used: np.ndarray,
        share: float = UNREADABLE_SHARE,
    ) -> None:
        """Let a few of a column's cells in the ``used`` rows be no numbers, and refuse more."""
        rows = np.flatnonzero(unreadable & used)
        if len(rows) > share * np.count_nonzero(used):
            raise UserError(
                f"{table.example(rows[0], position)}, which is not a number. Mend it, or name "
                "another column with --column, or the decimal mark with --decimal."
            )
        examples = (table.example(row, position) for row in rows)
        self.log.add(
            "not_a_number",
            "masked",
            "Cells that are not numbers count as missing.",
            len(rows),
            examples,
        )


def date_column(table: Table, found: dict[str, int]) -> int | None:
    """The column named as the date, or else an unnamed one that holds dates."""
    if "date" in found:
        return found["date"]
    for position, name in enumerate(table.header[:3]):
        if is_unnamed(name) and position not in found.values():
            probe = replace(table, column=lambda at: table.column(at)[:20], conventions={})
            try:
                if (read_dates(probe, position, Options()) != NO_DATE).any():
                    return position
            except UserError:
                return position
    return None


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)|unnamed: \d+.*|index|level_\d", name))


def read_labels(table: Table, position: int) -> tuple[list[str], np.ndarray]:
    """A column of symbols or group names: the distinct ones, and each row's (-1 where empty)."""
    texts, codes = distinct(table.column(position))
    labels = [clean_text(text) for text in texts]
    labels = [s[:-2] if s.endswith(".0") and s[:-2].isdecimal() else s for s in labels]
    # A spreadsheet strips the zeros from 000858; under these headers, codes have six digits.
    if plain(table.header[position]) in ("股票代码", "证券代码", "代码", "stkcd"):
        labels = [s.zfill(6) if re.fullmatch(r"[1-9]\d*", s) else s for s in labels]
    if "" in labels:
        codes = np.where(np.array([*map(bool, labels), False])[codes], codes, -1)
    return labels, codes


def refuse_broken(table: Table, is_data: np.ndarray) -> None:
    for row in table.broken:
        if is_data[row]:
            raise UserError(
                f"{table.name}, row {table.rows[row]} is cut off or has too many cells. "
                f"Mend it, and put quotes around any value that holds a {table.separator!r}."
            )


def missing_column(table: Table, name: str) -> str:
    return (
        f"{table.name} has no {name} column that is known by name; it has: {table.listing()}. "
        f"Name it with --column {name}=NAME."
    ) + (" If the dates run along the top, transpose the table." if name == "date" else "")


def refuse_blank_symbols(table: Table, position: int, blank: np.ndarray) -> None:
    if blank.any():
        raise UserError(
            f"{table.example(int(blank.argmax()), position)}. Give every row its symbol (pandas "
            "keeps NA and NAN as text with keep_default_na=False)."
        )
