"""From a table of scores to a finished portfolio."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pyg_stock.allocation.limits import Limits
from pyg_stock.allocation.read_ahead import ReadAhead
from pyg_stock.allocation.risk_day import RiskForecast
from pyg_stock.data import Market
from pyg_stock.evaluation.backtest import BacktestSettings, History, Simulator
from pyg_stock.evaluation.portfolio.accounts import Accounts
from pyg_stock.evaluation.portfolio.attribution import Attributor, summarise
from pyg_stock.evaluation.portfolio.planner import Planner
from pyg_stock.evaluation.portfolio.result import Portfolio, PortfolioMetrics
from pyg_stock.evaluation.portfolio.signals import signal_notes, signal_rows
from pyg_stock.evaluation.scores import ScorePanel, long_table

SHUFFLES = 3
CAPACITY = (10, 100)
"""The multiples of the capital at which the portfolio is optimised and traded again."""


def run_portfolio(
    scores: pd.DataFrame | ScorePanel,
    market: Market,
    risk: RiskForecast,
    settings: BacktestSettings,
    limits: Limits | None = None,
    *,
    pool: str | None = None,
    start: Any = None,
    shuffles: int = SHUFFLES,
    capacity: Sequence[float] = CAPACITY,
    notes: Sequence[str] = (),
) -> Portfolio:
    """Optimise the portfolio after each close, starting from its real holdings, and trade it.

    Args:
        settings: The score, the universe, the fills, the costs and the capital.
        pool: The index whose members may be bought, or ``"all"``; by default the universe.
        start: The first signal day. Earlier scores only calibrate the expected returns.
        shuffles: How many portfolios of shuffled scores to trade for comparison.
        capacity: The multiples of the capital at which the portfolio is also traded.
        notes: Further caveats for the report.
    """
    limits = limits or Limits()
    panel = scores if isinstance(scores, ScorePanel) else ScorePanel.from_table(scores, market)
    signals = signal_rows(panel, market, settings, pool, start)
    capitals = settings.capital * np.array([1, *capacity], dtype=float)
    rows = range(signals.start, signals.stop + max(settings.lag - 1, 0))
    # On matrices this small, the threads of BLAS only wait for each other.
    with threadpool_limits(1, "blas"), ReadAhead(risk, rows) as forecasts:
        planner = Planner(panel, market, forecasts, signals, settings, limits, pool)
        settings = replace(settings, score=planner.score, participation=limits.participation)
        simulator = Simulator(planner.market, signals, settings, planner.benchmark)
        shuffled = [planner.shuffled(settings.seed + draw) for draw in range(shuffles)]
        accounts = Accounts(planner, simulator, [planner.outlook] * len(capitals) + shuffled)
        attributor = Attributor(planner, len(simulator.dates))
        cash = np.r_[capitals, [settings.capital] * shuffles]
        history = simulator.run(accounts, cash, attributor.watch)
    # Only this second pass, of the first account's targets alone, keeps its trades.
    result = simulator.backtest(
        lambda row, _: accounts.targets[row - signals.start],
        _last(history, shuffles) if shuffles else None,
        [*notes, *signal_notes(panel, planner), *accounts.notes()],
        panel.in_sample,
        warned=panel.notes,
    )
    attribution = attributor.finish(result)

    parts = summarise(attribution, planner.mandate.periods)
    forecast, realised = parts["active"]["forecast_risk"], parts["active"]["realised_risk"]
    sizes = simulator.figures(history)[["ar", "ir", "turnover"]][: len(capitals)]
    sizes["annual_cost"] = history.cost.mean(axis=0)[: len(capitals)] * planner.mandate.periods
    metrics: PortfolioMetrics = {
        **result.metrics,
        "attribution": parts,
        "tracking_error": {
            "target": limits.risk_target,
            "forecast": forecast,
            "realised": realised,
            "ratio": realised / forecast if forecast else None,
        },
        "capacity": sizes.assign(capital=capitals).to_dict("records"),
        "breaches": accounts.days_breached(),
        "limits": limits.model_dump(mode="json"),
        "pool": pool or settings.universe,
    }
    excess = history.returns[:, len(capitals) :] - simulator.benchmark_returns[:, None]
    dates, symbols = market.dates[signals], planner.market.symbols
    return Portfolio(
        **vars(replace(result, metrics=metrics)),
        limits=limits,
        symbols=symbols,
        weights=long_table({"weight": accounts.targets}, accounts.targets != 0, dates, symbols),
        attribution=attribution.returns,
        risk=attribution.risk,
        factors=attribution.factors,
        breaches=accounts.breaches(),
        calibration=_calibration(planner, dates),
        shuffled=pd.DataFrame(excess, simulator.dates.rename("date")).reset_index(),
    )


def _last(history: History, count: int) -> History:
    return History(*(getattr(history, field.name)[..., -count:] for field in fields(history)))


def _calibration(planner: Planner, dates: pd.DatetimeIndex) -> pd.DataFrame:
    view, rates = planner.outlook, planner.settings.costs
    days = list(range(len(view.z) - len(dates), len(view.z)))
    fee = np.atleast_1d(rates.rate(False) + rates.rate(True)) / 2
    return pd.DataFrame(
        {
            "date": dates,
            "slope_below": view.slopes[days, 0],
            "slope_above": view.slopes[days, 1],
            "persistence": view.persistence[days],
            "cost_multiple": [view.cost_share(day, fee)[0] * view.lasting(day) for day in days],
        }
    )
