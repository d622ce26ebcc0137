"""Many models' results in one table, with the trivial predictors and day-paired tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyg_stock.errors import UserError, plural
from pyg_stock.evaluation.backtest import Backtest
from pyg_stock.evaluation.evaluate import Evaluation
from pyg_stock.evaluation.uncertainty import holm, paired_test

REVERSAL, ALWAYS_UP, EQUAL_WEIGHT = "reversal", "always up", "equal weight"
RANKING = ("ic", "icir", "rank_ic")
TREND = ("accuracy", "precision", "recall", "f1", "mcc", "auc", "up_share")
EXCESS = ("ar", "ir", "romad")


@dataclass(frozen=True)
class ModelResult:
    """One fit of one model: its evaluation, or else why it failed.

    Attributes:
        seconds: The time that training took.
        still_improving: Whether the budget stopped the fit while its validation score still rose.
    """

    model: str
    seed: int = 0
    evaluation: Evaluation | None = None
    backtest: Backtest | None = None
    parameters: int | None = None
    seconds: float | None = None
    still_improving: bool = False
    failure: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard:
    """What :func:`compare_results` found.

    Attributes:
        table: By model, best IC at the shortest horizon first, then the trivial predictors, then
            the failures (``kind`` says which). Figures are means over ``seeds``, and ``*_std`` is
            their spread. For each horizon, ``ic_<h>``, ``icir_<h>``, ``rank_ic_<h>``, the lead in
            IC over the reference, ``edge_<h>``, its ``edge_error_<h>`` and Holm's ``p_value_<h>``.
            ``ar``, ``ir`` and ``romad`` are of the excess return after costs.
        returns: Each model's daily return after costs, averaged over seeds.
        benchmark: The benchmark's daily return; empty without backtests.
        reference: The first result of the model that the others are tested against; None if
            every fit failed.
        horizons: Those of the reference, ascending.
    """

    table: pd.DataFrame
    returns: pd.DataFrame
    benchmark: pd.Series
    reference: ModelResult | None
    horizons: tuple[int, ...]


def compare_results(results: Sequence[ModelResult], reference: str | None = None) -> Leaderboard:
    """Gather fits on the same data and splits into a leaderboard.

    Args:
        reference: The model to test the others against. By default, or if it failed, the first
            that did not. It is never the winner by default, which would be chosen on test data.
    """
    fits: dict[str, list[ModelResult]] = {}
    for result in results:
        fits.setdefault(result.model, []).append(result)
    if not fits:
        raise UserError("There are no results to compare. Name at least one model.")
    if reference is not None and reference not in fits:
        raise UserError(
            f"No result for the reference {reference!r}. Choose from: {', '.join(fits)}."
        )

    rows = pd.DataFrame(_model_row(seeds) for seeds in fits.values())
    done = [result for result in results if result.evaluation]
    first = next((result for result in done if result.model == reference), next(iter(done), None))
    if first is None or first.evaluation is None:
        return Leaderboard(rows.set_index("model"), pd.DataFrame(), pd.Series(), None, ())

    horizons = tuple(first.evaluation.daily)
    trivial = _trivial_rows(first.evaluation, done)
    table = pd.concat([rows, pd.DataFrame(trivial)], ignore_index=True)
    for horizon in horizons:
        daily = [_mean_ic(seeds, horizon) for seeds in fits.values()]
        baseline = daily[list(fits).index(first.model)]
        daily.append(first.evaluation.daily[horizon]["reversal_ic"])
        tests = pd.DataFrame(
            paired_test(d.reindex(baseline.index), baseline, horizon) for d in daily
        )
        tests = tests.drop(index=list(fits).index(first.model))
        table[f"edge_{horizon}"], table[f"edge_error_{horizon}"] = tests["mean"], tests["error"]
        table[f"p_value_{horizon}"] = pd.Series(holm(tests["p_value"]), tests.index)

    group = table["kind"].map({"model": 0, "trivial": 1, "failed": 2})
    table = table.iloc[np.lexsort((-table[f"ic_{horizons[0]}"], group))]
    traded = [(fit.model, fit.backtest.daily.set_index("date")) for fit in done if fit.backtest]
    returns = {
        model: pd.concat([days["return"] for name, days in traded if name == model], axis=1)
        for model in dict(traded)
    }
    return Leaderboard(
        table[[*table.columns.drop("note"), "note"]].set_index("model"),
        pd.DataFrame({model: seeds.mean(axis=1) for model, seeds in returns.items()}),
        traded[0][1]["benchmark"] if traded else pd.Series(),
        first,
        horizons,
    )


def _model_row(seeds: list[ModelResult]) -> dict[str, Any]:
    done = [fit for fit in seeds if fit.evaluation]
    figures = pd.DataFrame([_figures(fit) for fit in done], dtype=float)
    row = {"model": seeds[0].model, "kind": "model" if done else "failed", "seeds": len(done)}
    for name, values in figures.items():
        row[name] = values.mean()
        if name not in ("parameters", "seconds"):
            row[f"{name}_std"] = values.std()
    failed = [fit for fit in seeds if not fit.evaluation]
    share = f"{len(failed)} of {plural(len(seeds), 'seed')}"
    note = f"{share} failed: {failed[0].failure}" if failed else ""
    improving = any(fit.still_improving for fit in done)
    return row | {"still_improving": improving, "note": note}


def _figures(fit: ModelResult) -> dict[str, Any]:
    metrics: Mapping[str, Any] = fit.evaluation.metrics if fit.evaluation else {}
    figures = _ranking(metrics["horizons"])
    figures |= {name: metrics["trend"][name] for name in TREND if "trend" in metrics}
    figures["cirr"] = metrics["cirr"]["model"]
    if fit.backtest:
        trading = fit.backtest.metrics
        figures |= {name: trading["excess"]["after_costs"][name] for name in EXCESS}
        figures["sharpe"] = trading["portfolio"]["after_costs"]["sharpe"]
    return figures | {"parameters": fit.parameters, "seconds": fit.seconds}


def _ranking(horizons: Mapping[int, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{name}_{h}": figures[name] for h, figures in horizons.items() for name in RANKING}


def _trivial_rows(evaluation: Evaluation, done: list[ModelResult]) -> list[dict[str, Any]]:
    """Reversal comes first."""
    metrics = evaluation.metrics
    reversal = _ranking({h: figures["reversal"] for h, figures in metrics["horizons"].items()})
    rows: dict[str, Mapping[str, Any]] = {
        REVERSAL: reversal | {"cirr": metrics["cirr"]["reversal"]},
        EQUAL_WEIGHT: {"cirr": metrics["cirr"]["equal_weight"]},
    }
    if backtest := next((fit.backtest for fit in done if fit.backtest), None):
        sharpe = backtest.metrics["equal_weight"]["sharpe"]
        rows[EQUAL_WEIGHT] = {**rows[EQUAL_WEIGHT], "sharpe": sharpe}
    trends = (fit.evaluation.metrics.get("trend") for fit in done if fit.evaluation)
    if trend := next(filter(None, trends), None):
        rows[ALWAYS_UP] = trend["always_up"]
    common = {"kind": "trivial", "still_improving": False, "note": ""}
    return [{"model": name, **figures, **common} for name, figures in rows.items()]


def _mean_ic(seeds: list[ModelResult], horizon: int) -> pd.Series:
    daily = (fit.evaluation.daily.get(horizon) for fit in seeds if fit.evaluation)
    return pd.DataFrame([frame["ic"] for frame in daily if frame is not None], dtype=float).mean()
