"""A comparison of models as Markdown, CSV and HTML."""

import re
from collections.abc import Iterator
from math import inf
from pathlib import Path

import pandas as pd

from pyg_stock.data import Market
from pyg_stock.evaluation import Leaderboard, write_csv
from pyg_stock.files import write_text
from pyg_stock.report import formats as fmt
from pyg_stock.report import plots
from pyg_stock.report.comparison import findings, headline, validation_sentence
from pyg_stock.report.page import Chart, Finding, Key, Page, Section, Table
from pyg_stock.report.plots import Series
from pyg_stock.report.research import caveats, sample_line
from pyg_stock.report.trading import growth, rule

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
IC_NOTE = (
    "IC is the mean daily correlation of the scores with the returns over so many days, and ICIR "
    "is that mean divided by its standard deviation. CIRR is the sum of the daily returns of the "
    "10 best-scored stocks, before costs."
)


def write_leaderboard(board: Leaderboard, folder: str | Path, *, market: Market) -> None:
    """Write ``leaderboard.md``, ``.csv`` (every figure) and ``.html`` (with the return curves)."""
    folder, reference = Path(folder), board.reference
    evaluation = reference.evaluation if reference else None
    backtests = [reference.backtest] if reference and reference.backtest else []
    failures = [
        Finding(str(model), "Failed", "bad", note)
        for model, note in board.table["note"].items()
        if note
    ]
    tables = list(_tables(board))
    sections = [Section("Leaderboard", "", tables)]
    if evaluation:
        lead = rule(backtests[0].settings) if backtests else ""
        sections.append(Section("Day by day", lead, list(leaderboard_charts(board))))
    words, tone = headline(board)
    page = Page(
        f"Models compared on {market.name}",
        sample_line(market, evaluation, backtests),
        market.simulated,
        " ".join([*validation_sentence(board), words]),
        tone,
        [*findings(board), *failures],
        [*board.notes, *caveats(market, evaluation, backtests)],
        sections,
        wide=True,
    )
    write_csv(board.table.assign(simulated=market.simulated), folder / "leaderboard.csv")
    write_text(folder / "leaderboard.md", _markdown(page, tables))
    page.write(folder / "leaderboard.html")


def _tables(board: Leaderboard) -> Iterator[Table]:
    yield _table(board)
    if len(board.verdicts):
        yield _verdict_table(board)
    if len(board.differences):
        header = ["Model", "Setting", "Its value", "The reference's value"]
        rows = board.differences.replace("", fmt.MISSING).to_numpy().tolist()
        yield Table("Settings that differ", header, rows, width="full", words=range(4))


def _verdict_table(board: Leaderboard) -> Table:
    assert board.reference is not None
    rows = [
        [
            str(name),
            row["verdict"],
            fmt.with_error(row["edge"], row["edge_error"], "+.4f"),
            fmt.p_value(row["p_value"]),
            fmt.p_value(row["p_days"]),
            row["seed_luck"],
            "more days" if row["seeds_needed"] == inf else fmt.count(row["seeds_needed"]),
        ]
        for name, row in board.verdicts.iterrows()
    ]
    return Table(
        f"Each model compared with {board.reference.model}, by its {board.horizon}-day IC in the "
        "test period",
        ["Model", "Verdict", "Difference", "p", "p, days alone", "Seed variation", "Seeds needed"],
        rows,
        f"Difference is the model's IC minus that of {board.reference.model}, ± one standard "
        "error. p is the chance of a difference this large if the two are equally good. It allows "
        "for variation across days and across random seeds, and for the number of models (Holm's "
        "correction). Seeds needed is how many seeds of each would make the difference "
        "significant.",
        "full",
        words=(0, 1),
    )


