"""Which changes to FactorGCL's recipe make its portfolios earn more, judged on 2016 to 2019.

    python benchmarks/portfolio_choices.py $PYG_STOCK_DATA/ashare
    python benchmarks/portfolio_choices.py $PYG_STOCK_DATA/ashare --variants default concepts \\
        --folds 2019

The market is cut at the end of 2019, so no test day is read. There are two folds, each with a
risk model fitted on its earlier years. The concepts begin in 2017, after those folds' training
years, so they have a later fold. Scores are kept in --out, and a second call goes on there.
"""

import argparse
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import markdown_table, publish
from paired_portfolios import header, paired_rows, trade
from portfolio_models import FactorForecasts, LargeStocks, StyleForecasts

import pyg_stock
from pyg_stock.allocation.risk_day import RiskForecast
from pyg_stock.data import Market, forward_returns
from pyg_stock.data.market import MIN_BARS
from pyg_stock.evaluation import ScorePanel, daily_ic
from pyg_stock.training import fit_many, resolve_settings
from pyg_stock.workflows.risk_fitting import fit_risk

FOLDS = {
    "2016": ({"walk_forward": "30m:6m:2y", "test": "2016:2017"}, "2014:2015"),
    "2018": ({"walk_forward": "4y:1y:2y", "test": "2018:2019"}, "2014:2017"),
    "2019": ({"train": "2017:2018-08", "valid": "2018-09:2018", "test": "2019:2019"}, "2014:2018"),
}
"""The periods of the forecasts, and the training period of the risk model."""
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "longer": {"enough_steps": 2400},
    "wider": {"hidden_channels": 64},
    "long-memory": {"half_life": None},
    "long-horizons": {"horizons": (5, 10, 20, 40, 60)},
    "large-stocks": {"model": LargeStocks},
    "volatility-label": {"label": "volatility"},
    "concepts": {"relations": "concepts"},
    "exposures": {"exposures": True},
    "factor-forecasts": {"exposures": True, "model": FactorForecasts},
    "style-forecasts": {"model": StyleForecasts},
    "no-graph": {"prior": False, "hidden": False},
}
USUAL_VARIANTS = [name for name in VARIANTS if name != "concepts"]
HORIZONS = (5, 10, 20)
"""Those that every variant forecasts."""

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path)
parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=USUAL_VARIANTS)
parser.add_argument("--folds", nargs="+", choices=FOLDS, default=["2016", "2018"])
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--members", type=int, default=2)
parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/portfolio-choices"))
args = parser.parse_args()
warnings.simplefilter("ignore")
market = pyg_stock.read_market(args.data).until("2019-12-31")
market = market.select(np.flatnonzero(market.mask.any(axis=0)))


@cache
def risk_of(fold: str) -> RiskForecast:
    folder = args.out / f"risk-{fold}"
    if not folder.exists():
        fit_risk(market, train=FOLDS[fold][1]).save(folder)
    return pyg_stock.load_risk(folder).forecast(market)


@cache
def with_exposures(fold: str) -> Market:
    """The market with the risk model's style and hidden exposures, renewed every 20 days."""
    exposures: dict[str, np.ndarray] = {}
    for row in range(MIN_BARS, market.shape[0], 20):
        day = risk_of(fold).at(row)
        for factor in np.flatnonzero(np.isin(day.kinds, ["style", "hidden"])):
            if (name := day.factors[factor]) not in exposures:
                exposures[name] = np.full(market.shape, np.nan, np.float32)
            exposures[name][row : row + 20, day.columns] = day.dense[:, factor]
    return replace(market, exposures=exposures)


def scores_of(variant: str, fold: str) -> list[ScorePanel]:
    """The variant's scores on the fold's test days, for each seed."""
    # Relations are off, or every variant would take up the concepts in a fold from 2017.
    given = FOLDS[fold][0] | {"members": args.members, "relations": ()} | VARIANTS[variant]
    stem = f"{variant}-{fold}-members{args.members}"
    files = [args.out / f"{stem}-seed{seed}.parquet" for seed in range(args.seeds)]
    if seeds := [seed for seed, file in enumerate(files) if not file.exists()]:
        data = with_exposures(fold) if given.pop("exposures", False) else market
        fits = fit_many(data, [resolve_settings(**given, seed=seed) for seed in seeds])
        for seed, fitted in zip(seeds, fits, strict=True):
            fitted.scores.to_parquet(files[seed])
    return [ScorePanel.from_table(pd.read_parquet(file), market) for file in files]


def mean_ic(panel: ScorePanel) -> float:
    pairs = zip(HORIZONS, returns, strict=True)
    return np.nanmean([daily_ic(panel.values[f"score_{h}"], r[panel.rows]) for h, r in pairs])


args.out.mkdir(parents=True, exist_ok=True)
returns = list(forward_returns(market, HORIZONS))
kinds = [name for name in args.variants for _ in range(args.seeds)]
periods, ics = [], []
for fold in args.folds:
    panels = [panel for name in args.variants for panel in scores_of(name, fold)]
    periods.append(trade(market, risk_of(fold), [(panel, None) for panel in panels]))
    ics.append([mean_ic(panel) for panel in panels])

rows = []
for name, cells in paired_rows(kinds, periods).items():
    own = np.array(kinds) == name
    by_fold = [f"{period.figures[:, 1, own].mean():.2f}" for period in periods]
    rows.append([name, f"{np.array(ics)[:, own].mean():.3f}", *by_fold, *cells])
publish(
    args.out / "table.md",
    f"{args.seeds} seeds of {args.members} members on {market.name}",
    markdown_table(["Variant", "IC", *(f"IR from {fold}" for fold in args.folds), *header()], rows),
)
