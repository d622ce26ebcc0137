"""The backtest command, and its headline in the terminal."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.options import Lag, Price, Results, Universe, flag, given, option
from pyg_stock.cli.output import figure, print_caveats, print_table, say, summary
from pyg_stock.cli.sources import Benchmark, Data, Scores, reading_options

if TYPE_CHECKING:
    from pandas import DataFrame

    from pyg_stock.evaluation.backtest import BacktestMetrics

_RULE, _COSTS, _ACCOUNT = "Strategy", "Costs", "Account"


@dataclass(kw_only=True)
class Rules:
    universe: Universe = None
    lag: Lag = None
    price: Price = None
    strategy: Annotated[
        str | None,
        option(
            "tranches (default), daily, dropout, longshort, or weights for a table of them.",
            _RULE,
            "NAME",
        ),
    ] = None
    score: Annotated[
        str | None, option("Default: that of the hold's horizon.", _RULE, "COLUMN")
    ] = None
    top: Annotated[int | None, option("Stocks in a tranche. Default: 30.", _RULE, "N")] = None
    hold: Annotated[int | None, option("Days that it is held. Default: 10.", _RULE, "N")] = None
    drop: Annotated[int | None, option("dropout: stocks replaced a day.", _RULE, "N")] = None
    reserve: Annotated[float | None, option("dropout: cash left unspent.", _RULE, "SHARE")] = None
    participation: Annotated[
        float | None, option("The most of a day's volume to trade. Default: any.", _COSTS, "SHARE")
    ] = None
    capital: Annotated[float | None, option("Default: 100 million.", _ACCOUNT, "MONEY")] = None
    seed: Annotated[int | None, option("Of the random portfolios.", _ACCOUNT, "N")] = None


@dataclass(kw_only=True)
class Dealing:
    """The costs and rules of the exchange, for every command that trades."""

    cost: Annotated[float | None, option("Of a round trip. Default: 0.003.", _COSTS, "SHARE")] = (
        None
    )
    tax: Annotated[float | None, option("On each sale. Default: 0.", _COSTS, "SHARE")] = None
    impact: Annotated[
        float | None,
        option("Square-root market impact. Default: 0 for backtest, else 0.5.", _COSTS, "NUMBER"),
    ] = None
    borrow: Annotated[
        float | None, option("The yearly fee on short sales. Default: 0.08.", _COSTS, "SHARE")
    ] = None
    min_fee: Annotated[float | None, option("The least that a fill costs.", _COSTS, "MONEY")] = None
    lot: Annotated[int | None, option("Shares in a lot. Default: fractions.", _ACCOUNT, "N")] = None
    headroom: Annotated[
        float | None,
        option("Cash kept for prices to move. Default: 0.02 with lots.", _ACCOUNT, "SHARE"),
    ] = None
    limits: Annotated[bool, option("Refuse fills at China's price limits (default).", _ACCOUNT)] = (
        True
    )
    buy_st: Annotated[bool, flag("--buy-st", "Allow stocks under special treatment.", _ACCOUNT)] = (
        False
    )
    delist_after: Annotated[
        int | None, option("Days without a trade before a write-off. Default: 250.", _ACCOUNT, "N")
    ] = None
    recovery: Annotated[
        float | None,
        option("Of the last price, in a write-off. Default: less if failing.", _ACCOUNT, "SHARE"),
    ] = None
    days_per_year: Annotated[int | None, option("Default: from the dates.", _ACCOUNT, "N")] = None


def backtest(
    scores: Scores, data: Data, out: Results, rules: Rules, dealing: Dealing, index: Benchmark
) -> None:
    """Trade a table of scores or weights, with costs, price limits and suspensions."""
    result = pyg_stock.backtest(
        _weights(scores) if rules.strategy == "weights" else scores.source(),
        data.source(),
        out,
        benchmark=index.source(),
        benchmark_symbol=index.benchmark_symbol,
        **given(**asdict(rules), **asdict(dealing)),
    )
    show_backtest(result.metrics, asdict(result.settings))
    views.wrote(out / "report.html", result.metrics["simulated"])


def _weights(table: Scores) -> "Path | DataFrame":
    from pyg_stock.data import read_table
    from pyg_stock.data.reading.forms import WEIGHTS

    options = (table.scores_column, table.scores_date_format, table.scores_decimal)
    with reading_options("--scores-", *options) as keywords:
        return read_table(table.scores, WEIGHTS, **keywords) if keywords else table.scores


def show_backtest(
    metrics: "BacktestMetrics",
    rules: dict[str, Any],
    *,
    title: str | None = None,
    more: Iterable[str] = (),
) -> None:
    """A backtest's headline and its verdict, then the lines ``more``, then its caveats."""
    from pyg_stock.evaluation.backtest.performance import risk_and_ratio
    from pyg_stock.report.trading_verdict import comparisons, trading_call

    summary.result["backtest"] = metrics
    rows: dict[str, Mapping[str, Any]] = {
        "portfolio, after costs": metrics["portfolio"]["after_costs"],
        metrics["benchmark_name"]: metrics["benchmark"],
        "equal weight": metrics["equal_weight"],
        "excess, before costs": metrics["excess"]["before_costs"],
        "excess, after costs": metrics["excess"]["after_costs"],
    }
    within = f" of {rules['universe']}" if rules["universe"] else ""
    picks = f"top {rules['top']}{within} by {rules['score']}, hold {rules['hold']}"
    rule = "weights" if rules["strategy"] == "weights" else f"{rules['strategy']}, {picks}"
    print_table(
        title or f"Backtest: {rule}, cost {rules['cost']:.2%}, lag {rules['lag']}",
        ("", "AR", "Sharpe or IR", "Drawdown", "RoMaD"),
        (
            (
                name,
                figure(row["ar"], ".1%"),
                figure(risk_and_ratio(row)[1], ".2f"),
                figure(row["max_drawdown"], ".1%"),
                figure(row["romad"], ".2f"),
            )
            for name, row in rows.items()
        ),
    )
    net = metrics["excess"]["after_costs"]
    say(
        f"Mean yearly excess after costs: {figure(net['mean'], '.1%', net['error'])}. "
        f"Daily turnover: {metrics['turnover']:.1%}."
    )
    if "caveats" in metrics:  # A run saved by release 0.2.0 has the figures alone.
        for sentence in comparisons(metrics):
            say(sentence.replace("−", "-"))
        call = trading_call(metrics, rules["lag"], net["p_value"])
        summary.result["verdict"] = call.answer
        say(f"Does it survive costs? {call.answer}. {call.sentence.format(place='')}", "bold")
        for line in more:
            say(line)
        print_caveats(metrics["caveats"])
