"""How a run's scores are traded in its report and in a leaderboard."""

from dataclasses import replace

import pandas as pd

from pyg_stock.evaluation.backtest import BacktestSettings
from pyg_stock.inference.settings import Settings


def trading_rule(settings: Settings, scores: pd.DataFrame) -> BacktestSettings:
    """The protocol's rule, FactorGCL's by default, at the labels' lag and price.

    It picks at most a fifth of the stocks, and holds no longer than the longest horizon.
    """
    rule = BacktestSettings(lag=settings.lag, price=settings.price, universe=settings.universe)
    if settings.protocol == "mstnn":
        rule = replace(rule, strategy="daily", top=10, hold=1, cost=0.0)
    fifth = max(int(scores["date"].value_counts().median()) // 5, 1)
    return replace(rule, top=min(rule.top, fifth), hold=min(rule.hold, max(settings.horizons)))
