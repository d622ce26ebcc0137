"""From runs and tables of scores to a leaderboard, on the stock-days that they share."""

import copy
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyg_stock.data import Market, forward_returns
from pyg_stock.data.functions import Functions
from pyg_stock.data.graph.compute import USER_PREFIX
from pyg_stock.data.splits import period_rows
from pyg_stock.errors import DataWarning, UserError
from pyg_stock.evaluation import (
    Leaderboard,
    ModelResult,
    ScorePanel,
    compare_results,
    evaluate_scores,
    run_backtest,
)
from pyg_stock.evaluation.caveats import leak_alarm
from pyg_stock.evaluation.overlap import common_cells, naming, out_of_sample
from pyg_stock.evaluation.scores import long_table, with_one_score
from pyg_stock.inference.manifest import Manifest, storable
from pyg_stock.inference.members import ics_without_member
from pyg_stock.inference.run import Fitted, read_run
from pyg_stock.inference.settings import Settings
from pyg_stock.models.registry import MODELS
from pyg_stock.training.pool import describe
from pyg_stock.training.trading import trading_rule
from pyg_stock.workflows.inputs import is_run, open_scores

ENOUGH_SEEDS = 3
"""With fewer, a run's members are scored again to measure the variation across seeds."""


@dataclass(frozen=True, eq=False)
class Entrant:
    """One seed of a candidate: a run, a table of scores, or why it could not be fitted.

    Attributes:
        runnable: Whether the run's models may be built. A saved run never imports code by itself.
        score: The one column to use, if any.
    """

    name: str
    seed: int
    source: Fitted | pd.DataFrame | Exception
    runnable: bool = True
    score: str | None = None

    @classmethod
    def open(
        cls,
        name: str,
        place: int,
        given: Any,
        read_table: Callable[[Path], pd.DataFrame],
        functions: Functions,
    ) -> "Entrant":
        if isinstance(given, Fitted):
            return cls(name, given.settings.seed, given)
        if isinstance(given, Path) and is_run(given):
            run = read_run(given, Manifest.read(given))
            run = run.using({k: v for k, v in functions.items() if k in run.manifest.functions})
            return cls(name, run.settings.seed, run, run.settings.model in MODELS)
        return cls(
            name, place, read_table(given) if isinstance(given, Path) else open_scores(given)[0]
        )

    @property
    def run(self) -> Fitted | None:
        return self.source if isinstance(self.source, Fitted) else None

    def scores(self) -> pd.DataFrame:
        # A copy keeps the table, so that only one run's is in memory at a time.
        return with_one_score(copy.copy(self.run).scores if self.run else self.source, self.score)


def refuse_repeats(entrants: Sequence[Entrant]) -> None:
    """One run that counted as two seeds would understate the variation across seeds."""
    runs = Counter((each.name, each.seed, each.run.checksum) for each in entrants if each.run)
    for (name, seed, _), count in runs.items():
        if count > 1:
            raise UserError(f"{name} has the same run of seed {seed} twice. Give each seed once.")


def shared_cells(
    entrants: Sequence[Entrant], market: Market, shared: Settings, planned: np.ndarray | None = None
) -> tuple[np.ndarray, list[str]]:
    """The test stock-days that all have scored out of sample, and notes on what was left out.

    Args:
        planned: Those that the models which have yet to be fitted will score.
    """
    within = market.universe(shared.universe).copy()
    notes: list[str] = []
    if shared.test and ":" in shared.test:
        within[~np.isin(range(market.shape[0]), period_rows(market.dates, shared.test))] = False

    def each_mask() -> Iterator[tuple[str, np.ndarray]]:
        for entrant in (each for each in entrants if not isinstance(each.source, Exception)):
            with (
                naming(entrant.name),
                warnings.catch_warnings(action="ignore", category=DataWarning),
            ):
                panel = ScorePanel.from_table(entrant.scores(), market)
                panel.column(None, 1)
                cells = out_of_sample(panel, market)
            said = [note for note in panel.notes if "in-sample" not in note]
            if panel.in_sample:
                said.append(
                    f"Left out {len(panel.in_sample_rows):,} of its days, which are in-sample."
                )
            notes.extend(f"{entrant.name}: {note}" for note in said)
            yield entrant.name, cells
        if planned is not None:
            yield "the test period", planned

    cells, left_out = common_cells(each_mask(), market, within)
    return cells, [*dict.fromkeys(notes), *left_out]


