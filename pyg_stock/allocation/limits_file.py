"""Limits as users state them: in a TOML file, in options, and in tables of listed stocks."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias, get_args

import pandas as pd
from pydantic import ValidationError

from pyg_stock.allocation.limits import LISTS, Book, Hardened, Limits, StockList
from pyg_stock.allocation.tables import read_plainly
from pyg_stock.data.reading.forms import ST, Form
from pyg_stock.data.reading.table import NoTableError
from pyg_stock.errors import DataWarning, UserError, did_you_mean
from pyg_stock.files import read_toml

Config: TypeAlias = str | Path | Mapping[str, Any] | Limits | None
_LISTED = Form("listed stocks", ST.labels, ST.dates, needs=("symbol",), lists=ST.lists)


def read_limits(config: Config = None, **options: Any) -> Limits:
    """Read limits from a TOML file or a mapping. The ``options`` replace those in it.

    Lists of stocks and ``hard`` are combined instead of replaced. A list may be a table, or the
    path of one, with the column ``symbol`` and optionally ``start`` and ``end``.
    """
    if isinstance(config, str | Path):
        path = Path(config).expanduser()
        stated = _checked(read_toml(path, "max_weight = 0.05"), f"In {path}: ", path.parent)
    else:
        stated = config if isinstance(config, Limits) else _checked(config or {})
    given = _checked({name: value for name, value in options.items() if value is not None})
    changes = {name: getattr(given, name) for name in given.model_fields_set}
    changes |= {name: getattr(stated, name) + getattr(given, name) for name in (*LISTS, "hard")}
    limits = stated.model_copy(update=changes)
    if limits.book == "longshort" and (limits.cash_buffer or limits.min_members):
        raise UserError("cash_buffer and min_members do not apply to longshort. Leave them out.")
    if limits.gross < 1 and limits.book != "longshort":
        raise UserError("gross can be below 1 only for longshort. To hold cash, set cash_buffer.")
    return limits


def _checked(values: Mapping[str, Any], where: str = "", folder: Path = Path()) -> Limits:
    tables = {
        name: _read_list(
            each if isinstance(each, pd.DataFrame) else folder / Path(each).expanduser()
        )
        for name, each in values.items()
        if name in LISTS and isinstance(each, str | Path | pd.DataFrame)
    }
    try:
        return Limits.model_validate({**values, **tables})
    except ValidationError as error:
        raise UserError(where + _explain(error.errors()[0])) from None


def _read_list(source: Path | pd.DataFrame) -> list[dict[str, Any]]:
    try:
        table = read_plainly(source, _LISTED, unique=False)
    except NoTableError as error:
        warnings.warn(f"{error} The list is taken to be empty.", DataWarning, stacklevel=2)
        return []
    spans = table.reindex(columns=["start", "end"])
    if "start" not in table and "date" in table:
        spans["start"] = table["date"]
    return [
        {"symbols": symbols.tolist()}
        | {side: day.date() for side, day in zip(spans, span, strict=True) if pd.notna(day)}
        for span, symbols in table["symbol"].groupby([spans["start"], spans["end"]], dropna=False)
    ]


def _explain(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors as a sentence or two."""
    path = [part for part in error["loc"] if isinstance(part, str)]
    name, value, kind = ".".join(path), error["input"], error["type"]
    if len(path) > 1 and path[-1] in Limits.model_fields:
        return f"{path[-1]} is under [{path[0]}]. Move it above the first heading in brackets."
    if kind == "extra_forbidden":
        known = StockList.model_fields if len(path) > 1 else Limits.model_fields
        return f"There is no limit or key {name}. {did_you_mean(path[-1], known)}"
    if kind == "missing" and path[-1] == "symbols":
        return f'A list of {path[0]} has no symbols. Add symbols = ["..."].'
    if kind == "literal_error":
        choices = get_args(Book if name == "book" else Hardened)
        return f"{name} cannot be {value!r}. {did_you_mean(str(value), choices)}"
    rule = error["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
    rule = rule.replace("valid tuple", "list in square brackets")
    if kind.startswith("less_than") and name != "gross":
        rule += ". Give a fraction: write 5% as 0.05"
    elif kind == "string_type":
        rule += ". Put it in quotes"
    return f"{name} cannot be {value!r}: {rule}."
