"""A comparison of models as Markdown, CSV and HTML."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from pyg_stock.data import Market
from pyg_stock.evaluation import Leaderboard, write_csv
from pyg_stock.files import write_text
from pyg_stock.report import formats as fmt
from pyg_stock.report import plots
from pyg_stock.report.calls import LEVEL
from pyg_stock.report.page import Chart, Finding, Key, Page, Section, Table, Tone
from pyg_stock.report.plots import Series
from pyg_stock.report.research import caveats, sample_line
from pyg_stock.report.trading import growth, rule
from pyg_stock.report.verdict import can_be_judged

OTHER_COLUMNS = {
    "accuracy": ("Accuracy", ".1%"),
    "f1": ("F1", ".3f"),
    "mcc": ("MCC", ".3f"),
    "auc": ("AUC", ".3f"),
    "cirr": ("CIRR", ".1%"),
    "ar": ("AR", ".1%"),
    "ir": ("IR", ".2f"),
    "romad": ("RoMaD", ".2f"),
    "sharpe": ("Sharpe", ".2f"),
    "parameters": ("Parameters", ",.0f"),
    "seconds": ("Seconds", ",.0f"),
    "seeds": ("Seeds", ".0f"),
}
WITH_SPREAD = ("mcc", "ar")


def write_leaderboard(
    board: Leaderboard, folder: str | Path, *, market: Market, title: str | None = None
) -> None:
    """Write ``leaderboard.md``, ``.csv`` (every figure) and ``.html`` (with the return curves)."""
    folder, reference = Path(folder), board.reference
    evaluation = reference.evaluation if reference else None
    backtests = [reference.backtest] if reference and reference.backtest else []
    table, (headline, tone) = _table(board), _headline(board)
    failures = [
        Finding(str(model), "Failed", "bad", note)
        for model, note in board.table["note"].items()
        if note
    ]
    sections = [Section("Leaderboard", "", [table])]
    if backtests:
        sections.append(Section("Returns", rule(backtests[0].settings), list(_curves(board))))
    page = Page(
        title or f"Models compared on {market.name}",
        sample_line(market, evaluation, backtests),
        market.simulated,
        headline,
        tone,
        failures,
        caveats(market, evaluation, backtests),
        sections,
        wide=True,
    )
    write_csv(board.table.assign(simulated=market.simulated), folder / "leaderboard.csv")
    write_text(folder / "leaderboard.md", _markdown(page, table))
    page.write(folder / "leaderboard.html")


def _headline(board: Leaderboard) -> tuple[str, Tone]:
    if board.reference is None or board.reference.evaluation is None:
        return "Every model failed.", "bad"
    horizon, reference = board.horizons[0], board.reference.model
    table = board.table[board.table[f"ic_{horizon}"].notna()]
    ic, models = table[f"ic_{horizon}"], table["kind"] == "model"
    if not models.any():
        return "No model has an IC: their scores do not vary between stocks.", "bad"
    best = ic[models].idxmax()
    words = (
        f"{best} has the highest {horizon}-day IC of the models, {fmt.number(ic[models].max())}; "
        f"reversal has {fmt.number(ic[~models].max())}."
    )
    if not can_be_judged(board.reference.evaluation.metrics["horizons"][horizon]):
        return f"{words} There are too few days to tell them apart.", "unknown"
    clear, edge = table[f"p_value_{horizon}"] < LEVEL, table[f"edge_{horizon}"]
    if len(ahead := table.index[clear & (edge > 0)]):
        words += f" Clearly ahead of {reference}: {fmt.listing(ahead)}."
    else:
        words += f" Nothing is clearly ahead of {reference}."
    if others := models.sum() - 1:
        words += f" Models clearly behind it: {(clear & (edge < 0) & models).sum()} of {others}."
    return words, "unknown"


def _table(board: Leaderboard) -> Table:
    table = board.table

    def cells(name: str, spec: str, error: str = "") -> list[str]:
        errors = table[error] if error in table else [float("nan")] * len(table)
        pairs = zip(table[name], errors, strict=True)
        # With one space left, a cramped cell breaks before its spread.
        return [fmt.with_error(value, spread, spec).replace("± ", "±") for value, spread in pairs]

    marks = table["still_improving"].map({True: " †", False: ""})
    columns = {"Model": list(table.index + marks.to_numpy())}
    for horizon in board.horizons:
        columns[f"IC {horizon}d"] = cells(f"ic_{horizon}", ".3f", f"ic_{horizon}_std")
        columns[f"ICIR {horizon}d"] = cells(f"icir_{horizon}", ".2f")
    notes = []
    if board.reference:
        horizon, reference = board.horizons[0], board.reference.model
        columns[f"Edge {horizon}d"] = cells(f"edge_{horizon}", "+.3f")
        columns["p"] = [fmt.p_value(value) for value in table[f"p_value_{horizon}"]]
        notes.append(
            f"Edge is the day-paired lead in IC over {reference}, and p its two-sided p-value, "
            "corrected for the number of models (Holm). It allows for the luck of the days, not "
            "of the seeds. CIRR adds up the daily top 10's returns, before costs."
        )
    for name, (label, spec) in OTHER_COLUMNS.items():
        if name in table and table[name].notna().any():
            columns[label] = cells(name, spec, f"{name}_std" if name in WITH_SPREAD else "")
    if "ar" in table:
        notes.append("AR, IR and RoMaD are of the backtest's excess return, after costs.")
    if table["seeds"].max() > 1:
        notes.append("Figures are means over seeds, ± their standard deviation.")
    if table["still_improving"].any():
        notes.append("† Stopped by the budget while it was still improving.")
    return Table(
        "", list(columns), list(zip(*columns.values(), strict=True)), " ".join(notes), "full"
    )


def _curves(board: Leaderboard) -> Iterator[Chart]:
    models = [model for model in board.table.index.unique() if model in board.returns]
    keys = [
        Key(model, colour, "solid" if place < 20 else "dotted")
        for place, (model, colour) in enumerate(
            zip(models, plots.colours(len(models)), strict=True)
        )
    ]
    benchmark = Series(Key("benchmark", plots.INK, "dashed"), growth(board.benchmark))
    for title, less, others in (
        ("Cumulative return after costs", pd.Series(0.0, board.benchmark.index), [benchmark]),
        ("Cumulative excess return after costs", board.benchmark, []),
    ):
        series = [Series(key, growth(board.returns[key.label] - less)) for key in keys]
        yield plots.lines(title, [*series, *others], percent=True, width="full")


def _markdown(page: Page, table: Table) -> str:
    def inert(text: object) -> str:
        return re.sub(r"([\\`*_|\[\]<>&$])", r"\\\1", " ".join(str(text).split()))

    header, *rows = (f"| {' | '.join(map(inert, row))} |" for row in (table.header, *table.rows))
    rule_line = "| :-- |" + " --: |" * (len(table.header) - 1)
    notes = [*(f"{each.question}: {each.evidence}" for each in page.findings), *page.caveats]
    paragraphs = [
        f"# {inert(page.title)}",
        inert(page.subtitle),
        inert(page.headline),
        "\n".join([header, rule_line, *rows]),
        inert(table.note),
        "\n".join(f"- {inert(note)}" for note in notes),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
