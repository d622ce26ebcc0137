"""The symbol in a file's name."""

import re
from pathlib import PurePath

from pyg_stock.data.symbols import CHINESE_VENUES

_CHINESE_CODE = rf"(?:(?:{CHINESE_VENUES})[.#_]?)?\d{{6}}(?:[._]?(?:{CHINESE_VENUES}))?"
# India's and Taiwan's exchanges, and TradingView.
_DOWNLOADS = re.compile(
    r"Quote-Equity-(.+?)-(?:EQ|BE|ALL)-|STOCK_DAY_(\w+?)_\d{6}"
    rf"|(?!{CHINESE_VENUES})[A-Z]+(?:_DLY)?_(.+?), \d*[DWM]"
)
_NOISE = re.compile(
    r"(?i)(?:historical|historic|history|hist|data|daily|bars|prices?|quotes?|adjusted|eod|ohlcv?)+"
    r"|yahoo|yfinance|investing|stooq|tiingo|polygon|nasdaq|nyse|ariva|wkn|tushare|akshare|netease"
    r"|historische|daten|données|historiques|datos|históricos|dati|storici|历史数据|part-\d.*"
    r"|1d|\d+y|(?:19|20)\d\d(?:-?\d\d-?\d\d)?|\d{13}|\(\d+\)|-"
)


def code_in_name(stem: str) -> str | None:
    """The six-digit code in a file's name, with its exchange."""
    found = re.search(rf"(?i)(?<![a-z\d]){_CHINESE_CODE}(?![a-z\d])", stem)
    return found[0].replace("#", "") if found else None


def symbol_from_name(stem: str, folder: PurePath) -> str:
    """The stock that a file is about, as in ``BKNG Historical Data`` or ``BKNG/prices``."""
    if "=" in folder.name:
        return folder.name.partition("=")[2]
    if download := _DOWNLOADS.match(stem):
        return next(filter(None, download.groups()))
    if code := code_in_name(stem):
        return code
    if re.fullmatch(r"(?:19|20)\d\d", stem) and folder.name.isupper():
        return folder.name
    words = re.split(r"[_, ]+", re.sub(r"(?<=.)_d$", "", stem))
    if len(words) == 1 and (stem.isupper() or stem.isdigit()):
        return stem
    kept = [word for word in words if not _NOISE.fullmatch(word)]
    if len(kept) == len(words):
        return stem.removesuffix("_d")
    if not kept and len(words) > 1 and (words[0].isupper() or words[0].isdigit()):
        return words[0]
    return "_".join(kept) or folder.name or stem
