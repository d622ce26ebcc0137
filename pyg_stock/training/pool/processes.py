"""Jobs in local processes, which all read one copy of each panel.

Where it is safe, a worker is a fork of this process, so it has nothing to import and inherits the
panel. Elsewhere loky starts it, which does not run the user's script again, and it maps the panel
from files. Each has its own pipe, so its death costs one job and the parent's death ends it.
"""

import multiprocessing
import os
import pickle
import queue
import shutil
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from joblib.externals.loky.backend import get_context

from pyg_stock.data.graph import Panel
from pyg_stock.data.limits import release_memory
from pyg_stock.errors import UserError
from pyg_stock.inference.devices import on_device
from pyg_stock.training.pool.jobs import Epoch, Event, Lost, Paused, Step
from pyg_stock.training.pool.schedule import Schedule, Ticket
from pyg_stock.training.pool.serialization import PanelParts, run_packed, take_packed

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def can_fork() -> bool:
    """Neither macOS's libraries nor autograd's threads for a GPU survive a fork."""
    return sys.platform == "linux" and not torch.accelerator.device_count()


@dataclass(frozen=True)
class MappedPanel:
    """A panel whose tensors are the ``.npy`` files of a folder."""

    folder: Path
    others: dict[str, Any]

    def open(self) -> Panel:
        arrays = {path.stem: np.load(path, mmap_mode="c") for path in self.folder.iterdir()}
        return PanelParts(arrays, self.others).join()


class Worker:
    """A process, and the job that it is running. Given a panel to inherit, it is a fork."""

    def __init__(self, device: str, scratch: Path, inherited: Panel | None = None) -> None:
        self.device = device
        self.ticket: Ticket | None = None
        context: Any = multiprocessing.get_context("fork") if inherited else get_context("loky")
        self.pipe, theirs = context.Pipe()
        arguments = theirs, device, scratch, inherited
        if inherited:
            how = {"target": _serve_forked, "args": (self.pipe, *arguments)}
        else:
            how = {"target": _serve, "args": arguments, "env": _ONE_THREAD}
        self.process = context.Process(daemon=True, **how)
        # Python warns of any fork beside threads, but ours belong to idle pools.
        with _ignoring_interrupts(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This process .* is multi-threaded")
            self.process.start()
        theirs.close()

    def receive(self) -> Event:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self.stop()
            return Lost(f"its process ended with exit code {self.process.exitcode}")

    def stop(self) -> None:
        if not self.pipe.closed:
            with suppress(psutil.NoSuchProcess):
                if self.process.is_alive():
                    psutil.Process(self.process.pid).kill()
            self.process.join()
            self.pipe.close()


class ProcessExecutor:
    """One worker for each of ``devices``."""

    def __init__(self, devices: list[str], scratch: Path) -> None:
        self.devices, self.scratch, self.slots = devices, scratch, len(devices)
        self.workers: list[Worker] = []
        self.inherited: Panel | None = None

    def start_workers(self) -> None:
        release_memory()
        for device in self.devices[len(self.workers) :]:
            self.workers.append(Worker(device, self.scratch, self.inherited))

    def share(self, panel: Panel, last: bool = True) -> MappedPanel | None:
        """None stands for the panel that forks inherit. Earlier ones would only fill the memory."""
        if last and can_fork():
            self.inherited = panel
            return None
        parts = PanelParts.of(panel)
        try:
            folder = Path(tempfile.mkdtemp(dir=self.scratch))
            for name, values in parts.arrays.items():
                np.save(folder / f"{name}.npy", values)
        except OSError as error:
            size = sum(values.nbytes for values in parts.arrays.values()) / 2**30
            raise UserError(
                f"Cannot write {size:.1f} GiB of features for the workers to {self.scratch.parent}:"
                f" {error.strerror or error}. Free some space, or use --workers 1."
            ) from error
        return MappedPanel(folder, parts.others)

    def run(self, schedule: Schedule) -> None:
        self.start_workers()
        while busy := self._dispatch(schedule):
            for pipe in wait(busy):
                worker = busy[pipe]
                ticket, event = worker.ticket, worker.receive()
                if not isinstance(event, Step | Epoch):
                    worker.ticket = None
                    if schedule.exhausted and not isinstance(event, Paused):
                        worker.stop()  # Its memory makes room for gathering the scores.
                assert ticket is not None
                schedule.receive(ticket, event)
                if worker.ticket is None:
                    del event
                    release_memory()

    def _dispatch(self, schedule: Schedule) -> dict[Any, Worker]:
        """Give each idle worker a job, and return the busy ones by their pipes."""
        for at, worker in enumerate(self.workers):
            if worker.ticket is None and (taken := take_packed(schedule)):
                if worker.pipe.closed:
                    worker = self.workers[at] = Worker(worker.device, self.scratch, self.inherited)
                worker.ticket, packed, panel = taken
                with suppress(OSError):  # A dead worker is noticed when its pipe is next read.
                    worker.pipe.send((packed, panel, max(torch.get_num_threads() // self.slots, 1)))
        return {worker.pipe: worker for worker in self.workers if worker.ticket}


@contextmanager
def process_executor(devices: list[str], parent: Path | None) -> Iterator[ProcessExecutor]:
    with tempfile.TemporaryDirectory(
        prefix="pyg-stock-panels-", dir=parent, ignore_cleanup_errors=True
    ) as scratch:
        executor = ProcessExecutor(devices, Path(scratch).absolute())
        try:
            if not can_fork():  # They import torch while the features are computed.
                executor.start_workers()
            yield executor
        finally:
            for worker in executor.workers:
                worker.stop()
            executor.inherited, executor.workers = None, []


def _serve_forked(parents_end: Connection, *arguments: Any) -> None:
    parents_end.close()
    torch.set_num_threads(1)  # OpenMP would wait for threads that only the parent has.
    # The parent's streams may be locked, or lead into its progress bars.
    sys.stdout, sys.stderr = (open(fd, "w", 1, closefd=False) for fd in (1, 2))  # noqa: SIM115
    _serve(*arguments)


def _serve(pipe: Connection, device: str, scratch: Path, inherited: Panel) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    orders: queue.SimpleQueue[tuple[bytes, MappedPanel | None, int]] = queue.SimpleQueue()
    opened: dict[Path, Panel] = {}

    def listen() -> None:
        try:
            while True:
                orders.put(pipe.recv())
        except (EOFError, OSError):
            shutil.rmtree(scratch, ignore_errors=True)  # Only a dead parent hangs up.
        finally:
            os._exit(1)

    def load(mapped: MappedPanel | None) -> Panel:
        if mapped is None:
            return inherited
        if device == "cpu":  # Mapped anew, so that only this job's days are resident.
            return mapped.open()
        if mapped.folder not in opened:
            opened.clear()
            opened[mapped.folder] = on_device(mapped.open(), device)
        return opened[mapped.folder]

    def send(event: Event) -> None:
        with suppress(OSError):
            pipe.send_bytes(pickle.dumps(event, 5))  # Protocol 5 spares two copies of the scores.

    threading.Thread(target=listen, daemon=True).start()
    while True:
        packed, mapped, cores = orders.get()
        send(run_packed(packed, partial(load, mapped), send, cores))
        release_memory()


@contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """A process started here ignores Ctrl-C from its first instant. The parent ends it instead."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
