"""The risk model beside its peers, or beside its own ablations.

    python benchmarks/risk.py $PYG_STOCK_DATA/ashare
    python benchmarks/risk.py $PYG_STOCK_DATA/nasdaq --train :2014 --test 2015:
    python benchmarks/risk.py $PYG_STOCK_DATA/ashare --train 2014:2017 --test 2018:2019 --ablations

Minimum-variance portfolios of the stocks with 60 bars may sell short, and are held for 20 days;
returns are clipped at 21%. R² is uncentred, on the next day's returns, and taken every third day.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import risk_peers as peers
from measure import markdown_table, publish

from pyg_stock import Market, read_market
from pyg_stock.data.splits import period_rows
from pyg_stock.evaluation import risk as judging
from pyg_stock.inference.risk import RiskModel, RiskSettings, load_risk
from pyg_stock.workflows.risk_fitting import fit_risk

SHORT_FIT: dict[str, Any] = {"epochs": 1, "stability": 0}
ABLATIONS: dict[str, dict[str, Any]] = {
    "the whole network": {},
    "without the hidden stage": {"hidden": False},
    "without the prior stage": {"prior": False},
    "an MLP in place of both": {"message_passing": False},
    "without own betas": {"rounds": 0},
}
WARM_UP = 300


def portfolios(
    peer: peers.Peer, market: Market, rows: range, universes: dict[str, np.ndarray]
) -> dict[str, dict[str, float]]:
    outcomes: dict[str, list[pd.DataFrame]] = {name: [] for name in universes}
    for row, held in judging.holdings(rows):
        returns = judging.held_returns(market, held, peers.LARGEST)
        for name, members in universes.items():
            columns = np.flatnonzero(members[row])
            outcomes[name].append(judging.outcome(returns[:, columns], *peer(row, columns)))
    return {
        name: judging.calibration(pd.concat(days), market.periods_per_year)
        for name, days in outcomes.items()
    }


def r_squared(model: RiskModel, market: Market, rows: range, count: int) -> float:
    """With the industries, the styles, and the first ``count`` other factors."""
    forecast, shares = model.forecast(market), []
    for row in rows[::3]:
        day = forecast.at(row - 1)
        others = judging.of_kinds(day, ["hidden", "statistical"])[:, :count]
        exposures = {"share": np.hstack([judging.of_kinds(day, ["style"]), others])}
        shares.append(judging.explained(day, market, range(row, row + 1), exposures))
    return pd.concat(shares)["share"].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--train", default="2014:2019")
    parser.add_argument("--test", default="2020:")
    parser.add_argument("--risk", help="A saved model, in place of a fit with the defaults.")
    parser.add_argument("--ablations", action="store_true")
    parser.add_argument(
        "--skfolio-stocks", type=int, default=2000, help="It repairs an N x N matrix at each step."
    )
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    arguments = parser.parse_args()

    market = read_market(arguments.data)
    rows = period_rows(market.dates, arguments.test)
    universes = {k: v for k, v in judging.universes(market).items() if k != "CSI1000"}
    fit, factors = partial(fit_risk, market, train=arguments.train), RiskSettings().factors
    if arguments.ablations:
        models = {name: fit(**SHORT_FIT, **changed) for name, changed in ABLATIONS.items()}
    else:
        models = {
            "pyg-stock risk": load_risk(arguments.risk) if arguments.risk else fit(),
            "--kind styles": fit(kind="styles"),
            f"that, with {factors} statistical factors": fit(kind="styles", statistical=factors),
        }

    table = []

    def add(name: str, found: dict[str, dict[str, float]], share: str = "") -> None:
        formats = {"realised": ".3f", "ratio": ".2f", "bias": ".2f"}
        cells = (
            ", ".join(format(each[key], spec) if each else "-" for each in found.values())
            for key, spec in formats.items()
        )
        table.append([name, *cells, share])
        print(*table[-1], sep=" | ", flush=True)

    for name, model in models.items():
        found = portfolios(peers.ours(model.forecast(market), market), market, rows, universes)
        add(name, found, f"{r_squared(model, market, rows, factors):.3f}")
    if not arguments.ablations:
        add("Ledoit-Wolf", portfolios(peers.ledoit_wolf(market), market, rows, universes))
        components = peers.principal_components(market)
        add("30 principal components", portfolios(components, market, rows, universes))
        read = range(rows.start - WARM_UP, rows.stop)
        styled, found = peers.with_styles(market, read), {}
        for name, members in universes.items():
            stocks = np.flatnonzero(members[rows.start - 1 : rows.stop].any(axis=0))
            found[name] = {}
            if len(stocks) <= arguments.skfolio_stocks:
                peer = peers.skfolio(styled, read, stocks)
                found |= portfolios(peer, market, rows, {name: members})
        add("skfolio, on our styles", found)

    header = ("Model", "Volatility", "Realised over forecast", "Bias", "R²")
    title = f"{market.name}, {arguments.test}; each cell is for {', '.join(universes)}"
    name = f"risk_{'ablations_' if arguments.ablations else ''}{market.name}.md"
    publish(arguments.out / name, title, markdown_table(header, table))


if __name__ == "__main__":
    main()
