"""What a symbol stands for: an A-share, another stock, or no stock at all."""

import re
from collections.abc import Iterable

import numpy as np

from pyg_stock.data.bars import Bars
from pyg_stock.data.symbols import CHINESE_EXCHANGES, symbol_key

_A_SHARE = re.compile(r"(?:00[0-4]|30[0-2]|60[0135]|68[89]|43\d|8[37]\d|920)\d{3}")
# A bare code has no exchange: 000905 is then a Shenzhen stock, though also a Shanghai index.
_INDEX_CODES = {"SH": ("000", "88", "99"), "SZ": ("39",), "BJ": ("899",), "": ("399", "000300")}
_FUND_CODES = {"SH": ("1", "5"), "SZ": ("1",), "BJ": (), "": ("1", "5")}
_INDEX = re.compile(
    r"^(?:[\^.$]|I:)|=[XF]$|-USDT?$|\.(?:CSI|WI|INDX)$|\d{6}\.SI$|指数|收益率"
    r"|(?i:\S[ _](?:index|curncy|comdty|govt|yield)$)"
)
_FUND = re.compile(r"(?i)\S[ _](?:etf|fund)\b|基金|^00\d+[A-Z]?\.TW$")
_MARKET_FUNDS = {"SPY", "IVV", "VOO", "VTI", "DIA", "IWM", "QQQ"}
"""The funds that stand for the US market in many a folder of stocks. No ticker shows a fund."""


def chinese_symbols(bars: Bars) -> np.ndarray:
    """For each symbol, whether it is known to be listed in mainland China.

    Korea and India have six-digit codes too. Bare codes count where most of them are in the ranges
    of A-shares, and their first prices are not the whole thousands that won would be.
    """
    keys = [symbol_key(symbol) for symbol in bars.symbols]
    named = np.array([venue in CHINESE_EXCHANGES for _, venue in keys], dtype=bool)
    bare = np.array([not venue and bool(re.fullmatch(r"\d{6}", code)) for code, venue in keys])
    if not bare.any():
        return named
    fits = bare & np.array([bool(_A_SHARE.fullmatch(code)) for code, _ in keys])
    first = bars.values["close"][bars.starts & fits[bars.stock]]
    in_won = (first >= 500) & (first % 1 == 0)
    return named | (bare & (2 * fits.sum() >= bare.sum()) & (2 * in_won.sum() < len(first)))


def is_market_fund(symbol: str) -> bool:
    code, venue = symbol_key(symbol)
    return code in _MARKET_FUNDS and venue in ("", "US")


def non_stocks(symbols: Iterable[str], chinese: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """For each symbol, whether it is an index, a rate or a fund among stocks.

    A market of funds, or of indices alone, is there to be traded, and has none.

    Args:
        marked: The symbols that the file itself calls something other than a stock.
    """
    index, fund = np.zeros_like(marked), marked.copy()
    for at, symbol in enumerate(symbols):
        code, venue = symbol_key(symbol)
        index[at] = bool(_INDEX.search(symbol))
        fund[at] |= bool(_FUND.search(symbol)) or is_market_fund(symbol)
        if chinese[at]:
            index[at] |= code.startswith(_INDEX_CODES[venue])
            fund[at] |= code.startswith(_FUND_CODES[venue])
    stocks = np.count_nonzero(~index & ~fund)
    found = index | (fund & (np.count_nonzero(fund & ~index) <= stocks))
    return np.asarray(found & ~found.all())
