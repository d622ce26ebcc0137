"""How the time and memory of features, an epoch and its validation grow with the market."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil
from measure import hardware, markdown_table, publish

from pyg_stock.data import Market
from pyg_stock.datasets import simulate
from pyg_stock.inference.settings import resolve_settings
from pyg_stock.training.plan import plan_run
from pyg_stock.training.start import start_fit

SIZES = (5_000, 120), (50_000, 120), (100, 1_000), (100, 10_000)


def one_epoch(market: Market) -> float:
    started = time.perf_counter()
    settings = resolve_settings(horizons=1, half_life=None)
    plan = plan_run(market, settings)
    start_fit(plan.panel, plan.folds[0], settings).run_epoch()
    return time.perf_counter() - started


def measure(market: Market) -> tuple[float, int]:
    """Seconds, and the most resident memory above that of the loaded market."""
    one_epoch(simulate(400, 120).market)  # Imports and compiles.
    process = psutil.Process()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(one_epoch, market)
        while not work.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    return work.result(), peak - before


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    out, rows = parser.parse_args().out, []
    for stocks, days in SIZES:
        market = simulate(stocks, days, max(stocks // 40, 4)).market
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            took, memory = fresh.submit(measure, market).result()
        rows.append([f"{stocks:,}", f"{days:,}", f"{took:.1f}", f"{memory / 2**20:,.0f}"])
    publish(
        out / "scale.md", hardware(), markdown_table(["Stocks", "Days", "Seconds", "MiB"], rows)
    )
