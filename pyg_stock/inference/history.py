"""The learning curve of one fit, which is saved with its weights."""

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np


class EpochFigures(TypedDict):
    """One epoch. ``seconds`` count from the fit's start, and only ``train`` has a ``valid_ic``."""

    phase: str
    seconds: float
    loss: float
    valid_ic: float | None


@dataclass
class FitHistory:
    """How a fit has gone so far, in plain values.

    Attributes:
        out_of_time: Whether the time budget ended the search for the best epoch.
    """

    epochs: list[EpochFigures] = field(default_factory=list)
    seconds: float = 0.0
    steps: int = 0
    step_seconds: float = 0.0
    out_of_time: bool = False

    def count(self, phase: str) -> int:
        return sum(epoch["phase"] == phase for epoch in self.epochs)

    @property
    def stale_epochs(self) -> int:
        """Epochs since the one with the best validation IC; an undefined IC is the worst."""
        ics = [epoch["valid_ic"] for epoch in self.epochs if epoch["phase"] == "train"]
        ranked = [-np.inf if ic is None else ic for ic in ics]
        return len(ics) - 1 - int(np.argmax(ranked)) if ics else 0
