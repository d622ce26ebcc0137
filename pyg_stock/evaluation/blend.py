"""Combining several tables of scores into one, and measuring what each adds."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pyg_stock.data import Market, forward_returns
from pyg_stock.errors import DataWarning, UserError
from pyg_stock.evaluation.blend_parts import Parts
from pyg_stock.evaluation.blend_weights import Moments, fitted_weights
from pyg_stock.evaluation.compare import REVERSAL
from pyg_stock.evaluation.cross_section import only
from pyg_stock.evaluation.evaluate import DEFAULT_HORIZONS
from pyg_stock.evaluation.metrics import daily_ic
from pyg_stock.evaluation.scored_stocks import ScoredStocks
from pyg_stock.evaluation.scores import IN_SAMPLE, PORTFOLIO_SCORE, PROB_UP, ScorePanel, long_table
from pyg_stock.evaluation.uncertainty import daily_mean, estimate, paired_test
from pyg_stock.shown import Shown

BLEND, EQUAL = "blend", "equal weights"
OWN_ROWS = BLEND, EQUAL, REVERSAL


@dataclass(frozen=True, eq=False, repr=False)
class Blend(Shown):
    """The result of :func:`blend_scores`. It can be passed wherever scores are expected.

    Attributes:
        scores: ``date``, ``symbol`` and a ``score_<h>`` for each horizon. It has
            ``score_portfolio`` if any part has, ``prob_up`` if all parts have, and ``in_sample``
            if any part's model learned from one of the days.
        parts: For each ``horizon`` and ``part``, its last ``weight``, its own ``ic``, and what it
            ``adds``: the blend's IC minus that of a blend without it. The ``*_error`` columns are
            standard errors. Rows for the blend, equal weights and reversal follow the parts.
        correlations: The mean daily ``correlation`` of each ``part`` with each ``other`` one.
        weights: ``date, horizon, part, weight``.
        daily_ic: ``date, horizon, part, ic``, with the same rows as ``parts``.
        label: The ``lag``, ``price`` and ``universe`` of the returns that it was fitted to.
        notes: Sentences about what was left out or filled in.
    """

    scores: pd.DataFrame
    parts: pd.DataFrame
    correlations: pd.DataFrame
    weights: pd.DataFrame
    daily_ic: pd.DataFrame
    label: dict[str, Any]
    notes: tuple[str, ...]
    simulated: bool

    def __repr__(self) -> str:
        return f"Blend({', '.join(self.weights['part'].unique())})"


def blend_scores(
    parts: Mapping[str, pd.DataFrame | Sequence[pd.DataFrame]],
    market: Market,
    *,
    weights: Sequence[float] | None = None,
    horizons: Sequence[int] | None = None,
    lag: int = 1,
    price: str | None = None,
    universe: str | None = None,
) -> Blend:
    """Standardise each part across each day's stocks, and add them up with weights.

    The blend has the days that all parts have. A stock that a part lacks is average in that part.

    Args:
        parts: Tables of scores by name. Several under one name, such as seeds, are averaged.
        weights: One for each part. By default each day's are fitted to the returns that are known
            at its close, for each horizon.
        horizons: By default those of the ``score_<h>`` columns, or else 1, 5, 10 and 20.
    """
    names, given = list(parts), _shares(weights, list(parts))
    tables = {n: [each] if isinstance(each, pd.DataFrame) else each for n, each in parts.items()}
    laid = Parts(tables, market, universe)
    rows, cells = laid.rows, laid.cells
    horizons = sorted({int(horizon) for horizon in horizons or laid.horizons or DEFAULT_HORIZONS})
    fair = cells & ~laid.in_sample[:, None]
    # Whether a silent stock has gone for good is judged as it could be on each label's last day.
    known = forward_returns(market, horizons, lag, price, known_by=range(market.shape[0]))
    marks = ScorePanel(rows, {"score": only(np.zeros(cells.shape, dtype=np.float32), cells)})
    sample = ScoredStocks(marks, market, lag, price, universe)
    stocks = market.symbols.get_indexer(sample.market.symbols)
    dates, days = sample.dates.rename("date"), cells.any(axis=1)

    columns, found = {}, []
    probability: dict[str, np.ndarray] = {}
    for labels, (horizon, returns) in zip(known, sample.returns(horizons).items(), strict=True):
        values, returns = laid.standardised(horizon), only(returns, fair[:, stocks])
        weigh = partial(_weigh, Moments.of(values, only(labels[rows], fair)), given, horizon, lag)
        chosen = weigh(np.arange(len(names)))
        columns[f"score_{horizon}"] = np.einsum("dp,dps->ds", chosen.astype(np.float32), values)
        if laid.have_portfolio_score and horizon == horizons[-1]:
            slow = laid.standardised(horizon, portfolio=True)
            columns[PORTFOLIO_SCORE] = np.einsum("dp,dps->ds", chosen.astype(np.float32), slow)
        if laid.have_probabilities and not probability:
            probability[PROB_UP] = laid.probability(chosen)

        judged = Moments.of(values.take(stocks, axis=2), returns)
        ics = pd.DataFrame(dict(zip(names, map(judged.ic, np.eye(len(names))), strict=True)), dates)
        ics[BLEND], ics[EQUAL] = judged.ic(chosen), judged.ic(np.ones(len(names)))
        ics[REVERSAL] = daily_ic(sample.reversal(horizon), returns)
        others = (np.delete(np.arange(len(names)), part) for part in range(len(names)))
        without = [judged.select(kept).ic(weigh(kept)) for kept in others]
        by_day = pd.DataFrame(chosen, dates, names)[days]
        figures = (
            _part_figures(ics, without, by_day.iloc[-1], horizon),
            _correlations(values, cells, names),
            _long(by_day, "weight"),
            _long(ics[days], "ic"),
        )
        for table in figures:
            table.insert(int("date" in table), "horizon", horizon)
        found.append(figures)

    scores = long_table(columns | probability, cells, market.dates[rows], market.symbols)
    if laid.in_sample.any():
        scores[IN_SAMPLE] = scores["date"].isin(dates[laid.in_sample])
    summary, correlations, weighed, daily = (
        pd.concat(each, ignore_index=True) for each in zip(*found, strict=True)
    )
    label = {"lag": lag, "price": price, "universe": universe}
    notes = tuple(laid.notes)
    if given is None and len(
        blind := summary.groupby("horizon")["ic"].count().loc[lambda n: n == 0]
    ):
        notes += (
            f"No {blind.index[0]}-day return of these days is known yet, so the weights for that "
            "horizon are equal. Include the parts' earlier scores, or give --weights.",
        )
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    return Blend(scores, summary, correlations, weighed, daily, label, notes, market.simulated)


def _shares(weights: Sequence[float] | None, names: list[str]) -> np.ndarray | None:
    if len(names) < 2:
        raise UserError(f"A blend needs at least two parts, not {len(names)}.")
    if taken := set(OWN_ROWS) & set(names):
        raise UserError(
            f"The name {taken.pop()!r} is reserved for a row of the results. Give another."
        )
    if weights is None:
        return None
    given = np.array(weights, dtype=np.float64)
    if given.shape != (len(names),) or not np.isfinite(given).all() or not given.any():
        raise UserError(
            f"Cannot use the weights {', '.join(f'{each:g}' for each in given.flat)}. Give a "
            f"number for each of {', '.join(names)}. At least one must not be zero."
        )
    return given / np.abs(given).sum()


def _weigh(
    known: Moments, given: np.ndarray | None, horizon: int, lag: int, parts: np.ndarray
) -> np.ndarray:
    """Each day's weights in a blend of these ``parts``."""
    if given is None:
        return fitted_weights(known.select(parts), horizon, lag)
    return np.tile(given[parts], (len(known.ahead), 1))


def _part_figures(
    ics: pd.DataFrame, without: list[np.ndarray], weights: pd.Series, horizon: int
) -> pd.DataFrame:
    own = pd.DataFrame([estimate(ics[name], horizon) for name in ics], ics.columns)
    adds = pd.DataFrame([paired_test(ics[BLEND], ic, horizon) for ic in without], weights.index)
    figures = {"weight": weights, "ic": own["mean"], "ic_error": own["error"]}
    figures |= {"adds": adds["mean"], "adds_error": adds["error"]}
    return pd.DataFrame(figures, ics.columns.rename("part")).reset_index()


def _correlations(values: np.ndarray, cells: np.ndarray, names: list[str]) -> pd.DataFrame:
    rows = (
        (names[a], names[b], daily_mean(daily_ic(only(values[:, a], cells), values[:, b])))
        for a, b in combinations(range(len(names)), 2)
    )
    return pd.DataFrame(rows, columns=["part", "other", "correlation"])


def _long(wide: pd.DataFrame, value: str) -> pd.DataFrame:
    return wide.melt(var_name="part", value_name=value, ignore_index=False).reset_index()
