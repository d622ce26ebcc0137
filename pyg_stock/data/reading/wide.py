"""Tables with a column for each stock, or for each field of each stock."""

import re

import numpy as np

from pyg_stock.data.bars import FEATURE
from pyg_stock.data.merging import Part
from pyg_stock.data.quotes import standardise
from pyg_stock.data.reading.date_text import NO_DATE
from pyg_stock.data.reading.names import NUMERIC, PRICES, known_as, plain
from pyg_stock.data.reading.numbers import Numbers
from pyg_stock.data.reading.options import Options
from pyg_stock.data.reading.reader import Reader, date_column, is_unnamed, missing_column
from pyg_stock.data.reading.table import Table
from pyg_stock.data.symbols import clean_text, symbol_key
from pyg_stock.errors import UserError, plural

# Other names of up to four letters, such as LOW, OPEN and AMT, are tickers as well.
_NEVER_TICKERS = {"last", "kurs", "high", "code", "name", "isin"}
_CUT = re.compile(r"[ _(|:]+(?:- +)?")
_TICKER = re.compile(r"[\^A-Z0-9][A-Z0-9.&=:/_ -]*(?: Equity)?|[A-Za-z]{1,5}|[!-~]*[\d.][!-~]*")
WIDE_HINT = " If each column is one stock's close, pass --column close=*."


def read_wide(table: Table, reader: Reader, dtype: type) -> Part | None:
    """The table's rows of bars, or None if it does not have its stocks side by side."""
    columns = reader.options.columns
    date = date_column(table, reader.named(table, ["date"]) or _leading_date(table))
    if date is not None and not any(plain(n) in ("symbol", "ticker") for n in table.header):
        if stacked := stacked_columns(table, reader.options):
            reader.matched.update(columns.keys() & next(iter(stacked.values())).keys())
            return _read(table, date, stacked, reader, dtype)
        forced = columns.get("close") == "*"
        if (forced or "close" not in columns) and (stocks := stock_columns(table, date, forced)):
            reader.matched.add("close")
            return _read(table, date, _fields(table, stocks, reader.options), reader, dtype)
    return None


def _leading_date(table: Table) -> dict[str, int]:
    """A wide table's date comes first or is called just that: elsewhere, DATA and T are tickers."""
    keys = [plain(name) for name in table.header]
    if "date" in keys:
        return {"date": keys.index("date")}
    return {"date": 0} if keys and known_as(keys[0], PRICES) == "date" else {}


def _fields(table: Table, stocks: dict[str, int], options: Options) -> dict[str, dict[str, int]]:
    """Each stock's columns by field. A folder may hold close.csv, volume.csv and so on."""

    def field(name: str) -> str | None:
        known = known_as(name, PRICES) if len(name) > 2 else None
        feature = options.feature_name(name, by_pattern=False)
        return known if known in NUMERIC else feature and FEATURE + feature

    own = field(table.path.name) or "close"
    fields = {at: {own: at} for at in stocks.values()}
    for at, (owner, figure) in other_figures(dict(enumerate(table.header))).items():
        if at not in fields and owner in fields and (name := field(figure)):
            fields[owner].setdefault(name, at)
    return {symbol: fields[at] for symbol, at in stocks.items()}


def _read(
    table: Table, date: int, stocks: dict[str, dict[str, int]], reader: Reader, dtype: type
) -> Part:
    used = [position for fields in stocks.values() for position in fields.values()]
    numbers = Numbers(table, used, reader.options.decimal)
    read = {position: numbers.read(position) for position in used}
    grid = np.array([values for values, _ in read.values()])
    day = reader.days(table, date, ~np.isnan(grid).all(axis=0))
    rows = np.flatnonzero(day != NO_DATE)
    guessed = len(used) == len(stocks) and "close" not in reader.options.columns
    if guessed and looks_like_bars(grid[:, rows]):
        raise UserError(missing_column(table, "close") + WIDE_HINT)
    for position, (_, unreadable) in read.items():
        reader.accept(table, position, unreadable, day != NO_DATE)
    absent = np.full(len(rows), np.nan)
    present = dict.fromkeys(name for fields in stocks.values() for name in fields)
    values = {
        name: np.concatenate(
            [read[f[name]][0][rows] if name in f else absent for f in stocks.values()]
        )
        for name in present
        if name in NUMERIC or name.startswith(FEATURE)
    }
    first = {"date": date} | next(iter(stocks.values()))
    form = f"wide table of {plural(len(stocks), 'stock')}"
    reader.describe(table, form, first, standardise(values), used)
    stock = np.arange(len(stocks), dtype=np.int32).repeat(len(rows))
    day, row = (np.tile(key[rows], len(stocks)) for key in (day, table.rows))
    values = {name: column.astype(dtype) for name, column in values.items()}
    return Part(table.name, [symbol.strip() for symbol in stocks], stock, day, row, values)


