"""Adding an evening's predictions to a live record, and evaluating the record."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pandas as pd

from pyg_stock.data import Market, market_caveats
from pyg_stock.data.labels import fits_a_trade
from pyg_stock.errors import UserError, plural
from pyg_stock.evaluation import Evaluation, evaluate_scores
from pyg_stock.evaluation.live import verdict
from pyg_stock.evaluation.live.record import LiveRecord, Research, RunNote, made_in_time, scores_of
from pyg_stock.evaluation.live.verdict import LiveFigures, LiveMetrics
from pyg_stock.files import checksum
from pyg_stock.inference.header import MANIFEST, METRICS, return_settings
from pyg_stock.workflows.inputs import Data, MarketSource, combined_options, open_market

if TYPE_CHECKING:
    from pyg_stock.inference.run import Fitted, Run

TESTED_DAYS = 40
"""A shorter test period is too noisy to set the expected range."""


def add_to_record(record: LiveRecord, table: pd.DataFrame, run: "Fitted", market: Market) -> None:
    """Add the rows, each stamped with the run, the data and the time."""
    from pyg_stock.inference.run import Run

    if not isinstance(run, Run):
        raise UserError("Only a saved run can add to a live record. Create one with train.")
    stamp = f"{run.folder.resolve().name}@{checksum(run.folder / MANIFEST)[:12]}"
    data = f"{market.name}@{market.fingerprint()[:12]}"
    record.add(table, stamp, _note(run), data, now())


def now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").floor("s")


def evaluate_record(folder: str | Path, data: Data) -> tuple[Evaluation, LiveFigures, Market]:
    """Evaluate the rows that were made in time or, if there are none, all as a replay."""
    rows, runs = LiveRecord.at(folder).read()
    latest = runs[rows["run"].iloc[-1]]
    market = _market(data, latest)
    in_time = made_in_time(rows, market.dates)
    late_days, replay = rows.loc[~in_time, "date"].nunique(), not in_time.any()
    rows = rows if replay else rows[in_time]
    # The first run always sets the expected range: an update's test days include the live ones.
    first = rows["run"].iloc[0]
    evaluation = _evaluate(rows, market, latest)
    standings = verdict.standings(evaluation.daily_ic.reindex(columns=latest.horizons), runs[first])
    status, sentence = verdict.verdict(standings)
    if replay:
        sentence = f"This is a replay, because every day was scored after the fact. {sentence}"
    from pyg_stock.inference.drift import feature_drift

    drift = feature_drift(market, latest, pd.DatetimeIndex(rows["date"].unique()))
    live = LiveFigures(
        status=status,
        verdict=sentence,
        replay=replay,
        days=rows["date"].nunique(),
        late_days=late_days,
        overridden_days=rows.loc[rows["accepted"] != "", "date"].nunique(),
        runs=rows["run"].unique().tolist(),
        expected_by=first,
        basis="test" if runs[first].tested else "validation",
        standings=standings,
        drift=drift,
        drift_verdict=verdict.drift_verdict(drift),
    )
    cast(LiveMetrics, evaluation.metrics)["live"] = live
    evaluation.metrics["caveats"][:0] = _caveats(live)
    return evaluation, live, market


def _note(run: "Run") -> RunNote:
    settings, fold = run.settings, run.folds[-1]
    horizons = run.metrics.get("horizons", {}) if (run.folder / METRICS).exists() else {}
    tested = {
        horizon: Research(ic=found["ic"], error=found["ic_error"], days=found["days"])
        for horizon, found in horizons.items()
        if found["days"] >= TESTED_DAYS and found["ic_error"] is not None
    }
    history, calendar = run.history, run.market.dates
    best = history[history["fold"] == history["fold"].max()].groupby("member")["valid_ic"].max()
    days = len(calendar[calendar.slice_indexer(*fold["valid"])])
    return RunNote(
        label=return_settings(settings),
        horizons=tuple(sorted(settings.horizons)),
        tested=tested,
        validated=None if best.isna().all() else Research(ic=best.mean(), error=None, days=days),
        learnt=(fold["train"][0], max(fold["train"][1], fold["valid"][1])),
        feature_set=settings.features,
        features=run.features,
        feature_version=run.manifest.feature_version,
        reading={**run.manifest.reading, "feature": run.manifest.own_columns},
    )


def _market(data: Data, note: RunNote) -> Market:
    """``data``, read as the run's was."""
    if isinstance(data, Market):
        return data
    source, given = (data.path, data.options) if isinstance(data, MarketSource) else (data, {})
    try:
        return open_market(MarketSource(cast(Path, source), combined_options(note.reading, given)))
    except UserError:
        return open_market(data)


def _evaluate(rows: pd.DataFrame, market: Market, note: RunNote) -> Evaluation:
    """The usual evaluation, or an empty one while no row's return is known."""
    first = market.rows(rows["date"].iloc[0]).start
    if fits_a_trade(market.shape[0] - first, note.label["lag"], note.horizons):
        return evaluate_scores(scores_of(rows), market, **note.label)
    days = rows["date"].nunique()
    metrics = {
        "start": f"{rows['date'].iloc[0]:%Y-%m-%d}",
        "end": f"{rows['date'].iloc[-1]:%Y-%m-%d}",
        "days": days,
        "stocks": len(rows) / days,
        **note.label,
        "simulated": market.simulated,
        "in_sample": False,
        "notes": [],
        "caveats": market_caveats(market),
        "horizons": {},
        "cirr": dict.fromkeys(("top", "model", "reversal", "equal_weight"), math.nan),
    }
    return Evaluation(cast(LiveMetrics, metrics), {})


def _caveats(live: LiveFigures) -> list[str]:
    found = []
    if live["late_days"]:
        fate = "count only as a backtest" if live["replay"] else "are left out"
        late = plural(live["late_days"], "day")
        found.append(f"The scores of {late} were made after the next trading day, so they {fate}.")
    if live["overridden_days"]:
        found.append(
            f"A failed data check was accepted on {plural(live['overridden_days'], 'day')}."
        )
    if live["basis"] == "validation":
        found.append(
            "The run's test period is missing or too short, so the expected range comes from its "
            "validation IC. That figure was used to choose the model, so it is probably too high."
        )
    return found
