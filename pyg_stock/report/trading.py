"""The report's section on a backtest."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pyg_stock.allocation.benchmark import EQUAL_WEIGHT
from pyg_stock.evaluation import Backtest, BacktestSettings
from pyg_stock.evaluation.backtest import performance
from pyg_stock.evaluation.backtest.performance import (
    ExcessFigures,
    PortfolioFigures,
    risk_and_ratio,
)
from pyg_stock.report import formats as fmt
from pyg_stock.report import plots
from pyg_stock.report.page import Cell, Chart, Key, Section, Table
from pyg_stock.report.plots import Series

SWEEPS = {
    "cost": ("With other costs", "Round-trip cost", ".2%"),
    "delay": ("With later trading", "Days late", ".0f"),
    "top": ("With more or fewer stocks", "Stocks", ".0f"),
}


def backtest_section(backtest: Backtest) -> Section:
    universe = backtest.settings.universe
    tables = [_figures_table(backtest), _year_table(backtest), _orders_table(backtest)]
    return Section(
        f"Backtest, {universe}" if universe else "Backtest",
        f"{rule(backtest.settings)} The benchmark is {backtest.metrics['benchmark_name']}.",
        [*_charts(backtest), *tables, *_sweep_tables(backtest)],
    )


def rule(settings: BacktestSettings) -> str:
    """The trading rule in a sentence or two."""
    top, hold = f"the top {settings.top} by {settings.score}", fmt.days(settings.hold)
    action = {
        "tranches": f"buy {top} and hold them for {hold}",
        "daily": f"buy {top} and hold them for a day",
        "dropout": f"hold {top}, replacing at most {settings.replaced} of them",
        "longshort": f"buy {top} and sell as many of the worst short, for {hold}, paying "
        f"{settings.borrow:.1%} a year to borrow",
        "weights": "trade to the latest target weights, with orders sized at the close",
    }[settings.strategy]
    cap = settings.participation or 0
    terms = {
        f"Sales pay a tax of {settings.tax:.2%}.": settings.tax,
        f"Market impact is charged with a strength of {settings.impact:g}.": settings.impact,
        f"No fill exceeds {cap:.0%} of a day's volume.": cap,
        f"Shares trade in lots of {settings.lot:,}.": settings.lot,
        "Price limits are ignored.": not settings.limits,
        "ST stocks may be bought.": settings.buy_st,
    }
    return " ".join(
        [
            f"Each day, {action}. Orders fill at {fmt.entry(settings.lag, settings.price)} and "
            f"cost {settings.cost:.2%} for a round trip, which is a purchase and a sale.",
            *(sentence for sentence, applies in terms.items() if applies),
        ]
    )


def growth(returns: pd.Series) -> pd.Series:
    """The compounded return, from zero on the eve of the first day."""
    return _from_eve(performance.growth(returns.fillna(0).to_numpy()) - 1, returns.index)


def _from_eve(values: np.ndarray, dates: pd.DatetimeIndex) -> pd.Series:
    return pd.Series(np.r_[0, values], dates.insert(0, dates[0] - pd.Timedelta(days=1)))


def _charts(backtest: Backtest) -> Iterator[Chart]:
    daily = backtest.daily.set_index("date")
    ours = Key("After costs", plots.BLUE)
    theirs = Key(backtest.metrics["benchmark_name"], plots.GREY)
    both = {ours: daily["return"], theirs: daily["benchmark"]}
    curves = [Series(key, growth(returns)) for key, returns in both.items()]
    yield plots.lines("Cumulative return", curves, percent=True)
    excess = daily["return"] - daily["benchmark"]
    gross = Series(Key("Before costs", plots.LIGHT_BLUE), growth(excess + daily["cost"]))
    yield plots.lines(
        "Cumulative excess return", [Series(ours, growth(excess)), gross], percent=True
    )
    falls = [
        Series(key, _from_eve(performance.drawdown(r.to_numpy()), r.index))
        for key, r in both.items()
    ]
    yield plots.lines("Drawdown", falls, percent=True)
    if random := backtest.random:
        yield plots.histogram(
            "Among random portfolios",
            Series(Key(f"{len(random.table)} random portfolios", plots.GREY), random.table["ar"]),
            Key("This portfolio", plots.BLUE),
            random.ar,
            x_label="Annual excess return after costs",
        )


def _figures_table(backtest: Backtest) -> Table:
    metrics = backtest.metrics
    parts: dict[str, PortfolioFigures | ExcessFigures] = {
        "Portfolio after costs": metrics["portfolio"]["after_costs"],
        "Portfolio before costs": metrics["portfolio"]["before_costs"],
        "Benchmark": metrics["benchmark"],
        "Excess after costs": metrics["excess"]["after_costs"],
        "Excess before costs": metrics["excess"]["before_costs"],
    }
    if metrics["benchmark_name"] != EQUAL_WEIGHT:
        parts["Equal weight"] = metrics["equal_weight"]
    return Table(
        f"Return and risk, {metrics['start']} to {metrics['end']}",
        [
            "",
            "Annual return",
            "Total return",
            "Volatility",
            "Sharpe or IR",
            "Max drawdown",
            "Return / drawdown",
            "CIRR",
        ],
        [
            [
                name,
                fmt.percent(found["ar"]),
                fmt.percent(found["total_return"]),
                fmt.percent(risk_and_ratio(found)[0]),
                fmt.number(risk_and_ratio(found)[1], ".2f"),
                fmt.percent(found["max_drawdown"]),
                fmt.number(found["romad"], ".2f"),
                fmt.percent(found["cirr"]),
            ]
            for name, found in parts.items()
        ],
        f"{metrics['convention']} A year counts as {metrics['days_per_year']} trading days. For "
        "the excess return, the volatility is the tracking error and the Sharpe ratio is the "
        "information ratio (IR). The verdict uses the mean return, because that has a standard "
        "error, so its figure differs a little from the annual return here.",
        "full",
    )


def _year_table(backtest: Backtest) -> Table:
    daily = backtest.daily.set_index("date")
    daily["excess"] = daily["return"] - daily["benchmark"]
    rows = []
    for year, days in daily.groupby(daily.index.year):
        totals = (growth(days[name]).iloc[-1] for name in ("return", "benchmark", "excess"))
        rows.append([str(year), fmt.count(len(days)), *map(fmt.percent, totals)])
    header = ["Year", "Days", "Portfolio", "Benchmark", "Excess"]
    return Table("By year, after costs", header, rows, "Each column is compounded separately.")


def _orders_table(backtest: Backtest) -> Table:
    metrics = backtest.metrics
    rows = [
        ["Daily turnover, bought plus sold", fmt.percent(metrics["turnover"])],
        ["Annual costs", fmt.percent(metrics["annual_cost"])],
        ["Stocks held, on average", fmt.count(backtest.account["holdings"].mean())],
    ]
    labels = {"filled": "Orders filled", "written off": "Holdings written off"}
    labels["written back"] = "Of those, traded again later"
    for outcome, orders in metrics["orders"].items():
        if orders:
            rows.append([labels.get(outcome, f"Refused: {outcome}"), fmt.count(orders)])
    return Table("Trading", [], rows)


def _sweep_tables(backtest: Backtest) -> Iterator[Table]:
    for name, sweep in backtest.sweeps.items():
        title, label, spec = SWEEPS[name]
        scale = max(sweep["ar"].abs().max(), 0.2)
        rows: list[list[str | Cell]] = [
            [fmt.number(value, spec), Cell(fmt.percent(ar), ar / scale), fmt.number(ir, ".2f")]
            for value, ar, ir in zip(sweep[name], sweep["ar"], sweep["ir"], strict=True)
        ]
        yield Table(title, [label, "Annual excess", "IR"], rows, width="third")
