from pyg_stock.data.merging import Part, merge

__all__ = ["Part", "merge"]
