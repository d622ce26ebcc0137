"""The command that asks whether an idea, a model or another's scores do better: compare."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.fitting import Overwrite, Training
from pyg_stock.cli.options import given, option
from pyg_stock.cli.output import figure, print_caveats, print_table, say, summary
from pyg_stock.cli.sources import Data, ScoreTables

if TYPE_CHECKING:
    from pyg_stock.evaluation import Leaderboard

_CONTESTANTS = (
    "Runs, tables of scores and models; the others are tested against the first. Paths of one "
    "NAME=, a quoted pattern with *, or a folder of runs are the seeds of one."
)
_TRY = (
    "A variant of the first contestant, such as feature=pb or 'lr=0.001 epochs=8'. Each seed is "
    "then one fit. May be repeated."
)


def compare(
    data: Data,
    out: Annotated[Path, option("The folder for the fits and the leaderboard.", None, "DIR")],
    training: Training,
    tables: ScoreTables,
    contestants: Annotated[
        list[str] | None, typer.Argument(metavar="[CONTESTANT]...", help=_CONTESTANTS)
    ] = None,
    models: Annotated[
        list[str] | None,
        option("More contestants: names, package.module:Class, all or paths.", None, "a,b,c"),
    ] = None,
    variants: Annotated[list[str] | None, option(_TRY, None, "KEY=VALUE", "--try")] = None,
    seeds: Annotated[int | None, option("Runs of each model. Default: 3.", None, "N")] = None,
    judge_at: Annotated[
        int | None, option("The horizon of the verdicts. Default: the shortest.", None, "DAYS")
    ] = None,
    resume: Annotated[bool, option("Keep the fits in --out (default).")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Did it help? Set models, variants, runs and scores side by side on the same stock-days."""
    board = pyg_stock.compare(
        data.source(),
        out,
        [*(contestants or ()), *(models or ())],
        resume=resume,
        overwrite=overwrite,
        read_table=tables.read,
        **training.keywords() | given(variants=variants, seeds=seeds, judge_at=judge_at),
    )
    summary.result |= {"leaderboard": board.table, "verdicts": board.verdicts}
    summary.result["differences"] = board.differences
    _show(board)
    best = board.reference and board.reference.evaluation
    traded = board.reference and board.reference.backtest
    print_caveats(
        [
            *board.notes,
            *(best.metrics["caveats"] if best else ()),
            *(traded.notes if traded else ()),
        ]
    )
    views.wrote(out / "leaderboard.html", bool(best and best.metrics["simulated"]))


def _show(board: "Leaderboard") -> None:
    from pyg_stock.report.comparison import conclusions, differences

    assert board.reference is not None
    table, horizon = board.table, board.horizon
    columns = {"valid_ic": ("Valid IC", ".3f")}
    columns |= {f"ic_{h}": (f"IC {h}d", ".3f") for h in board.horizons}
    columns |= {f"p_value_{horizon}": ("p", ".3f"), "mcc": ("MCC", ".3f"), "ir": ("IR", ".2f")}
    columns = {name: style for name, style in columns.items() if name in table}
    print_table(
        f"Leaderboard; p tests the {horizon}-day IC against {board.reference.model}",
        ("Model", *(label for label, _ in columns.values())),
        (
            (model, *(figure(row[name], spec) for name, (_, spec) in columns.items()))
            for model, row in table.iterrows()
        ),
    )
    for title, lines in (("Settings that differ", differences), ("Verdict", conclusions)):
        if sentences := list(lines(board)):
            say(f"\n{title}", "bold")
            say("\n".join(f"- {sentence}" for sentence in sentences))
    if len(stopped := table.index[table["still_improving"].astype(bool)]):
        say(f"Stopped by the budget while still improving: {', '.join(stopped)}.")
    for model, note in table["note"].items():
        if note:
            say(f"{model}: {note}", "yellow")
