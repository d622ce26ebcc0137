"""Reading only some of the days in the price files."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pyg_stock.data.bars import Bars
from pyg_stock.data.findings import Log
from pyg_stock.data.market import MIN_BARS
from pyg_stock.data.merging import Part
from pyg_stock.data.reading.date_text import FIRST_DAY, LAST_DAY, NO_DATE
from pyg_stock.data.reading.dates import read_dates
from pyg_stock.data.reading.names import VOCABULARY
from pyg_stock.data.reading.reader import Reader, read_labels
from pyg_stock.data.reading.sources import PARQUET, File, seekable
from pyg_stock.data.reading.table import Table
from pyg_stock.data.reading.typed import blaming, parquet_table
from pyg_stock.errors import UserError

FIRST_DAYS, SEASONING_DAYS = 14, 120
"""A stock needs earlier bars unless it has one, and ``MIN_BARS``, within so many calendar days."""
EARLIER_BARS = MIN_BARS + 10
"""How many earlier bars it then gets, with some to spare for those that the checks leave out."""
EARLIER_ROWS = 2 * EARLIER_BARS
"""How many rows are read for those, unless too many of them hold no bar."""
_CARRIED = ("adj_factor", "stated_factor", "dividend_factor", "float_shares", "market_value", "st")
_BY_EVIDENCE = {"factor_reread", "adjusted_volume"}


@dataclass
class Period:
    """The days to read, and what was found at their two ends. Days are counted from 1970.

    Attributes:
        first, last: No row outside them is used, or affects the checks of the others.
        span, reach: If the files allow, only so many days up to the last row are read, and any
            more that it takes to reach back to that day.
        since: The first day that was read, if earlier ones were skipped.
        earlier: ``symbol, day, close`` (adjusted) of the earlier bars that were read all the same.
        needs_all: Whether the rows that were skipped could change those that were read.
        final_day, final_symbols: The last day that has rows, and the stocks with a close on it.
    """

    first: int = FIRST_DAY
    last: int = LAST_DAY
    span: int | None = None
    reach: int = LAST_DAY
    since: int | None = None
    earlier: pd.DataFrame | None = None
    needs_all: bool = False
    final_day: int = FIRST_DAY
    final_symbols: list[str] = field(default_factory=list)

    def recent(
        self, sources: Sequence[object], reader: Reader, read: Callable[[list[Table]], list[Part]]
    ) -> list[Part] | None:
        """The span's rows, and the past of the stocks that were suspended when it began.

        None if all must be read: only long Parquet tables can give some of their rows.
        """
        files = [s for s in sources if isinstance(s, File) and s.path.suffix.lower() in PARQUET]
        if self.span is None or len(files) < len(sources):
            return None
        with ExitStack() as stack:
            try:
                dated = [_Dated.of(file, stack, reader) for file in files]
            except (KeyError, UserError):
                return None
            last = max(each.days.max(where=each.days < LAST_DAY, initial=NO_DATE) for each in dated)
            since = min(min(int(last), self.last) - self.span, self.reach)
            if not any((each.days < since).any() for each in dated):
                return None
            self.since = since

            def rows(chosen: Iterable[np.ndarray]) -> list[Part]:
                pairs = zip(dated, chosen, strict=True)
                return read([each.table.take(at) for each, at in pairs if len(at)])

            parts = rows(each.between(since, self.last) for each in dated)
            if not (parts and (wanted := _lacking_bars(parts, since))):
                return parts
            every, latest, cut = zip(*(each.before(since, wanted) for each in dated), strict=True)
            earlier = rows(latest)
            bars = _count_bars(earlier, [LAST_DAY])[0]
            if any(bars.get(symbol, 0) < EARLIER_BARS for symbol in chain(*cut)):
                earlier = rows(every)
            return [*parts, *map(_last_bars, earlier)]

    def cut(self, parts: list[Part]) -> list[Part]:
        """The rows from ``first`` to ``last``; all if there are none, for the caller to refuse."""
        if (self.first, self.last) == (FIRST_DAY, LAST_DAY):
            return parts
        within = [part.within(range(self.first, self.last + 1)) for part in parts]
        return within if any(len(part.day) for part in within) else parts

    def before_checks(self, bars: Bars) -> None:
        if not len(bars):
            return
        priced = bars.values["close"] > 0
        self.final_day = int(bars.day.max())
        final = bars.stock[priced & (bars.day == self.final_day)]
        self.final_symbols = bars.symbols[final].tolist()
        carried = (bars.values[name] for name in _CARRIED if name in bars.values)
        self.needs_all = any((np.isnan(each) & priced & bars.starts).any() for each in carried)

    def after_checks(self, bars: Bars, log: Log) -> Bars:
        """The bars of the span."""
        if self.since is None:
            return bars
        self.needs_all |= bool(_BY_EVIDENCE & log.findings.keys())
        before = bars.day < self.since
        close, factor = bars.values["close"][before], bars.values.get("adj_factor")
        adjusted = close if factor is None else close * factor[before]
        symbol = bars.symbols[bars.stock[before]]
        self.earlier = pd.DataFrame({"symbol": symbol, "day": bars.day[before], "close": adjusted})
        return bars.drop(before)


class _Dated(NamedTuple):
    """A long Parquet table, with the position of its symbols and the day of each row."""

    table: Table
    symbol: int
    days: np.ndarray

    @classmethod
    def of(cls, file: File, stack: ExitStack, reader: Reader) -> Self:
        with blaming(file.name):
            table = parquet_table(file.name, seekable(file, stack))
        found = reader.fields(table, VOCABULARY)
        return cls(table, found["symbol"], read_dates(table, found["date"], reader.options))

    def between(self, first: int, last: int) -> np.ndarray:
        return np.flatnonzero((first <= self.days) & (self.days <= last))

    def before(self, day: int, symbols: set[str]) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """The stocks' rows before ``day``, the last ``EARLIER_ROWS`` of each, and who has more."""
        labels, codes = read_labels(self.table, self.symbol)
        wanted = np.array([*(label in symbols for label in labels), False])
        rows = np.flatnonzero((self.days < day) & wanted[codes])
        by_day = rows[self.days[rows].argsort(kind="stable")]
        latest = pd.Series(by_day).groupby(codes[by_day], sort=False).tail(EARLIER_ROWS)
        more = np.flatnonzero(np.bincount(codes[rows]) > EARLIER_ROWS)
        return rows, np.sort(latest), [labels[code] for code in more]


