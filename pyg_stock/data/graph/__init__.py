"""A market to features, and features to PyG samples."""

from pyg_stock.data.graph.panel import Panel
from pyg_stock.data.graph.sample import EXPOSED_TO, Sample, edge_type

__all__ = ["EXPOSED_TO", "Panel", "Sample", "edge_type"]
