"""Training steps beside literal implementations with the same weights, threads and loss.

A step is the forward pass, the backward pass and Adam's update, on simulated prices.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from literal import LiteralFactorGCL, LiteralMSTNN, step_flops
from measure import hardware, markdown_table, matmul_flops, publish, seconds
from torch import Tensor

from pyg_stock.data.graph import Panel
from pyg_stock.datasets import simulate
from pyg_stock.inference.settings import build_model, resolve_settings
from pyg_stock.training.objective import model_loss, task_loss

HEADER = "Step", "Stocks", "Ours, ms", "Literal, ms", "Ratio", "Target", "Stock-days/s", "GFLOP/s"
DAYS = 200
CASES = (  # Model, recipe, stocks, industries and target. NYSE has 1,737 stocks in 130 industries.
    ("factorgcl", "paper", 4000, 104, 3),
    ("factorgcl", "paper", 300, 60, None),
    ("factorgcl", "tuned", 400, 12, 2),
    ("factorgcl", "tuned", 4000, 104, None),
    ("mstnn", "paper", 1737, 130, 20),
)


def update(optimizer: torch.optim.Optimizer, loss: Callable[[], Tensor]) -> None:
    optimizer.zero_grad()
    loss().backward()
    optimizer.step()


def measure_case(name: str, recipe: str, stocks: int, industries: int, device: str) -> list[float]:
    """Seconds a step for ours and the literal one, stock-days a step, and FLOPs a step."""
    settings = resolve_settings(name, recipe=recipe, **({"dropout": 0} if name == "mstnn" else {}))
    market = simulate(2 * stocks, DAYS, industries).market
    market = market.select(np.flatnonzero(market.mask.all(axis=0))[:stocks])
    panel = Panel.from_market(market, settings.features, horizons=settings.horizons).to(device)
    torch.manual_seed(0)
    model = build_model(settings, panel.features, stocks).to(device)
    literal = (LiteralMSTNN if name == "mstnn" else LiteralFactorGCL)(model)
    days = range(120, 120 + settings.days_per_step)
    data = panel.sample(
        days, history=model.history, future=getattr(model, "future", 0), labels=True
    )
    criterion = partial(task_loss, data=data, settings=settings)
    losses = (
        lambda: model_loss(model, model(data), data, settings),
        lambda: literal(data, criterion),
    )
    torch.testing.assert_close(losses[0](), losses[1](), rtol=1e-3, atol=1e-4)
    optimizers = [torch.optim.Adam(net.parameters(), 1e-4, fused=True) for net in (model, literal)]
    steps = zip(optimizers, losses, strict=True)
    times = [seconds(partial(update, *step), device, budget=1.5) for step in steps]
    cells = stocks * len(days)
    return [*times, cells, step_flops(model, cells) if name == "factorgcl" else np.nan]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    rows = []
    for name, recipe, stocks, industries, target in CASES:
        ours, literal, cells, flops = measure_case(name, recipe, stocks, industries, args.device)
        rows.append(
            [
                f"{name} {recipe}",
                f"{stocks:,}",
                f"{1e3 * ours:.1f}",
                f"{1e3 * literal:.1f}",
                f"{literal / ours:.1f}x",
                f"{target}x" if target else "",
                f"{cells / ours:,.0f}",
                "" if np.isnan(flops) else f"{flops / ours / 1e9:.0f}",
            ]
        )
    title = f"{hardware(args.device)}; matmul {matmul_flops(args.device) / 1e9:.0f} GFLOP/s"
    publish(args.out / f"training_speed-{args.threads}.md", title, markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()
