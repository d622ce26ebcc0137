"""Checking a risk model for look-ahead: changing later data must not change a forecast."""

import numpy as np
import pandas as pd

from pyg_stock.allocation.marks import cut_rows
from pyg_stock.allocation.risk_day import RiskDay
from pyg_stock.data import Market
from pyg_stock.errors import UserError
from pyg_stock.inference.audit.data import Check, data_checks
from pyg_stock.inference.audit.future import (
    FUTURE_DAYS,
    spread_cuts,
    with_another_future,
    without_future,
)
from pyg_stock.inference.risk import RiskModel
from pyg_stock.inference.settings import Settings

TOLERANCE = 1e-5
"""The change, as a share of a table's largest value, that counts as rounding error."""


def audit_risk(risk: RiskModel, market: Market, cuts: int) -> list[Check]:
    """Check that ``risk`` uses no future, and that ``market`` holds none.

    Args:
        cuts: On how many days, spread over those after the training, to cut the future off.
    """
    rows = np.flatnonzero(market.mask[:-1].any(axis=1))
    if not len(rows):
        raise UserError(f"{market.name} needs at least two days for an audit.")
    later = rows[market.dates[rows] >= pd.Timestamp(risk.manifest.trained[1])]
    cut_days = spread_cuts(later if len(later) else rows, cuts)

    rng, forecast = np.random.default_rng(0), risk.forecast(market)
    moved: dict[str, dict[str, list[str]]] = {"deleted": {}, "changed": {}}
    for row in cut_days:
        near = cut_rows(market, range(row + FUTURE_DAYS + 1))
        # The forecast has been shown later days first, so what it keeps is tested too.
        forecast.at(min(row + 3, market.shape[0] - 1))
        whole, day = forecast.at(row), f"{market.dates[row]:%Y-%m-%d}"
        others = without_future(market, row), with_another_future(near, row, rng)
        for kind, other in zip(moved, others, strict=True):
            moved[kind][day] = _differences(whole, risk.forecast(other).at(row))
    return [
        _verdict("Future deleted", moved["deleted"], "when all later data was deleted"),
        _verdict("Future changed", moved["changed"], "when all later data was replaced"),
        _training(risk, market),
        *data_checks(market, Settings()),
    ]


def _differences(before: RiskDay, after: RiskDay) -> list[str]:
    """The names of the parts that differ."""
    if not (before.symbols.equals(after.symbols) and before.factors.equals(after.factors)):
        return ["stocks or factors"]
    parts = {"exposures": "loadings", "factor covariance": "covariance"}
    parts["specific variances"] = "specific"
    pairs = {name: (getattr(before, key), getattr(after, key)) for name, key in parts.items()}
    return [
        name
        for name, (old, new) in pairs.items()
        if not np.abs(new - old).max() <= TOLERANCE * np.abs(old).max()
    ]


def _verdict(name: str, moved: dict[str, list[str]], when: str) -> Check:
    for day, parts in moved.items():
        if parts:
            detail = f"The {', '.join(parts)} of {day} changed {when}. The model looks ahead."
            return Check(name, "fail", detail)
    return Check(name, "pass", f"No risk forecast changed {when} ({', '.join(moved)}).")


def _training(risk: RiskModel, market: Market) -> Check:
    name, until = "Training period", risk.trained_until
    if until is None:
        return Check(name, "pass", "The model has no trained weights.")
    detail = f"The network was trained up to {until:%Y-%m-%d}, so earlier forecasts are in-sample"
    if market.dates[-1] <= until:
        return Check(name, "warn", f"{detail}, and {market.name} has no later day.")
    return Check(name, "pass", f"{detail}, and later ones are not.")
