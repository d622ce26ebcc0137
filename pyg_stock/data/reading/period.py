"""The days that a reading is limited to, and what it met at their two ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pyg_stock.data.bars import Bars
from pyg_stock.data.findings import Log
from pyg_stock.data.merging import Part
from pyg_stock.data.reading.date_text import FIRST_DAY, LAST_DAY
from pyg_stock.data.reading.reader import Reader
from pyg_stock.data.reading.row_groups import Read, RowGroup, recent_parts

_CARRIED = ("adj_factor", "stated_factor", "dividend_factor", "float_shares", "market_value", "st")
_BY_EVIDENCE = {"factor_reread", "adjusted_volume"}


@dataclass
class Period:
    """Days are counted from 1970.

    Attributes:
        first, last: No row outside them is used, or has any say in how the others are judged.
        span, reach: If the files allow, only so many days up to the last row are read, and any
            more that it takes to reach back to that day.
        since: The first day that was read, if earlier ones were passed over.
        earlier: ``symbol, day, close`` (adjusted) of the earlier bars that were read all the same.
        needs_all: Whether the rows that were passed over could change those that were read.
        final_day, final_symbols: The last day that has rows, and who has a close on it.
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

    def recent(self, sources: Sequence[object], reader: Reader, read: Read) -> list[Part] | None:
        """The rows of the span, or None if all must be read."""
        if self.span is None or not (groups := RowGroup.all_of(sources, reader)):
            return None
        since = min(min(max(group.last for group in groups), self.last) - self.span, self.reach)
        if all(group.first >= since for group in groups):
            return None
        self.since = since
        return recent_parts(groups, range(since, self.last + 1), reader, read)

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
        self.final_symbols = bars.symbols[
            bars.stock[priced & (bars.day == self.final_day)]
        ].tolist()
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
