"""Scores in the forms that Qlib and Alphalens read."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from pyg_stock.data import Market
from pyg_stock.data.labels import exit_prices
from pyg_stock.data.symbols import CHINESE_EXCHANGES, symbol_key
from pyg_stock.errors import UserError
from pyg_stock.evaluation.scores import (
    ScorePanel,
    default_column,
    score_columns,
    signal_dates,
    with_key_columns,
)
from pyg_stock.files import atomic_path


class _Call:
    """Unpickles as a call of a public pandas class on plain lists.

    pandas pickles its internals, and NumPy's, which the older releases under Qlib cannot load.
    """

    def __init__(self, name: str, *arguments: object) -> None:
        self.call = getattr(pd, name), arguments

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return self.call


def export_qlib(scores: pd.DataFrame, path: str | Path, score: str | None = None) -> None:
    """Write Qlib's ``pred.pkl``: one column, ``score``, by ``datetime`` and ``instrument``.

    The date stays the signal day, which Qlib trades on the next. Chinese symbols such as
    ``600000.SH`` and ``sh.600000`` become ``SH600000``.

    Args:
        score: The column to export. By default that of the shortest horizon.
    """
    scores = with_key_columns(scores)
    column = default_column(score_columns(scores), score, horizon=1)
    day, dates = signal_dates(scores["date"])
    stock, symbols = pd.factorize(scores["symbol"], use_na_sentinel=False)
    instruments = pd.Index([_qlib_symbol(str(symbol)) for symbol in symbols])
    index = pd.MultiIndex.from_arrays([dates[day], instruments[stock]])
    if index.has_duplicates:
        date, symbol = index[index.duplicated()][0]
        raise UserError(f"The scores have duplicate rows for {symbol!r} on {date:%Y-%m-%d}.")
    values = pd.Series(scores[column].to_numpy(np.float64, na_value=np.nan), index).dropna()
    if values.empty:
        raise UserError(f"The scores have no value in {column!r}, so there is nothing to export.")
    values = values.sort_index()
    (days, names), codes = values.index.levels, [each.tolist() for each in values.index.codes]
    levels = [_Call("DatetimeIndex", days.strftime("%Y-%m-%d").tolist()), names.tolist()]
    keys = _Call("MultiIndex", levels, codes, None, ["datetime", "instrument"])
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        pickle.dump(_Call("DataFrame", {"score": values.tolist()}, keys), file, protocol=4)


def export_alphalens(
    scores: pd.DataFrame,
    market: Market,
    lag: int = 1,
    price: str | None = None,
    score: str | None = None,
) -> tuple[pd.Series, pd.DataFrame]:
    """The ``factor`` and ``prices`` that Alphalens' ``get_clean_factor_and_forward_returns`` takes.

    Alphalens has no trading lag, so the row of day t holds the adjusted price of day
    ``t + lag``, at which that day's score trades. Its returns then equal ours. Pass it
    ``filter_zscore=None``, or it drops extreme returns by looking at the whole sample.

    Args:
        score: The column to export. By default that of the shortest horizon.
    """
    panel = ScorePanel.from_table(scores, market)
    if lag < 0:
        raise UserError(f"Need a lag from 0, not {lag}.")
    first = panel.rows.start
    traded = exit_prices(market, lag, price)[first + lag :]
    dates = market.dates[first : first + len(traded)].rename("date")
    assets = pd.Index(market.symbols, name="asset")
    values = panel.values[panel.column(score, horizon=1)][: len(traded)]
    days = len(values)
    entered = market.traded[first:][:days] & market.traded[first + lag :][:days] & market.is_stock
    day, stock = np.nonzero(~np.isnan(values) & entered)
    if not len(day) or day[0] == len(traded) - 1:
        raise UserError(
            f"The scores start on {market.dates[first]:%Y-%m-%d} and the prices end on "
            f"{market.dates[-1]:%Y-%m-%d}, so no score has a return yet. Export earlier days."
        )
    index = pd.MultiIndex([dates, assets], [day, stock], names=["date", "asset"])
    factor = pd.Series(values[day, stock], index.remove_unused_levels(), np.float64, "factor")
    return factor, pd.DataFrame(traded, dates, assets, np.float64)


def _qlib_symbol(symbol: str) -> str:
    code, venue = symbol_key(symbol)
    return venue + code if venue in CHINESE_EXCHANGES and code.isdecimal() else symbol
