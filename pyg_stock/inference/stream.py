"""Running a model over consecutive blocks of days, in training and in scoring alike."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from pyg_stock.data.graph import Panel, Sample
from pyg_stock.errors import UserError
from pyg_stock.models import Forecast

WARMUP = 30
"""Days that a streaming model reads before the first one that it scores or learns from."""


@dataclass
class BlockStream:
    """Some stocks followed through consecutive blocks of days, with the model's state on them."""

    panel: Panel
    stocks: np.ndarray
    target_clip: float | None = None
    state: Tensor | None = field(default=None, init=False)

    def sample(self, model: nn.Module, days: range, training: bool = False) -> Sample:
        """The next block. A streaming model is warmed up first, if this is the first."""
        if getattr(model, "streaming", False) and self.state is None:
            with torch.no_grad():
                eve = range(days.start - 1, days.start)
                self.advance(model, self._cut(model, eve, WARMUP - 1, training=False))
        return self._cut(model, days, 0, training)

    def advance(self, model: nn.Module, data: Sample, **arguments: bool) -> Forecast:
        """Run the model on a block, and keep its state for the next."""
        result = model(data, **arguments)
        forecast = result if isinstance(result, Forecast) else Forecast(result)
        if forecast.output.shape[:-1] != data.scored.shape:
            raise UserError(
                f"{type(model).__name__} returned the shape {list(forecast.output.shape)}. It "
                f"must be [days, stocks, out_channels], with {list(data.scored.shape)} first."
            )
        self.state = None if forecast.state is None else forecast.state.detach()
        return forecast

    def _cut(self, model: nn.Module, days: range, extra: int, training: bool) -> Sample:
        data = self.panel.sample(
            days,
            self.stocks,
            history=getattr(model, "history", 0) + extra,
            future=getattr(model, "future", 0) if training else 0,
            labels=training,
            clip=self.target_clip,
        )
        if self.state is not None:
            data["stock"].state = self.state
        return data


def split_days(days: range, length: int, rng: np.random.Generator | None = None) -> list[range]:
    """``days`` in consecutive pieces of ``length``; with ``rng``, from a random offset."""
    offset = int(rng.integers(length)) if rng else 0
    return [days[max(start, 0) : start + length] for start in range(-offset, len(days), length)]
