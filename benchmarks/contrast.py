"""Why FactorGCL's contrast does not help, and whether another form of it does.

    python benchmarks/contrast.py $PYG_STOCK_DATA/ashare

It uses no data after 2019. Beside each form's IC stand two readings from its first fit:

- the contrast's loss with the true future, and with the same stocks' future of half a year
  earlier. If the two are alike, it has learned who a stock is, not what happens to it next;
- the size of the weighted contrast's gradient on the encoder, over the forecast's.
"""

import argparse
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from measure import publish
from torch import Tensor
from variants import fit_variants, variant_table

from pyg_stock import read_market
from pyg_stock.data.graph import Sample
from pyg_stock.inference.stream import BlockStream
from pyg_stock.models import FactorGCL, Forecast
from pyg_stock.training import Fitted
from pyg_stock.training.objective import task_loss
from pyg_stock.training.plan import Plan, plan_run


class ReturnsOnly(FactorGCL):
    """The future shows its excess returns alone, and none of the slow traits that name a stock."""

    def contrast_loss(self, forecast: Forecast, data: Sample) -> Tensor:
        shown = torch.tensor([name == "excess_return" for name in self.features])
        data["stock"].future = data["stock"].future * shown.to(data["stock"].future)
        return super().contrast_loss(forecast, data)


VARIANTS = {
    "no contrast": {},
    "γ = 0.1": {"contrast": 0.1},
    "γ = 0.01": {"contrast": 0.01},
    "future returns only, γ = 0.1": {"model": ReturnsOnly, "contrast": 0.1},
    "future returns only, γ = 0.01": {"model": ReturnsOnly, "contrast": 0.01},
}
SETTINGS = {"train": "2014:2017", "valid": "2018:2018", "test": "2019:2019", "universe": "CSI500"}
SETTINGS |= {"members": 1, "epochs": 3, "refit_epochs": 0}


@cache
def planned() -> Plan:
    return plan_run(market, fits["no contrast"][0].settings)


@cache
def readings(fit: Fitted) -> np.ndarray:
    """The loss on true and on stale futures, by chance, and the gradients' ratio, on test days."""
    (model,), panel, test = fit.models(), planned().panel, planned().folds[0].test
    found = []
    for day in test[8:-20:24]:
        days = range(day - 8, day)
        stream = BlockStream(model, panel, panel.stocks(days), days)
        data = stream.sample(days, training=True)
        forecast = stream.advance(data)
        true = model.contrast_loss(forecast, data)
        sizes = [
            torch.nn.utils.get_total_norm(
                torch.autograd.grad(loss, list(model.encoder.parameters()), retain_graph=True)
            )
            for loss in (
                model.contrast_weight * true,
                task_loss(forecast.output, data, fit.settings),
            )
        ]
        earlier = panel.sample(range(day - 128, day - 120), panel.stocks(days), future=model.future)
        data["stock"].future = earlier["stock"].future
        stale = model.contrast_loss(forecast, data)
        chance = data.scored[-1].sum().log()
        found.append(torch.stack([true, stale, chance, sizes[0] / sizes[1]]).tolist())
    return np.mean(found, axis=0)


def reading(column: int, fit: Fitted) -> str:
    return f"{readings(fit)[column]:.2f}" if fit.settings.options["contrast"] else ""


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path)
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
args = parser.parse_args()

market = read_market(args.data).between(end="2019-12-31")
fits = fit_variants(market, VARIANTS, args.seeds, **SETTINGS)
titles = ("Loss, true future", "Loss, stale future", "Loss by chance", "Gradient ratio")
extra = {title: partial(reading, column) for column, title in enumerate(titles)}
publish(
    args.out / "contrast.md", f"{args.seeds} seeds, {SETTINGS}", variant_table(market, fits, extra)
)
