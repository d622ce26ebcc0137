"""The backtest command, and its headline in the terminal."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.options import Lag, Price, Results, Universe, given, option
from pyg_stock.cli.output import figure, print_table, say
from pyg_stock.cli.sources import Benchmark, Data, Scores

_RULE, _ACCOUNT = "Strategy", "Account"


@dataclass(kw_only=True)
class Rules:
    universe: Universe = None
    lag: Lag = None
    price: Price = None
    strategy: Annotated[
        str | None, option("tranches (default), daily, dropout or longshort.", _RULE, "NAME")
    ] = None
    score: Annotated[
        str | None, option("Default: that of the hold's horizon.", _RULE, "COLUMN")
    ] = None
    top: Annotated[int | None, option("Stocks in a tranche. Default: 30.", _RULE, "N")] = None
    hold: Annotated[int | None, option("Days that it is held. Default: 10.", _RULE, "N")] = None
    cost: Annotated[float | None, option("Of a round trip. Default: 0.003.", _RULE, "SHARE")] = None
    drop: Annotated[int | None, option("dropout: stocks replaced a day.", _RULE, "N")] = None
    reserve: Annotated[float | None, option("dropout: cash left unspent.", _RULE, "SHARE")] = None
    borrow: Annotated[
        float | None, option("longshort: the yearly fee. Default: 0.08.", _RULE, "SHARE")
    ] = None
    limits: Annotated[bool, option("Refuse fills at China's price limits (default).", _RULE)] = True
    capital: Annotated[float | None, option("Default: 100 million.", _ACCOUNT, "MONEY")] = None
    lot: Annotated[int | None, option("Shares in a lot. Default: fractions.", _ACCOUNT, "N")] = None
    min_fee: Annotated[float | None, option("The least that a fill costs.", _ACCOUNT, "MONEY")] = (
        None
    )
    delist_after: Annotated[
        int | None, option("Days without a bar before a write-off. Default: 250.", _ACCOUNT, "N")
    ] = None
    recovery: Annotated[
        float | None, option("Of the last price, in a write-off. Default: 1.", _ACCOUNT, "SHARE")
    ] = None
    days_per_year: Annotated[int | None, option("Default: 252.", _ACCOUNT, "N")] = None
    seed: Annotated[int | None, option("Of the random portfolios.", _ACCOUNT, "N")] = None


def backtest(scores: Scores, data: Data, out: Results, rules: Rules, index: Benchmark) -> None:
    """Trade a table of scores, with costs, price limits and suspensions."""
    result = pyg_stock.backtest(
        scores.source(),
        data.source(),
        out,
        benchmark=index.source(),
        benchmark_symbol=index.benchmark_symbol,
        **given(**asdict(rules)),
    )
    show_backtest(result.metrics, asdict(result.settings))
    if result.random:
        count, place = len(result.random.table), result.random.percentile
        say(f"It beats {place:.0f}% of {count} random portfolios under the same rules.")
    views.wrote(out / "report.html", result.metrics["simulated"])


def show_backtest(metrics: dict[str, Any], rules: dict[str, Any]) -> None:
    """A backtest's headline."""
    rows = {
        "portfolio, after costs": metrics["portfolio"]["after_costs"],
        metrics["benchmark_name"]: metrics["benchmark"],
        "equal weight": metrics["equal_weight"],
        "excess, before costs": metrics["excess"]["before_costs"],
        "excess, after costs": metrics["excess"]["after_costs"],
    }
    within = f" of {rules['universe']}" if rules["universe"] else ""
    print_table(
        f"Backtest: {rules['strategy']}, top {rules['top']}{within} by {rules['score']}, hold "
        f"{rules['hold']}, cost {rules['cost']:.2%}, lag {rules['lag']}",
        ("", "AR", "Sharpe or IR", "Drawdown", "RoMaD"),
        (
            (
                name,
                figure(row["ar"], ".1%"),
                figure(row.get("sharpe", row.get("ir")), ".2f"),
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