def _is_bar(part: Part) -> np.ndarray:
    return part.values.get("close", np.zeros(len(part.day))) > 0


def _last_bars(part: Part) -> Part:
    """Each stock's rows from its last ``EARLIER_BARS`` bars on. Older faults do not matter."""
    days = pd.Series(part.day)[_is_bar(part)]
    latest = days.sort_values().groupby(pd.Series(part.stock)).tail(EARLIER_BARS)
    first = np.full(len(part.symbols), LAST_DAY)
    np.minimum.at(first, part.stock[latest.index], latest.to_numpy())
    return part.take(part.day >= first[part.stock])


def _lacking_bars(parts: list[Part], since: int) -> set[str]:
    """The stocks whose last price and age are not known from the first days."""
    total = _count_bars(parts, [since + FIRST_DAYS, since + SEASONING_DAYS, LAST_DAY])
    return set(total.index[((total[0] == 0) | (total[1] < MIN_BARS)) & (total[2] > 0)])


def _count_bars(parts: list[Part], ends: list[int]) -> pd.DataFrame:
    """By symbol, a column of its bars before each of the days ``ends``."""
    counts = [pd.DataFrame(columns=range(len(ends)), dtype=int)]
    for part in parts:
        bars = _is_bar(part)
        within = (part.stock[bars & (part.day < end)] for end in ends)
        columns = [np.bincount(stocks, minlength=len(part.symbols)) for stocks in within]
        counts.append(pd.DataFrame(np.transpose(columns), part.symbols))
    return pd.concat(counts).groupby(level=0).sum()
