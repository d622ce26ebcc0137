"""Time and peak memory, forward and backward, of the graph layers beside their alternatives.

Every route must give the layer's output and input gradient before it is timed.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from layer_report import HIDDEN, PRIOR, STRONGEST, SWEEP, TEMPORAL, describe, plot, size_label
from layer_routes import (
    INDUSTRIES,
    LITERAL,
    OURS,
    WIDTH,
    Case,
    Route,
    fixed_case,
    hidden_case,
    temporal_case,
)
from measure import peak_bytes, seconds
from torch import Tensor

from pyg_stock.nn import PriorBetaConv, SoftHypergraphConv

SIZES = 500, 1026, 4000, 15000, 50000  # NASDAQ has 1,026 stocks, and the A-shares about 4,000.
DAYS = 32


def cases(quick: bool, device: str) -> Iterator[tuple[str, int, Case]]:
    for stocks in (150, 300) if quick else SIZES:
        yield PRIOR, stocks, fixed_case(PriorBetaConv(WIDTH, WIDTH), stocks, INDUSTRIES, 1, device)
        yield HIDDEN, stocks, hidden_case(stocks, 32, None, device)
        yield STRONGEST, stocks, hidden_case(stocks, 256, 4, device)
        yield TEMPORAL, stocks, temporal_case(stocks, 2 if quick else DAYS, device)
    for each in (1, 64) if quick else (1, 2, 4, 8, 16, 32, 64, 128):
        conv = SoftHypergraphConv(WIDTH, WIDTH)
        x, routes = fixed_case(conv, 300 if quick else 4000, 256, each, device)
        yield SWEEP, each, (x, {name: route for name, route in routes.items() if name != LITERAL})


def measure_case(layer: str, size: int, case: Case, budget: float) -> Iterator[dict[str, Any]]:
    x, routes = case
    with torch.no_grad():
        cotangent = torch.randn_like(routes[OURS](x))

    def step(route: Route) -> tuple[Tensor, Tensor]:
        given = x.detach().requires_grad_()
        out = route(given)
        out.backward(cotangent)
        return out.detach(), given.grad

    expected = step(routes[OURS])
    for name, route in routes.items():
        work = partial(step, route)
        error = max(float((a - b).norm() / b.norm()) for a, b in zip(work(), expected, strict=True))
        if not error < 5e-3:  # Rounding can tip a LeakyReLU, which shows in the gradient.
            raise SystemExit(f"{layer} at {size}: '{name}' differs from the layer by {error:.1e}")
        ms, peak = 1e3 * seconds(work, x.device, budget, 2), peak_bytes(work, x.device) / 2**20
        yield {"layer": layer, "size": size, "route": name, "ms": ms, "MiB": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check the script")
    args = parser.parse_args()
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    args.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for layer, size, case in cases(args.quick, args.device):
        print(f"{layer}: {size:,} {size_label(layer)}", flush=True)
        rows += measure_case(layer, size, case, budget=0 if args.quick else 0.15)
    results = pd.DataFrame(rows)
    text = describe(results, args.device)
    (args.out / "sparse_vs_dense.md").write_text(text, encoding="utf-8")
    results.to_csv(args.out / "sparse_vs_dense.csv", index=False)
    plot(results, args.device).savefig(args.out / "sparse_vs_dense.png", dpi=110)
    print(f"\n{text}\nThe table and the plot are in {args.out}")


if __name__ == "__main__":
    main()
