"""Random walks with known returns, to be written as vendors would write them."""

import numpy as np
import pandas as pd

from pyg_stock.data import inspect_data


def walk(days=60, symbols=("A", "B", "C"), seed=0, dates=None):
    """True, adjusted closes as ``[days, stocks]``."""
    dates = pd.bdate_range("2024-01-01", periods=days) if dates is None else dates
    moves = 0.02 * np.random.default_rng(seed).standard_normal((len(dates), len(symbols)))
    return pd.DataFrame(80 * np.exp(moves.cumsum(axis=0)), dates, list(symbols))


def steps(like, *events):
    """The ratio of each day's factor to the last, for ``(day, stock, ratio)`` events."""
    ratios = like * 0 + 1
    for day, stock, ratio in events:
        ratios.iloc[day, stock] = ratio
    return ratios


def long(close, **others):
    """One row for each close, with the other tables as columns."""
    columns = {name: table.stack() for name, table in ({"close": close} | others).items()}
    frame = pd.DataFrame(columns).rename_axis(["date", "symbol"])
    return frame.dropna(subset="close").reset_index()


def returns(market):
    return pd.DataFrame(market.adjusted().astype(float)).ffill().pct_change().to_numpy()[1:]


def assert_returns(market, true, atol=1e-5):
    np.testing.assert_allclose(returns(market), true.pct_change().to_numpy()[1:], atol=atol)


def findings(source, **options):
    return {finding.kind: finding for finding in inspect_data(source, **options).findings}
