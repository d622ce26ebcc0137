"""Self-contained HTML reports. Imports no torch."""

from pyg_stock.report.leaderboard import write_leaderboard
from pyg_stock.report.model import TrainingSummary
from pyg_stock.report.research import write_report

__all__ = ["TrainingSummary", "write_leaderboard", "write_report"]
