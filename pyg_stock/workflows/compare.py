"""``pyg-stock compare``: several models on the same footing, in one table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from pyg_stock.evaluation import Leaderboard, compare_results
from pyg_stock.report import write_leaderboard
from pyg_stock.training.comparison import (
    MARKER,
    claim_folders,
    identify,
    leaderboard_row,
    plan_comparison,
)
from pyg_stock.training.fitting import queued_fits
from pyg_stock.training.folder import locked, memory_mapped, refuse_foreign
from pyg_stock.workflows.inputs import Data, as_path, open_market, reusable_options


def compare(
    data: Data,
    out: str | Path,
    models: str | Sequence[str | type[nn.Module]],
    *,
    seeds: int = 3,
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
        resume: Keep the fits that ``out`` holds of the same comparison, and make only the others.
        overwrite: Fit everything anew, whatever ``out`` holds.
        settings: As for ``train``. ``minutes`` is the summed fitting time of each model and seed.
    """
    out = as_path(out)
    shared, entries = plan_comparison(models, seeds, settings)
    if not overwrite:
        refuse_foreign(out, MARKER)
    market = open_market(data)
    with locked(out):
        about = identify(shared, market)
        with queued_fits(
            market,
            entries,
            folders=claim_folders(out, entries, about, resume, overwrite, reusable_options(data)),
            scratch=out,
            workers=workers,
            cluster=cluster,
            progress=progress,
            summed_minutes=True,
            keep_going=True,
        ) as run_fits:
            market = market if market is data else memory_mapped(market, out)
            outcomes = run_fits()
        errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        if len(errors) == len(entries):
            raise errors[0]
        # Popped, so that only one table of scores is in memory at a time.
        board = compare_results(
            [leaderboard_row(entry, outcomes.pop(0), shared, market) for entry in entries]
        )
        write_leaderboard(board, out, market=market)
    return board
