"""``pyg-stock risk``: which stocks move together, and how much?"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from pyg_stock.allocation.factors.window import WINDOW
from pyg_stock.data import Market
from pyg_stock.evaluation.risk import HOLD
from pyg_stock.evaluation.risk_assessment import RiskAssessment, assess_risk
from pyg_stock.files import write_json
from pyg_stock.inference.header import METRICS, REPORT
from pyg_stock.inference.risk import RiskModel, RiskSettings
from pyg_stock.inference.risk.model import FILES
from pyg_stock.outputs import optional_folder
from pyg_stock.report.risk import write_risk_report
from pyg_stock.workflows.inputs import Data, importing, input_files, open_market, reusable_options
from pyg_stock.workflows.risk_fitting import Progress, fit_risk


def risk(
    data: Data,
    out: str | Path | None = None,
    *,
    train: str | None = None,
    factors: int = 16,
    kind: str = "hypergraph",
    progress: Progress = None,
    **settings: Any,
) -> RiskModel:
    """Fit a risk model, and evaluate it on the days after ``train``.

    Args:
        out: A folder for the model, ``metrics.json`` and ``report.html``.
        train: The training period, ``START:END``; by default the first 75% of the days. ``":"``
            means all of them.
        factors: The number of hidden factors.
        kind: ``"hypergraph"``, or ``"styles"`` for the classical model without hidden factors.
        progress: A function, such as ``print``, that is called with a line about each epoch.
        settings: Any other field of :class:`~pyg_stock.inference.risk.RiskSettings`.
    """
    settings |= {"train": train, "factors": factors, "kind": kind}
    needs_torch = RiskSettings.resolve(**settings).kind == "hypergraph"
    names = (*FILES, METRICS, REPORT)
    with optional_folder(out, "risk", names, inputs=input_files(data)) as folder:
        with importing(*["pyg_stock.training.risk"] * needs_torch):
            market = open_market(data)
        # On matrices this small, the threads of BLAS only wait for each other.
        with threadpool_limits(1, "blas"):
            model = fit_risk(market, progress, **settings)
            assessment = _assess(model, market)
        manifest = model.manifest.model_copy(update={"reading": reusable_options(data)})
        model = replace(model, manifest=manifest, assessment=assessment)
        if folder:
            model.write(folder.stage)
            write_json(folder.stage / METRICS, assessment.metrics)
            fitted = "Trained from {} to {}.".format(*manifest.trained) if model.weights else ""
            write_risk_report(folder.stage / REPORT, assessment, market, fitted)
            folder.publish()
    return model


def _assess(model: RiskModel, market: Market) -> RiskAssessment:
    """On the days after the training; with too few of those, on the last year."""
    days = range(market.shape[0])
    later = days[market.dates.searchsorted(pd.Timestamp(model.manifest.trained[1]), "right") :]
    if len(later) >= HOLD:
        return assess_risk(model.forecast(market), later)
    return assess_risk(model.forecast(market), days[-WINDOW:], model.weights is not None)
