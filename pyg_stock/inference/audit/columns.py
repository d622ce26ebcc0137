"""The leak screen: does a column of the user's know more of the future than an honest one can?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyg_stock.data import Market, forward_returns
from pyg_stock.evaluation import daily_ic, estimate
from pyg_stock.evaluation.cross_section import only, ranks, ratio
from pyg_stock.inference.audit.data import Check
from pyg_stock.inference.settings import Settings

SUSPICIOUS_IC, IMPLAUSIBLE_IC = 0.12, 0.2
"""Limits for a column's Rank IC. Like the others, they apply after taking off ``_ERRORS``."""
IMPLAUSIBLE_DERIVED_IC = 0.4
"""For figures derived from a column, which may share the close's bounce between bid and ask."""
IMPLAUSIBLE_PLACE = 0.25
"""For the mean rank, from -1 to 1, of the next returns of the stocks that a column singles out."""
_ERRORS = 3
"""Standard errors. Each column is measured in dozens of ways, and luck must fail none."""
_LIMIT_MOVE = 0.045
_STOCKS, _FEWEST_DAYS, _MOST_STOCKS = 300, 20, 0.6
_ADVICE = "Check that each value was known at its day's close."


class _Evidence(NamedTuple):
    """One measure of foresight. Its ``weight`` is 1 at the limit of what is plausible."""

    weight: float
    words: str


def column_checks(market: Market, settings: Settings, days: range) -> Iterator[tuple[str, Check]]:
    """Each feature and exposure by name, judged by the returns within the rows ``days``."""
    if not (market.features or market.exposures or market.market_features):
        return
    period = replace(market, features={}, exposures={}).between(end=market.dates[days[-1]])
    eligible, future = period.seasoned[days.start :], None
    for kind, columns in (("Feature", market.features), ("Exposure", market.exposures)):
        for name, column in columns.items():
            known = np.isfinite(column[days.start : days.stop]) & eligible
            stocks = _spread(np.flatnonzero(known.any(axis=0)))
            if future is None or not np.array_equal(stocks, future.stocks):
                future = _Future(period, settings, days.start, stocks)
            whole = only(column[:, stocks], market.mask[:, stocks] & np.isfinite(column[:, stocks]))
            share = known.sum() / max(eligible.sum(), 1)
            yield name, _column_check(f"{kind} {name}", whole, share, future)
    if market.market_features:
        future = _Future(period, settings, days.start, _spread(np.arange(market.shape[1])))
        for name, series in market.market_features.items():
            yield name, _verdict(f"Feature {name}", list(future.timing(series[future.rows])))


