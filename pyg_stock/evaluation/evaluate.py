"""Is the signal real? Any table of scores, judged beside the trivial predictors."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from pyg_stock.data import Market, market_caveats
from pyg_stock.errors import DataWarning, UserError, plural
from pyg_stock.evaluation import breakdowns
from pyg_stock.evaluation.caveats import signal_caveats
from pyg_stock.evaluation.cross_section import only, ranks
from pyg_stock.evaluation.figures import (
    CirrFigures,
    EvaluationMetrics,
    Headline,
    HorizonFigures,
    ICFigures,
    TrendFigures,
)
from pyg_stock.evaluation.metrics import cirr, daily_ic, icir, trend_metrics
from pyg_stock.evaluation.neutral import neutralise
from pyg_stock.evaluation.scored_stocks import ScoredStocks
from pyg_stock.evaluation.scores import PROB_UP, ScorePanel
from pyg_stock.evaluation.tables import write_csv
from pyg_stock.evaluation.uncertainty import daily_mean, estimate, paired_test
from pyg_stock.files import write_json
from pyg_stock.outputs import OutputFolder
from pyg_stock.shown import Shown

DEFAULT_HORIZONS = (1, 5, 10, 20)
KINDS = ("ic", "rank_ic", "tradable_ic", "neutral_ic")
CIRR_TOP = 10
TABLES = ("by_year", "by_industry", "by_index", "quantiles", "decay", "turnover")
FILES = ("metrics.json", "daily_ic.csv", *(f"{name}.csv" for name in TABLES))


@dataclass(frozen=True, eq=False)
class Evaluation(Shown):
    """What :func:`evaluate_scores` found. A table that was not computed is empty.

    Attributes:
        metrics: The headline figures. ``metrics["horizons"][h]`` has ``ic``, ``rank_ic``,
            ``tradable_ic`` and ``neutral_ic``, each with an ``_error``; ``icir`` and
            ``rank_icir``; the same under ``reversal``; and ``edge``, the day-paired lead in IC.
            Then come ``cirr``, ``trend`` (given ``prob_up``) and, at lag 0, all three again under
            ``lag_1``. ``caveats`` lists all that casts doubt on the figures.
        daily: For each horizon, those four ICs by date, for the scores and (``reversal_ic`` and
            so on) for reversal, with the number of ``stocks``.
        by_year, by_industry, by_index: IC and Rank IC within each, for every horizon.
        quantiles: Each fifth's mean return over the horizon, and its excess over all stocks.
        decay: IC with the one-day return, by the days that the entry comes late.
        turnover: The share of the top and bottom fifths that is new after one horizon.
    """

    metrics: EvaluationMetrics
    daily: dict[int, pd.DataFrame] = field(repr=False)
    by_year: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    by_industry: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    by_index: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    quantiles: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    decay: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    turnover: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @property
    def daily_ic(self) -> pd.DataFrame:
        """The IC by date, with a column for each horizon."""
        return pd.DataFrame({horizon: frame["ic"] for horizon, frame in self.daily.items()})

    def save(self, folder: str | Path) -> None:
        """Write ``metrics.json``, ``daily_ic.csv`` and a CSV for each table that has rows.

        They replace an earlier evaluation in ``folder``, and never any other file.
        """
        with OutputFolder(folder, "evaluate", FILES) as out:
            write_evaluation(self, out.stage)
            out.publish()


def write_evaluation(evaluation: Evaluation, stage: Path) -> None:
    write_json(stage / "metrics.json", evaluation.metrics)
    if daily := evaluation.daily:
        write_csv(pd.concat(daily, names=["horizon"]).swaplevel(), stage / "daily_ic.csv")
    for name in TABLES:
        if not (table := getattr(evaluation, name)).empty:
            write_csv(table, stage / f"{name}.csv")


def evaluate_scores(
    scores: pd.DataFrame,
    market: Market,
    *,
    horizons: Sequence[int] | None = None,
    lag: int = 1,
    price: str | None = None,
    universe: str | None = None,
    detailed: bool = True,
) -> Evaluation:
    """Measure how well ``scores`` predict ``price[t + lag + h] / price[t + lag] - 1``.

    The trivial predictor is reversal, minus the last ``h`` days' return, on the same stock-days.

    Args:
        scores: ``date`` (the signal day), ``symbol``, one or more scores and maybe ``prob_up``.
        horizons: By default those of the ``score_<h>`` columns, or else 1, 5, 10 and 20.
        lag: Days from the signal to the entry.
        price: ``"vwap"``, ``"open"`` or ``"close"``. By default the VWAP, or else the close.
        universe: An index. Only its members on the signal day count.
        detailed: Whether to compute the tables as well as ``metrics`` and ``daily``.
    """
    panel = ScorePanel.from_table(scores, market)
    horizons = sorted({int(horizon) for horizon in horizons or panel.horizons or DEFAULT_HORIZONS})
    sample = ScoredStocks(panel, market, lag, price, universe)
    returns = sample.returns(horizons)
    daily = {horizon: _daily(sample, horizon, returns[horizon]) for horizon in horizons}
    notes = _check(daily, sample)
    scored = (~np.isnan(sample.score(horizons[0]))).sum(axis=1)
    metrics: EvaluationMetrics = {
        "start": f"{sample.dates[0]:%Y-%m-%d}",
        "end": f"{sample.dates[-1]:%Y-%m-%d}",
        "days": int(np.count_nonzero(scored)),
        "stocks": daily_mean(scored[scored > 0]),
        "lag": lag,
        "price": sample.price,
        "universe": universe,
        "simulated": market.simulated,
        "in_sample": panel.in_sample,
        "notes": [*panel.notes, *notes],
        "caveats": [],
        **_headline(sample, returns, daily),
    }
    metrics["caveats"] = [*signal_caveats(metrics), *market_caveats(market)]
    if lag == 0:
        late = ScoredStocks(panel, market, 1, sample.price, universe)
        labels = late.returns(horizons)
        metrics["lag_1"] = _headline(late, labels, {h: _daily(late, h, labels[h]) for h in labels})
    if not detailed:
        return Evaluation(metrics, daily)
    return Evaluation(
        metrics,
        daily,
        by_year=breakdowns.by_year(daily),
        by_industry=breakdowns.by_group(sample, returns, sample.market.industries, "industry"),
        by_index=breakdowns.by_group(sample, returns, sample.market.indices, "index"),
        decay=breakdowns.decay(sample, horizons[0]),
        **breakdowns.by_quantile(sample, returns),
    )


def _daily(sample: ScoredStocks, horizon: int, returns: np.ndarray) -> pd.DataFrame:
    signals = (sample.score(horizon), sample.reversal(horizon))
    counted = ~np.isnan(signals[0] + returns)
    ranked = ranks(only(returns, counted))
    tradable = None if sample.tradable is None else only(returns, sample.tradable)
    exposures = list(sample.market.exposures.values())
    neutral: Any = (None, None)
    if sample.industry is not None or exposures:
        neutral = neutralise(signals, sample.industry, [x[: len(returns)] for x in exposures])
    columns: dict[str, Any] = {"stocks": counted.sum(axis=1)}
    for prefix, signal, residual in zip(("", "reversal_"), signals, neutral, strict=True):
        columns |= {
            f"{prefix}ic": daily_ic(signal, returns),
            f"{prefix}rank_ic": daily_ic(ranks(only(signal, counted)), ranked),
            f"{prefix}tradable_ic": np.nan if tradable is None else daily_ic(signal, tradable),
            f"{prefix}neutral_ic": np.nan if residual is None else daily_ic(residual, returns),
        }
    return pd.DataFrame(columns, index=sample.dates.rename("date"))


def _headline(
    sample: ScoredStocks, returns: dict[int, np.ndarray], daily: dict[int, pd.DataFrame]
) -> Headline:
    horizons: dict[int, HorizonFigures] = {}
    for horizon, frame in daily.items():
        edge = paired_test(frame["ic"], frame["reversal_ic"], horizon)
        horizons[horizon] = {
            "score": sample.panel.column(None, horizon),
            **_figures(frame, "", horizon),
            "reversal": _figures(frame, "reversal_", horizon),
            "edge": edge.mean,
            "edge_error": edge.error,
            "edge_low": edge.low,
            "edge_high": edge.high,
            "edge_p_value": edge.p_value,
        }
    scores, next_day = sample.score(1), sample.daily_returns[: len(sample.dates)]
    totals: CirrFigures = {
        "top": CIRR_TOP,
        "model": cirr(scores, next_day, CIRR_TOP),
        "reversal": cirr(sample.reversal(1), next_day, CIRR_TOP),
        "equal_weight": cirr(scores * 0, next_day, CIRR_TOP),
    }
    headline: Headline = {"horizons": horizons, "cirr": totals}
    if PROB_UP in sample.scores:
        shortest, prob_up = min(returns), sample.scores[PROB_UP]
        if ((prob_up < 0) | (prob_up > 1)).any():
            raise UserError(
                f"prob_up runs from {np.nanmin(prob_up):g} to {np.nanmax(prob_up):g}. "
                "Give probabilities from 0 to 1, or drop the column."
            )
        trend = trend_metrics(prob_up, returns[shortest], shortest)
        headline["trend"] = cast(TrendFigures, {"horizon": shortest, **trend})
    return headline


def _figures(daily: pd.DataFrame, prefix: str, horizon: int) -> ICFigures:
    ic, rank, tradable, neutral = (estimate(daily[prefix + kind], horizon) for kind in KINDS)
    known = np.flatnonzero(daily[f"{prefix}ic"].notna())
    return {
        "days": ic.days,
        "span": int(np.ptp(known)) + 1 if len(known) else 0,
        "ic": ic.mean,
        "ic_error": ic.error,
        "ic_low": ic.low,
        "ic_high": ic.high,
        "p_value": ic.p_value,
        "icir": icir(daily[f"{prefix}ic"]),
        "rank_ic": rank.mean,
        "rank_ic_error": rank.error,
        "rank_icir": icir(daily[f"{prefix}rank_ic"]),
        "tradable_ic": tradable.mean,
        "tradable_ic_error": tradable.error,
        "neutral_ic": neutral.mean,
        "neutral_ic_error": neutral.error,
    }


def _check(daily: dict[int, pd.DataFrame], sample: ScoredStocks) -> list[str]:
    """Refuse scores that nothing can be judged by, and warn of those that rank nothing."""
    horizon = min(daily)
    days = daily[horizon][daily[horizon]["stocks"] > 1]
    if days.empty:
        raise UserError(
            f"No scored day has two stocks with a known {horizon}-day return. The scores start on "
            f"{sample.dates[0]:%Y-%m-%d} and the prices end on {sample.market.dates[-1]:%Y-%m-%d}; "
            f"they must run {plural(sample.lag + horizon, 'trading day')} past a scored day."
        )
    scores = sample.score(horizon)
    flat = int((np.fmax.reduce(scores, axis=1) == np.fmin.reduce(scores, axis=1)).sum())
    if not flat:
        return []
    note = f"The scores are constant across stocks on {plural(flat, 'day')}, where no IC exists."
    warnings.warn(note, DataWarning, stacklevel=3)
    return [note]
