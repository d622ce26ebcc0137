"""Checks of the data itself, for hindsight that no change to the future can reveal."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from pyg_stock.data import Market, forward_returns
from pyg_stock.data.caveats import SURVIVORS_ONLY, survivors_only
from pyg_stock.evaluation import daily_rank_ic, estimate
from pyg_stock.inference.settings import Settings

SUSPICIOUS_IC, IMPLAUSIBLE_IC = 0.12, 0.2
"""Limits for the lower end of a single column's 95% interval of Rank IC."""
_SAMPLED_DAYS = 300
_MOST_STOCKS = 0.6


class Check(NamedTuple):
    """One finding: ``"fail"`` is a leak, and ``"warn"`` a reason to discount the results."""

    check: str
    status: Literal["pass", "warn", "fail"]
    detail: str


def data_checks(market: Market, settings: Settings) -> Iterator[Check]:
    if survivors_only(market):
        yield Check("Delisted stocks", "warn", SURVIVORS_ONLY)
    else:
        gone = int((~market.mask[-20:].any(axis=0)).sum())
        detail = f"{gone:,} of {market.shape[1]:,} stocks stop trading before the data ends."
        yield Check("Delisted stocks", "pass", detail)

    used = {"industries": market.industries, "index members": settings.universe and market.indices}
    for name, groups in used.items():
        if groups and groups.dated:
            yield Check(f"Dated {name}", "pass", "Memberships have start and end dates.")
        elif groups:
            detail = f"The {name} are one undated snapshot, which was not known on earlier days."
            yield Check(f"Dated {name}", "warn", detail)

    columns = {f"Feature {name}": values for name, values in market.features.items()}
    columns |= {f"Exposure {name}": values for name, values in market.exposures.items()}
    if columns:
        step = -(-market.shape[0] // _SAMPLED_DAYS)
        labels = _labels(market, settings, step)
        for name, values in columns.items():
            yield _column_check(name, np.where(market.mask, values, np.nan), labels, step)


def _labels(market: Market, settings: Settings, step: int) -> dict[tuple[int, int], np.ndarray]:
    """By lag and horizon: the run's labels, and returns from the signal day's own close."""
    labels: dict[tuple[int, int], np.ndarray] = {}
    for lag, price in {0: "close", settings.lag: settings.price}.items():
        horizons = sorted({1, *settings.horizons})
        returns = forward_returns(market, horizons, lag, price)
        labels |= {(lag, h): r[::step].copy() for h, r in zip(horizons, returns, strict=True)}
    return labels


def _column_check(
    name: str, values: np.ndarray, labels: dict[tuple[int, int], np.ndarray], step: int
) -> Check:
    if statistic := _whole_period_statistic(values):
        detail = (
            f"Most stocks have exactly the same {statistic} over the whole period, so the column "
            "was scaled by each stock's future. Scale by past values alone."
        )
        return Check(name, "fail", detail)
    found = []
    for (_, horizon), returns in labels.items():
        ic = estimate(daily_rank_ic(values[::step], returns), -(-horizon // step))
        if not np.isnan(ic.error):
            found.append((max(ic.low, -ic.high), ic.mean, horizon))
    if not found:
        return Check(name, "warn", "It differs between stocks on too few days to be judged.")
    least, mean, horizon = max(found)
    detail = f"Rank IC {mean:.3f} with the next {horizon}-day return"
    advice = "Check that each value was known at its day's close."
    if least > IMPLAUSIBLE_IC:
        return Check(name, "fail", f"{detail}: too good to be true. {advice}")
    if least > SUSPICIOUS_IC:
        return Check(name, "warn", f"{detail}: unusually high. {advice}")
    return Check(name, "pass", f"{detail}, its clearest.")


def _whole_period_statistic(values: np.ndarray) -> str | None:
    """The statistic that scaling each stock by its whole history has made equal, if any."""
    known = np.isfinite(values)
    stocks = known.sum(axis=0) >= 20
    values, known = np.where(known, values, np.nan)[:, stocks], known[:, stocks]
    differs = np.fmax.reduce(values, 1, initial=-np.inf) > np.fmin.reduce(values, 1, initial=np.inf)
    if stocks.sum() < 5 or not differs.any():
        return None
    mean, spread = np.nanmean(values, 0, np.float64), np.nanstd(values, 0, np.float64)
    if np.mean(np.abs(mean - np.median(mean)) < 1e-5 * spread) > _MOST_STOCKS:
        return "mean"
    for name, reduce in (("maximum", np.fmax), ("minimum", np.fmin)):
        # A bound, a cap or a running extreme is reached often, or on a stock's first day.
        reached = values == np.median(extreme := reduce.reduce(values, axis=0))
        once = (reached.sum(axis=0) == 1) & (reached.argmax(axis=0) > known.argmax(axis=0))
        if np.mean(once & (extreme == np.median(extreme))) > _MOST_STOCKS:
            return name
    return None
