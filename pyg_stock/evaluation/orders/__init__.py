"""Tomorrow's orders for a real account, by the optimiser and the rounding of the backtest."""

from pyg_stock.evaluation.orders.account import Account
from pyg_stock.evaluation.orders.plan import plan_orders
from pyg_stock.evaluation.orders.result import Orders, OrdersSummary

__all__ = ["Account", "Orders", "OrdersSummary", "plan_orders"]
