"""Trade scores, weights or a policy through a ledger of cash and positions."""

from pyg_stock.evaluation.backtest.books import Books
from pyg_stock.evaluation.backtest.controls import RandomPortfolios
from pyg_stock.evaluation.backtest.exchange import Exchange
from pyg_stock.evaluation.backtest.history import History
from pyg_stock.evaluation.backtest.metrics import BacktestMetrics
from pyg_stock.evaluation.backtest.orders import Holdings, OrderRules, Quotes, size_orders
from pyg_stock.evaluation.backtest.result import FILES, Backtest
from pyg_stock.evaluation.backtest.run import run_backtest
from pyg_stock.evaluation.backtest.settings import STRATEGIES, BacktestSettings
from pyg_stock.evaluation.backtest.simulator import Policy, Simulator

__all__ = [
    "FILES",
    "STRATEGIES",
    "Backtest",
    "BacktestMetrics",
    "BacktestSettings",
    "Books",
    "Exchange",
    "History",
    "Holdings",
    "OrderRules",
    "Policy",
    "Quotes",
    "RandomPortfolios",
    "Simulator",
    "run_backtest",
    "size_orders",
]
