"""Optimise a portfolio day by day, trade it through the ledger, and explain the result."""

from pyg_stock.evaluation.portfolio.planner import LOOK_BACK, Decision, Planner
from pyg_stock.evaluation.portfolio.result import FILES, Portfolio
from pyg_stock.evaluation.portfolio.run import run_portfolio

__all__ = ["FILES", "LOOK_BACK", "Decision", "Planner", "Portfolio", "run_portfolio"]
