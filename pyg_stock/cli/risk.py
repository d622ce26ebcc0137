"""The command that fits a risk model."""

from pathlib import Path
from typing import Annotated, Any

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.options import given, option, pairs
from pyg_stock.cli.output import figure, print_caveats, print_table, say, summary
from pyg_stock.cli.sources import Data
from pyg_stock.errors import UserError


def risk(
    data: Data,
    out: Annotated[Path, option("The folder for the model and its report.", None, "RISK")],
    train: Annotated[
        str | None, option("Default: the first 75% of days. The rest judge it.", None, "A:B")
    ] = None,
    factors: Annotated[int | None, option("Hidden factors. Default: 16.", None, "N")] = None,
    kind: Annotated[
        str | None, option("Learned (default), or the classical model.", None, "hypergraph|styles")
    ] = None,
    seed: Annotated[int | None, option("Default: 0.", None, "N")] = None,
    set: Annotated[
        list[str] | None, option("Any other setting. May be repeated.", None, "KEY=VALUE")
    ] = None,
) -> None:
    """Fit a risk model, which forecasts how stocks move together, and write a report."""
    settings: dict[str, Any] = pairs(set, "--set", "statistical=20")
    for name in sorted(settings.keys() & {"data", "out", "progress"}):
        raise UserError(f"{name} is not a setting of a risk model.")
    settings |= given(train=train, factors=factors, kind=kind, seed=seed)
    model = pyg_stock.risk(
        data.source(), out, progress=lambda line: say(line, error=True), **settings
    )
    assert model.assessment is not None
    metrics = model.assessment.metrics
    summary.result |= metrics | {"risk": out}
    if "portfolios" in metrics:
        rows = (
            (
                *(each["portfolio"], each["universe"]),
                *(figure(each[name], ".1%") for name in ("realised", "control_realised")),
                *(figure(each[name], ".2f") for name in ("ratio", "control_ratio")),
            )
            for each in metrics["portfolios"]
        )
        header = ("Portfolio", "Stocks", "Volatility", "control", "Over forecast", "control")
        print_table(f"Yearly volatility, {metrics['start']} to {metrics['end']}", header, rows)
        own, control = (
            metrics["r_squared"][name] for name in (model.assessment.compared, "control")
        )
        say(f"Daily R-squared: {figure(own)} (control {figure(control)}).")
        say(f"The control is a model of {metrics['control']}.")
    print_caveats(metrics["caveats"])
    views.wrote(out / "report.html", metrics["simulated"])
