"""Many models' results in one table, with the trivial predictors and the verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pyg_stock.errors import UserError, plural
from pyg_stock.evaluation.differences import differences
from pyg_stock.evaluation.evaluate import Evaluation
from pyg_stock.evaluation.standings import ModelResult, judge_leads, validation_figures
from pyg_stock.shown import Shown

REVERSAL, ALWAYS_UP, EQUAL_WEIGHT = "reversal", "always up", "equal weight"
TRIVIAL = REVERSAL, ALWAYS_UP, EQUAL_WEIGHT
RANKING = ("ic", "icir", "rank_ic")
TREND = ("accuracy", "precision", "recall", "f1", "mcc", "auc", "up_share")
EXCESS = ("ar", "ir", "romad")


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard(Shown):
    """What :func:`compare_results` found.

    Attributes:
        table: By model, best IC at the shortest horizon first, then the trivial predictors, then
            the failures (``kind`` says which). Figures are means over ``seeds``, and ``*_std`` is
            their spread. First come ``valid_ic``, its lead over the reference, ``valid_edge``,
            and the seeds' ``valid_edge_error``. For each horizon there are ``ic_<h>``,
            ``icir_<h>``, ``rank_ic_<h>``, the lead in IC over the reference, ``edge_<h>``, its
            ``edge_error_<h>`` and Holm's ``p_value_<h>``. Those allow for the luck of the days
            and of the seeds, and ``p_days_<h>`` for the days alone. ``ar``, ``ir`` and ``romad``
            are of the excess return after costs.
        returns: Each model's daily return after costs, averaged over seeds.
        benchmark: The benchmark's daily return; empty without backtests.
        reference: The first result of the model that the others are tested against; None if
            every fit failed.
        horizons: Those of the reference, ascending.
        verdicts: For each other model and reversal, at one ``horizon``: the ``verdict`` (``ahead``,
            ``behind``, ``unsettled`` or ``cannot tell``), ``edge``, ``edge_error``, ``p_value``,
            ``p_days``, the ``seeds_needed`` on each side to settle it (infinite if no number
            would), and whether the ``seed_luck`` was ``measured``, ``borrowed`` from the other
            side, or ``assumed``.
        differences: ``model, setting, value, reference``: where a model's settings differ.
        daily_ic: At the verdicts' horizon, by date, averaged over each model's seeds.
        notes: What was left out or is in doubt, in sentences.
    """

    table: pd.DataFrame
    returns: pd.DataFrame
    benchmark: pd.Series
    reference: ModelResult | None
    horizons: tuple[int, ...]
    verdicts: pd.DataFrame = field(default_factory=pd.DataFrame)
    differences: pd.DataFrame = field(default_factory=pd.DataFrame)
    daily_ic: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Leaderboard({', '.join(self.table.index[self.table['kind'] != 'trivial'])})"

    @property
    def horizon(self) -> int:
        """The one that the verdicts are about."""
        return int(self.verdicts["horizon"].iloc[0])


def compare_results(
    results: Sequence[ModelResult], reference: str | None = None, judge_at: int | None = None
) -> Leaderboard:
    """Gather fits on the same data and splits into a leaderboard.

    Results of the same ``model`` are its seeds.

    Args:
        reference: The model to test the others against. By default, or if it failed, the first
            that did not. It is never the winner by default, which would be chosen on test data.
        judge_at: The horizon of the verdicts; by default the shortest.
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

    # The rows go by number until the end: a model may have a trivial predictor's name.
    seeds = [[fit for fit in each if fit.evaluation] for each in fits.values()]
    place, horizons = list(fits).index(first.model), tuple(first.evaluation.daily)
    judged = verdict_horizon(judge_at, horizons)
    valid, notes = validation_figures(seeds, place)
    rows = pd.concat([rows.iloc[:, :3], valid, rows.iloc[:, 3:]], axis=1)
    trivial = pd.DataFrame(_trivial_rows(first.evaluation, done))
    table = pd.concat([rows, trivial], ignore_index=True)
    tests = {horizon: judge_leads(seeds, place, horizon) for horizon in horizons}
    for horizon, (found, _) in tests.items():
        for name in ("edge", "edge_error", "p_value", "p_days"):
            table[f"{name}_{horizon}"] = found[name]
    verdicts, daily = tests[judged]
    names = table["model"]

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
        verdicts.rename(index=names).rename_axis("model"),
        differences({each[0].model: each[0].settings for each in seeds if each}, first.model),
        daily.rename(columns=names),
        (*notes, *_doubts(seeds, first)),
    )


def verdict_horizon(judge_at: int | None, horizons: Sequence[int]) -> int:
    if judge_at is not None and judge_at not in horizons:
        known = ", ".join(map(str, horizons))
        raise UserError(f"Cannot judge at {plural(judge_at, 'day')}. The horizons are {known}.")
    return judge_at or horizons[0]


def _doubts(contestants: list[list[ModelResult]], reference: ModelResult) -> Iterator[str]:
    for first, *others in filter(None, contestants):
        if first is not reference and first.settings and first.settings == reference.settings:
            yield (
                f"{first.model} has the settings of {reference.model}, so any gap between them is "
                "luck. To count runs as the seeds of one contestant, give them one name."
            )
        unlike = (
            key
            for other in others
            for key, value in other.settings.items()
            if first.settings.get(key, value) != value
        )
        if keys := ", ".join(dict.fromkeys(unlike)):
            yield f"The seeds of {first.model} differ in more than their seed: in {keys}."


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
        trading: Mapping[str, Any] = fit.backtest.metrics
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
