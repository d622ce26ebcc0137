"""A table of scores, joined to a market's days and stocks."""

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pyg_stock.data import Market, match_symbols
from pyg_stock.data.reading import forecast_columns
from pyg_stock.errors import DataWarning, UserError, plural

KEYS = ("date", "symbol")
PROB_UP = "prob_up"
PORTFOLIO_SCORE = "score_portfolio"
"""A slow score that is trained for the portfolio optimiser. It has no horizon."""
IN_SAMPLE = "in_sample"
BOUNDLESS = 1e20
"""A score beyond this size counts as infinite."""


@dataclass(frozen=True, eq=False)
class ScorePanel:
    """Scores as arrays that line up with a market.

    Attributes:
        rows: The market's rows from the first to the last scored day.
        values: For each numeric column, float32 ``[days in rows, stocks]``; NaN where unscored.
        notes: Sentences for the report about rows that were left out or changed.
        in_sample_rows: The market's rows of the days that the scores' model was fitted on.
    """

    rows: slice
    values: dict[str, np.ndarray]
    notes: tuple[str, ...] = ()
    in_sample_rows: tuple[int, ...] = ()

    @classmethod
    def from_table(cls, scores: pd.DataFrame, market: Market) -> Self:
        """Join ``date``, ``symbol`` and any numeric columns to ``market``, whatever their order.

        A score dated on a day without trading counts from the last close before it. Rows outside
        the market's dates or symbols are left out, with a warning.
        """
        scores = with_key_columns(scores)
        columns = score_columns(scores)
        day, notes = _match_days(scores["date"], market)
        stock, more = _match_stocks(scores["symbol"], market)
        notes += more
        flat = {str(c): _floats(scores[c]) for c in columns}
        keep = (day >= 0) & (stock >= 0)
        keep &= np.logical_or.reduce([~np.isnan(values) for values in flat.values()])
        if not keep.any():
            raise UserError(f"No row has a score for a date and symbol of {market.name}.")
        seen = day[keep & scores[IN_SAMPLE].isin([True]).to_numpy() if IN_SAMPLE in scores else []]
        if len(seen):
            notes += (
                f"{len(seen):,} of {keep.sum():,} scores are in-sample: their model learned from "
                "those days, so the results look better than they are. Drop the rows marked "
                f"{IN_SAMPLE}.",
            )

        day, stock = day[keep], stock[keep]
        rows = slice(int(day.min()), int(day.max()) + 1)
        shape = (rows.stop - rows.start, market.shape[1])
        cell = (day - rows.start) * shape[1] + stock
        repeats = np.flatnonzero(np.bincount(cell) > 1)
        if len(repeats):
            row, column = divmod(int(repeats[0]), shape[1])
            raise UserError(
                f"The scores have duplicate rows for {market.symbols[column]!r} on "
                f"{market.dates[rows][row]:%Y-%m-%d} ({plural(len(repeats), 'such pair')} in all). "
                "Keep one row for each date and symbol."
            )

        panels = {}
        for name, values in flat.items():
            panels[name] = np.full(shape, np.nan, dtype=np.float32)
            values = values[keep]
            boundless = np.abs(values) > BOUNDLESS
            if boundless.any():
                values = _bounded(values.astype(np.float64), boundless, day)
                notes += (
                    f"{name} is infinite or beyond {BOUNDLESS:.0e} in "
                    f"{plural(boundless.sum(), 'row')}. Each such value is treated as slightly "
                    "above the day's highest score, or slightly below its lowest.",
                )
            panels[name].reshape(-1)[cell] = values
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=2)
        return cls(rows, panels, notes, tuple(np.unique(seen).tolist()))

    @property
    def in_sample(self) -> bool:
        return bool(self.in_sample_rows)

    @property
    def horizons(self) -> dict[int, str]:
        """The columns named ``score_<horizon>``, by ascending horizon."""
        return named_horizons(self.values)

    def column(self, name: str | None, horizon: int) -> str:
        """``name`` if given, else the ``score_<h>`` nearest ``horizon``, else the only score."""
        return default_column(list(self.values), name, horizon)

    def portfolio_column(self, name: str | None, horizon: int) -> str:
        """The column for the optimiser: ``name``, else ``score_portfolio``, else :meth:`column`."""
        return portfolio_column(list(self.values), name, horizon)


def portfolio_column(columns: list[str], name: str | None, horizon: int) -> str:
    """See :meth:`ScorePanel.portfolio_column`."""
    if name is None and PORTFOLIO_SCORE in columns:
        return PORTFOLIO_SCORE
    return default_column(columns, name, horizon)


def default_column(columns: list[str], name: str | None, horizon: int) -> str:
    """See :meth:`ScorePanel.column`."""
    known = ", ".join(map(str, columns))
    if name is not None:
        if name not in columns:
            raise UserError(f"The scores have no column {name!r}. Choose one of: {known}.")
        return name
    if named := named_horizons(columns):
        return named[min(named, key=lambda other: abs(other - horizon))]
    candidates = (
        [column for column in columns if str(column).casefold() == "score"]
        or [column for column in columns if column != PROB_UP]
        or [PROB_UP]
    )
    if len(candidates) > 1:
        raise UserError(f"It is not clear which column is the score: {known}. Call one 'score'.")
    return candidates[0]


def with_key_columns(scores: pd.DataFrame) -> pd.DataFrame:
    """The table with ``date`` and ``symbol`` as columns, if they are its index."""
    return scores.reset_index() if set(KEYS) <= set(scores.index.names) else scores


