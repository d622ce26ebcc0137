"""The comparisons by which MSTNN's two recipes were chosen.

    python benchmarks/mstnn_choices.py cnn $PYG_STOCK_DATA/nasdaq --seeds 3
    python benchmarks/mstnn_choices.py paper $PYG_STOCK_DATA/nasdaq
    python benchmarks/mstnn_choices.py causes $PYG_STOCK_DATA/nasdaq --seeds 3
    python benchmarks/mstnn_choices.py linear $PYG_STOCK_DATA/nasdaq
    python benchmarks/mstnn_choices.py planted

`cnn`, `paper` and `causes` train one network for a fixed number of epochs on three years, and
evaluate it on the next year. `linear` fits the paper's inputs by least squares. None uses a day of
the protocol's test period, which starts on 2016-12-13. `planted` looks for the simulated market's
known signal.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from measure import markdown_table, publish
from variants import spread

from pyg_stock import read_market
from pyg_stock.data import Market
from pyg_stock.data.graph import Panel
from pyg_stock.datasets import simulate
from pyg_stock.evaluation import daily_ic, mean_error, paired_test
from pyg_stock.evaluation.metrics import trend_metrics
from pyg_stock.inference.scoring import score_days
from pyg_stock.training import Settings, resolve_settings
from pyg_stock.training.plan import plan_folds, plan_run
from pyg_stock.training.start import start_fit

Rows = Iterator[dict[str, object]]

FOLDS = {
    2015: {"train": "2012:2014", "valid": "2015:2015"},
    2016: {"train": "2013-01-02:2015-12-17", "valid": "2015-12-18:2016-12-12"},
}
STRONG, WEAK, NO_CNN = {"weight_decay": 1e-2}, {"weight_decay": 1e-5}, {"filters": "none"}
NO_NORM = {"layer_norm": False}
MEANS = [f"mean_{days}" for days in (5, 10, 20, 30)]
STANDARDISED = {"features": "none", "feature": ["excess_return", *MEANS]}
CNN = {"with the 3D CNN": {"filters": "ab"}, "without it": NO_CNN}
PAPER = {
    "L2 1e-2": STRONG,
    "L2 1e-2, learning rate 1e-3": STRONG | {"lr": 1e-3},
    "L2 1e-2, standardised inputs": STRONG | STANDARDISED,
    "L2 1e-4": {"weight_decay": 1e-4},
    "L2 1e-5": WEAK,
    "L2 1e-5, standardised inputs": WEAK | STANDARDISED,
    "L2 1e-5, outputs centred each day": WEAK | {"relative": True},
    "L2 1e-5, kernels start at today only": WEAK | {"init": "today"},
    "L2 1e-5, no CNN": WEAK | NO_CNN,
}
CAUSES = {
    "the recipe": {},
    "no CNN": NO_CNN,
    "no layer norm": NO_NORM,
    "neither": NO_CNN | NO_NORM,
}
PLANTED = {
    "L2 1e-2": STRONG,
    "L2 1e-2, no CNN": STRONG | NO_CNN,
    "L2 1e-5": WEAK,
    "L2 1e-5, up to 100 epochs": WEAK | {"epochs": 100},
    "L2 1e-5, no CNN": WEAK | NO_CNN,
    "the tuned recipe": {"recipe": "tuned", "epochs": 4},
}
_panels: dict[tuple[str, ...], Panel] = {}


def with_error(daily: np.ndarray) -> str:
    return f"{np.nanmean(daily):.4f} ± {mean_error(daily):.4f}"


def returns_on(panel: Panel, days: range) -> np.ndarray:
    return panel.returns[0, days.start : days.stop].numpy()


def validate(market: Market, settings: Settings) -> dict[str, Any]:
    """Fit one network, and evaluate its last epoch on the validation days."""
    if (features := (settings.features, *settings.feature)) not in _panels:
        _panels[features] = plan_run(market, settings).panel
    (fold,) = plan_folds(market, settings)
    fit = start_fit(_panels[features], fold, settings)
    for _ in range(settings.epochs):
        fit.run_epoch()
    scores = score_days(fit.average, fit.panel, fold.valid, settings)
    returns = returns_on(fit.panel, fold.valid)
    weights = torch.nn.utils.parameters_to_vector(fit.average.parameters())
    figures = {"daily": daily_ic(scores[0], returns), "weight": weights.abs().median().item()}
    return trend_metrics(scores[-1], returns) | figures


def compare(
    variants: dict[str, dict[str, Any]], years: list[int], data: Path, seeds: int, **shared: Any
) -> Rows:
    market = read_market(data)
    for year in years:
        first = None
        for name, changes in variants.items():
            given = {"protocol": "mstnn", "patience": 100} | shared | FOLDS[year] | changes
            settings = [resolve_settings("mstnn", **given, seed=seed) for seed in range(seeds)]
            fits = pd.DataFrame(validate(market, each) for each in settings)
            daily = np.mean([*fits["daily"]], axis=0)
            first = daily if first is None else first
            lead = paired_test(daily, first)
            yield {
                "Year": year,
                "Variant": name,
                "IC": spread(fits["daily"].map(np.nanmean)),
                "Paired difference": ""
                if daily is first
                else f"{lead.mean:+.4f} ± {lead.error:.4f}",
                **{key: f"{fits[key].mean():.3f}" for key in ("auc", "mcc", "up_share")},
                "Median weight": f"{fits['weight'].mean():.0e}",
            }


def linear(data: Path, seeds: int) -> Rows:
    """Regress "the price rose" on the features of the first few days that kernel B reads."""
    plan = plan_run(read_market(data), resolve_settings("mstnn", recipe="paper", protocol="mstnn"))
    panel, fold = plan.panel, plan.folds[0]
    lags = torch.cartesian_prod(*map(torch.arange, (3, 5, 5))) @ torch.tensor([360, 30, 1])

    def inputs(day: int) -> torch.Tensor:
        x = panel.x.permute(1, 2, 0)[day - lags].transpose(0, 1).flatten(1)
        return torch.nn.functional.pad(x, (1, 0), value=1)

    gram = 1e-3 * torch.eye(2 + len(lags) * len(panel.features), dtype=torch.float64)
    for day in fold.train:
        returns = panel.returns[0, day]
        rows = torch.cat([inputs(day), (returns >= 0)[:, None]], 1)[~returns.isnan()]
        gram += rows.T @ rows
    valid = torch.stack([inputs(day) for day in fold.valid])
    for days in (1, 5, len(lags)):
        size = 1 + days * len(panel.features)
        scores = valid[..., :size] @ torch.linalg.solve(gram[:size, :size], gram[:size, -1]).float()
        daily = daily_ic(scores.numpy(), returns_on(panel, fold.valid))
        yield {"Days read": days, "IC": with_error(daily)}


def planted(data: None, seeds: int) -> Rows:
    market = simulate(200, 900).market
    for name, changes in PLANTED.items():
        given = {"recipe": "paper", "horizons": 1, "lag": 0, "epochs": 10} | changes
        plan = plan_run(market, settings := resolve_settings("mstnn", **given))
        fit = start_fit(plan.panel, plan.folds[0], settings)
        while fit.phase:
            fit.run_epoch()
        scores = score_days(fit.best, fit.panel, fit.fold.test, settings)[0]
        daily = daily_ic(scores, returns_on(fit.panel, fit.fold.test))
        yield {"Variant": name, "IC": with_error(daily)}


STUDIES = {
    "cnn": partial(compare, CNN, [2015, 2016], epochs=3),
    "paper": partial(compare, PAPER, [2016], recipe="paper", epochs=10),
    "causes": partial(compare, CAUSES, [2016], recipe="paper", epochs=10),
    "linear": linear,
    "planted": planted,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=1, help="for cnn, paper and causes")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    args = parser.parse_args()
    if (args.data is None) != (args.study == "planted"):
        parser.error("Every study but 'planted' needs a market's folder, and 'planted' takes none.")
    rows = list(STUDIES[args.study](args.data, args.seeds))
    name = f"mstnn-{args.study}-{args.data.name if args.data else 'simulated'}"
    publish(args.out / f"{name}.md", name, markdown_table([*rows[0]], map(dict.values, rows)))


if __name__ == "__main__":
    main()
