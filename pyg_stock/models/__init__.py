"""Models: compositions of :mod:`pyg_stock.nn` that take a sample and return scores."""

from pyg_stock.models.contract import Forecast
from pyg_stock.models.factorgcl import FactorGCL
from pyg_stock.models.mstnn import MSTNN
from pyg_stock.models.registry import MODELS, model_class

__all__ = ["MODELS", "MSTNN", "FactorGCL", "Forecast", "model_class"]
