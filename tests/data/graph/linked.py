"""A market with two relations beside its industries."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from pyg_stock.data import Memberships, Pairs
from pyg_stock.data.graph import edge_type

SECOND_SNAPSHOT = 203


def with_relations(market, second=SECOND_SNAPSHOT):
    """Weighted ``themes`` in two snapshots, and undated ``suppliers``: each stock's third next."""
    symbols, day = market.symbols, market.dates
    rows = [
        (symbol, f"theme {i % 5}", day[0], day[second - 1], 1 + i % 3)
        for i, symbol in enumerate(symbols[:-2])
    ]
    rows += [(symbol, f"new {i % 2}", day[second], None, 0.5) for i, symbol in enumerate(symbols)]
    themes = pd.DataFrame(rows, columns=["symbol", "group", "start", "end", "weight"])
    links = pd.DataFrame({"symbol": symbols, "other": np.roll(symbols, -3)})
    relations = {
        "suppliers": Pairs.from_frame(links, symbols),
        "themes": Memberships.from_frame(themes, "group", symbols),
    }
    return replace(market, relations=relations)


def dense(data, relation=None):
    """``[days, stocks, hyperedges]`` exposures."""
    edges = data[edge_type(relation)]
    out = torch.zeros(*data["stock"].mask.shape, data[relation or "factor"].num_nodes)
    for day, exposure in zip(out, edges.exposure, strict=True):
        day.index_put_(tuple(edges.edge_index), exposure, accumulate=True)
    return out
