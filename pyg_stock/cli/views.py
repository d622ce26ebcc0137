"""Results as tables for the terminal. No headline figure stands without its trivial predictor."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.text import Text

from pyg_stock.cli.output import figure, print_caveats, print_frame, print_table, say, summary

if TYPE_CHECKING:
    from pandas import DataFrame

    from pyg_stock.evaluation import Leaderboard

_STATUS_STYLES = {"pass": "green", "warn": "yellow", "fail": "bold red"}
_TREND = {"accuracy": "Accuracy", "f1": "F1", "mcc": "MCC", "auc": "AUC", "up_share": "Up calls"}


def signal(metrics: Mapping[str, Any]) -> None:
    """An evaluation's headline; at lag 0, where nobody can trade, lag 1 follows."""
    summary.result |= metrics
    period = f"{metrics['start']} to {metrics['end']}, {metrics['stocks']:,.0f} stocks a day"
    _signal(f"Signal at lag {metrics['lag']}, {period}", metrics)
    if "lag_1" in metrics:
        _signal("Signal at lag 1, which can be traded", metrics["lag_1"])
    print_caveats(metrics.get("caveats", metrics["notes"]))


def _signal(title: str, metrics: Mapping[str, Any]) -> None:
    rows = [
        (
            horizon,
            figure(own["ic"], error=own["ic_error"]),
            figure(own["reversal"]["ic"]),
            figure(own["edge"], error=own["edge_error"]),
            *(figure(each["rank_ic"]) for each in (own, own["reversal"])),
            *(figure(each["icir"], ".2f") for each in (own, own["reversal"])),
        )
        for horizon, own in metrics["horizons"].items()
    ]
    header = ("Days", "IC", "reversal", "IC edge", "Rank IC", "reversal", "ICIR", "reversal")
    print_table(title, header, rows)
    cirr = {name: figure(value, ".1%") for name, value in metrics["cirr"].items()}
    say(
        f"Top-{metrics['cirr']['top']} CIRR before costs: {cirr['model']} (reversal "
        f"{cirr['reversal']}, equal weight {cirr['equal_weight']})."
    )
    if trend := metrics.get("trend"):
        calls = {"model": trend, "always up": trend["always_up"]}
        cells = ((name, *(figure(row[key]) for key in _TREND)) for name, row in calls.items())
        print_table(f"{trend['horizon']}-day trend", ("", *_TREND.values()), cells)


def leaderboard(board: "Leaderboard") -> None:
    assert board.reference is not None
    summary.result["leaderboard"] = board.table
    horizon, table = board.horizons[0], board.table
    columns = {f"ic_{h}": (f"IC {h}d", ".3f") for h in board.horizons}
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
    if len(stopped := table.index[table["still_improving"].astype(bool)]):
        say(f"Stopped by the budget while still improving: {', '.join(stopped)}.")
    for model, note in table["note"].items():
        if note:
            say(f"{model}: {note}", "yellow")


def audit(checks: Sequence[tuple[str, str, str]]) -> None:
    keys = ("check", "status", "detail")
    summary.result["audit"] = [dict(zip(keys, check, strict=True)) for check in checks]
    rows = ((name, Text(status, _STATUS_STYLES[status]), detail) for name, status, detail in checks)
    print_table("Audit", ("Check", "Result", "Detail"), rows)


def picks(table: "DataFrame", count: int) -> None:
    day = table["date"].max()
    last = table[table["date"] == day].drop(columns="date")
    summary.result |= {"date": day, "stocks": len(last), "picks": last.head(count), **table.attrs}
    title = f"Best {min(count, len(last))} of {len(last):,} stocks by {table.attrs['ranked_by']}"
    print_frame(f"{title}, after the close of {day:%Y-%m-%d}", last.head(count))


def wrote(path: Path, simulated: bool) -> None:
    summary.files.append(path)
    summary.result["simulated"] = simulated
    say()
    if simulated:
        say("This market is simulated: its results say nothing about real markets.")
    say(f"Wrote {path}", "bold")
