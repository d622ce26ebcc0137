"""The options of the commands that act on the last day of their data."""

from dataclasses import dataclass
from typing import Annotated, Any

from pyg_stock.cli.options import given, option

_PANEL = "Checking the day"


@dataclass(kw_only=True)
class Evening:
    asof: Annotated[
        str | None,
        option("Use nothing later, and refuse data that ends earlier.", _PANEL, "DATE|today"),
    ] = None
    accept: Annotated[
        list[str] | None,
        option("Go on although this check fails. May be repeated.", _PANEL, "CHECK"),
    ] = None

    def keywords(self) -> dict[str, Any]:
        return given(asof=self.asof, accept=self.accept or None)
