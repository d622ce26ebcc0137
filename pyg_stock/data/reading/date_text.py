"""One cell of text, and each date that it could mean, in days since 1970."""

import datetime as dt
import re
from contextlib import suppress
from functools import lru_cache

from pyg_stock.data.reading.names import MONTHS, plain
from pyg_stock.data.symbols import clean_text

NO_DATE = -(10**6)
FIRST_DAY = -62_091  # 1800-01-01
LAST_DAY = 100_000  # In 2243. A later date, such as 9999-12-31, means "never".
ORDERS = ("day first", "month first", "year first")
_EPOCH = dt.date(1970, 1, 1).toordinal()
_MONTH = {plain(name): n for n, names in enumerate(MONTHS, 1) for name in names.split()}
_CLOCK = re.compile(
    r"(?i)(?:^|(?<=\d)T|[ ,_]+)(\d\d?):(\d\d)(?::\d\d(?:[.,]\d+)?)? ?([ap]m)? ?(.{0,32})$"
)
_FILLER = re.compile(
    r"(?i)(?<=\d)(?:st|nd|rd|th)\b|\bde\b|\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
    r"|[年月日년월일]|星期|[周一二三四五六]"
)
UTC = ("Z", "UTC", "GMT", "+00:00", "+0000", "+00")
Reading = tuple[int, int, int, int, bool]
"""The day under each of ``ORDERS``, the minutes after midnight, and whether the zone is UTC."""
NOTHING: Reading = (NO_DATE, NO_DATE, NO_DATE, 0, False)


def date_in_name(name: str) -> int:
    """The day of a file that holds one day, such as ``2024-03-15`` or BSE's ``EQ150324``."""
    if found := re.search(r"(?i)EQ(?:_ISINCODE_)?(\d\d)(\d\d)(\d\d)(?!\d)", name):
        return _day(_year(found[3]), int(found[2]), int(found[1]))
    dates = re.findall(
        r"(?<!\d)(?:(?:19|20)\d\d[-_]?\d\d[-_]?\d\d|\d\d[A-Za-z]{3}\d{4})(?!\d)", name
    )
    return read_cell(dates[0], None)[2] if len(dates) == 1 else NO_DATE


@lru_cache(maxsize=2**17)
def read_cell(text: str, date_format: str | None) -> Reading:
    """Every way to read one cell. Cached, because a folder's files repeat the same dates."""
    text = clean_text(text)[:80]
    minutes, utc, whole = 0, False, text
    if clock := _CLOCK.search(text):
        hour = int(clock[1]) % 12 + 12 * (clock[3].lower() == "pm") if clock[3] else int(clock[1])
        minutes, utc, text = 60 * hour + int(clock[2]), clock[4] in UTC, text[: clock.start()]
    if date_format:
        for written in (whole, text):
            with suppress(ValueError):
                date = dt.datetime.strptime(written, date_format)
                day = _day(date.year, date.month, date.day)
                return day, day, day, minutes, utc
    if re.fullmatch(r"-?\d+(?:\.\d+)?", text, re.ASCII) and not re.match(r"\d{1,4}\.", text):
        number = float(text)
        if number.is_integer() and (days := _compact(str(int(number)), len(text))):
            return (*_only_certain(days, date_format), minutes, utc)
        return NOTHING if text.startswith("0") else _count(number)
    return (*_only_certain(_spelt(text), date_format), minutes, utc)


def _only_certain(days: tuple[int, int, int], date_format: str | None) -> tuple[int, int, int]:
    """A cell that misses the user's format still counts if it has just one meaning, as in ISO."""
    return days if not date_format or len(set(days)) == 1 else NOTHING[:3]


def _compact(digits: str, length: int) -> tuple[int, int, int] | None:
    """``20240315``, with or without a time after it, or ``15032024``."""
    if len(digits) in (8, 12, 14) and digits[:2] in ("19", "20"):
        day = _day(int(digits[:4]), int(digits[4:6]), int(digits[6:8]))
        if day != NO_DATE:
            return day, day, day
    if length == 8 and digits[-4:-2] in ("19", "20") and digits[0] != "-":
        digits = digits.zfill(8)
        return _spelt(f"{digits[:2]}/{digits[2:4]}/{digits[4:]}")
    return (LAST_DAY,) * 3 if digits.startswith("9999") and len(digits) == 8 else None


def _count(number: float) -> Reading:
    """A spreadsheet's serial day, or seconds (or a fraction of them) since 1970."""
    if 20_000 <= number < 80_000:
        return (*(int(number) - 25_569,) * 3, 0, False)
    for per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 <= number / per_second < 5e9:
            day, seconds = divmod(round(number / per_second), 86_400)
            return day, day, day, seconds // 60, True
    return NOTHING


def _spelt(text: str) -> tuple[int, int, int]:
    parts = re.findall(r"[0-9]+|[^\W\d_]+", _FILLER.sub(" ", text))
    words = [part for part in parts if not part.isascii() or not part.isdigit()]
    if len(parts) != 3 or len(words) > 1:
        return NOTHING[:3]
    a, b, c = parts
    if words:
        month = _MONTH.get(plain(words[0]), 0)
        day, year = (part for part in parts if part not in words)
        day, year = (year, day) if len(day) == 4 else (day, year)
        return (_day(_year(year), month, int(day)),) * 3
    year_first = _day(_year(a), int(b), int(c)) if len(c) <= 2 else NO_DATE
    if len(a) == 4:
        return (year_first,) * 3
    return _day(_year(c), int(b), int(a)), _day(_year(c), int(a), int(b)), year_first


def _year(digits: str) -> int:
    year = int(digits)
    if 100 <= year < 150 or 2510 <= year < 2600:
        return year + (1911 if year < 150 else -543)  # Taiwan's count, and Thailand's.
    return year if len(digits) != 2 else year + (2000 if year < 50 else 1900)


def _day(year: int, month: int, day: int) -> int:
    try:
        return (
            min(dt.date(year, month, day).toordinal() - _EPOCH, LAST_DAY)
            if year >= 1800
            else NO_DATE
        )
    except (ValueError, OverflowError):
        return NO_DATE
