"""What several views are made of."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import pandas as pd

from pyg_stock.data.caveats import SIMULATED
from pyg_stock.report import plots
from pyg_stock.report.page import Chart, Key, Section
from pyg_stock.report.plots import Series

_ICS = ["ic", "ic_error", "icir", "rank_ic", "tradable_ic", "neutral_ic"]


def signal_table(horizons: Mapping[int, Any]) -> pd.DataFrame:
    rows = {
        (horizon, name): figures
        for horizon, own in horizons.items()
        for name, figures in (("scores", own), ("reversal", own["reversal"]))
    }
    index = pd.MultiIndex.from_tuples(rows, names=["horizon", "predictor"])
    learnt = ["label_ic"] if any("label_ic" in each for each in rows.values()) else []
    columns = [*_ICS, *learnt, "edge", "edge_p_value"]
    return pd.DataFrame(list(rows.values()), index, columns, float)


def figures_chart(title: str, table: pd.DataFrame) -> Iterator[Chart]:
    """Bars for a small table of figures, whose rows are named by its index or first column."""
    if not any(table.index.names) and pd.api.types.is_integer_dtype(table.index):
        table = table.set_index(table.columns[0])
    table = table.select_dtypes("number").iloc[:15, : len(plots.PALETTE)].astype(float)
    table.index = table.index.map(str)
    error = table["error"].to_numpy() if "error" in table else None
    # A table with errors is about one figure, its first.
    table = table if error is None else table.iloc[:, :1]
    keys = map(Key, map(str, table), plots.PALETTE)
    if table.size:
        series = [
            Series(key, values, error) for key, (_, values) in zip(keys, table.items(), strict=True)
        ]
        crowded = len(table) * max(map(len, table.index)) > 60
        yield plots.bars(title, series, slanted=crowded, width="full" if crowded else "half")


def frames_of(result: Any) -> dict[str, pd.DataFrame]:
    values = ((each.name, getattr(result, each.name)) for each in fields(result))
    return {name: value for name, value in values if isinstance(value, pd.DataFrame)}


def blocks_of(sections: Iterable[Section]) -> Iterator[object]:
    return (block for section in sections for block in section.blocks)


def if_simulated(simulated: bool) -> list[str]:
    return [SIMULATED] * simulated
