"""A warm start: a fitted model goes on learning, from later days than it knew."""

from dataclasses import dataclass

from pyg_stock.inference.settings import Settings
from pyg_stock.inference.snapshots import Snapshot

RATE = 0.5
"""The share of a run's first learning rate at which its models go on."""


@dataclass(frozen=True)
class WarmStart:
    """A fitted member, and what its weights mean.

    Attributes:
        symbols: The stocks that it was trained on, in the order of their slots.
        origin: The row of its first training day; negative if the market starts after that.
    """

    weights: Snapshot
    symbols: tuple[str, ...]
    origin: int


def warm_settings(settings: Settings, epochs: int = 1, rate: float = RATE) -> Settings:
    """The settings under which a fit is a refit alone: no epoch is chosen, so all days teach."""
    passes = {"pretrain_epochs": 0, "epochs": 0, "refit_epochs": epochs}
    return settings.model_copy(update=passes | {"lr": rate * settings.lr})
