"""A run's ``metrics.json`` and ``report.html``."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from pyg_stock.data import Market
from pyg_stock.data.labels import fits_a_trade
from pyg_stock.evaluation import evaluate_scores
from pyg_stock.evaluation.backtest import Backtest, run_backtest
from pyg_stock.evaluation.labels import add_label_ic
from pyg_stock.files import write_json
from pyg_stock.inference.header import METRICS, REPORT, return_settings
from pyg_stock.outputs import OutputFolder
from pyg_stock.report import TrainingSummary, write_report
from pyg_stock.report.research import caveats
from pyg_stock.report.update import UpdateSummary
from pyg_stock.report.verdict import Audit
from pyg_stock.training import Run, Settings
from pyg_stock.training.explain import explanation_summary
from pyg_stock.training.trading import trading_rule


def report_run(
    run: Run,
    market: Market,
    output: OutputFolder,
    explanation: Mapping[str, pd.DataFrame] | None = None,
    audit: Audit | None = None,
    update: UpdateSummary | None = None,
) -> None:
    """Evaluate and backtest a run's scores, if their returns are known, and publish the two files.

    Args:
        explanation: Tables by title, to use instead of the model's own summary.
        audit: Checks to show in the report.
        update: How the run compares with its parent, if it has one.
    """
    settings, scores = run.settings, run.scores
    market = with_vouched(market, run.manifest.vouched)
    if update:
        market = replace(market, notes=(*update.caveats, *market.notes))
    tested = can_be_judged(market, settings, market.rows(run.folds[0]["test"][0]).start)
    evaluation, backtests = None, []
    with ThreadPoolExecutor(1) as beside:
        if tested:
            timing = return_settings(settings)
            evaluating = beside.submit(evaluate_scores, scores, market, **timing)
            rule = trading_rule(settings, scores)
            rules = [rule] if settings.lag else [rule, replace(rule, lag=1)]
            backtests = [run_backtest(scores, market, each) for each in rules]
        explanation = explanation_summary(run, market) if explanation is None else explanation
    metrics: dict[str, Any] = {"simulated": market.simulated}
    if tested:
        evaluation = evaluating.result()
        add_label_ic(evaluation.metrics, scores, market, settings.label)
        metrics = {**evaluation.metrics, "backtest": _figures(backtests[0])}
        if settings.lag == 0:
            metrics["lag_1"] = metrics["lag_1"] | {"backtest": _figures(backtests[1])}
    else:
        market = replace(market, notes=(_untested(run), *market.notes))
        explanation = {f"{title} (in-sample)": table for title, table in explanation.items()}
    metrics |= {"caveats": caveats(market, evaluation, backtests), **run.effort}
    write_json(output.stage / METRICS, metrics | ({"update": update.metrics} if update else {}))
    write_report(
        output.stage / REPORT,
        market=market,
        evaluation=evaluation,
        backtests=backtests,
        training=_summary(run),
        explanation=explanation,
        audit=audit,
        update=update,
    )
    output.add()


def can_be_judged(market: Market, settings: Settings, first_test_row: int) -> bool:
    """Whether the data reaches the end of any trade on a test day's scores."""
    return fits_a_trade(market.shape[0] - first_test_row, settings.lag, settings.horizons)


def with_vouched(market: Market, vouched: Sequence[str]) -> Market:
    """The market with a caveat for each column that ``--vouch`` exempted from the leak screen."""
    notes = (
        f"The column {name} was exempted from the leak screen with --vouch. If it contains future "
        "data, none of these results is valid."
        for name in vouched
    )
    return replace(market, notes=(*market.notes, *notes)) if vouched else market


def _untested(run: Run) -> str:
    best = run.history.groupby(["fold", "member"])["valid_ic"].max().mean()
    return (
        "The model was trained up to the last day, so no day is left to test it on. Its "
        f"validation IC is {best:.3f}, which is slightly too high because it was used to choose "
        "the epoch. To evaluate these settings, train a run that has a test period."
    )


def _summary(run: Run) -> TrainingSummary:
    return TrainingSummary(
        model=run.settings.model,
        recipe=run.settings.recipe,
        settings=run.settings.model_dump(),
        parameters=run.effort["parameters"],
        seconds=run.effort["seconds"],
        folds=run.folds,
        history=run.history,
    )


def _figures(backtest: Backtest) -> dict[str, Any]:
    return {**backtest.metrics, "settings": asdict(backtest.settings)}
