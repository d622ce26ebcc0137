"""The report's sections on how well the scores predict."""

from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from pyg_stock.evaluation import Evaluation
from pyg_stock.evaluation.figures import Headline
from pyg_stock.report import formats as fmt
from pyg_stock.report import plots
from pyg_stock.report.page import Cell, Chart, Key, Section, Table
from pyg_stock.report.plots import Series

WHISKERS = "Whiskers are two standard errors."
_KEYS = Key("Scores", plots.BLUE), Key("Reversal", plots.GREY)
TREND_COLUMNS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "mcc": "MCC",
    "auc": "AUC",
    "up_share": "Calls up",
}


def signal_sections(evaluation: Evaluation) -> Iterator[Section]:
    metrics = evaluation.metrics
    timings: dict[str, Headline] = {"": metrics}
    if "lag_1" in metrics:
        timings = {", at lag 0": metrics, ", at lag 1": metrics["lag_1"]}
    blocks: list[Chart | Table] = list(_charts(evaluation))
    blocks += (_horizon_table(f"By horizon{when}", each) for when, each in timings.items())
    if "label" in metrics:
        blocks.append(_label_table(metrics))
    if "trend" in metrics:
        blocks.append(_trend_table(timings))
    blocks.append(_cirr_table(timings))
    if not evaluation.turnover.empty:
        blocks.append(_turnover_table(evaluation.turnover))
    yield Section(
        "Signal",
        "IC is each day's correlation between the scores and the returns that follow, from "
        f"{fmt.entry(metrics['lag'], metrics['price'])}, averaged over days. Reversal is the "
        "trivial predictor: minus a stock's past return over as many days as the horizon.",
        blocks,
    )
    groups = {
        "year": evaluation.by_year,
        "index": evaluation.by_index,
        "industry": evaluation.by_industry,
    }
    if tables := [_group_table(kind, frame) for kind, frame in groups.items() if not frame.empty]:
        lead = "IC within each group, ± one standard error. A sound signal holds in most of them."
        yield Section("Where it works", lead, tables)


def horizon_chart(horizons: Mapping[int, Any]) -> Chart:
    ours = pd.DataFrame({fmt.days(h): found for h, found in horizons.items()}).T
    theirs = pd.DataFrame(ours["reversal"].to_dict()).T
    return plots.bars(
        "IC by horizon",
        [
            Series(key, frame["ic"].astype(float), frame["ic_error"].to_numpy(float))
            for key, frame in zip(_KEYS, (ours, theirs), strict=True)
        ],
        note=WHISKERS,
    )


def _charts(evaluation: Evaluation) -> Iterator[Chart]:
    horizons = evaluation.metrics["horizons"]
    shortest = min(horizons)
    totals = evaluation.daily[shortest][["ic", "reversal_ic"]].fillna(0).cumsum()
    yield plots.lines(
        f"Cumulative IC at {fmt.days(shortest)}",
        [Series(key, totals[column]) for key, column in zip(_KEYS, totals, strict=True)],
        note="The sum of the daily ICs. A steady climb is a steady signal.",
    )
    yield horizon_chart(horizons)
    if not evaluation.quantiles.empty:
        series = []
        for colour, (horizon, rows) in zip(
            plots.colours(len(horizons)), evaluation.quantiles.groupby("horizon"), strict=True
        ):
            rows = rows.set_axis(["Lowest", "2", "3", "4", "Highest"])
            gain, error = rows["excess_return"] / horizon, rows["excess_error"].to_numpy() / horizon
            series.append(Series(Key(f"Held {fmt.days(horizon)}", colour), gain, error))
        note = f"Return a day above all stocks, before costs. {WHISKERS}"
        yield plots.bars(
            "Returns by quantile", series, x_label="Fifths by score", percent=True, note=note
        )
    if not evaluation.decay.empty:
        decay = evaluation.decay.set_index("delay")
        yield plots.lines(
            "Decay",
            [Series(Key(horizons[shortest]["score"], plots.BLUE), decay["ic"], decay["ic_error"])],
            x_label="Days late",
            note="IC with the one-day return when the entry comes late. The band is two errors.",
        )


