"""Which features a run relies on: how much its validation IC falls when each is shuffled."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import torch

from pyg_stock.allocation.marks import cut_rows
from pyg_stock.data import forward_returns
from pyg_stock.data.graph import Panel
from pyg_stock.data.graph.choice import left_out, nearest_features
from pyg_stock.data.graph.compute import MARKET_PREFIX
from pyg_stock.errors import UserError
from pyg_stock.evaluation import daily_ic, estimate
from pyg_stock.inference.predictor import Output, Predictor
from pyg_stock.inference.scoring import score_days

DAYS, MEMBERS = 250, 2
"""Each feature costs one pass of so many members over at most so many days."""


def importance_table(predictor: Predictor, output: Output, together: Sequence[str]) -> pd.DataFrame:
    """``feature, ic_drop, error, correlation`` on the last fold's validation days, largest first.

    Args:
        together: Sets and patterns, each of whose features are shuffled as one.
    """
    run, market, settings = predictor.run, predictor.market, predictor.settings
    first, last = run.folds[-1]["valid"]
    rows = range(market.shape[0])[market.rows(first, last)][-DAYS:]
    if len(rows) < 2:
        raise UserError(f"{market.name} lacks the run's validation days, {first} to {last}.")
    predictor.require_nodes(rows)
    scorer = predictor.scorer(len(run.folds) - 1, rows)
    panel, (_, channel, horizon) = scorer.panel, output
    known = cut_rows(market, range(rows.stop + settings.lag + horizon))
    returns = next(forward_returns(known, [horizon], settings.lag, settings.price))
    returns = returns[rows.start : rows.stop, market.symbols.get_indexer(panel.symbols)]

    def scores() -> np.ndarray:
        each = [score_days(m, panel, scorer.days, settings) for m in scorer.models[:MEMBERS]]
        return np.mean([values[channel] for values in each], axis=0)

    whole, donors, found = scores(), _donors(panel), []
    for name, channels in _groups(panel.features, together).items():
        with _shuffled(panel, channels, donors):
            changed = scores()
        # Scores that no longer differ between stocks have lost all of their IC.
        lost = daily_ic(whole, returns) - np.nan_to_num(daily_ic(changed, returns))
        drop, kept = estimate(lost, horizon), estimate(daily_ic(whole, changed), horizon)
        found.append((name, drop.mean, drop.error, kept.mean))
    table = pd.DataFrame(found, columns=["feature", "ic_drop", "error", "correlation"])
    return table.sort_values("ic_drop", ascending=False, ignore_index=True)


def _groups(features: Sequence[str], together: Sequence[str]) -> dict[str, list[int]]:
    groups = {}
    for pattern in together:
        groups[pattern] = [at for at, name in enumerate(features) if left_out(name, [pattern])]
        if not groups[pattern]:
            hint = nearest_features(pattern, [name for name in features if ":" in name])
            raise UserError(f"--together {pattern} matches no feature of the run. {hint}")
    return groups | {name: [at] for at, name in enumerate(features) if not left_out(name, together)}


def _donors(panel: Panel) -> torch.Tensor:
    """``[T, N]``: whose value each stock gets, which is the next of its day in one random ring.

    So a stock keeps its donor from day to day, and a model with a memory sees a likely history.
    """
    ring = np.random.default_rng(0).permutation(len(panel.symbols))
    donors = np.tile(np.arange(len(ring)), (len(panel.dates), 1))
    for row, nodes in zip(donors, panel.on_cpu.mask.numpy(), strict=True):
        row[ring[nodes[ring]]] = np.roll(ring[nodes[ring]], 1)
    return torch.from_numpy(donors).to(panel.x.device)


@contextmanager
def _shuffled(panel: Panel, channels: list[int], donors: torch.Tensor) -> Iterator[None]:
    """Shuffle in place, since a copy of all features would cost as much as the scoring."""
    before = panel.x[channels]
    for at, values in zip(channels, before, strict=True):
        if panel.features[at].startswith(MARKET_PREFIX):  # All stocks share it, so shift the days.
            series = values.gather(1, panel.observed.byte().argmax(dim=1, keepdim=True))
            panel.x[at] = series.roll(len(series) // 2, 0) * panel.observed
        else:
            panel.x[at] = values.gather(1, donors)
    yield
    panel.x[channels] = before
