"""Files to a :class:`Market`, and a market to labels and splits. Imports no torch."""

from pyg_stock.data.caveats import market_caveats
from pyg_stock.data.delisting import Delistings, delistings
from pyg_stock.data.findings import Example, Finding
from pyg_stock.data.groups import correlation_groups
from pyg_stock.data.labels import forward_returns
from pyg_stock.data.limits import require_memory
from pyg_stock.data.market import MIN_BARS, Market
from pyg_stock.data.memberships import Memberships, Pairs
from pyg_stock.data.reading import (
    Form,
    Inspection,
    Layout,
    inspect_data,
    match_symbols,
    read_market,
    read_prices,
    read_scores,
    read_table,
)
from pyg_stock.data.records import Records
from pyg_stock.data.writing import write_market

__all__ = [
    "MIN_BARS",
    "Delistings",
    "Example",
    "Finding",
    "Form",
    "Inspection",
    "Layout",
    "Market",
    "Memberships",
    "Pairs",
    "Records",
    "correlation_groups",
    "delistings",
    "forward_returns",
    "inspect_data",
    "market_caveats",
    "match_symbols",
    "read_market",
    "read_prices",
    "read_scores",
    "read_table",
    "require_memory",
    "write_market",
]
