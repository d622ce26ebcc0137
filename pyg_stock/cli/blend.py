"""The command that makes one table of scores out of several: blend."""

from pathlib import Path
from typing import Annotated

import typer

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.options import Lag, Price, Universe, numbers, option
from pyg_stock.cli.output import figure, print_table, summary
from pyg_stock.cli.sources import NamedData, ScoreTables

_PARTS = "Two or more runs or tables of scores. Paths of one NAME= are averaged into one part."


def blend(
    scores: Annotated[list[str], typer.Argument(metavar="SCORES...", help=_PARTS)],
    data: NamedData,
    out: Annotated[Path, option("A .csv or .parquet file.", None, "FILE")],
    tables: ScoreTables,
    weights: Annotated[
        str | None, option("One for each part. Default: fitted on earlier days.", None, "2,1")
    ] = None,
    horizons: Annotated[str | None, option("Default: the scores' own.", None, "1,5,10,20")] = None,
    lag: Lag = None,
    price: Price = None,
    universe: Universe = None,
) -> None:
    """Combine runs and tables of scores, and show what each adds."""
    result = pyg_stock.blend(
        scores,
        data.source(),
        out,
        weights=numbers(weights, float, "--weights", "0.7,0.3"),
        horizons=numbers(horizons, int, "--horizons", "1,5,10"),
        lag=lag,
        price=price,
        universe=universe,
        read_table=tables.read,
    )
    summary.result |= {"parts": result.parts, "correlations": result.correlations}
    print_table(
        "What each part adds to the blend's IC, with its weight on the last day",
        ("Days", "Part", "Weight", "IC", "Adds"),
        (
            (
                row.horizon,
                row.part,
                figure(row.weight, ".2f"),
                figure(row.ic, error=row.ic_error),
                figure(row.adds, ".4f", row.adds_error),
            )
            for row in result.parts.itertuples()
        ),
    )
    print_table(
        "How the parts correlate across each day's stocks",
        ("Parts", *(f"{horizon}d" for horizon in result.parts["horizon"].unique())),
        (
            (" and ".join(pair), *(figure(value, ".2f") for value in rows["correlation"]))
            for pair, rows in result.correlations.groupby(["part", "other"], sort=False)
        ),
    )
    views.wrote(out, result.simulated)
