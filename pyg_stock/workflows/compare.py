"""``pyg-stock compare``: several models on the same footing, in one table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from pyg_stock.errors import UserError
from pyg_stock.evaluation import Leaderboard, compare_results
from pyg_stock.report import write_leaderboard
from pyg_stock.training.comparison import (
    comparison_output,
    kept_runs,
    leaderboard_row,
    plan_comparison,
    run_place,
    stage_marker,
)
from pyg_stock.training.fitting import queued_fits
from pyg_stock.training.folder import RunFolder
from pyg_stock.training.memory import memory_mapped
from pyg_stock.training.plan import plan_folds
from pyg_stock.workflows.inputs import Data, input_files
from pyg_stock.workflows.run_report import can_be_judged, with_vouched
from pyg_stock.workflows.training_data import Names, read_and_screen


def compare(
    data: Data,
    out: str | Path,
    models: str | Sequence[str | type[nn.Module]],
    *,
    seeds: int = 3,
    feature: Names = (),
    vouch: Names = (),
    resume: bool = True,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Leaderboard:
    """Fit each model with each seed, and write ``leaderboard.md``, ``.csv`` and ``.html``.

    A model that fails gets a row that says why, and the others go on.

    Args:
        models: Names, ``package.module:Class`` or classes; ``"all"`` stands for every built-in
            model. Text may list several, with commas.
        seeds: How many seeds, counting up from the setting ``seed``.
        feature, vouch: As for ``train``.
        resume: Keep the fits that ``out`` holds of the same comparison, and make only the others.
        overwrite: Replace the comparison in ``out``, with all of its fits.
        settings: As for ``train``. ``minutes`` is the summed fitting time of each model and seed.
    """
    shared, entries = plan_comparison(models, seeds, settings)
    with comparison_output(out, resume, overwrite, input_files(data)) as output:
        kept = next(iter(kept_runs(output)), None)
        folders = [RunFolder(output, entry, run_place(entry)) for entry in entries]
        market = read_and_screen(data, shared, output, kept, feature, vouch)
        stage_marker(output, shared, market, resumed=kept is not None)
        if not can_be_judged(market, shared, plan_folds(market, shared)[0].test.start):
            raise UserError(
                "A comparison needs test days with known returns. Start --test earlier."
            )
        with queued_fits(
            market,
            entries,
            folders=folders,
            workers=workers,
            cluster=cluster,
            progress=progress,
            summed_minutes=True,
            keep_going=True,
        ) as run_fits:
            market = market if market is data else memory_mapped(market, output.scratch)
            outcomes = run_fits()
        errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        if len(errors) == len(entries):
            raise errors[0]
        market = with_vouched(market, output.vouched)
        # Popped, so that only one table of scores is in memory at a time.
        board = compare_results(
            [leaderboard_row(entry, outcomes.pop(0), shared, market) for entry in entries]
        )
        write_leaderboard(board, output.stage, market=market)
        output.save()
    return board
