"""Results as tables for the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.text import Text

from pyg_stock.cli.output import figure, print_caveats, print_frame, print_table, say, summary

if TYPE_CHECKING:
    from pandas import DataFrame

_STATUS_STYLES = {"pass": "green", "warn": "yellow", "fail": "bold red"}
_TERMS = (
    "IC is the mean daily correlation of the scores with the returns over that many days, ± its "
    "standard error. ICIR is that mean divided by the standard deviation. Reversal is the simple "
    "rule of buying recent losers."
)
_TREND = {
    "accuracy": "Accuracy",
    "f1": "F1",
    "mcc": "MCC",
    "auc": "AUC",
    "up_share": "Predicted up",
}


def signal(metrics: Mapping[str, Any]) -> None:
    """Print an evaluation's main figures. Those of lag 0 are followed by those of lag 1."""
    summary.result |= metrics
    period = f"{metrics['start']} to {metrics['end']}, {metrics['stocks']:,.0f} stocks a day"
    _signal(f"Signal at lag {metrics['lag']}, {period}", metrics)
    if "lag_1" in metrics:
        _signal("Signal at lag 1, which can be traded", metrics["lag_1"], explain=False)
    print_caveats(metrics.get("caveats", metrics["notes"]))


def _signal(title: str, metrics: Mapping[str, Any], explain: bool = True) -> None:
    rows: list[tuple[Any, ...]] = [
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
    header: tuple[str, ...]
    header = ("Days", "IC", "reversal", "difference", "Rank IC", "reversal", "ICIR", "reversal")
    if "label" in metrics:
        own = metrics["horizons"].values()
        learnt = (figure(each["label_ic"], error=each["label_ic_error"]) for each in own)
        rows = [(*row[:2], ic, *row[2:]) for row, ic in zip(rows, learnt, strict=True)]
        header = (*header[:2], "with label", *header[2:])
    print_table(title, header, rows)
    if explain:
        say(_TERMS)
    cirr = {name: figure(value, ".1%") for name, value in metrics["cirr"].items()}
    say(
        f"Sum of the daily returns of the {metrics['cirr']['top']} best-scored stocks, before "
        f"costs (CIRR): {cirr['model']}. Reversal has {cirr['reversal']}, and all stocks have "
        f"{cirr['equal_weight']}."
    )
    if trend := metrics.get("trend"):
        calls = {"model": trend, "always up": trend["always_up"]}
        cells = ((name, *(figure(row[key]) for key in _TREND)) for name, row in calls.items())
        print_table(
            f"Up or down at the {trend['horizon']}-day horizon", ("", *_TREND.values()), cells
        )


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
    if simulated:
        from pyg_stock.data.caveats import SIMULATED

        print_caveats([SIMULATED])
    say()
    say(f"Wrote {path}", "bold")
