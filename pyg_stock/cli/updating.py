"""The command that brings a run, or a risk model, up to new data."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.day import Evening
from pyg_stock.cli.options import flag, given, option
from pyg_stock.cli.output import figure, print_caveats, print_table, say, summary
from pyg_stock.cli.sources import Data

_MACHINE = "Machine"


def update(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="The --out of pyg-stock train, risk or update.")
    ],
    data: Data,
    out: Annotated[Path, option("A new folder. RUN is left as it is.", None, "RUN2")],
    evening: Evening,
    method: Annotated[
        str | None, option("From RUN's weights (default), or from scratch.", None, "warm|full")
    ] = None,
    model: Annotated[
        str | None, option("The class, if RUN is of your own model.", None, "package.module:Class")
    ] = None,
    edited: Annotated[bool, flag("--edited", "Use --model although its code has changed.")] = False,
    label: Annotated[
        Path | None, option("A newer file of RUN's own label. Default: its file.", None, "FILE")
    ] = None,
    vouch: Annotated[
        list[str] | None, option("Keep this column though it looks like a leak.", None, "NAME")
    ] = None,
    resume: Annotated[bool, flag("--resume", "Go on with the interrupted update.")] = False,
    overwrite: Annotated[bool, flag("--overwrite", "Replace the update in --out.")] = False,
    device: Annotated[str | None, option("Default: RUN's.", _MACHINE, "auto|cpu|cuda")] = None,
    workers: Annotated[
        int | None, option("Fits at a time. Default: a core each.", _MACHINE, "N")
    ] = None,
    cluster: Annotated[str | None, option("Fit on this Ray cluster.", _MACHINE, "ADDRESS")] = None,
) -> None:
    """Let a run or a risk model learn from new days. Its past scores stay as they are."""
    parent = pyg_stock.load_run(run, model, edited=True) if edited else run
    keywords = given(method=method, model=model, label=label, vouch=vouch, device=device)
    keywords |= given(workers=workers, cluster=cluster, resume=resume, overwrite=overwrite)
    pyg_stock.update(parent, data.source(), out, **keywords, **evening.keywords())
    metrics = json.loads((out.expanduser() / "metrics.json").read_bytes())
    found = metrics["update"]
    summary.result |= {"run": out, "update": found}
    if found["trial"]:
        _show_trial(found["trial"])
    say(f"\n{found['summary']}", "yellow" if found["verdict"] == "worse" else "")
    say(f"The model in {out} has learnt from the data up to {found['day']}.")
    print_caveats(metrics.get("caveats", ()))
    views.wrote(out / "report.html", metrics["simulated"])


def _show_trial(trial: Mapping[str, Any]) -> None:
    rows = [
        (
            horizon,
            *(figure(own[model], ".4f") for model in trial["models"]),
            figure(own["gain"], ".4f", own["gain_error"]),
            own["days"],
        )
        for horizon, own in trial["horizons"].items()
    ]
    title = f"{trial['measure']} from {trial['start']} to {trial['end']}, paired by day"
    print_table(title, ("Horizon", *trial["models"], "new less parent", "Days"), rows)
