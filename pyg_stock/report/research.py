"""The report of a run, an evaluation or a backtest."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from pyg_stock.data import Market, market_caveats
from pyg_stock.evaluation import Backtest, Evaluation
from pyg_stock.evaluation.caveats import short_sample
from pyg_stock.report import formats as fmt
from pyg_stock.report.model import (
    TrainingSummary,
    audit_section,
    explanation_section,
    training_section,
)
from pyg_stock.report.page import Page
from pyg_stock.report.prediction import signal_sections
from pyg_stock.report.trading import backtest_section
from pyg_stock.report.update import UpdateSummary, update_finding, update_section
from pyg_stock.report.verdict import Audit, judge, tiles


def write_report(
    path: str | Path,
    *,
    market: Market,
    evaluation: Evaluation | None = None,
    backtests: Sequence[Backtest] = (),
    training: TrainingSummary | None = None,
    explanation: Mapping[str, pd.DataFrame] | None = None,
    audit: Audit | None = None,
    update: UpdateSummary | None = None,
) -> None:
    """Write one HTML file that opens offline: the verdict, then a section for each part given.

    Args:
        training: ``model``, ``recipe``, ``settings`` (a dict), ``parameters``, ``seconds``,
            ``folds`` (dicts of ``train``, ``valid`` and ``test``, each a first and last date) and
            ``history``, a frame of ``fold``, ``member``, ``epoch``, ``loss`` and ``valid_ic``.
        explanation: Small tables by title. One with five columns or more, all numeric, is shaded
            as a heat map.
        audit: ``(check, status, detail)``, the status ``"pass"``, ``"warn"`` or ``"fail"``.
        update: How an updated run compares with its parent.
    """
    sections = [update_section(update)] if update else []
    sections += signal_sections(evaluation) if evaluation else []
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
        f"{subject} on {market.name}",
        sample_line(market, evaluation, backtests),
        market.simulated,
        verdict.headline,
        verdict.tone,
        [*verdict.findings, *([update_finding(update)] if update else [])],
        caveats(market, evaluation, backtests),
        sections,
        list(tiles(evaluation, backtests)),
    ).write(path)


def sample_line(
    market: Market, evaluation: Evaluation | None, backtests: Sequence[Backtest]
) -> str:
    """The subtitle: the market, the dates and the number of stocks."""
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
    """The caveats of all parts of a report, without repeats."""
    found = list(evaluation.metrics["caveats"]) if evaluation else []
    for backtest in backtests:
        own = backtest.metrics["caveats"]
        # The evaluation has said how short the sample is, by its own dates.
        said = (
            short_sample(backtest.metrics["start"], backtest.metrics["end"]) if evaluation else []
        )
        for note in (note for note in own if note not in said):
            common = all(note in other.metrics["caveats"] for other in backtests)
            found.append(
                note if common else f"{backtest.settings.universe or 'All stocks'}: {note}"
            )
    return list(dict.fromkeys(found if evaluation else [*found, *market_caveats(market)]))
