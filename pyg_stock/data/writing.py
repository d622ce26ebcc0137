"""Writing a market as a market folder."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pyg_stock.data.market import Market
from pyg_stock.files import atomic_path, remove, write_json

MANIFEST = "market.json"


def write_market(market: Market, folder: str | Path) -> None:
    """Write Parquet files that :func:`read_market` reads back as the same market.

    The name, the notes and the simulated label go in ``market.json``. A market written to
    ``folder`` before is replaced. Reading sorts the symbols, and omits any that has no bar.
    """
    folder = Path(folder)
    # The label goes first, so that no crash leaves simulated prices without it.
    manifest = {"name": market.name, "simulated": market.simulated, "notes": market.notes}
    write_json(folder / MANIFEST, manifest | {"features": list(market.features)})
    tables = {"prices": _long(market, market.bars | market.features, market.mask)}
    if market.exposures:
        known = np.any([~np.isnan(values) for values in market.exposures.values()], axis=0)
        tables["exposures"] = _long(market, market.exposures, known)
    for stem, column, groups in (
        ("industries", "industry", market.industries),
        ("index_membership", "index", market.indices),
    ):
        if groups:
            tables[stem] = pa.table(groups.to_frame(column, market.symbols))
    for stem in ("industries", "index_membership", "exposures", "prices"):
        path = folder / f"{stem}.parquet"
        if stem in tables:
            with atomic_path(path) as scratch, scratch.open("wb") as file:
                pq.write_table(tables[stem], file, compression="zstd")
        else:
            remove(path)


def _long(market: Market, panels: dict[str, np.ndarray], keep: np.ndarray) -> pa.Table:
    stock, day = np.nonzero(keep.T)
    keys = {
        "date": market.dates.to_numpy().astype("datetime64[D]")[day],
        "symbol": pa.DictionaryArray.from_arrays(stock.astype(np.int32), list(market.symbols)),
    }
    return pa.table(keys | {name: values[day, stock] for name, values in panels.items()})
