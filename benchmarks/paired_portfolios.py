"""Trading several sets of scores on the same days, and tabulating them against the first."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from variants import spread

from pyg_stock.allocation.risk_day import RiskForecast
from pyg_stock.data import Market
from pyg_stock.evaluation import ScorePanel, paired_test
from pyg_stock.evaluation.backtest import BacktestSettings, Simulator
from pyg_stock.evaluation.portfolio import Planner
from pyg_stock.evaluation.portfolio.accounts import Accounts
from pyg_stock.evaluation.portfolio.signals import signal_rows
from pyg_stock.workflows.portfolio import split_options

INDICES = ("CSI300", "CSI500", "CSI1000")


class Traded(NamedTuple):
    """What each set of scores earned against each index.

    Attributes:
        excess: The daily excess returns, ``[indices, days, accounts]``.
        figures: The annual excess return, the IR and the turnover, ``[indices, 3, accounts]``.
        daily: ``[days, accounts]``. Its mean over the days is the mean IR over the indices.
    """

    dates: np.ndarray
    excess: np.ndarray
    figures: np.ndarray
    daily: np.ndarray


def trade(
    market: Market,
    risk: RiskForecast,
    accounts: Sequence[tuple[ScorePanel, str | None]],
    indices: Sequence[str] = INDICES,
) -> Traded:
    """Put each panel's column (or its default one) through the optimiser's default settings."""
    excess, figures = [], []
    for index in indices:
        limits, chosen = split_options(None, {"universe": index})
        settings = BacktestSettings(**chosen)
        signals = signal_rows(accounts[0][0], market, settings, None, None)
        views = []
        for panel, column in accounts:
            planner = Planner(panel, market, risk, signals, replace(settings, score=column), limits)
            views.append(planner.outlook)
        simulator = Simulator(planner.market, signals, settings, planner.benchmark)
        cash = np.full(len(views), settings.capital)
        history = simulator.run(Accounts(planner, simulator, views), cash)
        figures.append(simulator.figures(history)[["ar", "ir", "turnover"]].to_numpy().T)
        excess.append(history.returns - simulator.benchmark_returns[:, None])
    daily = np.mean(excess / np.std(excess, axis=1, keepdims=True), axis=0)
    daily *= market.periods_per_year**0.5
    return Traded(np.array(simulator.dates), np.array(excess), np.array(figures), daily)


def paired_rows(kinds: Sequence[str], periods: Sequence[Traded]) -> dict[str, list[str]]:
    """For each kind of account: its figures by index, turnover, mean IR and lead over the first.

    Accounts of one kind differ in their seeds. Figures are means over those and the ``periods``.
    """
    names = np.array(kinds)
    figures = np.mean([period.figures for period in periods], axis=0)
    daily = np.concatenate([period.daily for period in periods])
    rows = {}
    for name in dict.fromkeys(kinds):
        own = figures[..., names == name]
        gain = paired_test(*(daily[:, names == each].mean(axis=1) for each in (name, kinds[0])))
        rows[name] = [
            *(f"{ar.mean():.1%}, {ir.mean():.2f}" for ar, ir, _ in own),
            f"{own[:, 2].mean():.1%}",
            spread(own[:, 1].mean(axis=0), ".2f"),
            "" if name == kinds[0] else f"{gain.mean:+.2f} ± {gain.error:.2f}",
        ]
    return rows


def header(indices: Sequence[str] = INDICES) -> list[str]:
    """The names of the cells of :func:`paired_rows`."""
    by_index = (f"{index}: excess, IR" for index in indices)
    return [*by_index, "Turnover", "Mean IR ± seeds", "Difference"]
