"""The orders command, and its summary in the terminal."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.backtest import Dealing
from pyg_stock.cli.day import Evening
from pyg_stock.cli.options import flag, given, option
from pyg_stock.cli.output import figure, print_table, say, summary
from pyg_stock.cli.portfolio import Book
from pyg_stock.cli.sources import Data, Scores, reading_options

if TYPE_CHECKING:
    from pandas import DataFrame

    from pyg_stock.evaluation.orders import Orders

_HOLDINGS, _RUN = "Reading the holdings", "Scoring with a RUN"
_SHOWN = 5


@dataclass(kw_only=True)
class Signal(Scores):
    scores: Annotated[
        Path,
        typer.Argument(metavar="RUN_OR_SCORES", help="A RUN, or scores that reach the last day."),
    ]
    record: Annotated[
        Path | None, option("A live record to add to and calibrate on.", _RUN, "DIR")
    ] = None
    model: Annotated[
        str | None, option("The class, if RUN is of your own model.", _RUN, "package.module:Class")
    ] = None
    device: Annotated[str | None, option("Default: cpu.", _RUN, "auto|cpu|cuda")] = None


@dataclass(kw_only=True)
class Held:
    holdings: Annotated[
        Path, option("symbol, shares and optionally sellable, or a broker's export.", None, "FILE")
    ]
    cash: Annotated[float, option("What may be spent; if negative, what to raise.", None, "AMOUNT")]
    holdings_column: Annotated[
        list[str] | None,
        option("Name a column, as in shares=Balance. May be repeated.", _HOLDINGS, "OURS=THEIRS"),
    ] = None
    holdings_date_format: Annotated[
        str | None, option("For an ambiguous date, as in %d/%m/%Y.", _HOLDINGS, "FORMAT")
    ] = None
    holdings_decimal: Annotated[
        str | None, option("The decimal mark, for ambiguous numbers.", _HOLDINGS, ".|,")
    ] = None

    def source(self) -> "DataFrame":
        from pyg_stock.data.reading.holdings import read_holdings

        options = (self.holdings_column, self.holdings_date_format, self.holdings_decimal)
        with reading_options("--holdings-", *options) as keywords:
            return read_holdings(self.holdings, **keywords)


@dataclass(kw_only=True)
class RealDealing(Dealing):
    lot: Annotated[
        int | None,
        option("Shares in a lot. Default: 100 for A-shares, else 1. 0: fractions.", "Account", "N"),
    ] = None


def orders(
    signal: Signal,
    data: Data,
    held: Held,
    out: Annotated[Path, option("The trader's .csv, .xlsx or .parquet file.", None, "FILE")],
    evening: Evening,
    book: Book,
    dealing: RealDealing,
    replace: Annotated[bool, flag("--replace", "Replace other orders in that file.")] = False,
) -> None:
    """Turn holdings and cash into tomorrow's orders, as portfolio would place them."""
    from pyg_stock.workflows.orders import require_arrived

    require_arrived(signal.scores, held.holdings)
    result = pyg_stock.orders(
        signal.source(),
        data.source(),
        out,
        holdings=held.source(),
        cash=held.cash,
        replace=replace,
        **given(record=signal.record, model=signal.model, device=signal.device, **asdict(dealing)),
        **evening.keywords(),
        **book.keywords,
    )
    show_orders(result)
    views.wrote(out, result.summary["simulated"])


def show_orders(result: "Orders") -> None:
    """The largest orders, the account before and after them, and each limit that they miss."""
    figures, table, noted = result.summary, result.table, result.holdings["note"] != ""
    summary.result |= figures
    summary.result |= {"exposures": result.exposures, "breaches": result.breaches}
    summary.result |= {"noted_holdings": result.holdings[noted], "suspects": result.suspects}
    summary.result["accepted"] = result.accepted
    if len(table):
        print_table(
            "The largest orders",
            ("Symbol", "Side", "Shares", "Price", "Reason"),
            (
                (row.symbol, row.side, f"{row.shares:,.10g}", f"{row.price:,.2f}", row.reason)
                for row in table.groupby("side").head(_SHOWN).itertuples()
            ),
        )
    print_table(f"Against {figures['benchmark']}", ("", "Before", "After"), _changes(result))
    if len(breaches := result.breaches):
        print_table(
            "Limits that are not met",
            ("Limit", "Of", "Bound", "After", "Because of"),
            (
                (
                    *(row.limit + " (hard)" * row.hard, row.subject),
                    *(figure(value, ",.5g") for value in (row.bound, row.value)),
                    "rounding" if row.by_rounding else "what can be traded",
                )
                for row in breaches.itertuples()
            ),
        )
    cost, traded = figures["cost"], figures["sold"] + figures["bought"]
    say()
    say(
        f"After the close of {figures['date']}: sell {figures['sales']:,} for "
        f"{figures['sold']:,.0f}, then buy {figures['buys']:,} for {figures['bought']:,.0f}.",
        "bold",
    )
    say(
        f"Turnover: {figures['turnover']:.1%} of {figures['value']:,.0f}. Expected cost: "
        f"{cost['total']:,.0f} ({cost['total'] / (traded or 1):.2%} of what is traded), of which "
        f"impact {cost['impact']:,.0f}." + " Every limit is met." * breaches.empty
    )


def _changes(result: "Orders") -> list[tuple[str, ...]]:
    """The account, and its largest exposures to styles and industries."""
    figures, exposures = result.summary, result.exposures
    rows = [
        (name, *(figure(pair[when], spec) for when in ("before", "after")))
        for name, pair, spec in (
            ("cash", figures["cash"], ",.0f"),
            ("stocks held", figures["names"], ",.0f"),
            ("tracking error", figures["tracking_error"], ".2%"),
        )
    ]
    by_size = exposures.sort_values("after", key=abs, ascending=False, kind="stable")
    for kind, most, spec in (("style", 12, ".2f"), ("industry", 3, ".1%")):
        for row in by_size[by_size["kind"] == kind].head(most).itertuples():
            rows.append(
                (f"{kind}: {row.factor}", figure(row.before, spec), figure(row.after, spec))
            )
    return rows
