"""What the user says about their files, and what the files say about each other."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import pandas as pd

from pyg_stock.errors import UserError

Names: TypeAlias = str | Iterable[str] | None
"""One name or several, in each of which ``*`` stands for any text."""
TAIWAN = "taiwan"
"""The date format of years that count from 1912, as in ``84/03/01`` for 1995."""


class IfPresent(str):
    """A feature's name or pattern that need fit no column, since it has a meaning without one."""


class NoSuchFeatureError(UserError):
    """The feature ``asked`` for fits none of the ``columns``."""

    def __init__(self, asked: str, columns: list[str], hint: str) -> None:
        super().__init__(f"--feature {asked} fits no column of numbers here. {hint}")
        self.asked, self.columns = asked, columns


@dataclass(frozen=True)
class Options:
    """The keywords that every reader takes; see :func:`read_prices`."""

    columns: dict[str, str] = field(default_factory=dict)
    date_format: str | None = None
    decimal: str | None = None
    features: tuple[str, ...] = ()
    stocks: tuple[str, ...] = ()
    volume_unit: int | None = None

    @classmethod
    def of(
        cls,
        columns: dict[str, str] | None,
        date_format: str | None,
        decimal: str | None,
        feature: Names = None,
        stock: Names = None,
        volume_unit: int | None = None,
    ) -> Self:
        named = {str(ours).strip(): str(theirs).strip() for ours, theirs in (columns or {}).items()}
        return cls(named, date_format, decimal, as_names(feature), as_names(stock), volume_unit)

    def feature_name(self, column: str, by_pattern: bool = True) -> str | None:
        """What a column is called as a feature, or None if it was not asked for."""
        for spell in (str, str.casefold):
            for name in self.features:
                if spell(name) == spell(column):
                    return name
        asked = by_pattern and any(fits(name, column) for name in self.features)
        return column if asked else None

    def is_stock(self, symbol: str) -> bool:
        """Whether the user said that this symbol is to be treated as a stock."""
        return any(fits(name, symbol) for name in self.stocks)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise UserError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.volume_unit is not None and not (
            self.volume_unit >= 1 and self.volume_unit % 1 == 0
        ):
            raise UserError(
                f"--volume-unit counts shares, such as 100, and cannot be {self.volume_unit}."
            )
        if self.date_format not in (None, TAIWAN):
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
    several = (names,) if isinstance(names, str) else () if names is None else names
    return tuple(name if isinstance(name, IfPresent) else str(name) for name in several)


def fits(pattern: str, name: str) -> bool:
    """Whether ``name`` is ``pattern`` in any letter case. Only ``*`` is special, not brackets."""
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name, re.IGNORECASE))


class AmbiguousError(UserError):
    """A table can be read in two ways. Others with the same header may settle which."""
