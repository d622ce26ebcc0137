"""Keeping a market out of memory while its fits run."""

import tempfile
from pathlib import Path

import numpy as np

from pyg_stock.data import Market


def memory_mapped(market: Market, folder: Path) -> Market:
    """The market with its arrays in nameless files, taking no memory until they are next read."""

    def mapped(values: np.ndarray) -> np.ndarray:
        with tempfile.TemporaryFile(dir=folder) as file:
            values.tofile(file)
            return np.asarray(np.memmap(file, values.dtype, "c", shape=values.shape))

    try:
        return market.map(mapped)
    except OSError:  # No room on the disk, or more columns than files may be open.
        return market
