"""The report of an optimised portfolio."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pyg_stock.allocation.outlook import HORIZON
from pyg_stock.data import Market
from pyg_stock.evaluation.portfolio import Portfolio
from pyg_stock.evaluation.portfolio.attribution import COSTS, RISK_SOURCES
from pyg_stock.report import formats as fmt
from pyg_stock.report import plots
from pyg_stock.report.page import Cell, Chart, Key, Page, Section, Table
from pyg_stock.report.plots import Series
from pyg_stock.report.portfolio_verdict import LABELS, portfolio_findings, portfolio_tiles
from pyg_stock.report.research import caveats, sample_line
from pyg_stock.report.trading import backtest_section, growth
from pyg_stock.report.verdict import judge

_RISK_DAYS, _FACTORS_SHOWN = 60, 8
_BOOKS = {"index": "Long-only", "absolute": "Absolute-return", "longshort": "Long-short"}


def write_portfolio_report(path: str | Path, portfolio: Portfolio, market: Market) -> None:
    """Write one HTML file: what it earns, how sure that is, its sources, risk and capacity."""
    verdict = judge(None, [portfolio], ())
    Page(
        f"{_BOOKS[portfolio.limits.book]} portfolio on {market.name}",
        sample_line(market, None, [portfolio]),
        market.simulated,
        verdict.headline,
        verdict.tone,
        [*verdict.findings, *portfolio_findings(portfolio.metrics)],
        caveats(market, None, [portfolio]),
        portfolio_sections(portfolio),
        list(portfolio_tiles(portfolio.metrics)),
    ).write(path)


def portfolio_sections(portfolio: Portfolio) -> list[Section]:
    return [section(portfolio) for section in (_returns, _sources, _risk, _size, _limits)]


def _returns(portfolio: Portfolio) -> Section:
    section = backtest_section(replace(portfolio, random=None))
    blocks, shuffled = list(section.blocks), portfolio.shuffled.set_index("date")
    if len(shuffled.columns):
        real = growth(portfolio.attribution.set_index("date")["active"])
        lines = [Series(Key("Shuffled scores", plots.GREY), growth(shuffled[n])) for n in shuffled]
        chart = plots.lines(
            "Excess return beside shuffled scores",
            [Series(Key("This portfolio", plots.BLUE), real), *lines],
            percent=True,
            note="After costs. The same scores are given to other stocks, and calibrated anew.",
        )
        blocks.insert(sum(isinstance(block, Chart) for block in blocks), chart)
    return Section("What it earns", section.lead, blocks)


def _sources(portfolio: Portfolio) -> Section:
    daily, parts = portfolio.attribution.set_index("date"), portfolio.metrics["attribution"]
    curves = {LABELS[name]: daily[name] for name in RISK_SOURCES if daily[name].any()}
    curves["Trading and costs"] = daily[["trading", *COSTS]].sum(axis=1)
    series = [
        Series(Key(label, colour), values.cumsum())
        for (label, values), colour in zip(curves.items(), plots.PALETTE, strict=False)
    ]
    rows = [
        [
            LABELS[name],
            fmt.with_error(part["return"], part["error"], "+.2%"),
            fmt.number(part["forecast_risk"], ".2%"),
            fmt.number(part["realised_risk"], ".2%"),
        ]
        for name, part in parts.items()
        if daily[name].any()
    ]
    header = ["Source", "Return", "Forecast risk", "Realised risk"]
    return Section(
        "Where it came from",
        "A factor earns the portfolio's active exposure to it times its return on the day. Stock "
        "selection is what the factors leave, and trading is the gain from each fill to the close.",
        [
            plots.lines("Excess return by source, added up", series, percent=True),
            Table("A year, by source", header, rows, "Each column adds up. ± is a standard error."),
            *(_factor_table(portfolio, source) for source in ("styles", "industries")),
        ],
    )


def _factor_table(portfolio: Portfolio, source: str) -> Table:
    factors = portfolio.factors[portfolio.factors["source"] == source]
    shown = factors.loc[factors["return"].abs().nlargest(_FACTORS_SHOWN).index]
    scale = max(portfolio.factors["return"].abs().max(), 1e-9)
    rows: list[list[str | Cell]] = [
        [
            name,
            fmt.number(exposure, "+.2f" if source == "styles" else "+.1%"),
            Cell(fmt.number(gain, "+.2%"), gain / scale),
            fmt.number(risk, ".2%"),
        ]
        for name, _, exposure, gain, risk in shown.itertuples(index=False)
    ]
    note = f"{len(shown)} of {len(factors)}; factors.csv has all." if len(factors) else "None."
    header = ["", "Mean active exposure", "Return a year", "Forecast risk"]
    return Table(f"The {source} that mattered most", header, rows, note)


def _risk(portfolio: Portfolio) -> Section:
    risk, year = portfolio.risk.set_index("date")[1:], portfolio.metrics["days_per_year"]
    if risk.empty:
        return Section("Was the risk as forecast?", "One day shows no risk.", [])
    excess = portfolio.attribution.set_index("date")["active"]
    realised = excess.rolling(_RISK_DAYS, min_periods=_RISK_DAYS // 3).std() * np.sqrt(year)
    both = [
        Series(Key("Forecast", plots.BLUE), risk["tracking_error"]),
        Series(Key(f"Realised over the last {_RISK_DAYS} days", plots.ORANGE), realised),
    ]
    parts = [
        Series(Key(LABELS[name], colour), risk[name])
        for name, colour in zip(
            (name for name in RISK_SOURCES if risk[name].any()), plots.PALETTE, strict=False
        )
    ]
    return Section(
        "Was the risk as forecast?",
        "The tracking error is the yearly volatility of the excess return. Each evening it is "
        "forecast for the stocks that are really held.",
        [
            plots.lines("Tracking error", both, percent=True),
            *([plots.lines("The forecast by source", parts, percent=True)] if parts else []),
        ],
    )


def _size(portfolio: Portfolio) -> Section:
    rows = [
        [
            fmt.count(size["capital"]),
            fmt.percent(size["ar"]),
            fmt.number(size["ir"], ".2f"),
            fmt.percent(size["turnover"]),
            fmt.percent(size["annual_cost"]),
        ]
        for size in portfolio.metrics["capacity"]
    ]
    header = ["Capital", "Annual excess", "IR", "Turnover a day", "Costs a year"]
    note = "Each is optimised and traded anew. A larger account trades less, and more slowly."
    calibration = portfolio.calibration.set_index("date")
    slopes = [
        Series(Key(f"Scores {side} the median", colour), calibration[f"slope_{side}"])
        for side, colour in (("below", plots.ORANGE), ("above", plots.BLUE))
    ]
    last = calibration.iloc[-1]
    return Section(
        "Capacity and calibration",
        f"On the last day a score kept {last['persistence']:.0%} of its strength from one day to "
        f"the next, so a trade had to promise {last['cost_multiple']:.1f} times its fees within "
        f"{HORIZON} days.",
        [
            Table("At larger capitals", header, rows, note, words=()),
            plots.lines(
                "What the scores were taken to be worth",
                slopes,
                note=f"The {HORIZON}-day return for each standard deviation of score, over the "
                "stocks' volatility. Each day's is estimated from the days before.",
            ),
        ],
    )


def _limits(portfolio: Portfolio) -> Section:
    limits = portfolio.limits
    stated = limits.model_dump(exclude={"book", "hard"}, exclude_defaults=True)
    stated = {"tracking_error": limits.risk_target, "participation": limits.participation} | stated
    kinds = {"stocks": "max_weight", "industries": "industry_band", "factors": "factor_band"}
    rows = [
        [name, _stated(value), "hard" if limits.is_hard(kinds.get(name, name)) else "soft"]
        for name, value in stated.items()
        if value is not None
    ]
    blocks = [Table("In force", ["Limit", "Value", "Kind"], rows, words=range(3))]
    if len(breaches := portfolio.breaches):
        header = ["Limit", "Days", "Worst on", "For", "Bound", "Was"]
        note = "breaches.csv lists them all."
        blocks.append(Table("Not met", header, _worst(breaches), note, words=(0, 2, 3)))
    lead = "No target breached a limit." if breaches.empty else "Some limits could not be met."
    return Section("Limits", lead, blocks)


def _stated(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_stated(each)}" for name, each in value.items())
    if isinstance(value, tuple) and value and isinstance(value[0], dict):
        return f"{len({symbol for each in value for symbol in each['symbols']}):,} listed"
    return " to ".join(map(_stated, value)) if isinstance(value, tuple) else f"{value:,g}"


def _worst(breaches: pd.DataFrame) -> list[list[str]]:
    rows = []
    for name, found in breaches.groupby("limit"):
        worst = found.loc[(found["value"] - found["bound"]).abs().idxmax()]
        figures = (fmt.number(worst[each], ",.4g") for each in ("bound", "value"))
        days, date = fmt.count(found["date"].nunique()), f"{worst['date']:%Y-%m-%d}"
        rows.append([str(name), days, date, worst["subject"], *figures])
    return rows
