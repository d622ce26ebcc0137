"""The commands that judge or convert a table of scores: evaluate and export."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.live import show_live
from pyg_stock.cli.options import Lag, Price, Results, Universe, flag, given, numbers, option
from pyg_stock.cli.output import say, summary
from pyg_stock.cli.sources import Data, OptionalData, Scores


def evaluate(
    scores: Scores,
    data: Data,
    out: Results,
    horizons: Annotated[str | None, option("Default: the scores' own.", None, "1,5,10,20")] = None,
    lag: Lag = None,
    price: Price = None,
    universe: Universe = None,
    label: Annotated[
        str | None, option("Also show the IC with this label. Default: a RUN's.", None, "NAME|FILE")
    ] = None,
) -> None:
    """Measure any table of scores, or tell from a live record if a model still works."""
    days = numbers(horizons, int, "--horizons", "1,5,10")
    evaluation = pyg_stock.evaluate(
        scores.source(),
        data.source(),
        out,
        horizons=days,
        lag=lag,
        price=price,
        universe=universe,
        label=label,
    )
    metrics: Mapping[str, Any] = evaluation.metrics
    if evaluation.daily:
        views.signal(metrics)
    if "live" in metrics:
        show_live(metrics)
    views.wrote(out / "report.html", evaluation.metrics["simulated"])


def export(
    scores: Scores,
    data: OptionalData,
    to: Annotated[str, option("alphalens needs DATA too.", None, "qlib|alphalens")],
    out: Annotated[Path, option("The folder for the files.", None, "DIR")],
    score: Annotated[str | None, option("Default: the shortest horizon's.", None, "COLUMN")] = None,
    lag: Lag = None,
    price: Price = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace an earlier export.")] = False,
) -> None:
    """Write scores as Qlib's pred.pkl, or as an Alphalens factor with prices."""
    choices = given(score=score, lag=lag, price=price, overwrite=overwrite)
    market = data.source() if data.data else None
    for path in pyg_stock.export(scores.source(), market, out=out, to=to.lower(), **choices):
        summary.files.append(path)
        say(f"Wrote {path}")
