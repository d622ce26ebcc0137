"""Limits on size, far above any real market, that are checked before memory is allocated."""

import ctypes
import math
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa

from pyg_stock.errors import UserError

LIMITS = {
    "stocks": 200_000,
    "days": 60_000,
    "files": 500_000,
    "columns": 500_000,
    "bytes": 16 * 2**30,
}


def require_within(count: int, unit: str, what: str) -> None:
    """Refuse ``what`` if it has more of ``unit``, a key of ``LIMITS``, than the limit."""
    if count > LIMITS[unit]:
        raise UserError(
            f"{what} has {count:,} {unit}, and the limit is {LIMITS[unit]:,}. "
            "Check that it holds daily data, or use a part of it."
        )


def free_memory() -> int:
    """The bytes that this process may still take, under ``ulimit -v`` or a container's cap too."""
    free = psutil.virtual_memory().available
    if sys.platform == "linux":
        process = psutil.Process()
        used, cap = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)[0]
        if cap > 0:
            free = min(free, cap - used.vms)
        for name in ("memory.max", "memory/memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # Without a cap the file is missing, or says "max".
                free = min(free, int(Path("/sys/fs/cgroup", name).read_text()) - used.rss)
    return max(int(free), 0)


def release_memory(rows: float = math.inf) -> None:
    """Return freed memory to the system after work on many ``rows``; allocators would keep it."""
    if rows > 10**6:
        pa.default_memory_pool().release_unused()
        if sys.platform == "linux":
            with suppress(AttributeError):  # Only glibc has this.
                ctypes.CDLL(None).malloc_trim(0)


def require_memory(nbytes: float, what: str) -> None:
    """Raise a :class:`UserError` that begins with ``what``, unless ``nbytes`` of memory is free."""
    free = free_memory()
    if nbytes > free:
        raise UserError(
            f"{what} needs about {nbytes / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB "
            "is free. Use fewer stocks or dates, or a larger machine."
        )
