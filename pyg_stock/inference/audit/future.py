"""A market with its future deleted or changed. Up to the given day, each is the same market."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyg_stock.data import Market, Records
from pyg_stock.data.calendar import as_days
from pyg_stock.data.memberships import Spans
from pyg_stock.errors import UserError

FUTURE_DAYS = 60
"""How many days after a cut are changed."""


def spread_cuts(rows: np.ndarray, cuts: int) -> list[int]:
    """The middles of ``cuts`` equal stretches of ``rows``."""
    if cuts < 1:
        raise UserError(f"An audit needs at least one cut, not {cuts}.")
    middles = (np.arange(cuts) + 0.5) * len(rows) / cuts
    return np.unique(rows[middles.astype(int)]).tolist()


def without_future(market: Market, row: int) -> Market:
    """The market as a file saved on that day would hold it.

    Later bars, later listings and later rows of every dated table are gone.
    """
    past = market.until(market.dates[row])
    return past.select(np.flatnonzero(past.mask.any(axis=0)))


def with_another_future(market: Market, row: int, rng: np.random.Generator) -> Market:
    """After that day each stock has another's bars, links and records, with noise and gaps."""
    other = rng.permutation(market.shape[1])
    shape = (market.shape[0] - row - 1, market.shape[1])
    noise = np.exp(rng.normal(0.05, 0.1, shape).cumsum(axis=0).clip(-2, 2)).astype(np.float32)
    noise[rng.random(shape) < 0.1] = np.nan
    day = as_days(market.dates)[row]

    def dealt(table: Spans | Records) -> Spans | Records:
        if isinstance(table, Records):
            later = table.date > day
            stock = np.where(later, np.argsort(other)[table.stock], table.stock)
            return Records.of(table.date, stock, table.value)
        past, future = table.take(table.start <= day), table.select(other)
        future = future.take(future.end > day)
        halves = (
            vars(past) | {"end": np.minimum(past.end, day)},
            vars(future) | {"start": np.maximum(future.start, day + 1)},
        )
        arrays = [name for name, value in vars(table).items() if isinstance(value, np.ndarray)]
        joined: Any = {name: np.concatenate([half[name] for half in halves]) for name in arrays}
        return replace(table, **joined)  # type: ignore[type-var]

    wide = {
        name: np.concatenate([values[: row + 1], values[row + 1 :] * noise[:, 0]])
        for name, values in market.market_features.items()
    }
    return market.map(
        lambda values: np.concatenate([values[: row + 1], values[row + 1 :, other] * noise]),
        market_features=wide,
    ).map_tables(dealt)