def _table(board: Leaderboard) -> Table:
    table = board.table

    def cells(name: str, spec: str, error: str = "") -> list[str]:
        errors = table[error] if error in table else [float("nan")] * len(table)
        pairs = zip(table[name], errors, strict=True)
        # With one space left, a cramped cell breaks before its spread.
        return [fmt.with_error(value, spread, spec).replace("± ", "±") for value, spread in pairs]

    marks = table["still_improving"].map({True: " †", False: ""})
    columns = {"Model": list(table.index + marks.to_numpy())}
    notes = [IC_NOTE] if board.reference else []
    if "valid_ic" in table:
        columns["Valid IC"] = cells("valid_ic", ".3f", "valid_ic_std")
        notes.append(
            "Valid IC is the IC in the validation period, averaged over the horizons. Use it to "
            "choose a model."
        )
    for horizon in board.horizons:
        columns[f"IC {horizon}d"] = cells(f"ic_{horizon}", ".3f", f"ic_{horizon}_std")
        columns[f"ICIR {horizon}d"] = cells(f"icir_{horizon}", ".2f")
    for name, (label, spec) in OTHER_COLUMNS.items():
        if name in table and table[name].notna().any():
            columns[label] = cells(name, spec, f"{name}_std" if name in WITH_SPREAD else "")
    if "mcc" in table:
        notes.append(
            "Accuracy, F1, MCC and AUC measure predictions of up or down. Guessing has an MCC of "
            "0 and an AUC of 0.5."
        )
    if "ar" in table:
        notes.append(
            "AR is the backtest's annual return above the benchmark, after costs. IR is the "
            "mean of that excess return, for a year, divided by the tracking error. RoMaD is AR "
            "divided by the largest drawdown."
        )
    if table["seeds"].max() > 1:
        notes.append("Figures are means over seeds, ± their standard deviation.")
    if table["still_improving"].any():
        notes.append("† The time limit stopped this model while it was still improving.")
    return Table(
        "", list(columns), list(zip(*columns.values(), strict=True)), " ".join(notes), "full"
    )


def leaderboard_charts(board: Leaderboard) -> Iterator[Chart]:
    if board.reference is None:
        return
    table = board.table
    models = table.index[table["kind"] == "model"]
    keys = [
        Key(model, colour, "solid" if place < 20 else "dotted")
        for place, (model, colour) in enumerate(
            zip(models, plots.colours(len(models)), strict=True)
        )
    ]
    # Reversal is the last column, and a model may have its name.
    daily, reference = board.daily_ic.iloc[:, :-1], board.reference.model
    if len(models) > 1:
        leads = daily.sub(daily[reference], axis=0).fillna(0).cumsum()
        yield plots.lines(
            f"Cumulative {board.horizon}-day IC minus that of {reference}",
            [Series(key, leads[key.label]) for key in keys if key.label != reference],
            note="The running sum of the daily differences. It rises steadily if a model is "
            "consistently better.",
            width="full",
        )
    if board.returns.empty:
        return
    keys = [key for key in keys if key.label in board.returns]
    benchmark = Series(Key("benchmark", plots.INK, "dashed"), growth(board.benchmark))
    for title, less, others in (
        ("Cumulative return after costs", pd.Series(0.0, board.benchmark.index), [benchmark]),
        ("Cumulative excess return after costs", board.benchmark, []),
    ):
        series = [Series(key, growth(board.returns[key.label] - less)) for key in keys]
        yield plots.lines(title, [*series, *others], percent=True, width="full")


def _markdown(page: Page, tables: list[Table]) -> str:
    notes = [*(f"{each.question}: {each.evidence}" for each in page.findings), *page.caveats]
    paragraphs = [f"# {_inert(page.title)}", _inert(page.subtitle), _inert(page.headline)]
    for table in tables:
        lines = (table.header, *table.rows)
        header, *rows = (f"| {' | '.join(map(_inert, row))} |" for row in lines)
        sides = (" :-- |" if at in table.words else " --: |" for at in range(len(table.header)))
        body = "\n".join([header, "|" + "".join(sides), *rows])
        paragraphs += [table.title and f"## {_inert(table.title)}", body, _inert(table.note)]
    paragraphs.append("\n".join(f"- {_inert(note)}" for note in notes))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _inert(text: object) -> str:
    return re.sub(r"([\\`*_|\[\]<>&$])", r"\\\1", " ".join(str(text).split()))
