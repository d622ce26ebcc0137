"""The names of indices, and the members that their weights imply."""

import re
import unicodedata

import numpy as np
import pandas as pd

from pyg_stock.data.records import Records

_SPELLINGS = {
    "sse50": "000016 sz50 上证50",
    "csi300": "000300 399300 hs300 沪深300",
    "csi500": "000905 399905 zz500 中证500",
    "csi800": "000906 399906 zz800 中证800",
    "csi1000": "000852 399852 zz1000 中证1000",
}
_INDEX = {other: name for name, others in _SPELLINGS.items() for other in others.split()}


def index_key(name: str) -> str:
    """What all spellings of an index share: ``CSI 300``, ``000300.SH`` and ``沪深300`` are one."""
    key = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()) or name
    code = re.fullmatch(r"[a-z]{0,4}(\d{6})[a-z]{0,4}", key)
    return _INDEX.get(code[1] if code else key, key)


def weighted_members(weights: Records, dates: pd.DatetimeIndex, num_stocks: int) -> np.ndarray:
    """Boolean ``[days, stocks]``: who has a weight in the latest snapshot."""
    members = np.zeros((len(dates), num_stocks), dtype=bool)
    rows = np.append(dates.searchsorted(np.unique(weights.date)), len(dates))
    for number, (_, stocks, _) in enumerate(weights.snapshots()):
        members[rows[number] : rows[number + 1], stocks] = True
    return members
