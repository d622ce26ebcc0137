"""An evening's commands, timed from outside, on a market as it is and with ten times its history.

    python benchmarks/evening_speed.py RUN $PYG_STOCK_DATA/ashare [--risk RISK]

RUN and RISK were fitted on that market folder, whose prices are ``prices.parquet``. The longer
history is copies of it, each moved back by whole weeks. With RISK, ``orders`` is timed too.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measure import hardware, markdown_table

COPIES, REPEATS = 10, 3


def lengthen(source: Path, folder: Path, copies: int) -> Path:
    """The market with its rows in order of date, as a file that grows every evening has them."""
    shutil.copytree(source, folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    prices = pq.read_table(source / "prices.parquet").sort_by("date")
    days, at = prices["date"].cast(pa.date32()).cast(pa.int32()), prices.column_names.index("date")
    span = 7 * ((days[-1].as_py() - days[0].as_py()) // 7 + 1)
    prices = prices.set_column(at, "date", days.cast(pa.date32()))
    with pq.ParquetWriter(folder / "prices.parquet", prices.schema) as writer:
        for back in reversed(range(copies)):
            moved = pc.subtract(days, pa.scalar(back * span, pa.int32())).cast(pa.date32())
            writer.write_table(prices.set_column(at, "date", moved), row_group_size=250_000)
    return folder


def seconds(*arguments: object) -> str:
    """The best of a few runs. The first one also fills the caches."""
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        command = [sys.executable, "-m", "pyg_stock", *map(str, arguments)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - started)
    return f"{min(times):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--risk", type=Path)
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        (out / "holdings.csv").write_text("symbol,shares\n")
        book = ["--risk", args.risk, "--holdings", out / "holdings.csv", "--cash", 1e8, "--replace"]
        markets = {
            "As given": args.data,
            "In order of date": lengthen(args.data, out / "once", 1),
            "Ten times the history": lengthen(args.data, out / "longer", COPIES),
        }
        for label, data in markets.items():
            predict = seconds("predict", args.run, data, "--out", out / "picks.csv")
            orders = args.risk and seconds("orders", args.run, data, *book, "--out", out / "o.csv")
            rows.append([label, predict, orders or ""])
    print(hardware())
    print(markdown_table(["Prices", "predict, s", "orders from the run, s"], rows))


if __name__ == "__main__":
    main()