def long_table(
    values: Mapping[str, np.ndarray], cells: np.ndarray, dates: pd.Index, symbols: pd.Index
) -> pd.DataFrame:
    """``date, symbol`` and a column for each ``[dates, symbols]`` array, at the true ``cells``."""
    day, stock = np.nonzero(cells)
    keys = {"date": dates[day], "symbol": symbols[stock]}
    return pd.DataFrame(keys | {name: each[day, stock] for name, each in values.items()})


def with_one_score(scores: pd.DataFrame, name: str | None) -> pd.DataFrame:
    """The table without its scores other than ``name``; the whole table for None."""
    if name is None:
        return scores
    scores = with_key_columns(scores)
    columns = {str(column): column for column in score_columns(scores)}
    del columns[default_column(list(columns), name, 1)]
    return scores.drop(columns=list(columns.values()))


def score_columns(scores: pd.DataFrame) -> list[str]:
    """Check the layout of a table of scores, and return the columns that are forecasts."""
    found = ", ".join(map(str, scores.columns)) or "none"
    if not set(KEYS) <= set(scores.columns) or not scores.columns.is_unique:
        raise UserError(f"Scores need one column each of date, symbol and a score. Found: {found}.")
    if scores.empty:
        raise UserError("The table of scores has no rows.")
    others = scores.drop(columns=list(KEYS))
    columns = [name for name in others if pd.api.types.is_numeric_dtype(others[name])]
    for name in others:
        if name not in columns and str(name).casefold().startswith(("score", PROB_UP)):
            raise UserError(f"The column {name!r} of the scores must hold numbers only.")
    if not columns:
        raise UserError(f"The scores have no numeric column. Found: {found}.")
    return forecast_columns(columns)


def signal_dates(column: pd.Series) -> tuple[np.ndarray, pd.DatetimeIndex]:
    """Each row's code, and the distinct dates that the codes stand for, without times or zones."""
    codes, spellings = pd.factorize(column, use_na_sentinel=False)
    text = spellings.astype(str).str.strip()
    if not isinstance(spellings, pd.DatetimeIndex):
        spellings = pd.to_datetime(text, format="ISO8601", errors="coerce")
    if spellings.hasnans:
        bad = text[spellings.isna()][0]
        raise UserError(f"The scores have the date {bad!r}. Write every date as YYYY-MM-DD.")
    return codes, spellings.tz_localize(None).normalize()


def named_horizons(columns: Iterable[str]) -> dict[int, str]:
    found = (re.fullmatch(r"score_([1-9][0-9]*)", str(name), re.IGNORECASE) for name in columns)
    return dict(sorted((int(match[1]), match[0]) for match in found if match))


def _floats(column: pd.Series) -> np.ndarray:
    dtype = np.float32 if column.dtype == np.float32 else np.float64
    return column.to_numpy(dtype, na_value=np.nan)


def _bounded(values: np.ndarray, boundless: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Keep each day's order, without letting one value decide that day's correlation."""
    ordinary = pd.Series(np.where(boundless, np.nan, values)).groupby(day)
    low, high = (ordinary.transform(end).fillna(0).to_numpy()[boundless] for end in ("min", "max"))
    step = np.maximum(np.abs(low), np.abs(high)) / 1000
    huge = pd.Series(values[boundless])
    place = huge.abs().groupby(day[boundless]).rank(method="dense") * np.where(step, step, 1)
    values = values.copy()
    values[boundless] = np.where(huge > 0, high + place, low - place)
    return values


def _match_days(column: pd.Series, market: Market) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each score's row in the market, or -1."""
    codes, dates = signal_dates(column)
    rows = market.dates.searchsorted(dates, side="right") - 1
    # Past the end of the prices, only a weekend is known to have had no trading.
    rows[dates >= market.dates[-1] + pd.offsets.BDay()] = -1
    outside = dates[rows < 0]
    if len(outside) == len(dates):
        raise UserError(
            f"The scores ({dates.min():%Y-%m-%d} to {dates.max():%Y-%m-%d}) share no date with "
            f"{market.name} ({market.dates[0]:%Y-%m-%d} to {market.dates[-1]:%Y-%m-%d}). "
            "Use the prices that the scores were made for."
        )
    # Of the dates that fall to one close, the first is the nearest to what that close knew.
    later = (rows >= 0) & (dates != pd.Series(dates).groupby(rows).transform("min").to_numpy())
    rows[later] = -1
    early, late = outside[outside < market.dates[0]], outside[outside > market.dates[-1]]
    reasons = {
        "Left out {} that come before the prices of {} start": early,
        "No return is known yet for {} that come after the prices of {} end": late,
        "Left out {} that are not trading days of {} and follow a day that has scores": dates[
            later
        ],
    }
    return rows[codes], tuple(
        f"{words.format(f'{len(lost):,} of {len(dates):,} scored dates', market.name)}, "
        f"such as {lost.min():%Y-%m-%d}."
        for words, lost in reasons.items()
        if len(lost)
    )


def _match_stocks(column: pd.Series, market: Market) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each score's column in the market, or -1."""
    codes, found = pd.factorize(column)
    if (codes < 0).any():
        raise UserError(
            "Some scores have no symbol. Read symbols as text, so that a ticker such as NA or "
            "NAN is not taken for a missing value."
        )
    symbols = pd.Index(found.astype(str))
    columns = match_symbols(symbols, market.symbols)
    lost = symbols[columns < 0]
    if len(lost) == len(symbols):
        raise UserError(
            f"The scores share no symbol with {market.name}: they have {symbols[0]!r} where it "
            f"has {market.symbols[0]!r}. Spell the symbols as the prices do."
        )
    if lost.empty:
        return columns[codes], ()
    return columns[codes], (
        f"Left out {len(lost):,} of {len(symbols):,} scored symbols that {market.name} lacks, "
        f"such as {lost[0]!r}.",
    )
