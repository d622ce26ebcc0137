"""Tables of industries and index members."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyg_stock.data.findings import Example
from pyg_stock.data.memberships import Memberships
from pyg_stock.data.reading.date_text import FIRST_DAY, LAST_DAY, NO_DATE
from pyg_stock.data.reading.dates import read_dates
from pyg_stock.data.reading.names import INDICES, INDUSTRIES, plain
from pyg_stock.data.reading.reader import (
    Reader,
    is_unnamed,
    missing_column,
    read_labels,
    refuse_broken,
)
from pyg_stock.data.reading.sources import File
from pyg_stock.data.reading.symbols import match_symbols
from pyg_stock.data.reading.table import Table
from pyg_stock.errors import UserError

_OPEN_ENDED = {"", "nan", "nat", "na", "null", "none", "0", "present", "current", "now", "至今"}


def read_groups(
    sources: Sequence[File | pd.DataFrame], column: str, symbols: pd.Index, reader: Reader
) -> Memberships | None:
    """Read the ``"industry"`` or ``"index"`` memberships of ``symbols``."""
    vocabulary = INDUSTRIES if column == "industry" else INDICES

    def read(table: Table) -> pd.DataFrame:
        spans = _spans(table, column, reader.fields(table, vocabulary), reader)
        stock = join_symbols(table.name, spans["symbol"], symbols, reader)
        return spans[stock >= 0].assign(symbol=symbols[stock[stock >= 0]])

    frames = reader.each_table(sources, vocabulary, read)
    if not frames:
        return None
    spans = pd.concat(frames, ignore_index=True)
    # "Banks" and "BANKS" are one group.
    folded = spans[column].astype(str).str.normalize("NFKC").str.casefold()
    spans[column] = spans[column].groupby(folded).transform("first")
    spans = spans.drop_duplicates()
    for side in ("start", "end"):
        days = spans[side].to_numpy()
        dates = days.astype("datetime64[D]")
        dates[(days <= FIRST_DAY) | (days >= LAST_DAY)] = np.datetime64("NaT")
        spans[side] = dates
    return Memberships.from_frame(spans, column, symbols)


def join_symbols(
    file: str, theirs: pd.Series | pd.Index, ours: pd.Index, reader: Reader
) -> np.ndarray:
    """The market's column for each symbol of a side table, which must name some of its stocks."""
    stock = match_symbols(theirs, ours)
    if not (stock >= 0).any():
        raise UserError(
            f"{file}: none of its symbols, such as {next(iter(theirs))!r}, is among those of the "
            f"prices, such as {ours[0]!r}. Spell them alike, or name the column with "
            "--column symbol=NAME."
        )
    strangers = pd.unique(np.asarray(theirs)[stock < 0])
    message = "Symbols that have no prices are ignored."
    examples = (Example(file, symbol=symbol) for symbol in strangers)
    reader.log.add("unknown_symbol", "warning", message, len(strangers), examples)
    return stock


def _spans(table: Table, column: str, found: dict[str, int], reader: Reader) -> pd.DataFrame:
    spare = [at for at in range(len(table.header)) if at not in found.values()]
    if "symbol" not in found and spare and spare[0] == 0 and is_unnamed(table.header[0]):
        found["symbol"] = spare.pop(0)
    if "symbol" not in found:
        raise UserError(missing_column(table, "symbol"))
    if column not in found and column == "industry":
        if len(spare) != 1:
            raise UserError(missing_column(table, column))
        found[column] = spare[0]

    def labels(name: str) -> np.ndarray:
        texts, codes = read_labels(table, found[name])
        return np.array([*texts, ""], dtype=object)[codes]

    symbol = labels("symbol")
    group = labels(column) if column in found else np.full(len(symbol), table.path.name or "INDEX")
    keep = (symbol != "") & (group != "") & (symbol != table.header[found["symbol"]])
    if not keep.any():
        raise UserError(f"{table.name} has no row with both a symbol and an {column}.")
    refuse_broken(table, keep)
    spans = pd.DataFrame({"symbol": symbol, column: group, "start": NO_DATE, "end": LAST_DAY})
    if "date" in found and found.keys() & {"start", "end"}:
        found.setdefault("start", found.pop("date"))
    for name in found.keys() & {"start", "end", "date"}:
        days = read_dates(table, found[name], reader.options)
        texts, codes = read_labels(table, found[name])
        blank = np.array([*(plain(text) in _OPEN_ENDED for text in texts), True])[codes]
        if (bad := keep & (days == NO_DATE) & ~blank).any():
            raise UserError(
                f"{table.example(int(bad.argmax()), found[name])}, which is not a date. Mend it, "
                "leave it empty, or give the format with --date-format."
            )
        side = "end" if name == "end" else "start"
        spans[side] = np.where(days == NO_DATE, spans[side], days)
    if (bad := keep & (spans["end"] < spans["start"]).to_numpy()).any():
        where = table.example(int(bad.argmax()), found["end"])
        raise UserError(f"{where}, which is before the start. Mend one of the two.")
    reader.describe(table, "industries" if column == "industry" else "index members", found)
    spans = spans[keep]
    return _from_snapshots(spans, column) if "date" in found else spans


def _from_snapshots(spans: pd.DataFrame, column: str) -> pd.DataFrame:
    """Dated lists to spans: each holds until the stock's, or the index's, next list."""
    owner = "symbol" if column == "industry" else column
    lists = spans[[owner, "start"]].drop_duplicates().sort_values("start")
    lists["end"] = lists.groupby(owner)["start"].shift(-1, fill_value=LAST_DAY + 1) - 1
    spans = spans.drop(columns="end").drop_duplicates().merge(lists)
    spans = spans.sort_values(["symbol", column, "start"])
    goes_on = spans["start"] - 1 == spans.groupby(["symbol", column])["end"].shift()
    rules = {"symbol": "first", column: "first", "start": "min", "end": "max"}
    return spans.groupby((~goes_on).cumsum()).agg(rules)
