"""The command that asks which of several contestants is best: compare."""

from pathlib import Path
from typing import Annotated

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.fitting import Overwrite, Training
from pyg_stock.cli.options import given, option
from pyg_stock.cli.output import print_caveats
from pyg_stock.cli.sources import Data


def compare(
    data: Data,
    out: Annotated[Path, option("The folder for the fits and the leaderboard.", None, "DIR")],
    models: Annotated[str, option("Names or package.module:Class; or all.", None, "a,b,c")],
    training: Training,
    seeds: Annotated[int | None, option("Fits of each model. Default: 3.", None, "N")] = None,
    resume: Annotated[bool, option("Keep the fits in --out (default).")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Fit several models on the same days, stocks and budget, and rank them."""
    keywords = training.keywords() | given(seeds=seeds)
    board = pyg_stock.compare(
        data.source(), out, models, resume=resume, overwrite=overwrite, **keywords
    )
    views.leaderboard(board)
    best = board.reference and board.reference.evaluation
    traded = board.reference and board.reference.backtest
    print_caveats([*(best.metrics["caveats"] if best else ()), *(traded.notes if traded else ())])
    views.wrote(out / "leaderboard.html", bool(best and best.metrics["simulated"]))
