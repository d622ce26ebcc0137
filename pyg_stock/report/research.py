"""The report of a run, an evaluation or a backtest."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pyg_stock.data import Market, market_caveats
from pyg_stock.evaluation import Backtest, Evaluation
from pyg_stock.evaluation.backtest.notes import LAG_ZERO
from pyg_stock.report import formats as fmt
from pyg_stock.report.model import audit_section, explanation_section, training_section
from pyg_stock.report.page import Page
from pyg_stock.report.prediction import signal_sections
from pyg_stock.report.trading import backtest_section
from pyg_stock.report.verdict import Audit, judge, tiles

SHORT_SAMPLE = 240


def write_report(
    path: str | Path,
    *,
    market: Market,
    title: str | None = None,
    evaluation: Evaluation | None = None,
    backtests: Sequence[Backtest] = (),
    training: Mapping[str, Any] | None = None,
    explanation: Mapping[str, pd.DataFrame] | None = None,
    audit: Audit | None = None,
) -> None:
    """Write one HTML file that opens offline: the verdict, then a section for each part given.

    Args:
        training: ``model``, ``recipe``, ``settings`` (a dict), ``parameters``, ``seconds``,
            ``folds`` (dicts of ``train``, ``valid`` and ``test``, each a first and last date) and
            ``history``, a frame of ``fold``, ``member``, ``epoch``, ``loss`` and ``valid_ic``.
        explanation: Small tables by title. One with five columns or more, all numeric, is shaded
            as a heat map.
        audit: ``(check, status, detail)``, the status ``"pass"``, ``"warn"`` or ``"fail"``.
    """
    sections = [*signal_sections(evaluation)] if evaluation else []
    sections += map(backtest_section, backtests)
    if explanation:
        sections.append(explanation_section(explanation))
    if training:
        sections.append(training_section(training))
    if audit:
        sections.append(audit_section(audit))
    verdict = judge(evaluation, backtests, audit or ())
    subject = training["model"] if training else "Scores" if evaluation else "Backtest"
    Page(
        title or f"{subject} on {market.name}",
        sample_line(market, evaluation, backtests),
        market.simulated,
        verdict.headline,
        verdict.tone,
        verdict.findings,
        caveats(market, evaluation, backtests),
        sections,
        list(tiles(evaluation, backtests)),
    ).write(path)


def sample_line(
    market: Market, evaluation: Evaluation | None, backtests: Sequence[Backtest]
) -> str:
    """What was measured on: the market, the dates and the stocks."""
    parts = [market.name]
    for metrics in [each.metrics for each in (evaluation, *backtests) if each][:1]:
        parts += [f"{metrics['start']} to {metrics['end']}", fmt.days(metrics["days"])]
    if evaluation:
        universe = evaluation.metrics["universe"]
        members = f"members of {universe}" if universe else "stocks"
        parts.append(f"{fmt.count(evaluation.metrics['stocks'])} {members} a day")
    return " · ".join(parts)


def caveats(
    market: Market, evaluation: Evaluation | None, backtests: Sequence[Backtest]
) -> list[str]:
    """All that should temper the verdict, each said once."""
    found = []
    days = min((each.metrics["days"] for each in (evaluation, *backtests) if each), default=None)
    if days is not None and days < SHORT_SAMPLE:
        found.append(f"The sample is short: {fmt.days(days)}, less than a year of trading.")
    if evaluation:
        found += evaluation.metrics["notes"]
        if evaluation.metrics["lag"] == 0:
            found.append(LAG_ZERO)
        horizons = evaluation.metrics["horizons"]
        if weak := [h for h, each in horizons.items() if each["reversal"]["ic_high"] < 0]:
            found.append(
                f"Reversal has a negative IC at {fmt.days(*weak)}, so the edge over it flatters "
                "the scores there: buying recent winners would have done better."
            )
    for backtest in backtests:
        for note in backtest.notes:
            common = all(note in other.notes for other in backtests)
            found.append(
                note if common else f"{backtest.settings.universe or 'All stocks'}: {note}"
            )
    if backtests:
        found.append("Costs are a flat rate: the backtest knows nothing of market impact.")
    return list(dict.fromkeys([*found, *market_caveats(market)]))
