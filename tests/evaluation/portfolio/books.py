"""A small market with scores that work, for the tests of portfolios."""

from functools import cache

import numpy as np

from pyg_stock.allocation import RiskForecast, read_limits
from pyg_stock.datasets import simulate
from pyg_stock.evaluation import BacktestSettings
from pyg_stock.evaluation.portfolio import run_portfolio
from pyg_stock.workflows.risk_fitting import fit_risk
from tests.evaluation.score_tables import table

SIMULATION = simulate(num_stocks=60, num_days=260, num_industries=4, num_hidden=2, signal=2.0)
MARKET, FIRST = SIMULATION.market, 140
_expected = np.where(MARKET.mask, sum(SIMULATION.expected.values()), np.nan)
_expected[:FIRST] = np.nan
SCORES = table(MARKET, score=_expected)
MODEL = fit_risk(MARKET, kind="styles", train=f":{MARKET.dates[FIRST - 1]:%Y-%m-%d}")


class Kept(RiskForecast):
    def __init__(self):
        self.dates, self._at = MARKET.dates, cache(MODEL.forecast(MARKET).at)

    def at(self, row):
        return self._at(row)


RISK = Kept()


def settings(**changes):
    return BacktestSettings(**{"universe": "SIM50", "impact": 0.5, "capital": 1e6} | changes)


def trade(days=30, scores=SCORES, market=MARKET, rules=None, pool=None, **limits):
    """The first ``days`` days under ``limits``, with nothing traded beside it."""
    scores = scores[scores["date"] < MARKET.dates[FIRST + days]]
    chosen = settings(**rules or {}), read_limits(limits)
    return run_portfolio(scores, market, RISK, *chosen, pool=pool, shuffles=0, capacity=())


def targets(portfolio):
    """``[signal days, stocks]``."""
    wide = portfolio.weights.pivot(index="date", columns="symbol", values="weight")
    return wide.reindex(portfolio.calibration["date"], columns=MARKET.symbols).fillna(0).to_numpy()


def held(portfolio):
    """The weights from which each of :func:`targets` was set out."""
    weights = np.zeros(targets(portfolio).shape)
    weights[1:, MARKET.symbols.get_indexer(portfolio.symbols)] = portfolio.books.weights[1:]
    return weights
