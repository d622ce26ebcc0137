"""Running a model over consecutive blocks of days, in training and in scoring alike."""

import numpy as np
import torch
from torch import Tensor, nn

from pyg_stock.data.graph import Panel, Sample
from pyg_stock.data.graph.selection import Selection
from pyg_stock.errors import UserError
from pyg_stock.models.contract import Contract, Forecast

WARMUP = 30
"""Days that a streaming model reads before the first one that it scores or learns from."""


class BlockStream:
    """A model following some stocks through consecutive blocks of ``days``, with its state on them.

    Only making a stream copies anything to the device.
    """

    def __init__(self, model: nn.Module, panel: Panel, stocks: np.ndarray, days: range) -> None:
        self.model, self.contract = model, Contract.of(model)
        before = self.contract.history + WARMUP * self.contract.streaming
        self.selection = Selection(panel, range(days.start - before, days.stop), stocks)
        self.state: Tensor | None = None

    def sample(self, days: range, training: bool = False, clip: float | None = None) -> Sample:
        """The next block. A streaming model is warmed up first, if this is the first."""
        if self.contract.streaming and self.state is None:
            self._read(range(days.start - WARMUP, days.start))
        history, future = self.contract.history, self.contract.future * training
        data = self.selection.sample(
            days, history=history, future=future, labels=training, clip=clip
        )
        data["stock"].state = self.state
        return data

    def skip(self, days: range) -> None:
        """Carry a streaming model's state over the next block, without scoring its days."""
        if self.state is None:
            self._read(range(days.start - WARMUP, days.start))
        self._read(days)

    @torch.no_grad()
    def _read(self, days: range) -> None:
        """All but the last day count as history, on which a model spares its graph layers."""
        data = self.selection.sample(days[-1:], history=self.contract.history + len(days) - 1)
        data["stock"].state = self.state
        self.advance(data)

    def advance(self, data: Sample, **arguments: bool) -> Forecast:
        """Run the model on a block, and keep its state for the next."""
        result = self.model(data, **arguments)
        forecast = result if isinstance(result, Forecast) else Forecast(result)
        if forecast.output.shape[:-1] != data.scored.shape:
            raise UserError(
                f"{type(self.model).__name__} returned the shape {list(forecast.output.shape)}. It "
                f"must be [days, stocks, out_channels], with {list(data.scored.shape)} first."
            )
        self.state = None if forecast.state is None else forecast.state.detach()
        return forecast


def split_days(days: range, length: int, rng: np.random.Generator | None = None) -> list[range]:
    """``days`` in consecutive pieces of ``length``; with ``rng``, from a random offset."""
    offset = int(rng.integers(length)) if rng else 0
    return [days[max(start, 0) : start + length] for start in range(-offset, len(days), length)]
