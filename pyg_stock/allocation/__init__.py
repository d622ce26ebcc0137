"""From scores and exposures to target weights. Needs no torch."""

from pyg_stock.allocation.limits import Limits, StockList
from pyg_stock.allocation.limits_file import read_limits
from pyg_stock.allocation.risk_day import RiskDay, RiskForecast
from pyg_stock.allocation.vendor import VendorForecast

__all__ = ["Limits", "RiskDay", "RiskForecast", "StockList", "VendorForecast", "read_limits"]
