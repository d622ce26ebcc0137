"""Choosing the devices, the number of workers and the executor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import joblib

from pyg_stock.data import require_memory
from pyg_stock.data.graph import Panel
from pyg_stock.data.limits import free_memory
from pyg_stock.errors import UserError
from pyg_stock.inference.devices import check_device_name, local_devices
from pyg_stock.training.pool.cluster import ray_executor
from pyg_stock.training.pool.processes import can_fork, process_executor
from pyg_stock.training.pool.schedule import Schedule
from pyg_stock.training.pool.serial import SerialExecutor

_FORK_SECONDS, _START_SECONDS = 2, 6
_WORKER_BYTES = 2**29


class Executor(Protocol):
    """Runs jobs, ``slots`` at a time."""

    slots: int

    def share(self, panel: Panel, last: bool = True) -> Any:
        """Put a panel where the workers can read it, and return a handle on it.

        Args:
            last: Whether no other panel will be built.
        """

    def run(self, schedule: Schedule) -> None:
        """Run jobs until the schedule has none left."""


@contextmanager
def start_executor(
    device: str,
    workers: int | None,
    cluster: str | None,
    costs: Sequence[float],
    scratch: Path | None,
) -> Iterator[Executor]:
    """The executor for jobs of roughly ``costs`` seconds each. No worker outlives the block."""
    if workers is not None and workers < 1:
        raise UserError(f"--workers must be at least 1, not {workers}.")
    if cluster:
        check_device_name(device)
        with ray_executor(cluster, device, workers) as remote:
            yield remote
        return
    devices = local_devices(device)
    workers = min(workers or _default_workers(devices, costs), len(costs))
    if workers == 1:
        yield SerialExecutor(devices[0])
        return
    require_memory(workers * _WORKER_BYTES, f"A pool of {workers} workers")
    with process_executor([devices[i % len(devices)] for i in range(workers)], scratch) as local:
        yield local


def _default_workers(devices: list[str], costs: Sequence[float]) -> int:
    if devices == ["cpu"]:
        room = free_memory() // (2 * _WORKER_BYTES)
        workers = max(min(joblib.cpu_count(), room), 1)
    else:
        workers = len(devices)
    saved = sum(costs) - max(sum(costs) / workers, *costs)
    return workers if saved > (_FORK_SECONDS if can_fork() else _START_SECONDS) else 1
