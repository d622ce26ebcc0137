"""Volumes as they were traded: the unit that they count, and the later splits that they hold."""

import numpy as np

from pyg_stock.data.bars import Bars
from pyg_stock.data.findings import Log
from pyg_stock.data.market import Market
from pyg_stock.data.symbols import CHINESE_EXCHANGES, symbol_key

LOT = 100
EVIDENCE_DAYS = 20
FEWEST_STOCKS = 30
# The median A-share turns over 0.3% to 5% of its float a day, for 10 to 500 million yuan.
LEAST_TURNOVER = 0.001
LEAST_VALUE = 3e6
_SPLIT = np.log(1.4)


def undo_later_splits(bars: Bars, log: Log) -> None:
    """Restore volumes that were adjusted for splits while the prices beside them were not.

    A traded volume rises with a split, as the price falls. One that runs smoothly through the
    splits has them built in, so that price times volume would tell of splits still to come.
    """
    volume, factor = bars.values["volume"], bars.values["adj_factor"]
    step = np.log(factor / bars.previous(factor))
    rows = np.flatnonzero(abs(step) > _SPLIT)
    first, stop = (bars.stock.searchsorted(bars.stock[rows], side) for side in ("left", "right"))
    rises = np.array(
        [
            np.median(volume[row : min(row + EVIDENCE_DAYS, end)])
            / np.median(volume[max(row - EVIDENCE_DAYS, start) : row])
            for row, start, end in zip(rows, first, stop, strict=True)
        ]
    )
    shown = np.log(rises) / step[rows]
    if 2 * (shown < 0.5).sum() <= np.isfinite(shown).sum():
        return
    for row, start in zip(rows, first, strict=True):
        volume[start:row] /= np.exp(step[row])
    message = (
        "The volumes were adjusted for later splits although the prices were not, so that "
        "adjustment is undone."
    )
    log.add("adjusted_volume", "warning", message, *bars.found(rows, "close", "volume"))


def infer_volume_unit(market: Market) -> int:
    """The shares in one unit of volume, as the market's first days show it; 1 where they do not.

    An amount proves it. Without one, A-shares count lots if, as shares, their volumes would be
    far too small a part of the float, or too little money.
    """
    if market.volume is None:
        return 1
    early = market.between(end=market.dates[:EVIDENCE_DAYS][-1])
    assert early.volume is not None
    volume = np.where(early.volume > 0, early.volume, np.nan)
    if early.amount is not None:
        unit = early.amount / (volume * early.close)
        # Adjusted prices blur the ratio, and lots are of 100 or more.
        power = np.log10(_median(unit))
        exact = abs(power - np.round(power)) < 0.05 and power > 1.5
        return 10 ** round(power) if exact else LOT if power > 1.5 else 1
    listed = market.symbols[early.mask.any(axis=0)]
    chinese = sum(s in market.chinese or symbol_key(s)[1] in CHINESE_EXCHANGES for s in listed)
    if chinese < max(FEWEST_STOCKS, len(listed) / 2):
        return 1
    if (shares := early.float_shares) is not None and (turnover := _median(volume / shares)) > 0:
        return LOT if turnover < LEAST_TURNOVER else 1
    return LOT if _median(volume * early.close) < LEAST_VALUE else 1


def _median(values: np.ndarray) -> float:
    known = values[values > 0]
    return float(np.median(known)) if len(known) else np.nan
