"""What an optimised portfolio gives, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pyg_stock.allocation.limits import Limits
from pyg_stock.evaluation import backtest
from pyg_stock.evaluation.backtest import Backtest, BacktestMetrics
from pyg_stock.evaluation.tables import write_csv
from pyg_stock.outputs import OutputFolder

_TABLES = ("attribution", "risk", "factors", "breaches", "calibration")
FILES = (*backtest.FILES, "weights.parquet", *(f"{name}.csv" for name in _TABLES))


class PortfolioMetrics(BacktestMetrics):
    """See :attr:`Portfolio.metrics`."""

    attribution: dict[str, dict[str, float]]
    tracking_error: dict[str, float | None]
    capacity: list[dict[str, float]]
    breaches: dict[str, int]
    limits: dict[str, Any]
    pool: str | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Portfolio(Backtest):
    """The result of :func:`run_portfolio`: a backtest, and how its weights came about.

    Attributes:
        metrics: A backtest's, and: ``attribution``, each source's part of the yearly return and
            risk; ``tracking_error``, its ``target``, its ``forecast``, what was ``realised`` and
            their ``ratio``; ``capacity``, the figures at this and larger capitals; ``breaches``,
            the days on which each limit was not met; ``limits`` and ``pool``.
        symbols: The stocks that could be held, which are the columns of ``books``.
        weights: ``date`` (the signal day), ``symbol`` and the target ``weight``, where not zero.
        attribution: Each day's ``active`` return, and its parts: ``market``, ``industries``,
            ``styles``, ``hidden_factors``, ``selection``, ``trading`` (from the day's fills to its
            close), ``fees``, ``impact`` and ``borrowing``.
        risk: The yearly ``tracking_error`` forecast for what was held into each day, and its parts.
        factors: Each factor's mean active ``exposure``, and its part of the yearly ``return`` and
            of the forecast ``risk``.
        breaches: ``date, limit, subject, bound, value, hard``: each limit that the targets miss.
        calibration: By signal day, the ``slope_below`` and ``slope_above`` zero of the scores,
            their daily ``persistence``, and the ``cost_multiple`` of a trade without impact.
        shuffled: ``date``, and the daily excess return of each portfolio of shuffled scores.
    """

    metrics: PortfolioMetrics
    limits: Limits
    symbols: pd.Index
    weights: pd.DataFrame
    attribution: pd.DataFrame
    risk: pd.DataFrame
    factors: pd.DataFrame
    breaches: pd.DataFrame
    calibration: pd.DataFrame
    shuffled: pd.DataFrame

    def __repr__(self) -> str:
        excess = self.metrics["excess"]["after_costs"]
        return (
            f"Portfolio({self.limits.book!r}, {self.metrics['days']} days, "
            f"excess AR {excess['ar']:.1%} and IR {excess['ir']:.2f} after costs)"
        )

    def save(self, folder: str | Path) -> None:
        """Write a backtest's files, ``weights.parquet`` and a CSV file for each other table."""
        with OutputFolder(folder, "portfolio", FILES) as out:
            self.write(out.stage)
            out.publish()

    def write(self, folder: Path) -> None:
        super().write(folder)
        self.weights.to_parquet(folder / "weights.parquet", index=False)
        for name in _TABLES:
            write_csv(getattr(self, name), folder / f"{name}.csv")
