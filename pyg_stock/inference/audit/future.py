"""A market with its future deleted or changed. Up to the given day, each is the same market."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pyg_stock.data import Market, Memberships


def without_future(market: Market, row: int) -> Market:
    """The market as a file saved on that day would hold it.

    Later bars, later listings and later changes of membership are gone.
    """
    past = market.between(end=market.dates[row])
    day = _day(market.dates[row])

    def known(groups: Memberships) -> Memberships:
        groups = _spans(groups, groups.start <= day)
        return replace(groups, end=np.where(groups.end >= day, groups.LATEST, groups.end))

    past = replace(
        past,
        industries=past.industries and known(past.industries),
        indices=past.indices and known(past.indices),
    )
    return past.select(np.flatnonzero(past.mask.any(axis=0)))


def with_another_future(market: Market, row: int, rng: np.random.Generator) -> Market:
    """After that day each stock has another's bars and memberships, with noise and gaps added."""
    other = rng.permutation(market.shape[1])
    shape = (market.shape[0] - row - 1, market.shape[1])
    noise = np.exp(rng.normal(0.05, 0.1, shape).cumsum(axis=0).clip(-2, 2)).astype(np.float32)
    noise[rng.random(shape) < 0.1] = np.nan
    day = _day(market.dates[row])

    def dealt(groups: Memberships) -> Memberships:
        past, future = _spans(groups, groups.start <= day), _spans(groups, groups.end > day)
        return replace(
            groups,
            stock=np.concatenate([past.stock, other[future.stock]]),
            group=np.concatenate([past.group, future.group]),
            start=np.concatenate([past.start, np.maximum(future.start, day + 1)]),
            end=np.concatenate([np.minimum(past.end, day), future.end]),
        )

    return market.map(
        lambda values: np.concatenate([values[: row + 1], values[row + 1 :, other] * noise]),
        industries=market.industries and dealt(market.industries),
        indices=market.indices and dealt(market.indices),
    )


def _day(date: pd.Timestamp) -> np.datetime64:
    return np.datetime64(date.date(), "D")


def _spans(groups: Memberships, keep: np.ndarray) -> Memberships:
    fields = ("stock", "group", "start", "end")
    return replace(groups, **{name: getattr(groups, name)[keep] for name in fields})
