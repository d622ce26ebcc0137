"""What the user says about their files, and what the files say about each other."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import pandas as pd

from pyg_stock.errors import UserError

Names: TypeAlias = str | Iterable[str] | None
"""One name or several, in each of which ``*`` stands for any text."""


@dataclass(frozen=True)
class Options:
    """The keywords that every reader takes; see :func:`read_prices`."""

    columns: dict[str, str] = field(default_factory=dict)
    date_format: str | None = None
    decimal: str | None = None
    features: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        columns: dict[str, str] | None,
        date_format: str | None,
        decimal: str | None,
        feature: Names = None,
    ) -> Self:
        named = {str(ours).strip(): str(theirs).strip() for ours, theirs in (columns or {}).items()}
        return cls(named, date_format, decimal, as_names(feature))

    def feature_name(self, column: str, by_pattern: bool = True) -> str | None:
        """What a column is called as a feature, or None if it was not asked for."""
        for spell in (str, str.casefold):
            for name in self.features:
                if spell(name) == spell(column):
                    return name
        asked = by_pattern and any(fits(name, column) for name in self.features)
        return column if asked else None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise UserError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.date_format is not None:
            try:
                pd.to_datetime(["?"], format=self.date_format, errors="coerce")
                usable = "%" in self.date_format
            except Exception:  # A repeated directive fails inside the regex engine.
                usable = False
            if not usable:
                raise UserError(
                    f"{self.date_format!r} is not a date format. Write one like %d/%m/%Y."
                )


def as_names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, () if names is None else names))


def fits(pattern: str, name: str) -> bool:
    """Whether ``name`` is ``pattern`` in any letter case. Only ``*`` is special, not brackets."""
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name, re.IGNORECASE))


class AmbiguousError(UserError):
    """A table can be read in two ways. Others with the same header may settle which."""
