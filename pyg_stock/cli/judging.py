"""The commands that take a table of scores: evaluate, backtest and export."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.options import Lag, Price, Universe, flag, given, option
from pyg_stock.cli.output import say
from pyg_stock.cli.sources import Benchmark, Data, OptionalData, Scores
from pyg_stock.errors import UserError

_RULE, _ACCOUNT = "Strategy", "Account"

Results = Annotated[Path, option("The folder for the tables and the report.", None, "DIR")]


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


def evaluate(
    scores: Scores,
    data: Data,
    out: Results,
    horizons: Annotated[str | None, option("Default: the scores' own.", None, "1,5,10,20")] = None,
    lag: Lag = None,
    price: Price = None,
    universe: Universe = None,
) -> None:
    """Measure any table of scores: IC, quantiles, decay and turnover."""
    try:
        days = None if horizons is None else [int(each) for each in horizons.split(",")]
    except ValueError:
        raise UserError(
            f"--horizons {horizons!r} is not whole days. Write it like 1,5,10."
        ) from None
    evaluation = pyg_stock.evaluate(
        scores.source(), data.source(), out, horizons=days, lag=lag, price=price, universe=universe
    )
    views.signal(evaluation.metrics)
    views.wrote(out / "report.html", evaluation.metrics["simulated"])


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
    views.trading(result.metrics, asdict(result.settings))
    if result.random:
        count, place = len(result.random.table), result.random.percentile
        say(f"It beats {place:.0f}% of {count} random portfolios under the same rules.")
    views.wrote(out / "report.html", result.metrics["simulated"])


def export(
    scores: Scores,
    data: OptionalData,
    to: Annotated[str, option("alphalens needs DATA too.", None, "qlib|alphalens")],
    out: Annotated[Path, option("The folder for the files.", None, "DIR")],
    score: Annotated[str | None, option("Default: the shortest horizon's.", None, "COLUMN")] = None,
    lag: Lag = None,
    price: Price = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace the files if they exist.")] = False,
) -> None:
    """Write scores as Qlib's pred.pkl, or as an Alphalens factor with prices."""
    choices = given(score=score, lag=lag, price=price, overwrite=overwrite)
    market = data.source() if data.data else None
    for path in pyg_stock.export(scores.source(), market, out=out, to=to.lower(), **choices):
        say(f"Wrote {path}")
