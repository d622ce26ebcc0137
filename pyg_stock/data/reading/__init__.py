"""Users' files, as vendors and spreadsheets write them, to tables and markets.

``sources``, ``text`` and ``typed`` turn files into tables. ``names`` tells the columns apart, and
``dates``, ``numbers`` and ``symbols`` read the cells. ``prices``, ``groups`` and ``values`` each
understand one kind of table, ``merging`` joins their rows, and ``markets`` puts it all together.
"""

from pyg_stock.data.reading.forms import Form
from pyg_stock.data.reading.inspection import Inspection, inspect_data
from pyg_stock.data.reading.markets import read_market, read_prices, read_stock_files
from pyg_stock.data.reading.reader import Layout
from pyg_stock.data.reading.scores import forecast_columns, read_scores
from pyg_stock.data.reading.symbols import match_symbols
from pyg_stock.data.reading.values import read_table

__all__ = [
    "Form",
    "Inspection",
    "Layout",
    "forecast_columns",
    "inspect_data",
    "match_symbols",
    "read_market",
    "read_prices",
    "read_scores",
    "read_stock_files",
    "read_table",
]
