"""The order in which an epoch visits days and stocks."""

import math

import numpy as np
from torch import nn

from pyg_stock.data.graph import Panel
from pyg_stock.inference.settings import Settings
from pyg_stock.inference.stream import BlockStream, split_days
from pyg_stock.models.contract import Contract

_STRETCH = 128


def plan_epoch(
    model: nn.Module, panel: Panel, days: range, settings: Settings, rng: np.random.Generator
) -> list[tuple[BlockStream, range]]:
    """An epoch's steps, in a random order. Each stock-day of ``days`` comes up at most once.

    With a ``half_life``, older days come up less often.

    A streaming model must see its blocks in order. So the days are cut into stretches and the
    stocks into groups, and each step advances a random one of those streams: consecutive updates
    still come from different years.
    """
    step, streaming = settings.days_per_step, Contract.of(model).streaming
    chances = recency(panel, days, settings)
    streams = []
    for stretch in split_days(days, max(_STRETCH, step) if streaming else step, rng):
        stocks = _peers_side_by_side(panel, stretch, rng)
        groups = round(len(stocks) / settings.stocks_per_step) if settings.stocks_per_step else 1
        chance = chances[stretch[-1] - days.start]
        for group in np.array_split(stocks, max(groups, 1)):
            if len(group) > 1 and rng.random() < chance:
                stream = BlockStream(model, panel, np.sort(group), stretch)
                streams.append((stream, split_days(stretch, step)))
    turns = rng.permutation([i for i, (_, blocks) in enumerate(streams) for _ in blocks])
    return [(streams[i][0], streams[i][1].pop(0)) for i in turns]


def recency(panel: Panel, days: range, settings: Settings) -> np.ndarray:
    """Each day's weight: 1 for the last, and halved by every ``half_life`` stock-days after it.

    Counting stock-days rather than days lets a broad market follow its latest regime, while a
    narrow one, which needs all its history, keeps it.
    """
    nodes = panel.nodes(days).sum(axis=1)
    return 0.5 ** ((nodes.sum() - nodes.cumsum()) / (settings.half_life or math.inf))


def _peers_side_by_side(panel: Panel, days: range, rng: np.random.Generator) -> np.ndarray:
    """The stocks of ``days`` in a random order in which cuts leave most hyperedges whole.

    The hyperedges are the industries, or a relation's: each has its turn with an equal chance.
    Numbers are drawn only for what exists on those days, so later data changes no epoch.
    """
    stocks = rng.permutation(panel.stocks(days))
    choices = [panel.spans, *(relation.spans for relation in panel.relations.values())]
    held = [(first <= days.start) & (days.start < stop) for _, _, first, stop in choices]
    chosen = rng.choice([0, *(k for k in range(1, len(choices)) if held[k].any())])
    stock, edge = choices[chosen][:2, held[chosen] & np.isin(choices[chosen][0], stocks)]
    edges, edge = np.unique(edge, return_inverse=True)
    place = np.empty(len(panel.symbols))
    place[stocks] = rng.random(len(stocks))
    place[stock] = 1
    # A stock goes with the first of its hyperedges, as its fellow members then often do.
    np.minimum.at(place, stock, rng.random(len(edges))[edge])
    return stocks[np.argsort(place[stocks], kind="stable")]
