"""The feature sets. Every feature looks back at most ``LOOKBACK`` days, and never ahead."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pyg_stock.data.graph.bars import FARTHEST, TINY, Bars
from pyg_stock.data.rolling import shifted

LOOKBACK = 240

FeatureSet = Literal["daily", "basic", "window", "averages", "none"]


@dataclass(frozen=True)
class Feature:
    """One input channel.

    Attributes:
        compute: Its values for some stocks.
        unit: What the values are divided by, to be of about unit size before they are clipped at
            ±5. ``"day"`` standardises them across each day's stocks; None leaves them as they are.
        needs: The prices that it needs beside the close, the traded ``value``, or the ``capital``
            that is listed. A market without them goes without it.
    """

    compute: Callable[[Bars], np.ndarray]
    unit: float | Literal["day"] | None = "day"
    needs: tuple[str, ...] = ()


_OPEN, _RANGE, _VWAP, _VOLUME = ("open",), ("high", "low"), ("vwap",), ("value",)

_BASIC = {
    "return": Feature(lambda b: b.ret, 0.03),
    "overnight": Feature(lambda b: b.overnight, 0.015, _OPEN),
    "high": Feature(lambda b: b.high, 0.02, _RANGE),
    "low": Feature(lambda b: b.low, 0.02, _RANGE),
    "vwap": Feature(lambda b: b.vwap, 0.01, _VWAP),
    "volume": Feature(lambda b: b.activity, 0.6, _VOLUME),
    "excess_return": Feature(lambda b: b.ret),
    "value": Feature(lambda b: b.log_value(1), needs=_VOLUME),
    "volume_change": Feature(lambda b: b.activity - shifted(b.activity, 1), 0.5, _VOLUME),
    "locked": Feature(lambda b: (b.range == 0) * np.sign(b.ret), 0.3, _RANGE),
    "over_mean_20": Feature(lambda b: b.over(b.average_price(20))),
    "over_mean_60": Feature(lambda b: b.over(b.average_price(60))),
    "under_high_240": Feature(lambda b: b.over(b.max("price", 240))),
    "volatility_20": Feature(lambda b: np.log(b.deviation("ret", 20))),
    "volume_20_240": Feature(lambda b: b.relative_volume(20, 240), needs=_VOLUME),
}

_DAILY = _BASIC | {
    "return_in_sigmas": Feature(lambda b: b.excess / b.deviation("excess", 60), 1.2),
    "close_in_range": Feature(lambda b: -(b.high + b.low) / (b.range + TINY), 0.6, _RANGE),
    "range": Feature(lambda b: np.log(b.range + 0.005), needs=_RANGE),
    "surged": Feature(lambda b: b.surged, 0.3, _RANGE),
    "plunged": Feature(lambda b: (b.low == 0) & (b.ret < -0.0998), 0.3, _RANGE),
    "fell_back": Feature(lambda b: (b.high > 0) & (b.ret + b.high > 0.0907), 0.3, _RANGE),
    "closed_at_edge": Feature(lambda b: (b.high == 0) * b.weight - (b.low == 0), 0.5, _RANGE),
    "return_5": Feature(lambda b: b.change(5)),
    "return_20": Feature(lambda b: b.change(20)),
    "return_120": Feature(lambda b: b.change(120)),
    "return_240": Feature(lambda b: b.change(240)),
    "return_a_year_ago": Feature(lambda b: shifted(b.change(20), 220)),
    "under_high_20": Feature(lambda b: b.over(b.max("price", 20))),
    "over_low_20": Feature(lambda b: b.over(b.min("price", 20))),
    "over_low_240": Feature(lambda b: b.over(b.min("price", 240))),
    "own_volatility_20": Feature(lambda b: np.log(b.deviation("excess", 20))),
    "volatility_240": Feature(lambda b: np.log(b.deviation("ret", 240))),
    "market_correlation_20": Feature(lambda b: b.correlation("ret", "market", 20)),
    "market_correlation_120": Feature(lambda b: b.correlation("ret", "market", 120)),
    "best_day_20": Feature(lambda b: b.max("excess", 20)),
    "largest_move_60": Feature(lambda b: np.sqrt(b.max("ret*ret", 60)), 0.05),
    "autocorrelation_120": Feature(lambda b: b.correlation("excess", "last_excess", 120)),
    "bars_20": Feature(lambda b: 20 - b.sum("weight", 20), 5),
    "bars_240": Feature(lambda b: 240 - b.sum("weight", 240), 60),
    "overnight_20": Feature(lambda b: b.mean("overnight", 20), needs=_OPEN),
    "overnight_240": Feature(lambda b: b.mean("overnight", 240), needs=_OPEN),
    "overnight_size_20": Feature(lambda b: np.log(b.deviation("overnight", 20)), needs=_OPEN),
    "range_20": Feature(lambda b: np.log(b.mean("range", 20) + 0.005), needs=_RANGE),
    "high_20": Feature(lambda b: b.mean("high", 20) / (b.mean("range", 20) + TINY), needs=_RANGE),
    "surges_60": Feature(lambda b: np.log1p(b.sum("surged", 60)), 0.6, _RANGE),
    "vwap_20": Feature(lambda b: b.mean("vwap", 20), needs=_VWAP),
    "value_20": Feature(lambda b: b.log_value(20), needs=_VOLUME),
    "value_240": Feature(lambda b: b.log_value(240), needs=_VOLUME),
    "volume_5_60": Feature(lambda b: b.relative_volume(5, 60), needs=_VOLUME),
    "volume_spread_20": Feature(lambda b: b.deviation("activity", 20), needs=_VOLUME),
    "volume_return_20": Feature(lambda b: b.correlation("ret", "activity", 20), needs=_VOLUME),
    "quiet_return_120": Feature(lambda b: b.mean("excess*quiet", 120), needs=_VOLUME),
    "cost_basis_240": Feature(lambda b: b.cost_basis(240), needs=_VOLUME),
}


def _level(name: str) -> Feature:
    def compute(bars: Bars) -> np.ndarray:
        ratio = bars.quoted[name] / bars.quoted["close"]
        return bars.price * np.where(ratio > 0, ratio, 1)

    return Feature(compute, None, (name,))


# FactorGCL as published: levels, which its encoder scales anew for each window.
_WINDOW = {
    "close": Feature(lambda b: b.price, None),
    **{name: _level(name) for name in ("open", "high", "low", "vwap")},
    "volume": Feature(lambda b: b.shares, None, _VOLUME),
}


def _average(window: int) -> Feature:
    def compute(bars: Bars) -> np.ndarray:
        return np.minimum(bars.average_price(window) / shifted(bars.price, 1), FARTHEST) - 1

    return Feature(compute, None)


# MSTNN as published: the close and its means, over the previous close.
_AVERAGES = {"return": _average(1), **{f"mean_{days}": _average(days) for days in (5, 10, 20, 30)}}

FEATURE_SETS: dict[FeatureSet, dict[str, Feature]] = {
    "daily": _DAILY,
    "basic": _BASIC,
    "window": _WINDOW,
    "averages": _AVERAGES,
    "none": {},
}

_TURNOVER = ("value", "capital")
_SHARES = {
    "turnover": Feature(lambda b: b.log_turnover(1), needs=_TURNOVER),
    "turnover_20": Feature(lambda b: b.log_turnover(20), needs=_TURNOVER),
    "turnover_240": Feature(lambda b: b.log_turnover(240), needs=_TURNOVER),
    "size": Feature(lambda b: np.log(b.quoted["capital"] / 1e9), needs=("capital",)),
}
_MEANS = {name: replace(each, unit="day") for name, each in _AVERAGES.items() if name != "return"}

BUILT_IN = _DAILY | _MEANS | _SHARES
"""All that can be added to a set. Where the set has the same name, its own definition holds."""
GROUPS = {"daily": _DAILY, "basic": _BASIC, "averages": _AVERAGES, "shares": _SHARES}
"""The sets that can be added or left out as a whole."""
