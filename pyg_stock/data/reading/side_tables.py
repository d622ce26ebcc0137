"""The tables that go with a market's prices."""

from dataclasses import replace
from typing import Any

from pyg_stock.data.market import Market
from pyg_stock.data.reading.folders import Contents
from pyg_stock.data.reading.groups import read_groups
from pyg_stock.data.reading.reader import Reader
from pyg_stock.data.reading.sources import Source, list_sources
from pyg_stock.data.reading.values import read_exposures


def with_tables(
    market: Market, found: Contents, given: dict[str, Source | None], reader: Reader
) -> Market:
    """The market with the industries, index members and exposures that are given or found."""
    tables = found.tables | {k: list_sources(v) for k, v in given.items() if v is not None}
    added: dict[str, Any] = {}
    if "industries" in tables:
        added["industries"] = read_groups(tables["industries"], "industry", market.symbols, reader)
    if "index_membership" in tables:
        added["indices"] = read_groups(tables["index_membership"], "index", market.symbols, reader)
    if "exposures" in tables:
        added["exposures"] = read_exposures(
            tables["exposures"], market.dates, market.symbols, reader
        )
    return replace(market, **added) if added else market
