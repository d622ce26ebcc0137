"""A sample as a baseline reads it, whether by windows or as a stream."""

from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stock.data.graph import Sample
from pyg_stock.data.market import PRICE_FIELDS
from pyg_stock.models.baselines.blocks.nodes import Nodes
from pyg_stock.models.encoders import scale_window

PRICE_UNIT = 0.1
LEVEL_CLIP = 3.0


class Memory:
    """The state that layers carry from one block of days to the next, as one ``[K, N, H]`` tensor.

    Layers take their turns: each calls :meth:`read` and then :meth:`write`, with as many rows.
    """

    def __init__(self, state: Tensor | None = None) -> None:
        self.previous = state
        self.written: list[Tensor] = []

    def read(self, like: Tensor, rows: int, channels: int) -> Tensor:
        """What this layer wrote in the block before, or zeros for the tracks of ``like``."""
        if self.previous is None:
            return like.new_zeros(rows, like.size(1), channels)
        start = sum(map(len, self.written))
        return self.previous[start : start + rows, :, :channels]

    def write(self, rows: Tensor) -> None:
        self.written.append(rows.detach())

    def extend(self, x: Tensor, days: int) -> Tensor:
        """``[S, B, C]`` preceded by the ``days`` before it, which are zero at the very start."""
        x = torch.cat([self.read(x, days, x.size(-1)), x])
        self.write(x[len(x) - days :])
        return x

    def state(self) -> Tensor:
        width = max(rows.size(-1) for rows in self.written)
        return torch.cat([F.pad(rows, (0, width - rows.size(-1))) for rows in self.written])


class Block:
    """A sample's features as sequences ``x`` of ``[steps, tracks, F]``, for M scored nodes.

    When ``rolling``, a track is a stock, and its days are shared by all the windows that hold
    them. Otherwise a track is one node's own window, as the papers have it. The methods take any
    sequence computed from ``x`` step by step, so a model is written once for both.

    Attributes:
        nodes: The stock-days to score.
        observed: ``[steps, tracks]``, the steps with a bar; None where all count.
        details: What the model wants in ``Forecast.details``.
    """

    def __init__(
        self,
        data: Sample,
        features: Sequence[str],
        window: int,
        rolling: bool,
        streaming: bool,
        history: int,
    ) -> None:
        stock = data["stock"]
        self.data, self.window, self.rolling, self.streaming = data, window, rolling, streaming
        self.nodes = Nodes(data, data.scored)
        self.memory = Memory(stock.get("state") if streaming else None)
        self.details: dict[str, Tensor] = {}
        first = history if streaming else len(stock.x) - data.num_days - window + 1
        self.x = stock.x[first:].contiguous()
        self.observed = stock.observed[first:] if streaming else None
        if not rolling:
            self.x = _scale_free(self.nodes.windows(self.x, window).transpose(0, 1), features)

    def today(self, sequence: Tensor) -> Tensor:
        """``[M, C]``: the step of each node's own day."""
        return self.nodes.pack(sequence) if self.rolling else sequence[-1]

    def recall(self, sequence: Tensor, length: int | None = None) -> Tensor:
        """Put before a stream the earlier days that its windows of ``length`` reach."""
        days = (length or self.window) - 1
        return self.memory.extend(sequence, days) if self.streaming else sequence

    def windows(self, sequence: Tensor, length: int | None = None) -> Tensor:
        """``[M, length, C]``: each node's last steps. A stream must be recalled first."""
        length = length or self.window
        if self.rolling:
            return self.nodes.windows(sequence, length)
        return sequence[-length:].transpose(0, 1)

    @cached_property
    def steps(self) -> Nodes:
        """The nodes of a layer that mixes stocks at every step.

        In a stream each step has its own day's nodes; a window has those of its last day.
        """
        mask = self.data["stock"].mask[-len(self.x) :]
        return Nodes(self.data, mask) if self.streaming else self.nodes

    def by_node(self, sequence: Tensor) -> Tensor:
        """``[len(steps), T, C]``, where T is 1 in a stream."""
        return self.steps.pack(sequence)[:, None] if self.streaming else sequence.transpose(0, 1)

    def by_step(self, x: Tensor) -> Tensor:
        """The inverse of :meth:`by_node`."""
        return self.steps.unpack(x[:, 0]) if self.streaming else x.transpose(0, 1)


def has_levels(features: Sequence[str]) -> bool:
    """Whether the features are prices, which a window's last close must scale."""
    return "close" in features


def _scale_free(window: Tensor, features: Sequence[str]) -> Tensor:
    """Levels brought to about unit size by fixed constants, in place of a fitted z-score."""
    if not has_levels(features):
        return window
    centre, unit = window.new_zeros(len(features)), window.new_ones(len(features))
    for channel, name in enumerate(features):
        if name in (*PRICE_FIELDS, "volume"):
            centre[channel].fill_(1)
            unit[channel].fill_(1 if name == "volume" else PRICE_UNIT)
    return ((scale_window(window, features) - centre) / unit).clamp(-LEVEL_CLIP, LEVEL_CLIP)