def judge(
    entrants: Sequence[Entrant],
    market: Market,
    shared: Settings,
    judge_at: int | None,
    market_of: Callable[[Fitted], Market],
) -> Leaderboard:
    """Headline metrics and a backtest without diagnostics for each, and then the verdicts.

    Args:
        market_of: Gives the market with the columns that a run's models take.
    """
    cells, notes = shared_cells(entrants, market, shared)
    seeds = Counter(each.name for each in entrants if not isinstance(each.source, Exception))

    @cache
    def returns() -> dict[int, np.ndarray]:
        found = forward_returns(market, shared.horizons, shared.lag, shared.price)
        return dict(zip(shared.horizons, found, strict=True))

    results = []
    for entrant in entrants:
        result, run = _result(entrant, market, shared, cells), entrant.run
        few = seeds[entrant.name] < ENOUGH_SEEDS
        if run and run.settings.members > 1 and few and entrant.score is None:
            try:
                if not entrant.runnable:
                    raise UserError("Open it with load_run(folder, model=...), and compare that.")
                ics = ics_without_member(run, market_of(run), returns(), cells)
                result = replace(result, without_member=ics)
            except UserError as error:
                notes.append(
                    f"The members of {entrant.name} could not be scored to measure its variation "
                    f"across seeds. {error}"
                )
        results.append(result)
    board = compare_results(results, judge_at=judge_at)
    return replace(board, notes=(*dict.fromkeys(notes), *board.notes))


def _result(entrant: Entrant, market: Market, shared: Settings, cells: np.ndarray) -> ModelResult:
    name, run = entrant.name, entrant.run
    if isinstance(entrant.source, Exception):
        return ModelResult(name, entrant.seed, failure=describe(entrant.source))
    scores = entrant.scores()
    if len(scores) != np.count_nonzero(cells):
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            panel = ScorePanel.from_table(scores, market)
        dates = market.dates[panel.rows]
        scores = long_table(panel.values, cells[panel.rows], dates, market.symbols)
    label = shared.model_dump(include={"horizons", "lag", "price", "universe"})
    evaluation = evaluate_scores(scores, market, detailed=False, **label)
    if alarm := leak_alarm(evaluation.metrics):
        warnings.warn(f"{name}: {alarm}", DataWarning, stacklevel=2)
    # The reference's notes are shown with the leaderboard. Each seed's would say the same again.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        backtest = run_backtest(scores, market, trading_rule(shared, scores), diagnostics=False)
    if run is None:
        return ModelResult(name, entrant.seed, evaluation, backtest)
    best = run.history.groupby(["member", "fold"])["valid_ic"].max()
    return ModelResult(
        name,
        entrant.seed,
        evaluation,
        backtest,
        parameters=run.effort["parameters"] or None,
        seconds=run.effort["seconds"],
        still_improving=run.effort["still_improving"],
        settings=_what_made(run),
        valid_ics=tuple(best.groupby("member").mean().dropna()),
    )


def _what_made(run: Fitted) -> dict[str, Any]:
    manifest, settings = run.manifest, storable(run.settings)
    own = settings.model_dump(mode="json", exclude={"options", "seed", "device"})
    columns = (name.removeprefix(USER_PREFIX) for name in run.features)
    return {
        **own,
        **settings.options,
        "inputs": frozenset([*columns, *run.market.exposures]),
        "relations": run.relations,
        "validation days": [":".join(fold["valid"]) for fold in run.folds],
        "last day of the data": run.market.calendar[-1],
        "checksum of the data": run.market.fingerprint[:8],
        "version of the features": manifest.feature_version,
        "pyg-stock": manifest.versions["pyg-stock"],
        **({f"code of {settings.model}": manifest.source[:8]} if manifest.source else {}),
        **{f"code of {name}": checksum[:8] for name, checksum in manifest.code.items()},
    }
