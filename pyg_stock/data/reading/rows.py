"""Which rows of a table of prices are bars, and whose."""

import re

import numpy as np

from pyg_stock.data.findings import Example, Log
from pyg_stock.data.reading.file_names import code_in_name, symbol_from_name
from pyg_stock.data.reading.names import plain
from pyg_stock.data.reading.reader import read_labels, refuse_blank_symbols
from pyg_stock.data.reading.table import Table

TRADING_FLAGS = ("suspended", "trade_status", "series")
EQUITY_SERIES = {"EQ", "BE", "BZ", "SM", "ST", "SZ", "Q"}
"""How India's exchanges mark ordinary shares among bonds, warrants and block deals."""
_YES = r"1|TRUE|Y|YES|是|\*?ST"
# Words, then Compustat's code for a fund and CRSP's share codes for funds.
_NO_STOCK = (
    r".*\b(?:ETF|ETN|INDEX|(?:MUTUAL)?FUND|BOND|CURRENCY|FUTURE)S?\b.*|.*(?:指数|基金)|%|73|\d4"
)


def trading_rows(table: Table, found: dict[str, int], log: Log) -> np.ndarray:
    """The rows that the vendor marks neither as suspended nor as another kind of security."""
    trading = np.ones(len(table.rows), dtype=bool)
    for flag in (flag for flag in TRADING_FLAGS if flag in found):
        labels, codes = read_labels(table, found[flag])
        labels = [label.upper() for label in labels]
        if flag == "series":
            equity = {"EQ", "Q"}.intersection(labels)
            off = [bool(equity) and label not in EQUITY_SERIES for label in labels]
        elif flag == "suspended":
            off = [bool(re.fullmatch(_YES, label)) for label in labels]
        else:
            off = [label == "0" or label.startswith("停牌") for label in labels]
        rows = np.flatnonzero(np.array([*off, False])[codes])
        trading[rows] = False
        kind, message = (
            ("other_series", "Rows of other series than ordinary shares are left out.")
            if flag == "series"
            else ("suspended", "Rows that are marked as suspended are left out.")
        )
        examples = (Example(table.name, int(table.rows[row])) for row in rows)
        log.add(kind, "masked", message, len(rows), examples)
    return trading


def add_flags(table: Table, found: dict[str, int], values: dict[str, np.ndarray]) -> None:
    """Add what the table's flags say: special treatment, what is no stock, and delistings."""
    for field, name in (("st", "st"), ("security_type", "non_stock"), ("delisted", "delisted")):
        if field in found:
            labels, codes = read_labels(table, found[field])
            pattern = _NO_STOCK if name == "non_stock" else _YES
            marks = [bool(re.fullmatch(pattern, s.upper())) for s in labels]
            values[name] = np.array([*marks, np.nan], dtype=np.float32)[codes]
    # CRSP's newer files give the delisting a row of its own, whose return is the delisting return.
    if (delisted := values.pop("delisted", None)) is not None and "stated_return" in values:
        values["delisting_return"] = np.where(delisted == 1, values["stated_return"], np.nan)
        values["close"] = np.where(delisted == 1, np.nan, values.get("close", np.nan))


def row_symbols(
    table: Table, found: dict[str, int], keep: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The table's symbols and each row's, from its column or else from the file's name."""
    position = found.get("symbol")
    unnamed = [
        at for at, name in enumerate(table.header[:2]) if not name and at != found.get("date")
    ]
    if position is None and unnamed:
        labels, stock = read_labels(table, unnamed[0])
        labels = [labels[at] for at in np.unique(stock[keep & (stock >= 0)])[:1000]]
        # An index without a name holds row numbers or symbols.
        if not all(re.fullmatch(r"|0|[1-9]\d*", label) for label in labels):
            position = found["symbol"] = unnamed[0]
    own = table.symbol or symbol_from_name(table.path.name, table.path.parent)
    code = code_in_name(table.path.name)
    if position is not None:
        labels, stock = read_labels(table, position)
        seen = np.zeros(len(labels) + 1, dtype=bool)
        seen[stock if keep.all() else stock[keep]] = True
        present = [labels[at] for at in np.flatnonzero(seen[:-1])]
        # Chinese companies are renamed often, so a code in the file's name is the better symbol.
        renamed = code and not any(label.isascii() for label in present)
        spelt_out = len(present) == 1 and present[0] != present[0].upper() and own.isupper()
        by_name = renamed or (spelt_out and "name" in plain(table.header[position]))
        if len(present) > 1 and not by_name:
            refuse_blank_symbols(table, position, keep & (stock < 0))
            return labels, stock
        if present and not by_name:
            padded = code and present[0].isdecimal() and present[0].zfill(6) in code
            return [present[0].zfill(6) if padded else present[0]], np.zeros_like(stock)
    return [own or "STOCK"], np.zeros(len(keep), dtype=np.int32)
