"""Many fits at once, for :mod:`pyg_stock.training.fitting`.

An ``Ensemble`` makes a job of each fold and member, and the ``Schedule`` hands them to an
``Executor``: this process, local ones, or a Ray cluster. Their events come back the same way.
"""

from pyg_stock.training.pool.callback import EpochEnd, OnEpoch
from pyg_stock.training.pool.choice import Executor, start_executor
from pyg_stock.training.pool.ensemble import Ensemble
from pyg_stock.training.pool.progress import Display
from pyg_stock.training.pool.schedule import Schedule, describe

__all__ = [
    "Display",
    "Ensemble",
    "EpochEnd",
    "Executor",
    "OnEpoch",
    "Schedule",
    "describe",
    "start_executor",
]
