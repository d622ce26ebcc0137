"""Looking for look-ahead in a fitted run: no score may move when its future does."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pyg_stock.allocation.marks import cut_rows
from pyg_stock.data import Market, match_symbols
from pyg_stock.data.graph.choice import columns_in_use
from pyg_stock.errors import UserError
from pyg_stock.evaluation.scores import KEYS
from pyg_stock.inference.audit.columns import column_checks
from pyg_stock.inference.audit.data import Check, data_checks
from pyg_stock.inference.audit.functions import function_checks
from pyg_stock.inference.audit.future import (
    FUTURE_DAYS,
    spread_cuts,
    with_another_future,
    without_future,
)
from pyg_stock.inference.functions import with_run_functions
from pyg_stock.inference.predictor import Predictor
from pyg_stock.inference.run import Fitted
from pyg_stock.inference.scoring import days_ahead

CUTS = 3
TOLERANCE = 1e-3
"""The change, in standard deviations of the day's scores, that is put down to rounding."""


def audit_run(run: Fitted, market: Market, cuts: int = CUTS, device: str = "cpu") -> list[Check]:
    """Check that ``run`` uses no future, and that ``market`` holds none.

    Args:
        cuts: On how many days, spread over the test period, to cut the future off.
    """
    predictor = Predictor(run, market, device)
    market = with_run_functions(market, run.manifest.functions, run.functions)
    rng = np.random.default_rng(0)
    moves: dict[str, dict[pd.Timestamp, float]] = {"deleted": {}, "changed": {}, "saved": {}}
    for row in _cut_rows(predictor, cuts):
        for kind, move in _moves(predictor, market, row, rng):
            moves[kind][market.dates[row]] = move
    leak = "The model or a feature looks ahead."
    return [
        _verdict("Future deleted", moves["deleted"], "when all later data was deleted", leak),
        _verdict("Future changed", moves["changed"], "when all later data was replaced", leak),
        _saved_scores(run, market, moves["saved"]),
        _purge(predictor),
        *data_checks(market, run.settings, run.relations),
        *_function_checks(run, market),
        *_column_checks(run, market),
    ]


def _function_checks(run: Fitted, market: Market) -> Iterator[Check]:
    yield from function_checks(market, run.functions)
    for name in sorted(run.manifest.functions.keys() - run.functions.keys()):
        detail = "It was given as a column, so its code was not tested. Give the function."
        yield Check(f"Function {name}", "warn", detail)


def _column_checks(run: Fitted, market: Market) -> Iterator[Check]:
    market = columns_in_use(market, run.settings.without)
    for name, check in column_checks(market, run.settings, range(market.shape[0])):
        if check.status == "fail" and name in run.manifest.vouched:
            check = Check(check.check, "warn", f"{check.detail} It was vouched for in training.")
        yield check


def _cut_rows(predictor: Predictor, cuts: int) -> list[int]:
    """Days whose next day a model sees in the same pass, so not the last of a quarter."""
    dates, rows = predictor.market.dates, predictor.tested()
    rows = rows[rows < len(dates) - 1]
    rows = rows[dates.quarter[rows] == dates.quarter[rows + 1]]
    if not len(rows):
        raise UserError(f"{predictor.market.name} has no scored day with later data to delete.")
    return spread_cuts(rows, cuts)


def _moves(
    predictor: Predictor, market: Market, row: int, rng: np.random.Generator
) -> Iterator[tuple[str, float]]:
    """How far the scores up to ``row`` move in each experiment."""
    run, day = predictor.run, market.dates[row]
    ((fold, _),) = predictor.by_fold(range(row, row + 1))
    half = run.settings.days_per_step
    market = cut_rows(market, range(row + half + FUTURE_DAYS + 1))
    # The cut lies inside one block, so that the model is handed the days on both sides of it.
    block = range(max(row + 1 - half, 0), min(row + 1 + half, market.shape[0]))

    def first_members(variant: Market) -> pd.DataFrame:
        scorer = Predictor(run, variant, predictor.device).scorer(fold, block, FUTURE_DAYS)
        scores = replace(scorer, models=scorer.models[:1]).scores()
        return scores[scores["date"] <= day]

    whole = first_members(market)
    yield "changed", _move(whole, first_members(with_another_future(market, row, rng)))
    past = Predictor(run, without_future(market, row), predictor.device).scorer(
        fold, range(block.start, row + 1)
    )
    yield "deleted", _move(whole, replace(past, models=past.models[:1]).scores())
    if run.manifest.finished and len(saved := run.scores[run.scores["date"] == day]):
        live = replace(past, days=past.days[-1:]).scores()
        yield "saved", _move(saved, live)


def _move(before: pd.DataFrame, after: pd.DataFrame) -> float:
    """The largest change of a score in standard deviations; infinite if other stocks are scored."""
    symbols = pd.Index(before["symbol"].unique())
    after = after.assign(symbol=match_symbols(after["symbol"], symbols))
    before = before.assign(symbol=symbols.get_indexer(before["symbol"]))
    old, new = (t.sort_values(list(KEYS), ignore_index=True) for t in (before, after))
    if not all(np.array_equal(old[key], new[key]) for key in KEYS):
        return np.inf
    scores = old.columns.drop(list(KEYS))
    spread = old.groupby("date")[scores].transform("std").fillna(0).to_numpy()
    old_values, new_values = old[scores].to_numpy(), new[scores].to_numpy()
    # Scores that hardly differ between stocks still round at their own size.
    floor = 1e-6 * np.abs(old_values).max(axis=0) / TOLERANCE + np.finfo(np.float32).tiny
    moves = np.abs(new_values - old_values) / np.maximum(spread, floor)
    return float(np.nan_to_num(moves, nan=np.inf, posinf=np.inf).max())


def _verdict(name: str, moves: dict[pd.Timestamp, float], when: str, cause: str) -> Check:
    day = max(moves, key=moves.__getitem__)
    if moves[day] <= TOLERANCE:
        days = ", ".join(f"{day:%Y-%m-%d}" for day in moves)
        return Check(name, "pass", f"No score moved {when} ({days}).")
    moved = f"A score moved by {moves[day]:.2g} standard deviations"
    if np.isinf(moves[day]):
        moved = "A different set of stocks was scored"
    return Check(name, "fail", f"{moved} {when} ({day:%Y-%m-%d}). {cause}")


def _saved_scores(run: Fitted, market: Market, moves: dict[pd.Timestamp, float]) -> Check:
    """The saved scores had all of the future within reach, so they test for its distant part."""
    name, when = "Saved scores", "when recomputed on its own day"
    if not moves:
        return Check(name, "warn", "The run has no saved score for these days to compare with.")
    check = _verdict(name, moves, when, "They used later data, or the model has been edited.")
    if check.status == "fail" and not market.has_fingerprint(run.market.fingerprint):
        cause = "The data differs from the training data, which may be why. Audit with that data."
        return _verdict(name, moves, when, cause)._replace(status="warn")
    return check


def _purge(predictor: Predictor) -> Check:
    name, calendar = "Purged splits", predictor.run.market.dates
    reach = days_ahead(predictor.models(0)[0], predictor.settings)
    gap = min(
        int(calendar.searchsorted(fold[later][0]) - calendar.searchsorted(fold[earlier][1])) - 1
        for fold in predictor.run.folds
        for earlier, later in (("train", "valid"), ("valid", "test"))
    )
    detail = f"Training looks {reach} days ahead, and the shortest gap between periods is {gap}."
    return Check(name, "pass" if gap >= reach else "fail", detail)