def stacked_columns(table: Table, options: Options) -> dict[str, dict[str, int]]:
    """For headers like ``Close|AAPL`` or ``AAPL.Close``, each symbol's fields; else empty."""
    given = {plain(theirs): ours for ours, theirs in options.columns.items()}

    def field(name: str) -> str | None:
        found = given.get(plain(name)) or known_as(name, PRICES)
        if found is None and (feature := options.feature_name(name, by_pattern=False)):
            return FEATURE + feature
        return found if len(name) > 1 and found not in ("date", "symbol") else None

    if any(field(name) in ("close", "adj_close") for name in table.header):
        return {}
    # Either side may hold the fields, but it is the same side in every column.
    sides: list[dict[str, dict[str, int]]] = [{}, {}]
    for position, name in enumerate(table.header):
        name = re.sub(r"^\('(.*)', '(.*)'\)$", r"\1|\2", name)
        cuts = [cut.start() for cut in re.finditer(r"\|" if "|" in name else r"[_. ]", name)]
        splits = [(name[:cut], name[cut + 1 :]) for cut in cuts]
        for side, pairs in zip(sides, (splits[::-1], [pair[::-1] for pair in splits]), strict=True):
            for label, symbol in pairs:
                if (known := field(label)) and symbol:
                    side.setdefault(clean_text(symbol), {}).setdefault(known, position)
                    break
    for side in sorted(sides, key=lambda side: -sum(map(len, side.values()))):
        priced = {s: fields for s, fields in side.items() if fields.keys() & {"close", "adj_close"}}
        if priced and all(_TICKER.fullmatch(s) or "|" in table.header[-1] for s in priced):
            return priced if len(priced) > 1 or not min(priced).islower() else {}
    return {}


def stock_columns(table: Table, date: int, forced: bool) -> dict[str, int]:
    """Each symbol's column, if all columns but the date are stocks; else empty."""
    names = {
        position: clean_text(name)
        for position, name in enumerate(table.header)
        if position != date and not is_unnamed(name)
    }
    if not forced:
        names = {at: names[at] for at in names.keys() - other_figures(names).keys()}
        known = [plain(name) for name in names.values() if len(name) > 1 and known_as(name, PRICES)]
        if any(len(key) > 4 or not key.isascii() or key in _NEVER_TICKERS for key in known):
            return {}
        if ("prc" in known and len(names) < 10) or 2 * len(known) > max(len(names), 2):
            return {}
        if set("ohlc") <= set(names.values()) and len(names) < 15:
            return {}
        if len(names) == 1 and not all(name.upper() == name for name in names.values()):
            return {}
        if len(names) < 8 and not all(_TICKER.fullmatch(name) for name in names.values()):
            return {}
    # A repeated name stays apart by a blank, so that its values are compared as duplicates.
    symbols: dict[str, int] = {}
    for position, name in sorted(names.items()):
        while name in symbols:
            name += " "
        symbols[name] = position
    return symbols


def other_figures(names: dict[int, str]) -> dict[int, tuple[int, str]]:
    """The columns that give another figure of a stock that has its own, like ``KO Yield``.

    For each, the position of the stock's column and the figure's name. A figure goes with half
    of the stocks or more, which a class of shares such as ``BRK B`` does not.
    """
    owners = {
        code: at for at, name in names.items() for code in (symbol_key(name)[0], name.upper())
    }
    figures: dict[str, dict[int, int]] = {}
    for at, name in names.items():
        splits = [(name[: cut.start()], name[cut.end() :]) for cut in _CUT.finditer(name)]
        for stock, figure in (*splits[::-1], *(split[::-1] for split in splits)):
            owner = owners.get(stock.upper(), at)
            if owner != at and len(figure := figure.strip(" )")) > 1:
                figures.setdefault(figure, {})[at] = owner
                break
    stocks = len(names) - sum(map(len, figures.values()))
    return {
        at: (owner, figure)
        for figure, columns in figures.items()
        if 2 * len(columns) >= stocks
        for at, owner in columns.items()
    }


def looks_like_bars(values: np.ndarray) -> bool:
    """Whether ``[columns, rows]`` are one stock's prices and volume under unknown names."""
    values = values[:, ~np.isnan(values).any(axis=0)]
    if len(values) > 15 or not values.size:
        return False
    whole = (values % 1 == 0).all(axis=1)
    if whole.any() and not whole.all():
        volumes = values[whole]
        jumpy = np.ptp(volumes, axis=1) > 0.2 * volumes.max(axis=1)
        if (jumpy & (np.median(volumes, axis=1) > 100 * values[~whole].max())).any():
            return True
    above = np.asarray((values[:, None] >= values[None]).all(axis=2))
    near = above & (values[:, None] <= 1.5 * values[None]).all(axis=2)
    for high, low in zip(*np.nonzero(near), strict=True):
        inner = np.setdiff1d(np.flatnonzero(above[high] & above[:, low]), [high, low])
        # Stocks at different levels keep their order; an open and a close cross.
        if len(inner) >= 2 and not (above | above.T)[np.ix_(inner, inner)].all():
            return True
    return False
