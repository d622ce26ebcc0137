"""Jobs on a Ray cluster, whose machines need pyg-stock and no shared disk."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pyg_stock.data.graph import Panel
from pyg_stock.errors import UserError
from pyg_stock.inference.devices import on_device
from pyg_stock.training.pool.jobs import Done, Failed, Lost
from pyg_stock.training.pool.schedule import Schedule, Ticket
from pyg_stock.training.pool.serialization import PanelParts, pack_job, run_packed

_POLL_SECONDS = 0.25


class RayExecutor:
    """Each job is a task with one core, and one GPU if ``gpus``.

    Ray keeps one copy of a panel on each node. Events come back through a queue on this one.
    """

    def __init__(self, slots: int, gpus: bool) -> None:
        import ray
        from ray.util.queue import Queue
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self.ray, self.slots, self.device = ray, slots, "cuda" if gpus else "cpu"
        # Ray's own retry would start a fit afresh. The schedule's goes on from its last epoch.
        self.task = ray.remote(num_cpus=1, num_gpus=int(gpus), max_retries=0)(_work)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        self.events = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
        self.running: dict[Any, Ticket] = {}

    def share(self, panel: Panel) -> Any:
        return self.ray.put(PanelParts.of(panel))

    def run(self, schedule: Schedule) -> None:
        while self._dispatch(schedule):
            ended, _ = self.ray.wait(list(self.running), timeout=_POLL_SECONDS)
            for ticket, event in self.events.get_nowait_batch(self.events.size()):
                if ticket in self.running.values():
                    schedule.receive(ticket, event)
            for task in ended:
                schedule.receive(self.running.pop(task), self._outcome(task))

    def close(self) -> None:
        for task in self.running:
            self.ray.cancel(task, force=True)
        self.events.shutdown(force=True)

    def _dispatch(self, schedule: Schedule) -> bool:
        while len(self.running) < self.slots and (taken := schedule.take()):
            ticket, job, panel = taken
            try:
                packed = pack_job(job, with_source=True)
            except UserError as error:
                schedule.receive(ticket, Failed(error))
            else:
                task = self.task.remote(ticket, packed, panel, self.device, self.events)
                self.running[task] = ticket
        return bool(self.running)

    def _outcome(self, task: Any) -> Done | Failed | Lost:
        try:
            return self.ray.get(task)
        except self.ray.exceptions.RayTaskError as error:
            return Failed(error)
        except self.ray.exceptions.RayError as error:
            return Lost(f"Ray reports {type(error).__name__}")


@contextmanager
def ray_executor(address: str, device: str, workers: int | None) -> Iterator[RayExecutor]:
    """Connect to ``address``, unless the caller already has a Ray session, which is then used."""
    try:
        import ray
    except ImportError:
        raise UserError("--cluster needs Ray: pip install ray.") from None
    if ":" in device:
        raise UserError(f"On a cluster Ray assigns the GPUs. Use --device cuda, not {device}.")
    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                ray.init(address, logging_level="error")
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise UserError(f"Cannot join the Ray cluster at {address}: {error}") from error
            stack.callback(ray.shutdown)
        resources = ray.cluster_resources()
        gpus = device == "cuda" or (device == "auto" and "GPU" in resources)
        unit = "GPU" if gpus else "CPU"
        if not (slots := int(resources.get(unit, 0))):
            raise UserError(f"The Ray cluster at {address} has no {unit}. Add a node that has one.")
        executor = RayExecutor(min(slots, workers or slots), gpus)
        stack.callback(executor.close)
        yield executor


def _work(
    ticket: Ticket, packed: bytes, parts: PanelParts, device: str, events: Any
) -> Done | Failed:
    return run_packed(
        packed, lambda: on_device(parts.join(), device), lambda event: events.put((ticket, event))
    )
