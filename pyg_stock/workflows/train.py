"""``pyg-stock train``: from prices to a saved run with its report."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import pandas as pd
from torch import nn

from pyg_stock.data import Market
from pyg_stock.evaluation import evaluate_scores
from pyg_stock.evaluation.backtest import Backtest, run_backtest
from pyg_stock.files import write_json
from pyg_stock.inference.run import METRICS, REPORT
from pyg_stock.report import write_report
from pyg_stock.report.verdict import Audit
from pyg_stock.training import Run, resolve_settings
from pyg_stock.training.explain import explanation_summary
from pyg_stock.training.fitting import queued_fits
from pyg_stock.training.folder import RunFolder, locked, memory_mapped
from pyg_stock.training.trading import trading_rule
from pyg_stock.workflows.inputs import Data, as_path, open_market, reusable_options


def train(
    data: Data,
    out: str | Path,
    *,
    model: str | type[nn.Module] = "factorgcl",
    resume: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Fit every fold and member, score the test days, and write the run into ``out``.

    Args:
        data: Anything that :func:`~pyg_stock.data.read_market` reads.
        model: A built-in model's name, ``package.module:Class``, or a class.
        resume: Go on from the last epoch that each fit saved in ``out``.
        overwrite: Replace the run in ``out``. Files that are not a run's are kept.
        workers: Fits at a time. By default one a core or GPU, and one in all for a tiny run.
        cluster: The address of a Ray cluster to fit on.
        settings: Fields of :class:`~pyg_stock.training.Settings`, and options of the model.
    """
    resolved = resolve_settings(model, **settings)
    folder = RunFolder(as_path(out), resume, overwrite, reusable_options(data))
    folder.check(resolved)
    market = open_market(data)
    with locked(folder.path):
        folder.check(resolved)  # Another run may have ended while the data was read.
        with queued_fits(
            market,
            [resolved],
            folders=[folder],
            scratch=folder.path,
            workers=workers,
            cluster=cluster,
            progress=progress,
        ) as run_fits:
            market = market if market is data else memory_mapped(market, folder.path)
            run = cast(Run, run_fits()[0])
        if not all((run.folder / name).exists() for name in (METRICS, REPORT)):
            report_run(run, market)
    return run


def report_run(
    run: Run,
    market: Market,
    *,
    explanation: Mapping[str, pd.DataFrame] | None = None,
    audit: Audit | None = None,
) -> None:
    """Evaluate and backtest a run's scores, and write its ``metrics.json`` and ``report.html``.

    Args:
        explanation: Tables by title, in place of the model's own summary.
        audit: Checks to show in the report.
    """
    settings, scores = run.settings, run.scores
    evaluation = evaluate_scores(
        scores, market, lag=settings.lag, price=settings.price, universe=settings.universe
    )
    backtests = [run_backtest(scores, market, trading_rule(settings, scores))]
    metrics = evaluation.metrics | run.effort | {"backtest": _figures(backtests[0])}
    if settings.lag == 0:
        backtests.append(run_backtest(scores, market, replace(backtests[0].settings, lag=1)))
        metrics["lag_1"] = metrics["lag_1"] | {"backtest": _figures(backtests[1])}
    write_json(run.folder / METRICS, metrics)
    about = {"model": settings.model, "recipe": settings.recipe, "settings": settings.model_dump()}
    write_report(
        run.folder / REPORT,
        market=market,
        evaluation=evaluation,
        backtests=backtests,
        training=about | run.effort | {"folds": run.folds, "history": run.history},
        explanation=explanation_summary(run, market) if explanation is None else explanation,
        audit=audit,
    )


def _figures(backtest: Backtest) -> dict[str, Any]:
    return backtest.metrics | {"settings": asdict(backtest.settings)}
