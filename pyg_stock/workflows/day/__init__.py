"""The day that an evening command acts on: read, and refused unless it is sound. No torch."""

from pyg_stock.workflows.day.checking import HISTORY, Day, check_day, open_day
from pyg_stock.workflows.day.reading import read_day

__all__ = ["HISTORY", "Day", "check_day", "open_day", "read_day"]
