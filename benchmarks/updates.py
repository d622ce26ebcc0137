"""Does updating a model pay? No update, warm updates and full refits, on validation years.

    pyg-stock train $PYG_STOCK_DATA/ashare --walk-forward 4y:1y:2y --test 2018:2019 --out RUN
    python benchmarks/updates.py $PYG_STOCK_DATA/ashare RUN [RUN...] --cache DIR

Each run's last test period is cut into equal parts. Before each part but the first, every method
brings the run's first members up to that day, and then scores the part. Nothing after the run's
test period is read. The figure is the members' mean score's daily IC, averaged over the horizons.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measure import markdown_table
from torch import nn

from pyg_stock.data import Market, read_market
from pyg_stock.data.graph import Panel
from pyg_stock.data.splits import Fold, period_rows
from pyg_stock.errors import DataWarning
from pyg_stock.evaluation.metrics import daily_ic
from pyg_stock.evaluation.uncertainty import mean_error
from pyg_stock.inference.scoring import days_ahead, score_days
from pyg_stock.training import Run, load_run
from pyg_stock.training.plan import plan_run
from pyg_stock.training.start import start_fit
from pyg_stock.training.warm import RATE, WarmStart, warm_settings

NONE, DEFAULT, FULL = "No update", "Warm, half the rate", "Full refit"
# The share of the learning rate, the epochs, and the most days to learn from.
WARM = {
    DEFAULT: (RATE, 1, None),
    "Warm, a quarter of the rate, last 500 days": (0.25, 1, 500),
    "Warm, half the rate, last 250 days": (0.5, 1, 250),
    "Warm, half the rate, 2 epochs": (0.5, 2, None),
}


class Updates:
    """The updates of one run's last fold."""

    def __init__(self, run: Run, market: Market, members: int, parts: int) -> None:
        self.run, self.models = run, run.models()[:members]
        self.market = market.until(run.folds[-1]["test"][1])
        dates = self.market.dates
        self.base = Fold(*(period_rows(dates, ":".join(days)) for days in run.folds[-1].values()))
        self.lookahead = days_ahead(self.models[0], run.settings)
        cuts = np.linspace(self.base.test.start, self.base.test.stop, parts + 1).astype(int)[1:]
        self.folds = [self._moved(range(*each)) for each in pairwise(cuts)]

    @cached_property
    def panel(self) -> Panel:
        return plan_run(self.market, self.run.settings, self.folds, self.run.manifest).panel

    def days(self, method: str) -> pd.DataFrame:
        """Each day's IC by horizon, and the CPU seconds that a member's update took."""
        tables, panel = [], self.panel
        for fold in self.folds:
            started = time.process_time()
            fitted = list(self._fitted(method, fold))
            seconds = (time.process_time() - started) / len(fitted)
            scores = sum(score_days(*each, fold.test, self.run.settings) for each in fitted)
            returns = panel.returns[:, fold.test.start : fold.test.stop].numpy()
            ics = dict(zip(self.run.settings.horizons, map(daily_ic, scores, returns), strict=True))
            tables.append(pd.DataFrame(ics).rename(columns=str).assign(seconds=seconds))
        return pd.concat(tables, ignore_index=True)

    def _moved(self, test: range) -> Fold:
        shift = test.start - self.base.test.start
        first, middle = self.base.train.start + shift, self.base.valid.start + shift
        return Fold.purged(range(first, middle), range(middle, test.start), test, self.lookahead)

    def _fitted(self, method: str, fold: Fold) -> Iterator[tuple[nn.Module, Panel]]:
        run, origin = self.run, self.base.train.start
        for member, model in enumerate(self.models):
            if method == NONE:
                yield model, self.panel.trained_on(run.symbols(), origin)
                continue
            settings, warm = run.settings, None
            if method in WARM:
                rate, epochs, most = WARM[method]
                warm = WarmStart(run.weights((len(run.folds) - 1, member)), run.symbols(), origin)
                settings = warm_settings(settings, epochs, rate)
                if most:
                    days = range(fold.train.start, fold.valid.stop)[-most:]
                    fold = replace(fold, train=days)
            fit = start_fit(self.panel, fold, settings, member, warm=warm)
            while fit.phase:
                fit.run_epoch()
            yield fit.best, fit.panel


def summary(results: dict[str, list[pd.DataFrame]], names: list[str], overlap: int) -> str:
    """Each method's gain in IC over no update, for each run and for all, and over the default."""
    ics = {}
    for method, tables in results.items():
        each = [table.drop(columns="seconds").mean(axis=1).to_numpy() for table in tables]
        ics[method] = [*each, np.hstack(each)]

    def gain(new: np.ndarray, old: np.ndarray) -> str:
        return f"{np.nanmean(new - old):+.4f} ± {mean_error(new - old, overlap):.4f}"

    rows = [[NONE, *(f"{np.nanmean(ic):.4f}" for ic in ics[NONE]), "", ""]]
    for method in list(results)[1:]:
        lead = "" if method == DEFAULT else gain(ics[method][-1], ics[DEFAULT][-1])
        seconds = f"{pd.concat(results[method])['seconds'].mean():.1f}"
        rows.append([method, *map(gain, ics[method], ics[NONE]), lead, seconds])
    header = ["IC, and the gain on it", *names, "All", "Over the default", "CPU s a member"]
    return markdown_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--members", type=int, default=2)
    parser.add_argument("--parts", type=int, default=3)
    parser.add_argument("--cache", type=Path, required=True, help="Finished results are kept here.")
    given = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    torch.set_num_threads(1)
    given.cache.mkdir(parents=True, exist_ok=True)

    market = read_market(given.data)
    trials = [Updates(load_run(run), market, given.members, given.parts) for run in given.runs]
    results: dict[str, list[pd.DataFrame]] = {}
    for method in (NONE, *WARM, FULL):
        for folder, trial in zip(given.runs, trials, strict=True):
            path = given.cache / f"{folder.name} {given.members} {given.parts} {method}.parquet"
            if not path.exists():
                trial.days(method).to_parquet(path)
            results.setdefault(method, []).append(pd.read_parquet(path))
    names = ["{}-{}".format(*(day[:4] for day in each.run.folds[-1]["test"])) for each in trials]
    print(summary(results, names, max(trials[0].run.settings.horizons)))


if __name__ == "__main__":
    main()
