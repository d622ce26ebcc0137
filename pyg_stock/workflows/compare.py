"""``pyg-stock compare``: testing models, variants, runs and tables against each other."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyg_stock.data import Market, read_scores
from pyg_stock.data.functions import Features, split_features
from pyg_stock.data.graph.choice import own_names
from pyg_stock.data.reading.options import as_names
from pyg_stock.errors import UserError
from pyg_stock.evaluation import Leaderboard
from pyg_stock.evaluation.compare import TRIVIAL, verdict_horizon
from pyg_stock.evaluation.scores import named_horizons
from pyg_stock.inference.manifest import Manifest
from pyg_stock.inference.run import Fitted
from pyg_stock.inference.settings import Settings
from pyg_stock.report import write_leaderboard
from pyg_stock.training.comparison import comparison_output, kept_runs, stage_marker
from pyg_stock.training.fitting import queued_fits
from pyg_stock.training.folder import RunFolder, RunsOutput
from pyg_stock.training.lineup import Lineup, model_names, plan_lineup
from pyg_stock.training.memory import memory_mapped
from pyg_stock.training.plan import plan_folds
from pyg_stock.training.pool import OnEpoch
from pyg_stock.training.variants import Variants, read_variants
from pyg_stock.workflows.entrants import Entrant, judge, refuse_repeats, shared_cells
from pyg_stock.workflows.inputs import Data, input_files, open_market, without_features
from pyg_stock.workflows.named_scores import Listed, files_of, name_each
from pyg_stock.workflows.run_report import can_be_judged, with_vouched
from pyg_stock.workflows.training_data import Names, asked_features, read_and_screen


def compare(
    data: Data,
    out: str | Path | None = None,
    models: Listed = (),
    *,
    variants: Variants = (),
    seeds: int = 3,
    judge_at: int | None = None,
    score: str | None = None,
    feature: Features = (),
    vouch: Names = (),
    on_epoch: OnEpoch | None = None,
    resume: bool = True,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = True,
    read_table: Callable[[Path], pd.DataFrame] = read_scores,
    **settings: Any,
) -> Leaderboard:
    """Test each candidate against the first, and write ``leaderboard.md``, ``.csv`` and ``.html``.

    Models and variants are trained once for each seed. If one fails, its row says why and the
    others continue. All candidates are evaluated on the stock-days that they share.

    Args:
        out: A folder for the runs and the leaderboard. Without one, nothing is kept.
        models: The candidates, as a list, a dict by name, or text with commas. A model to train is
            a name, ``package.module:Class`` or a class, and ``"all"`` means every built-in model.
            Runs and tables of scores, or their paths, are used as they are. Those in one inner
            list, or under one pattern with ``*``, are the seeds of one candidate.
        variants: Changes to the first candidate, each as ``{"feature": "pb"}`` or ``"lr=0.001"``,
            in a list or a dict by name. By default that candidate is ``factorgcl``, and each seed
            is a single fit instead of an ensemble.
        seeds: The number of seeds, counting up from the setting ``seed``.
        judge_at: The horizon of the verdicts. By default it is the shortest.
        score: One column to use at every horizon. Every candidate must have it.
        feature, vouch, on_epoch: As for ``train``.
        resume: Reuse the runs of the same comparison in ``out``, and train only the others.
        overwrite: Replace the comparison in ``out``, with all of its runs.
        read_table: The function that reads each file that is not a run.
        settings: As for ``train``. ``minutes`` is the total training time of each model and seed.
            By default the dates, universe and labels are those of the first run.
    """
    tried, feature = read_variants(variants), asked_features(data, feature)
    named = name_each(models, TRIVIAL, model_names) or ({"factorgcl": []} if tried else {})
    with ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out
        inputs = [*input_files(data), *files_of(named)]
        output = stack.enter_context(comparison_output(out, resume, overwrite, inputs))
        kept = kept_runs(output)
        saved = [
            Entrant.open(name, place, each, read_table, split_features(feature)[1])
            for name, given in named.items()
            for place, each in enumerate(given)
        ]
        refuse_repeats(saved)
        runs = {each.name: each.run for each in reversed(saved) if each.run}
        only_tables = saved and not runs and all(named.values())
        if only_tables and (horizons := named_horizons(saved[0].scores().columns)):
            settings.setdefault("horizons", list(horizons))
        saved = [replace(each, score=score) for each in saved]
        candidates = {name: runs.get(name, bool(given)) for name, given in named.items()}
        # A comparison, like a run, remembers its features.
        earlier = next((path for path in kept if "+" not in path.parent.name), None)
        remembered = Manifest.read(earlier).settings.feature if earlier else ()
        settings["feature"] = [*feature, *remembered]
        lineup = plan_lineup(candidates, tried, seeds, settings)
        verdict_horizon(judge_at, lineup.shared.horizons)
        folders = [RunFolder(output, entry.settings, entry.place) for entry in lineup.entries]

        fitted: list[Entrant] = []
        if lineup.entries:
            market = _read(data, lineup, output, earlier, feature, vouch)
            stage_marker(output, lineup.shared, lineup.common_market(market), resumed=bool(kept))
            _check_test_days(market, lineup.shared, saved)
            with queued_fits(
                lineup.markets(market),
                [entry.settings for entry in lineup.entries],
                folders=folders,
                workers=workers,
                cluster=cluster,
                progress=progress,
                on_epoch=on_epoch,
                summed_minutes=True,
                keep_going=True,
                make=lineup.ensemble,
            ) as run_fits:
                if not isinstance(data, Market):
                    market = memory_mapped(market, output.scratch)
                outcomes = run_fits()
            errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
            if len(errors) == len(outcomes) and not saved:
                raise errors[0]
            pairs = zip(lineup.entries, outcomes, strict=True)
            fitted = [Entrant(e.name, e.settings.seed, made, score=score) for e, made in pairs]
        else:
            first_run = next((each.run for each in saved if each.run), None)
            # Runs know their own columns, and tables need none.
            market = open_market(without_features(data), first_run)
        order = [*named, *(variant.name for variant in tried)]
        entrants = sorted([*saved, *fitted], key=lambda each: order.index(each.name))
        vouched = (name for each in entrants if each.run for name in each.run.manifest.vouched)
        market = with_vouched(market, list(dict.fromkeys(vouched)))
        board = judge(entrants, market, lineup.shared, judge_at, partial(_market_of, data, market))
        write_leaderboard(board, output.stage, market=market)
        output.save()
    return board


def _read(
    data: Data,
    lineup: Lineup,
    output: RunsOutput,
    kept: Path | None,
    feature: list[Any],
    vouch: Names,
) -> Market:
    """The market with every variant's columns, each of which has passed the leak screen."""
    vouch, shared = [*as_names(vouch)], lineup.shared
    for variant in lineup.variants:
        names = (name for name in variant.added if name not in variant.functions)
        feature = [*feature, *names, variant.functions]
        left_out = tuple(name for name in shared.without if name not in variant.added)
        shared = shared.model_copy(update={"without": left_out})
    if base := lineup.base:
        feature = [*feature, *base.manifest.own_columns, base.functions]
        vouch, kept = [*vouch, *base.manifest.vouched], kept or getattr(base, "folder", None)
    return read_and_screen(data, shared, output, kept, feature, vouch)


def _check_test_days(market: Market, shared: Settings, saved: Sequence[Entrant]) -> None:
    """Check, before any training, that there are test days which the runs and tables share."""
    folds = plan_folds(market, shared)
    if not can_be_judged(market, shared, folds[0].test.start):
        raise UserError("A comparison needs test days with known returns. Start --test earlier.")
    planned = np.zeros(market.shape, dtype=bool)
    planned[folds[0].test.start : folds[-1].test.stop] = True
    if saved:
        shared_cells(saved, market, shared, planned)


def _market_of(data: Data, market: Market, run: Fitted) -> Market:
    """``market``, if it has the run's own columns; else ``data`` is read again with them."""
    columns = run.manifest.own_columns
    if set(columns) <= set(own_names(market)):
        return market
    return open_market(without_features(data), run, columns)
