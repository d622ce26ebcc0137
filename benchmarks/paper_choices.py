"""Whether the labels, the days in a step or ST stocks matter to FactorGCL's paper recipe.

    python benchmarks/paper_choices.py $PYG_STOCK_DATA/ashare

The paper leaves these three open. To save time, the fits use every fourth stock and eight epochs.
The market is cut at the end of 2019, so no test day is read. All variants are judged on the same
stocks, which are those that are not ST on the day.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import publish
from variants import fit_variants, variant_table

from pyg_stock import read_market
from pyg_stock.data import Memberships

BUDGET: dict[str, Any] = {"train": "2015:2017", "valid": "2018:2018", "test": "2019:2019"}
BUDGET |= {"recipe": "paper", "epochs": 8}
VARIANTS: dict[str, dict[str, Any]] = {
    "the recipe": {},
    "labels clipped at ±3": {"target_clip": 3.0},
    "labels ranked": {"label": "rank"},
    "four days in a step": {"days_per_step": 4},
    "no ST stocks in training": {"universe": "ordinary"},
}

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path)
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
args = parser.parse_args()

market = read_market(args.data).until("2019-12-31")
market = market.select(np.flatnonzero(market.mask.any(axis=0))[::4])
rows, columns = np.nonzero(market.mask & ~market.st)
days, symbols = market.dates[rows], market.symbols[columns]
spans = pd.DataFrame({"index": "ordinary", "symbol": symbols, "start": days, "end": days})
market = replace(market, indices=Memberships.from_frame(spans, "index", market.symbols))

fits = fit_variants(market, VARIANTS, args.seeds, **BUDGET)
publish(
    args.out / "paper-choices.md",
    f"{len(market.symbols)} stocks of {market.name}: {args.seeds} seeds, {BUDGET}",
    variant_table(market, fits, universe="ordinary"),
)
