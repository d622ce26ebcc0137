"""Whether a lead in IC is more than the luck of the days and of the seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from pyg_stock.evaluation.uncertainty import daily_mean, estimate, mean_variance

ASSUMED_SPREAD = 0.02
"""Where nothing measures it, the standard deviation of a mean IC from one seed to the next."""
MOST_SEEDS = 100
RESERVE = 0.7
"""The seeds are tested at this share of the level: a few cannot show that their luck is normal."""
_LEVELS = np.geomspace(1, 1e-16, 400)


class SeedLuck(NamedTuple):
    """How much the mean IC changes from one seed to the next.

    Attributes:
        passing: The part of the ``variance`` that changes from day to day. The error of the days
            holds it too.
        freedom: The degrees of freedom of the ``variance``.
    """

    variance: float
    passing: float
    freedom: float


ASSUMED = SeedLuck(ASSUMED_SPREAD**2, 0.0, np.inf)


def seed_luck(
    seeds: pd.DataFrame, without_member: Sequence[pd.DataFrame] = (), overlap: int = 1
) -> SeedLuck | None:
    """Measure the luck of one contestant's seeds; None if nothing tells it.

    An ensemble's members are fits from different random numbers too. What its IC loses or gains
    without each of them tells how far it would move with other members (the jackknife).

    Args:
        seeds: The daily IC, with a column for each seed.
        without_member: For each seed that is an ensemble, the daily IC of the mean of all members
            but one, with a column for each member that is left out.
    """
    groups = [(seeds, 1), *((ics, ics.shape[1] - 1) for ics in without_member)]
    variance = passing = freedom = 0.0
    for ics, weight in groups:
        ics = ics.dropna(axis=1, how="all")
        if ics.shape[1] > 1:
            apart = ics.sub(ics.mean(axis=1, skipna=False), axis=0).to_numpy().T
            variance += weight * sum(daily_mean(each) ** 2 for each in apart)
            passing += weight * sum(mean_variance(each, overlap)[0] for each in apart)
            freedom += ics.shape[1] - 1
    if not freedom or np.isnan(variance):
        return None
    return SeedLuck(variance / freedom, passing / freedom, freedom)


@dataclass(frozen=True)
class Lead:
    """How far one contestant's daily IC is ahead of another's.

    Its margin at a level is ``sqrt(Σ t² variance)`` over the days and the seeds, each with its
    own Student's t (Banerjee's rule). Unlike a pooled t, it holds the level whichever dominates.

    Attributes:
        p_days: The p-value if only the days were luck.
        days: The variance of ``mean`` from the days, and its degrees of freedom.
        sides: For each side that has seeds, their luck and how many were averaged.
        alike: Whether both are of one model, whose seeds would be equally lucky without a lead.
    """

    mean: float
    p_days: float
    days: tuple[float, float]
    sides: Sequence[tuple[SeedLuck | None, int]]
    alike: bool = False

    @property
    def assumed(self) -> bool:
        """Whether neither side's luck could be measured."""
        return not any(luck for luck, _ in self.sides)

    @property
    def error(self) -> float:
        common, passing, seeds, _ = self._variances()
        return float(np.sqrt(common + np.maximum(passing, seeds)))

    @property
    def p_value(self) -> float:
        """Two-sided, against no true lead."""
        margins = self._margin(_LEVELS)
        if np.isnan(margins[-1] + self.mean):
            return np.nan
        found = np.exp(np.interp(abs(self.mean), margins, np.log(_LEVELS))) if self.mean else 1
        return max(float(found), self.p_days)

    def seeds_needed(self, level: float) -> float:
        """The fewest seeds a side at which a lead of this size would be clear.

        It is infinite if no number would do, and NaN if the seeds' luck is not measured.
        """
        if self.assumed or np.isnan(self.p_value):
            return np.nan
        counts = range(min(count for _, count in self.sides) + 1, MOST_SEEDS + 1)
        return next((n for n in counts if self._margin(level, n) < abs(self.mean)), np.inf)

    def _margin(self, level: ArrayLike, at_least: int = 1) -> np.ndarray:
        common, passing, seeds, freedom = self._variances(at_least)
        tail = np.divide(level, 2)
        t_days, t_seeds = stdtrit(self.days[1], tail), stdtrit(freedom, RESERVE * tail)
        of_seeds = np.maximum(t_days**2 * passing, t_seeds**2 * seeds)
        return np.sqrt(t_days**2 * common + of_seeds)

    def _variances(self, at_least: int = 1) -> tuple[float, float, float, float]:
        """Of the days that all seeds share; of the seeds' passing luck; of all their luck.

        The degrees of freedom of the last follow. Each side has ``at_least`` so many seeds.
        """
        measured = [luck for luck, _ in self.sides if luck]
        counts = np.array([count for _, count in self.sides])
        now, then = 1 / counts, 1 / counts.clip(at_least)
        if len(measured) < len(counts):
            # A side that has one seed is taken to be as lucky as the other.
            now, then = now.sum(keepdims=True), then.sum(keepdims=True)
        variance, passing, freedom = np.array(measured or [ASSUMED]).T
        freedom = freedom.clip(at_least - 1)
        passing = passing * min(self.days[0] / (passing @ now), 1) if passing @ now else passing
        parts = variance * then
        seeds, degrees = parts.sum(), freedom.min()
        if len(measured) == 2 and seeds:
            degrees = freedom.sum() if self.alike else seeds**2 / (parts**2 / freedom).sum()
            # Welch's variance alone is too small too often where one side has few seeds.
            seeds = max(seeds, np.average(variance, weights=freedom) * then.sum())
        return max(self.days[0] - passing @ now, 0), passing @ then, seeds, degrees


def lead(
    daily: pd.Series,
    reference: pd.Series,
    sides: Sequence[tuple[SeedLuck | None, int]],
    overlap: int = 1,
    alike: bool = False,
) -> Lead:
    """Test the mean of ``daily`` against that of ``reference``, on the days that both have."""
    gap = (daily.reindex(reference.index) - reference).to_numpy(float)
    found = estimate(gap, overlap)
    return Lead(found.mean, found.p_value, mean_variance(gap, overlap), sides, alike)
