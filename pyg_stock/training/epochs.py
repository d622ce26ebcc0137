"""The order in which an epoch visits days and stocks."""

import math

import numpy as np

from pyg_stock.data.graph import Panel
from pyg_stock.inference.settings import Settings
from pyg_stock.inference.stream import BlockStream, split_days

_STRETCH = 128


def plan_epoch(
    panel: Panel, days: range, settings: Settings, streaming: bool, rng: np.random.Generator
) -> list[tuple[BlockStream, range]]:
    """An epoch's steps, in a random order. Each stock-day of ``days`` comes up at most once.

    With a ``half_life``, older days come up less often.

    A streaming model must see its blocks in order. So the days are cut into stretches and the
    stocks into groups, and each step advances a random one of those streams: consecutive updates
    still come from different years.
    """
    step = settings.days_per_step
    chances = recency(panel, days, settings)
    streams = []
    for stretch in split_days(days, max(_STRETCH, step) if streaming else step, rng):
        stocks = _by_industry(panel, rng.permutation(panel.stocks(stretch)), stretch.start, rng)
        groups = round(len(stocks) / settings.stocks_per_step) if settings.stocks_per_step else 1
        chance = chances[stretch[-1] - days.start]
        for group in np.array_split(stocks, max(groups, 1)):
            if len(group) > 1 and rng.random() < chance:
                stream = BlockStream(panel, np.sort(group), settings.target_clip)
                streams.append((stream, split_days(stretch, step)))
    turns = rng.permutation([i for i, (_, blocks) in enumerate(streams) for _ in blocks])
    return [(streams[i][0], streams[i][1].pop(0)) for i in turns]


def recency(panel: Panel, days: range, settings: Settings) -> np.ndarray:
    """Each day's weight: 1 for the last, and halved by every ``half_life`` stock-days after it.

    Counting stock-days rather than days lets a broad market follow its latest regime, while a
    narrow one, which needs all its history, keeps it.
    """
    nodes = panel.mask[days.start : days.stop].sum(dim=1).cpu().numpy()
    return 0.5 ** ((nodes.sum() - nodes.cumsum()) / (settings.half_life or math.inf))


def _by_industry(
    panel: Panel, stocks: np.ndarray, day: int, rng: np.random.Generator
) -> np.ndarray:
    """``stocks`` with each industry's side by side, so that groups hold whole hyperedges."""
    stock, industry, first, stop = panel.spans
    current = (first <= day) & (day < stop)
    place = rng.random(len(panel.symbols))
    place[stock[current]] = rng.random(len(panel.factors))[industry[current]]
    return stocks[np.argsort(place[stocks], kind="stable")]
