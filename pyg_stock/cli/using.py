"""The commands that take a saved run: predict, explain and audit."""

from pathlib import Path
from typing import Annotated

import typer

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.options import flag, given, option
from pyg_stock.cli.output import print_frame, say
from pyg_stock.cli.sources import Data, RunFolder

Model = Annotated[
    str | None, option("The class, if RUN is of your own model.", None, "package.module:Class")
]
Score = Annotated[str | None, option("Default: the one nearest to 10 days.", None, "COLUMN")]


def predict(
    run: RunFolder,
    data: Data,
    out: Annotated[Path, option("A .csv or .parquet file.", None, "FILE")],
    dates: Annotated[str | None, option("Or one day. Default: the last.", None, "A:B")] = None,
    score: Score = None,
    model: Model = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace --out whatever it holds.")] = False,
) -> None:
    """Score and rank the stocks on the last day of DATA."""
    table = pyg_stock.predict(
        run, data.source(), out, dates=dates, score=score, model=model, overwrite=overwrite
    )
    views.picks(table, 10)
    views.wrote(out, table.attrs["simulated"])


def explain(
    run: RunFolder,
    data: Data,
    out: Annotated[Path, option("The folder for the tables.", None, "DIR")],
    dates: Annotated[str | None, option("Default: the last 250 test days.", None, "A:B")] = None,
    score: Score = None,
    model: Model = None,
) -> None:
    """Show FactorGCL's parts and hidden factors, or MSTNN's attention."""
    explanation = pyg_stock.explain(run, data.source(), out, dates=dates, score=score, model=model)
    for title, table in explanation.summary.items():
        print_frame(title, table)
    views.wrote(out, explanation.simulated)


def audit(
    run: RunFolder,
    data: Data,
    cuts: Annotated[int | None, option("Days to cut the future at. Default: 3.", None, "N")] = None,
    model: Model = None,
) -> None:
    """Check that no score depends on the future. Exits with 1 if one does."""
    result = pyg_stock.audit(run, data.source(), model=model, **given(cuts=cuts))
    views.audit(result.checks)
    if not result.passed:
        failed = ", ".join(check.check for check in result.checks if check.status == "fail")
        say(f"\nThe audit failed: {failed}.", "bold red")
        raise typer.Exit(1)
    say("\nThe audit passed: it found no look-ahead.", "bold")
