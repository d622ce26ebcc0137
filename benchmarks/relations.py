"""What a relation adds: a model with it and without, on a planted signal or on a real market.

Without --data the market is simulated.

    python benchmarks/relations.py --model mstnn
    python benchmarks/relations.py --data $PYG_STOCK_DATA/ashare
"""

import argparse
from pathlib import Path
from typing import Any

from measure import publish
from variants import fit_variants, variant_table

from pyg_stock import read_market
from pyg_stock.datasets import simulate

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--data", type=Path, help="By default, noise but for a signal in themes.")
parser.add_argument("--stocks", type=int, default=200, help="Of the simulated market.")
parser.add_argument("--model", choices=["factorgcl", "mstnn"], default="factorgcl")
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
args = parser.parse_args()

budget: dict[str, Any] = {"members": 1, "epochs": 3, "refit_epochs": 0}
if args.data:
    # From the A-shares' first snapshot of concepts, up to the years that results are judged on.
    market = read_market(args.data).between("2016-01-01", "2019-12-31")
    budget |= {"train": "2017:2018-08", "valid": "2018-09:2018", "test": "2019:2019"}
else:
    market = simulate(args.stocks, signal=0, theme_signal=1).market
    budget |= {"horizons": (1, 5)}
variants = {"no relation": {"relations": ()}}
variants |= {name: {"relations": (name,)} for name in market.relations}
fits = fit_variants(market, variants, args.seeds, model=args.model, **budget)
step = {"ms a step": lambda fit: f"{1000 * fit.effort['seconds_per_step']:.1f}"}
publish(
    args.out / f"relations-{args.model}-{args.data.name if args.data else args.stocks}.md",
    f"{args.model} on {market.name}: {args.seeds} seeds, {budget}",
    variant_table(market, fits, step),
)
