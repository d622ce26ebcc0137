"""A saved risk model, and what is done with one. Torch is imported only to run its network."""

from pyg_stock.inference.risk.model import RiskModel, is_risk_model, load_risk
from pyg_stock.inference.risk.settings import RiskSettings

__all__ = ["RiskModel", "RiskSettings", "is_risk_model", "load_risk"]