def _horizon_table(title: str, metrics: Headline) -> Table:
    rows = []
    for horizon, found in metrics["horizons"].items():
        edge = fmt.with_error(found["edge"], found["edge_error"], "+.3f")
        rows.append([fmt.days(horizon), found["score"], *_ic_cells(found), edge])
        rows.append(["", "reversal", *_ic_cells(found["reversal"]), ""])
    return Table(
        title,
        [
            "Horizon",
            "Predictor",
            "IC",
            "ICIR",
            "Rank IC",
            "Rank ICIR",
            "Tradable IC",
            "Neutral IC",
            "Edge in IC",
        ],
        rows,
        "± is one Newey-West standard error, which allows for overlapping returns. ICIR is the "
        "mean daily IC over its standard deviation. Tradable IC leaves out stocks locked at one "
        "price on the entry day. Neutral IC is net of industries and given exposures.",
        "full",
        words=(0, 1),
    )


def _ic_cells(found: Mapping[str, Any]) -> list[str]:
    return [
        fmt.number(found[name], ".2f")
        if name.endswith("icir")
        else fmt.with_error(found[name], found[f"{name}_error"])
        for name in ("ic", "icir", "rank_ic", "rank_icir", "tradable_ic", "neutral_ic")
    ]


def _label_table(metrics: Mapping[str, Any]) -> Table:
    rows = [
        [fmt.days(h), *(fmt.with_error(own[k], own[f"{k}_error"]) for k in ("label_ic", "ic"))]
        for h, own in metrics["horizons"].items()
    ]
    header = ["Horizon", "IC with the label", "IC with real returns"]
    note = "Every other figure here is of real returns."
    return Table(f"The label that was learnt: {metrics['label']}", header, rows, note)


def _trend_table(timings: dict[str, Headline]) -> Table:
    rows = [
        [name + when, *map(fmt.number, itemgetter(*TREND_COLUMNS)(found))]
        for when, metrics in timings.items()
        for name, found in (
            ("prob_up", metrics["trend"]),
            ("always up", metrics["trend"]["always_up"]),
        )
    ]
    horizon = next(iter(timings.values()))["trend"]["horizon"]
    note = "Always saying up earns a high F1 in a rising market, so read MCC and AUC first."
    header = ["Predictor", *TREND_COLUMNS.values()]
    return Table(f"Up or down over {fmt.days(horizon)}", header, rows, note, "full")


def _cirr_table(timings: dict[str, Headline]) -> Table:
    totals = [metrics["cirr"] for metrics in timings.values()]
    top = totals[0]["top"]
    names = {
        "model": f"Top {top} by score",
        "reversal": f"Top {top} by reversal",
        "equal_weight": "All stocks, equal weight",
    }
    return Table(
        "A new portfolio every day",
        ["Portfolio", *(f"CIRR{when}" for when in timings)],
        [[name, *map(fmt.percent, map(itemgetter(key), totals))] for key, name in names.items()],
        "CIRR adds up the daily returns without compounding. It ignores costs and price limits.",
    )


def _turnover_table(turnover: pd.DataFrame) -> Table:
    return Table(
        "Turnover",
        ["After", "Top fifth", "Bottom fifth", "Rank autocorrelation"],
        [
            [
                fmt.days(row.horizon),
                fmt.percent(row.top_turnover),
                fmt.percent(row.bottom_turnover),
                fmt.number(row.rank_autocorrelation, ".2f"),
            ]
            for row in turnover.itertuples()
        ],
        "The share of a fifth's stocks that are new. Random scores would have 80%.",
    )


def _group_table(kind: str, frame: pd.DataFrame) -> Table:
    wide = frame.pivot(index=kind, columns="horizon")
    horizons = wide["ic"].columns
    if kind == "industry":
        # By size: sorted by IC, the rows in view would be the most flattering.
        wide = wide.sort_values(("stocks", horizons[0]), ascending=False)
    scale = max(frame["ic"].abs().fillna(0).max(), 0.1)
    rows: list[list[str | Cell]] = [
        [
            str(name),
            fmt.count(row["stocks", horizons[0]]),
            fmt.count(row["days", horizons[0]]),
            *(
                Cell(
                    fmt.with_error(row["ic", h], row["ic_error", h]),
                    np.nan_to_num(row["ic", h]) / scale,
                )
                for h in horizons
            ),
            fmt.number(row["rank_ic", horizons[0]]),
        ]
        for name, row in wide.iterrows()
    ]
    header = [kind.capitalize(), "Stocks", "Days", *(f"IC, {fmt.days(h)}" for h in horizons)]
    positive = int((wide["ic", horizons[0]] > 0).sum())
    note = (
        f"The {horizons[0]}-day IC is positive in {positive} of all {len(wide)}."
        if len(wide) > 9
        else ""
    )
    return Table(f"By {kind}", [*header, f"Rank IC, {fmt.days(horizons[0])}"], rows, note, "full")
