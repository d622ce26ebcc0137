"""Measures of a prediction, on ``[days, stocks]`` arrays with NaN for no value."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyg_stock.evaluation.cross_section import blocks, only, ranks, ratio
from pyg_stock.evaluation.uncertainty import bootstrap_error, daily_mean


def daily_ic(scores: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Each day's Pearson correlation over the stocks that have both values, as ``[days]``.

    It is NaN on a day with fewer than two such stocks, or where either side is constant.
    """
    sums, ones = np.empty((6, len(scores))), np.ones(scores.shape[1])
    for rows in blocks(scores.shape):
        both = np.isfinite(scores[rows]) & np.isfinite(returns[rows])
        x, y = _from_first(scores[rows], both), _from_first(returns[rows], both)
        products = np.vecdot(x, x), np.vecdot(y, y), np.vecdot(x, y)
        sums[:, rows] = both.sum(axis=1, dtype=np.int32), x @ ones, y @ ones, *products
    count, x, y, xx, yy, xy = sums
    spread = np.sqrt((count * xx - x * x).clip(min=0) * (count * yy - y * y).clip(min=0))
    return ratio(count * xy - x * y, spread).clip(-1, 1)


def daily_rank_ic(scores: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """As :func:`daily_ic`, with Spearman's correlation. Ties share their mean rank."""
    both = np.isfinite(scores) & np.isfinite(returns)
    return daily_ic(ranks(only(scores, both)), ranks(only(returns, both)))


def icir(daily: ArrayLike) -> float:
    """The mean of a daily series over its standard deviation (ddof 1), not annualised."""
    values = np.asarray(daily, dtype=np.float64)
    values = values[np.isfinite(values)]
    if len(values) < 2 or np.ptp(values) < 1e-12:
        return np.nan
    return daily_mean(values) / float(values.std(ddof=1))


def trend_metrics(prob_up: np.ndarray, returns: np.ndarray, overlap: int = 1) -> dict[str, Any]:
    """How well ``prob_up >= 0.5`` calls ``returns >= 0``, over all stock-days with both.

    Args:
        overlap: The returns' horizon, for the error bar.

    Returns:
        ``accuracy``, ``precision``, ``recall``, ``f1``, ``mcc``, ``auc`` and ``up_share`` (of the
        calls); ``mcc_error``, from resampling whole days; and under ``always_up`` the same
        figures for calling every stock up. MCC is 0 when all calls are alike.
    """
    both = np.isfinite(prob_up) & np.isfinite(returns)
    rose, fell, called = both & (returns >= 0), both & (returns < 0), prob_up >= 0.5
    cells = (called & rose, called & fell, ~called & rose, ~called & fell)
    daily = np.stack([cell.sum(axis=1) for cell in cells], axis=1).astype(float)
    ups, downs = np.sort(prob_up[rose]), np.sort(prob_up[fell])
    pairs = np.float64(len(ups)) * len(downs)
    beaten = sum(downs.searchsorted(ups, side).sum(dtype=np.float64) for side in ("left", "right"))
    always = np.array([len(ups), len(downs), 0, 0], dtype=float)
    return _call_metrics(daily.sum(axis=0)) | {
        "mcc_error": bootstrap_error(daily, _mcc, overlap),
        "auc": float(beaten / 2 / pairs) if pairs else np.nan,
        "always_up": _call_metrics(always) | {"auc": 0.5 if pairs else np.nan},
    }


def cirr(scores: np.ndarray, returns: np.ndarray, top: int = 10) -> float:
    """The sum over days of the mean return of the ``top`` best-scored stocks, before costs.

    The scores alone choose: a pick with no return stays in cash. Stocks that tie for the last
    places share them equally, so constant scores give the equal-weighted universe.
    """
    known = np.isfinite(scores)
    filled = np.where(known, scores, -np.inf)
    top = min(top, scores.shape[1])
    cut = np.partition(filled, -top, axis=1)[:, [-top]]
    above, tied = filled > cut, known & (filled == cut)
    places = np.minimum(known.sum(axis=1), top)
    share = np.nan_to_num(ratio(places - above.sum(axis=1), tied.sum(axis=1)))
    gains = np.where(np.isfinite(returns), returns, 0)
    earned = (gains * above).sum(axis=1, dtype=float) + share * (gains * tied).sum(axis=1)
    return float(np.nansum(ratio(earned, places)))


def _from_first(values: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Each day's values less its first kept one: exactly 0 in gaps and on a constant day."""
    first = values[np.arange(len(values)), keep.argmax(axis=1), None]
    first = np.where(np.isfinite(first), first, 0)
    shifted = np.where(keep, values, first).astype(np.float64)
    shifted -= first
    return shifted


def _call_metrics(counts: np.ndarray) -> dict[str, Any]:
    true_up, false_up, false_down, true_down = counts
    return {
        "accuracy": float(ratio(true_up + true_down, counts.sum())),
        "precision": float(ratio(true_up, true_up + false_up)),
        "recall": float(ratio(true_up, true_up + false_down)),
        "f1": float(ratio(2 * true_up, 2 * true_up + false_up + false_down)),
        "mcc": float(_mcc(counts)) if counts.any() else np.nan,
        "up_share": float(ratio(true_up + false_up, counts.sum())),
    }


def _mcc(counts: np.ndarray) -> np.ndarray:
    true_up, false_up, false_down, true_down = counts.T
    margins = (true_up + false_up) * (true_up + false_down)
    margins *= (true_down + false_up) * (true_down + false_down)
    return np.nan_to_num(ratio(true_up * true_down - false_up * false_down, np.sqrt(margins)))
