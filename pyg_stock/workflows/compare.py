"""``pyg-stock compare``: models, variants, runs and tables on the same footing, in one table."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyg_stock.data import Market, read_scores
from pyg_stock.errors import UserError
from pyg_stock.evaluation import Leaderboard
from pyg_stock.evaluation.compare import verdict_horizon
from pyg_stock.evaluation.scores import named_horizons
from pyg_stock.inference.run import Fitted
from pyg_stock.inference.settings import Settings
from pyg_stock.report import write_leaderboard
from pyg_stock.training.comparison import comparison_output, kept_runs, stage_marker
from pyg_stock.training.fitting import queued_fits
from pyg_stock.training.folder import RunFolder, RunsOutput
from pyg_stock.training.lineup import Lineup, model_names, plan_lineup
from pyg_stock.training.memory import memory_mapped
from pyg_stock.training.plan import plan_folds
from pyg_stock.training.variants import Variants, read_variants
from pyg_stock.workflows.entrants import Entrant, judge, refuse_repeats, shared_cells
from pyg_stock.workflows.inputs import Data, input_files, open_market
from pyg_stock.workflows.named_scores import Listed, files_of, name_each
from pyg_stock.workflows.run_report import can_be_judged, with_vouched
from pyg_stock.workflows.training_data import Names, read_and_screen


def compare(
    data: Data,
    out: str | Path | None = None,
    models: Listed = (),
    *,
    variants: Variants = (),
    seeds: int = 3,
    judge_at: int | None = None,
    feature: Names = (),
    vouch: Names = (),
    resume: bool = True,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = True,
    read_table: Callable[[Path], pd.DataFrame] = read_scores,
    **settings: Any,
) -> Leaderboard:
    """Test each contestant against the first, and write ``leaderboard.md``, ``.csv`` and ``.html``.

    Models and variants are fitted with each seed. One that fails gets a row that says why, and the
    others go on. All are judged on the stock-days that they share.

    Args:
        out: A folder for the fits and the leaderboard. Without one, nothing is kept.
        models: The contestants, as a list, a dict by name, or text with commas. A model is a name,
            ``package.module:Class`` or a class; ``"all"`` stands for every built-in one. Runs and
            tables of scores, or their paths, are not fitted. Those in one inner list, or under one
            pattern with ``*``, are the seeds of one contestant.
        variants: Changes to the first contestant, each as ``{"feature": "pb"}`` or ``"lr=0.001"``,
            in a list or a dict by name. By default that contestant is ``factorgcl``, and each seed
            is one fit, not an ensemble.
        seeds: How many seeds, counting up from the setting ``seed``.
        judge_at: The horizon of the verdicts; by default the shortest.
        feature, vouch: As for ``train``.
        resume: Keep the fits that ``out`` holds of the same comparison, and make only the others.
        overwrite: Replace the comparison in ``out``, with all of its fits.
        read_table: Reads each file that is not a run.
        settings: As for ``train``. ``minutes`` is the summed fitting time of each model and seed.
            The dates, universe and labels are by default those of the first run.
    """
    tried = read_variants(variants)
    named = name_each(models, model_names) or ({"factorgcl": []} if tried else {})
    with ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out
        inputs = [*input_files(data), *files_of(named)]
        output = stack.enter_context(comparison_output(out, resume, overwrite, inputs))
        kept = kept_runs(output)
        saved = [
            Entrant.open(name, place, each, read_table)
            for name, given in named.items()
            for place, each in enumerate(given)
        ]
        refuse_repeats(saved)
        runs = {each.name: each.run for each in reversed(saved) if each.run}
        if saved and not runs and not tried and all(named.values()):
            horizons = named_horizons(saved[0].scores().columns)
            settings = {"horizons": list(horizons)} | settings if horizons else settings
        contestants = {name: runs.get(name, bool(given)) for name, given in named.items()}
        lineup = plan_lineup(contestants, tried, seeds, settings)
        verdict_horizon(judge_at, lineup.exam.horizons)

        first_run = next((each.run for each in saved if each.run), None)
        fitted: list[Entrant] = []
        if lineup.entries:
            fitting = {"workers": workers, "cluster": cluster, "progress": progress}
            market, fitted = _fit(data, lineup, saved, output, kept, feature, vouch, fitting)
        else:
            market = open_market(data, first_run)
        order = [*named, *(variant.name for variant in tried)]
        entrants = sorted([*saved, *fitted], key=lambda each: order.index(each.name))
        vouched = (name for each in entrants if each.run for name in each.run.manifest.vouched)
        market = with_vouched(market, list(dict.fromkeys(vouched)))
        board = judge(entrants, market, lineup.exam, judge_at, _markets(data, market))
        write_leaderboard(board, output.stage, market=market)
        output.save()
    return board


def _fit(
    data: Data,
    lineup: Lineup,
    saved: Sequence[Entrant],
    output: RunsOutput,
    kept: Sequence[Path],
    feature: Names,
    vouch: Names,
    fitting: dict[str, Any],
) -> tuple[Market, list[Entrant]]:
    """Read and check all before the first fit. Returns the market with every variant's columns."""
    exam, entries = lineup.exam, lineup.entries
    folders = [RunFolder(output, entry.settings, entry.place) for entry in entries]
    feature, vouch = ([each] if isinstance(each, str) else [*each] for each in (feature, vouch))
    if lineup.base:
        feature += lineup.base.manifest.own_columns
        vouch += lineup.base.manifest.vouched
    plain = (
        path for path in kept if path.parents[1].name == "runs" and "+" not in path.parent.name
    )
    earlier = next(plain, getattr(lineup.base, "folder", None))
    market = read_and_screen(data, exam, output, earlier, [*feature, *lineup.features], vouch)
    markets = lineup.markets(market, feature)
    stage_marker(output, exam, markets[()], resumed=bool(kept))
    planned = _test_cells(market, exam)
    if saved:
        shared_cells(saved, market, exam, planned)
    with queued_fits(
        [markets[entry.feature] for entry in entries],
        [entry.settings for entry in entries],
        folders=folders,
        summed_minutes=True,
        keep_going=True,
        **fitting,
    ) as run_fits:
        del markets
        market = market if market is data else memory_mapped(market, output.scratch)
        outcomes = run_fits()
    if not saved and all(isinstance(outcome, Exception) for outcome in outcomes):
        raise outcomes[0]  # type: ignore[misc]
    pairs = zip(entries, outcomes, strict=True)
    return market, [Entrant(entry.name, entry.settings.seed, outcome) for entry, outcome in pairs]


def _test_cells(market: Market, exam: Settings) -> np.ndarray:
    folds = plan_folds(market, exam)
    if not can_be_judged(market, exam, folds[0].test.start):
        raise UserError("A comparison needs test days with known returns. Start --test earlier.")
    cells = np.zeros(market.shape, dtype=bool)
    cells[folds[0].test.start : folds[-1].test.stop] = True
    return cells


def _markets(data: Data, market: Market) -> Callable[[Fitted], Market]:
    """For a run, ``market`` if that has the run's own columns; else ``data`` is read with them."""

    @cache
    def read(columns: tuple[str, ...], run: Fitted) -> Market:
        return open_market(data, run, columns)

    def market_of(run: Fitted) -> Market:
        columns = tuple(run.manifest.own_columns)
        return market if market.features.keys() >= set(columns) else read(columns, run)

    return market_of
