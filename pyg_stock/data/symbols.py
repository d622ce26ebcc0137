"""Symbols: the spellings that name one stock."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

_VENUES = {
    "SH": "SH SS XSHG SSE SHSE",
    "SZ": "SZ XSHE SZSE",
    "BJ": "BJ XBEI BJSE",
    "HK": "HK XHKG HKEX",
    "US": "US O N OQ UW UN NASDAQ NYSE AMEX XNAS XNYS",
    "NS": "NS NSE XNSE",
    "BO": "BO BSE BOM XBOM",
    "DE": "DE GY ETR XETR XETRA",
    "L": "L UK LN LON LSE XLON",
    "PA": "PA FP EPA XPAR",
    "AS": "AS AMS XAMS",
    "MI": "MI IM BIT XMIL",
    "MC": "MC SM BME XMAD",
    "SW": "SW SWX XSWX",
    "WA": "WA PL WSE XWAR",
}
_VENUE = {alias: venue for venue, aliases in _VENUES.items() for alias in aliases.split()}
CHINESE_EXCHANGES = ("SH", "SZ", "BJ")
CHINESE_VENUES = "|".join(alias for alias, venue in _VENUE.items() if venue in CHINESE_EXCHANGES)
# A small letter marks preferred shares, rights and warrants: TpC is not TPC.
_SHARE_CLASS = re.compile(r"[A-Z]{2,}[prw][A-Z]?|[A-Z]p[A-Z]")


def clean_text(text: str) -> str:
    """A cell without the guards that keep a spreadsheet from taking it for a number or formula."""
    text = text.strip()
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1].strip()
    return text.removeprefix("'").strip()


@lru_cache(maxsize=2**15)
def symbol_key(symbol: str) -> tuple[str, str]:
    """The code and the exchange (or ``""``), which are equal for all spellings of one stock."""
    text = unicodedata.normalize("NFKC", clean_text(symbol))
    if _SHARE_CLASS.fullmatch(text):
        return text, ""
    text = text.upper().removesuffix(" EQUITY")
    if found := re.fullmatch(rf"({CHINESE_VENUES})[.#_]?(\d{{6}})", text):
        venue, code = found.groups()
    elif found := re.fullmatch(r"(\d{6})([A-Z]+)|(.+)[._ :]([A-Z]+)", text):
        code, venue = filter(None, found.groups())
    else:
        code, venue = text, ""
    if venue not in _VENUE:
        venue, _, code = text.partition(":")
    if venue not in _VENUE or not code:
        code, venue = text, ""
    return re.sub(r"[-/ ]", ".", code), _VENUE.get(venue, "")


def match_symbols(symbols: Iterable[str], known: Iterable[str]) -> np.ndarray:
    """The position in ``known`` of each symbol, or -1 where it has none.

    ``600519.SH``, ``sh.600519`` and ``SH600519`` are one stock. A symbol that lacks its exchange
    or its leading zeros matches only where it can mean nothing else.
    """
    codes, unique = pd.factorize(symbols if hasattr(symbols, "dtype") else pd.Index(list(symbols)))
    wanted = [str(symbol) for symbol in unique.tolist()]
    names = [*map(str, known.tolist() if hasattr(known, "tolist") else known)]
    exact = {name: position for position, name in enumerate(names)}
    keys = [(code.lstrip("0"), venue) for code, venue in map(symbol_key, wanted)]
    sought = {key[0] for symbol, key in zip(wanted, keys, strict=True) if symbol not in exact}
    rivals = Counter(code for code, _ in set(keys) if code in sought)
    by_code: dict[str, list[tuple[str, int]]] = {}
    for position, (code, venue) in enumerate(map(symbol_key, names) if sought else ()):
        if (bare := code.lstrip("0")) in sought:
            by_code.setdefault(bare, []).append((venue, position))

    def find(code: str, venue: str) -> int:
        options = by_code.get(code, [])
        fits = [position for other, position in options if other == venue]
        if not fits and rivals[code] == 1:
            fits = [position for other, position in options if not (other and venue)]
        return fits[0] if len(fits) == 1 else -1

    found = [exact[s] if s in exact else find(*key) for s, key in zip(wanted, keys, strict=True)]
    return np.array([*found, -1], dtype=np.int64)[codes]
