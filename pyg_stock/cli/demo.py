"""The demo command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.backtest import show_backtest
from pyg_stock.cli.fitting import Overwrite
from pyg_stock.cli.options import given, option
from pyg_stock.cli.output import print_frame, say, summary
from pyg_stock.cli.portfolio import show_portfolio


def demo(
    out: Annotated[Path | None, option("Default: pyg-stock-demo.", None, "RUN")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Go from prices to a portfolio on a simulated market. Needs no network."""
    say("Simulated market: its signal is planted, and says nothing about real ones.", "bold")
    result = pyg_stock.demo(**given(out=out), overwrite=overwrite)
    summary.result |= {"run": result.run.folder, "data": result.data, "recovery": result.recovery}
    views.signal(result.run.metrics)
    for title, table in result.recovery.items():
        print_frame(title, table)
    show_backtest(result.backtest.metrics, asdict(result.backtest.settings))
    views.audit(result.audit.checks)
    views.picks(result.picks, 5)
    show_portfolio(result.portfolio)
    say(f"\nOpen {result.run.folder / 'report.html'}", "bold")
    say(f"and {result.run.folder / 'portfolio' / 'report.html'}", "bold")
    say(f"Try the other commands with RUN = {result.run.folder} and DATA = {result.data}")