class _Future:
    """What a sample of stocks did after each day of a period."""

    def __init__(self, period: Market, settings: Settings, first: int, stocks: np.ndarray) -> None:
        market, self.stocks = period.select(stocks), stocks
        self.rows = rows = slice(first, period.shape[0])
        self.month = max(round(market.periods_per_year / 12.6), 1)
        self.eligible, adjusted = market.seasoned[rows], market.adjusted()
        self.closes = [market.close[rows]] + [adjusted[rows]] * (market.adj_factor is not None)
        self.moves = 2 * _change(adjusted)[rows]
        # By lag and horizon: the run's own labels, and up to a month from the signal day's close.
        self.returns: dict[tuple[int, int], np.ndarray] = {}
        for lag, price, horizons in (
            (0, "close", sorted({1, 2, max(self.month // 4, 1), self.month})),
            (settings.lag, settings.price, settings.horizons),
        ):
            for h, each in zip(
                horizons, forward_returns(market, horizons, lag, price), strict=True
            ):
                self.returns[lag, h] = only(each[rows], self.eligible)
        self.places = {key: _places(each) for key, each in self.returns.items()}

    def ranking(self, values: np.ndarray, what: str, limit: float) -> Iterator[_Evidence]:
        """How well ``values`` rank each day's stocks."""
        ranked = ranks(only(values, self.eligible))
        for (_, horizon), places in self.places.items():
            # A lasting, honest signal gains on the noise with the root of the horizon.
            allowed = limit * max(horizon / self.month, 1) ** 0.5
            for mean, least in _clear(daily_ic(ranked, places), horizon):
                words = f"{what} {mean:.3f} with the next {horizon}-day return"
                yield _Evidence(least / allowed, words)

    def flags(self, values: np.ndarray) -> Iterator[_Evidence]:
        """How the few stocks fare that a column marks, such as the turning points of a chart."""
        known = ~np.isnan(values) & self.eligible
        usual = np.median(values[known])
        # A stock that closes at a price limit really does move on the next day.
        free = self.eligible & (np.abs(self.moves) < _LIMIT_MOVE)
        for marked in (known, ~known, values > usual, values < usual):
            if not 0 < np.count_nonzero(marked & self.eligible) < self.eligible.sum() / 2:
                continue
            # Peaks and troughs may share a mark, and would cancel.
            for group in (marked & free & (self.moves > 0), marked & free & (self.moves < 0)):
                for horizon in (1, 2):
                    counted = group & ~np.isnan(places := self.places[0, horizon])
                    daily = ratio(places.sum(axis=1, where=counted), counted.sum(axis=1))
                    for mean, least in _clear(daily, horizon):
                        words = (
                            f"The stocks that it marks beat {(1 + mean) / 2:.0%} of the others in "
                            f"the next {horizon}-day return"
                        )
                        yield _Evidence(least / IMPLAUSIBLE_PLACE, words)

    def timing(self, series: np.ndarray) -> Iterator[_Evidence]:
        """How well a figure of the whole market, or its change, foretells the mean return."""
        for (_, horizon), returns in self.returns.items():
            known = ~np.isnan(returns)
            mean_return = ratio(returns.sum(axis=1, where=known), known.sum(axis=1))
            for what, values in (("It", series), ("Its change", _change(series))):
                both = pd.DataFrame({"x": values, "y": mean_return}).dropna().rank()
                products = ((both - both.mean()) / both.std()).prod(axis=1, skipna=False)
                for mean, least in _clear(products.to_numpy(), horizon):
                    words = f"{what} correlates {mean:.2f} with the next {horizon}-day mean return"
                    yield _Evidence(least / IMPLAUSIBLE_DERIVED_IC, words)


def _column_check(name: str, whole: np.ndarray, share: float, future: _Future) -> Check:
    if not share:
        return _verdict(name, [])
    if statistic := _whole_period_statistic(whole):
        detail = (
            f"Most stocks have exactly the same {statistic} over the whole period, so the column "
            "was scaled by each stock's future. Scale by past values alone."
        )
        return Check(name, "fail", detail)
    values = whole[future.rows]
    plain = list(future.ranking(values, "Rank IC", IMPLAUSIBLE_IC))
    # A later price says little by its level, and everything beside the day's own.
    derived = [("Its daily change has a Rank IC of", _change(values))]
    derived += [("Divided by the close, it has a Rank IC of", values / c) for c in future.closes]
    others = [e for what, x in derived for e in future.ranking(x, what, IMPLAUSIBLE_DERIVED_IC)]
    if (worst := max([*others, *future.flags(values)], default=None)) and worst.weight > 1:
        return _verdict(name, [max(plain)] if plain and max(plain).weight > 1 else [worst])
    check = _verdict(name, plain)
    if check.status != "fail" and share < 0.25:
        detail = (
            f"It has a value on only {share:.0%} of the stock-days, and counts as average on the "
            "others. Repeat each figure until the next is known."
        )
        return Check(name, "warn", detail)
    return check


def _verdict(name: str, found: list[_Evidence]) -> Check:
    if not found:
        return Check(name, "warn", "It varies on too few days to be judged.")
    weight, words = max(found)
    if weight > 1:
        return Check(name, "fail", f"{words}: too good to be true. {_ADVICE}")
    if weight > SUSPICIOUS_IC / IMPLAUSIBLE_IC:
        return Check(name, "warn", f"{words}: unusually high. {_ADVICE}")
    return Check(name, "pass", f"{words}, its clearest.")


def _clear(daily: np.ndarray, horizon: int) -> Iterator[tuple[float, float]]:
    """The mean, and the size that it surely has; nothing if too few days have a value."""
    found = estimate(daily, horizon)
    if found.days >= _FEWEST_DAYS and not np.isnan(found.error):
        # Over few days Newey-West can fall below the plain error, by chance.
        error = max(found.error, np.nanstd(daily, ddof=1) / found.days**0.5)
        yield found.mean, abs(found.mean) - _ERRORS * error


def _spread(stocks: np.ndarray) -> np.ndarray:
    """Enough of them to measure a leak, whatever the size of the market."""
    return stocks[:: len(stocks) // _STOCKS + 1]


def _places(returns: np.ndarray) -> np.ndarray:
    """Each day's ranks, from -1 to 1."""
    count = np.count_nonzero(~np.isnan(returns), axis=1, keepdims=True)
    return (ratio(2 * ranks(returns), count - 1) - 1).astype(np.float32)


def _change(values: np.ndarray) -> np.ndarray:
    """From the day before, as a share of the two days' sizes together."""
    now = values.astype(np.float64)
    before = np.concatenate([now[:1] * np.nan, now[:-1]])
    return ratio(now - before, np.abs(now) + np.abs(before))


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
