"""A command's ``--out`` that is one table, as CSV or Parquet."""

from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from pyg_stock.errors import UserError
from pyg_stock.evaluation import write_csv
from pyg_stock.files import changing
from pyg_stock.outputs import OutputFile


def table_file(
    out: str | Path,
    command: str,
    inputs: Iterable[object],
    adopt: Callable[[Path], bool] | None = None,
) -> OutputFile:
    """Refuse ``out`` unless it can hold a table, and is free or the command's own."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise UserError(f"Cannot write {path}: --out must be a file ending in .csv or .parquet.")
    return OutputFile(path, command, inputs=inputs, adopt=adopt)


def write_table(target: OutputFile, table: pd.DataFrame) -> None:
    with target.writing() as scratch, changing(target.path):
        if is_parquet(scratch):
            scratch.write_bytes(table.to_parquet(index=False))
        else:
            write_csv(table, scratch)


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"
