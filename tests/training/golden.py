"""Writes the stored runs that every later release must open, and score the same with.

``python -m tests.training.golden`` adds those that are missing, and never touches one that exists.
"""

import contextlib
from pathlib import Path

import numpy as np
import pandas as pd

from pyg_stock.data import read_market, write_market
from pyg_stock.datasets import simulate
from pyg_stock.inference.header import FORMAT
from pyg_stock.workflows.update import update
from tests.training.toys import save_run

STORED = Path(__file__).parent / "stored"
FACTORGCL = {"model": "factorgcl", "hidden_channels": 8, "num_factors": 2}
MODELS = {
    "factorgcl": FACTORGCL | {"encoder": "streaming"},
    "factorgcl-gated": FACTORGCL | {"encoder": "gated"},
    "mstnn": {"model": "mstnn", "heads": 2, "head_channels": 4},
    "factorgcl-features2": FACTORGCL | {"portfolio": 0},
    "factorgcl-portfolio": FACTORGCL,
}
PARENT, UPDATED = "factorgcl-features2", "factorgcl-updated"


def longer(market, days=20):
    """The market with more days, on which its prices go back the way that they came."""
    dates = market.dates.append(pd.bdate_range(market.dates[-1], periods=days + 1)[1:])
    return market.map(lambda values: np.concatenate([values, values[-2::-1][:days]]), dates=dates)


def main():
    folder = STORED / f"format{FORMAT}"
    if not folder.exists():
        write_market(simulate(8, 280, 2, 2).market, folder / "market")
    market = read_market(folder / "market")
    for name, options in MODELS.items():
        if not (folder / name).exists():
            save_run(market, folder / name, features="daily", horizons=(1, 5), **options)
    if not (folder / UPDATED).exists():
        with contextlib.chdir(folder):
            update(PARENT, longer(market), UPDATED)
        for name in ("metrics.json", "report.html"):
            (folder / UPDATED / name).unlink()
    for hidden in folder.rglob(".pyg-stock*"):
        hidden.unlink()


if __name__ == "__main__":
    main()
