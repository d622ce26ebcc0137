"""Timing, peak memory and tables for the benchmark scripts."""

import os
import platform
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from pyg_stock.files import write_text

Device = torch.device | str

os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or the profiler logs each start and stop.


def seconds(
    work: Callable[[], object], device: Device = "cpu", budget: float = 0.5, repeats: int = 3
) -> float:
    """The median wall time of ``work``, after one call to warm up.

    It runs at least ``repeats`` times, and on until ``budget`` seconds are spent.
    """

    def once() -> float:
        start = time.perf_counter()
        work()
        if torch.device(device).type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    once()
    times: list[float] = []
    while len(times) < repeats or sum(times) < budget:
        times.append(once())
    return statistics.median(times)


def peak_bytes(work: Callable[[], object], device: Device = "cpu") -> int:
    """The most memory held during ``work``, above what was held before.

    On a CPU this adds the peaks of torch's allocator and of NumPy's, which the Numba kernels use.
    The two need not coincide, so it can only overstate.
    """
    if torch.device(device).type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        tracemalloc.start()
        work()
        numpy_peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return numpy_peak + max(accumulate((event.nbytes() for event in events), initial=0))


def matmul_flops(device: Device = "cpu", size: int = 1024) -> float:
    """The FLOP/s of a large float32 matrix product: the ceiling for any layer here."""
    a, b, out = torch.randn(3, size, size, device=device)
    return 2 * size**3 / seconds(lambda: torch.mm(a, b, out=out), device)


def hardware(device: Device = "cpu") -> str:
    """One line that says what the figures were measured on."""
    if torch.device(device).type == "cuda":
        chip = torch.cuda.get_device_name(device)
    else:
        name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        chip = f"{name}, {torch.get_num_threads()} of {os.cpu_count()} threads"
    python = f"Python {platform.python_version()}"
    return f"{chip}; {platform.system()}, {python}, torch {torch.__version__}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table whose columns also line up as plain text."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def publish(path: Path, title: str, table: str) -> None:
    text = f"{title}\n\n{table}\n"
    write_text(path, text)
    print(text)
