"""Qlib's folders of ``.bin`` files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pyg_stock.data.bars import FEATURE
from pyg_stock.data.limits import require_memory, require_within
from pyg_stock.data.merging import Part
from pyg_stock.data.quotes import standardise
from pyg_stock.data.reading.date_text import NO_DATE, read_cell
from pyg_stock.data.reading.names import PRICES, VOCABULARY, known_as, plain
from pyg_stock.data.reading.reader import Layout, Reader
from pyg_stock.data.reading.typed import blaming
from pyg_stock.errors import UserError

_FIELDS = {"open", "high", "low", "close", "vwap", "volume", "amount", "limit_up", "limit_down"}


def is_qlib(folder: Path) -> bool:
    return (folder / "calendars").is_dir() and (folder / "features").is_dir()


def qlib_parts(folder: Path, reader: Reader, dtype: type) -> list[Part]:
    """Every stock's bars. Qlib stores adjusted prices, so they are divided by its factor."""
    path = folder / "calendars" / "day.txt"
    calendar = np.array([_day(path, line) for line in _lines(path)], dtype=np.int32)
    require_within(len(calendar), "days", str(path))
    files = sorted((folder / "features").glob("*/*.day.bin"))
    require_within(len(files), "files", str(folder))
    require_memory(4 * sum(file.stat().st_size for file in files), str(folder))
    given = {plain(theirs): ours for ours, theirs in reader.options.columns.items()}
    stocks: dict[Path, dict[str, np.ndarray]] = {}
    used: dict[str, str] = {}
    for file in files:
        theirs = file.name.removesuffix(".day.bin")
        known = known_as(theirs, PRICES)
        name = "applied_factor" if known == "factor" else known if known in _FIELDS else None
        ours = given.get(plain(theirs))
        name = ours if ours in VOCABULARY else None if name in given.values() else name
        asked = None if ours in VOCABULARY else ours
        asked = asked or reader.options.feature_name(theirs, by_pattern=name is None)
        for key in filter(None, (name, asked and FEATURE + asked)):
            stocks.setdefault(file.parent, {})[key] = _series(file, len(calendar))
            used[key] = theirs
    reader.matched.update(name.removeprefix(FEATURE) for name in used)
    parts, units = [], []
    for place, series in stocks.items():
        if "close" in series:
            rows = np.flatnonzero(~np.isnan(series["close"])).astype(np.int32)
            values = {name: column[rows].astype(float) for name, column in series.items()}
            series.clear()
            units = standardise(values)
            values = {name: column.astype(dtype) for name, column in values.items()}
            symbol = place.name.removeprefix("_qlib_").upper()
            parts.append(Part(str(place), [symbol], 0 * rows, calendar[rows], 0 * rows, values))
    if not parts:
        raise UserError(f"{folder / 'features'} holds no close.day.bin. Dump the daily data again.")
    unused = sorted({file.name.removesuffix(".day.bin") for file in files} - {*used.values()})
    layout = Layout(str(folder), "Qlib folder", used, tuple(unused), tuple(units), len(parts))
    reader.layouts["qlib",] = layout
    return parts


def qlib_indices(folder: Path) -> pd.DataFrame | None:
    """The spans of every instruments file but ``all``, named after the file."""
    spans = []
    for path in sorted((folder / "instruments").glob("*.txt")):
        for line in _lines(path) if path.stem.lower() != "all" else ():
            cells = re.split(r"\t|,| +(?!\d\d:)", line)
            if len(cells) < 3:
                raise UserError(f"{path}: {line[:60]!r} is not a symbol, a start and an end.")
            dates = (str(np.datetime64(_day(path, cell), "D")) for cell in cells[1:3])
            spans.append((cells[0], path.stem.upper(), *dates))
    return pd.DataFrame(spans, columns=["symbol", "index", "start", "end"]) if spans else None


def _lines(path: Path) -> list[str]:
    with blaming(str(path)):
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def _day(path: Path, text: str) -> int:
    days = set(read_cell(text, None)[:3])
    if len(days) > 1 or NO_DATE in days:
        raise UserError(f"{path}: {text[:40]!r} is not a date like 2024-03-15.")
    return days.pop()


def _series(path: Path, num_days: int) -> np.ndarray:
    """One field on the whole calendar. The file's first number is the day on which it starts."""
    with blaming(str(path)):
        data = path.read_bytes()
    series = np.full(num_days, np.nan, dtype=np.float32)
    if data:
        values = np.frombuffer(data, "<f4", len(data) // 4)
        start = float(values[0]) if len(data) % 4 == 0 else -1.0
        if not (start.is_integer() and 0 <= start <= num_days - len(values) + 1):
            raise UserError(f"{path} is damaged or does not fit the calendar. Dump it again.")
        series[int(start) : int(start) + len(values) - 1] = values[1:]
    series[~np.isfinite(series)] = np.nan
    return series
