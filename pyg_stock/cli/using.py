"""The commands that take a saved run: predict, explain and audit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.day import Evening
from pyg_stock.cli.options import flag, given, option
from pyg_stock.cli.output import print_frame, say, summary
from pyg_stock.cli.sources import Data, RunFolder

Score = Annotated[str | None, option("Default: the one nearest to 10 days.", None, "COLUMN")]


@dataclass(kw_only=True)
class SavedRun:
    run: RunFolder
    model: Annotated[
        str | None, option("The class, if RUN is of your own model.", None, "package.module:Class")
    ] = None
    edited: Annotated[
        bool, flag("--edited", "Use --model or a --feature function although its code has changed.")
    ] = False
    device: Annotated[str | None, option("Default: cpu.", None, "auto|cpu|cuda")] = None

    def keywords(self) -> dict[str, Any]:
        run = pyg_stock.load_run(self.run, self.model, edited=True) if self.edited else self.run
        return given(run=run, model=self.model, device=self.device)


def predict(
    saved: SavedRun,
    data: Data,
    evening: Evening,
    out: Annotated[Path, option("A .csv or .parquet file.", None, "FILE")],
    dates: Annotated[str | None, option("Or one day. Default: the last.", None, "A:B")] = None,
    record: Annotated[Path | None, option("Add the day to a live record.", None, "DIR")] = None,
    score: Score = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", hidden=True)] = False,
) -> None:
    """Check the last day of DATA, then score and rank the stocks on it."""
    options = saved.keywords() | evening.keywords() | given(record=record)
    table = pyg_stock.predict(data=data.source(), out=out, dates=dates, score=score, **options)
    views.picks(table, 10)
    summary.result["record"] = record
    views.wrote(out, table.attrs["simulated"])


def explain(
    saved: SavedRun,
    data: Data,
    out: Annotated[Path, option("The folder for the tables.", None, "DIR")],
    dates: Annotated[str | None, option("Default: the last 250 test days.", None, "A:B")] = None,
    score: Score = None,
    importance: Annotated[
        bool, flag("--importance", "Show which features any run relies on.")
    ] = False,
    together: Annotated[
        list[str] | None,
        option("For --importance, shuffle a set or pattern as one. May be repeated.", None, "NAME"),
    ] = None,
) -> None:
    """Show FactorGCL's parts and hidden factors, or MSTNN's attention."""
    explanation = pyg_stock.explain(
        data=data.source(),
        out=out,
        dates=dates,
        score=score,
        importance=importance,
        together=together or (),
        **saved.keywords(),
    )
    summary.result["explanation"] = explanation.summary
    for title, table in explanation.summary.items():
        print_frame(title, table)
    views.wrote(out, explanation.simulated)


def audit(
    saved: SavedRun,
    data: Data,
    cuts: Annotated[int | None, option("Days to cut the future at. Default: 3.", None, "N")] = None,
) -> None:
    """Check that no score depends on the future. Exits with 1 if one does."""
    result = pyg_stock.audit(data=data.source(), **saved.keywords(), **given(cuts=cuts))
    views.audit(result.checks)
    if not result.passed:
        failed = ", ".join(check.check for check in result.checks if check.status == "fail")
        say(f"\nThe audit failed: {failed}.", "bold red")
        raise typer.Exit(1)
    say("\nThe audit passed: it found no look-ahead.", "bold")
