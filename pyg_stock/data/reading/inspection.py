"""What reading makes of a source, without stopping at what it would refuse."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyg_stock.data import checks
from pyg_stock.data.caveats import (
    NO_FACTOR,
    SURVIVORS_ONLY,
    UNDATED_INDUSTRIES,
    survivors_only,
    ungrouped,
)
from pyg_stock.data.findings import Example, Finding, Log
from pyg_stock.data.market import Market
from pyg_stock.data.reading.folders import contents
from pyg_stock.data.reading.markets import read_bars, to_market
from pyg_stock.data.reading.options import Names, Options
from pyg_stock.data.reading.reader import Layout, Reader
from pyg_stock.data.reading.side_tables import with_tables
from pyg_stock.data.reading.sources import Source
from pyg_stock.errors import UserError

_SEVERITY = ("refused", "masked", "warning")


@dataclass(frozen=True)
class Inspection:
    """What was understood of a source, and what is suspect in it.

    Attributes:
        name: What reports would call the market.
        layouts: The columns and units of each group of like files.
        findings: Refusals first, then what is masked, then warnings.
        stocks, days, bars: The size of what could be read, after masking.
        first_date, last_date: As ISO text, or None if nothing could be read.
        fields, features, exposures, indices: The names of each.
        industries: How many there are.
    """

    name: str
    layouts: tuple[Layout, ...]
    findings: tuple[Finding, ...]
    stocks: int = 0
    days: int = 0
    bars: int = 0
    first_date: str | None = None
    last_date: str | None = None
    fields: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    exposures: tuple[str, ...] = ()
    indices: tuple[str, ...] = ()
    industries: int = 0

    @property
    def usable(self) -> bool:
        """Whether :func:`read_market` accepts the source."""
        return all(finding.action != "refused" for finding in self.findings)


def inspect_data(
    source: Source,
    *,
    industries: Source | None = None,
    index_membership: Source | None = None,
    exposures: Source | None = None,
    features: Source | None = None,
    st: Source | None = None,
    shares: Source | None = None,
    index_weights: Source | None = None,
    relations: dict[str, Source] | Source | None = None,
    feature: Names = None,
    columns: dict[str, str] | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
) -> Inspection:
    """Make the checks of :func:`read_market`, with its arguments, and report instead of raising."""
    log = Log(strict=False)
    reader = Reader(Options.of(columns, date_format, decimal, feature), log)
    given: dict[str, Any] = {
        "industries": industries, "index_membership": index_membership, "exposures": exposures,
        "features": features, "st": st, "shares": shares, "index_weights": index_weights,
        "relations": relations,
    }  # fmt: skip
    market = None
    try:
        found = contents(source)
        message = "Files beside a prices table are not read, unless they are one of its companions."
        log.add("unused_file", "warning", message, len(found.unused), map(Example, found.unused))
        bars = checks.drop_thin_days(read_bars(found, reader, np.float32), log)
        with np.errstate(all="ignore"):
            checks.warn(bars, log)
        market = to_market(bars, found)
        market = with_tables(market, found, given, reader)
        _warn_of_market(market, log)
        if "unreadable_file" not in log.findings:
            reader.finish([*market.features, *market.market_features])
    except UserError as error:
        if "unreadable_file" not in log.findings:
            log.add("unreadable", "refused", str(error))
    layouts = tuple(reader.layouts.values())
    findings = tuple(sorted(log.findings.values(), key=lambda f: _SEVERITY.index(f.action)))
    if market is None:
        return Inspection(
            str(source) if not hasattr(source, "columns") else "market", layouts, findings
        )
    return Inspection(
        market.name,
        layouts,
        findings,
        stocks=len(market.symbols),
        days=len(market.dates),
        bars=int(market.mask.sum()),
        first_date=f"{market.dates[0]:%Y-%m-%d}",
        last_date=f"{market.dates[-1]:%Y-%m-%d}",
        fields=tuple(market.bars),
        features=tuple(market.features),
        exposures=tuple(market.exposures),
        indices=market.indices.names if market.indices else (),
        industries=len(market.industries.names) if market.industries else 0,
    )


def _warn_of_market(market: Market, log: Log) -> None:
    if survivors_only(market):
        log.add("no_delistings", "warning", SURVIVORS_ONLY)
    if market.adj_factor is None:
        log.add("no_adj_factor", "warning", NO_FACTOR)
    if market.industries is None:
        message = "There are no industries, so training groups the stocks by their correlations."
        log.add("no_industries", "warning", message)
        return
    alone = market.symbols[ungrouped(market)]
    examples = (Example(market.name, symbol=symbol) for symbol in alone)
    log.add("no_group", "warning", "Some stocks are in no industry.", len(alone), examples)
    if not market.industries.dated:
        log.add("undated_industries", "warning", UNDATED_INDUSTRIES)
