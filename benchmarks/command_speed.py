"""The commands on a real market, timed from outside: start-up, reading and all.

    python benchmarks/command_speed.py $PYG_STOCK_DATA/ashare RUN

RUN is a finished default run on that market. Training is stopped after its first epochs.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from measure import hardware, markdown_table, publish

FIRST_STEP = """
import os, sys
from pyg_stock.data import read_market
from pyg_stock.training.start import start_fit
from pyg_stock.training.plan import plan_run
from pyg_stock.inference.settings import resolve_settings
settings = resolve_settings(protocol="factorgcl")
plan = plan_run(read_market(sys.argv[1]), settings)
start_fit(plan.panel, plan.folds[0], settings).run_epoch(lambda share: os._exit(0))
"""


def held(process: psutil.Process) -> int:
    """The memory of a process and its children, with shared pages counted once where known."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            memory = each.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total


def run(*arguments: object, watch: bool = False) -> list[str]:
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while watch and process.poll() is None:
        peak = max(peak, held(process))
        time.sleep(0.25)
    if process.wait():
        raise SystemExit(f"{arguments} failed")
    return [f"{time.perf_counter() - started:.1f}", f"{peak / 2**30:.2f}" if watch else ""]


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path)
parser.add_argument("run", type=Path)
parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
args = parser.parse_args()

command = "-m", "pyg_stock"
with tempfile.TemporaryDirectory() as scratch:
    out = Path(scratch)
    short = "--protocol", "factorgcl", "--minutes", "0.5", "--set", "members=1"
    rows = [
        ["--help", *run(*command, "--help")],
        ["demo", *run(*command, "demo", "--out", out / "demo")],
        ["inspect", *run(*command, "inspect", args.data)],
        ["From the files to the first step", *run("-c", FIRST_STEP, args.data)],
        ["predict", *run(*command, "predict", args.run, args.data, "--out", out / "picks.csv")],
        ["evaluate", *run(*command, "evaluate", args.run, args.data, "--out", out / "evaluation")],
        ["backtest", *run(*command, "backtest", args.run, args.data, "--out", out / "backtest")],
        ["audit", *run(*command, "audit", args.run, args.data)],
        [
            "train, two folds with 30 s of fitting",
            *run(*command, "train", args.data, "--out", out / "run", *short, watch=True),
        ],
    ]
table = markdown_table(["Command", "Seconds", "Peak GiB"], rows)
publish(args.out / "command_speed.md", hardware(), table)
