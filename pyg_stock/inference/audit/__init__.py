"""Looking for leaks in a fitted run and in its data."""

from pyg_stock.inference.audit.data import Check
from pyg_stock.inference.audit.run import CUTS, audit_run

__all__ = ["CUTS", "Check", "audit_run"]
