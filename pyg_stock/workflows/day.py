"""The day that an evening command acts on: read, and refused unless it is sound. No torch."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from pyg_stock.data import Market, as_trained, last_day
from pyg_stock.data.last_day import Failure
from pyg_stock.data.reading.latest import Latest, read_latest
from pyg_stock.data.reading.options import Options
from pyg_stock.data.reading.sources import AbsentError
from pyg_stock.data.reading.typed import blaming
from pyg_stock.errors import BadDataError, DataWarning, NotYetError, UserError, plural
from pyg_stock.evaluation.backtest.limits import next_limits
from pyg_stock.evaluation.scores import KEYS
from pyg_stock.inference.header import SCORES, RunHeader
from pyg_stock.workflows.inputs import (
    Data,
    MarketSource,
    Scores,
    as_path,
    read_like,
    run_header,
)

if TYPE_CHECKING:
    from pyg_stock.inference.run import Fitted

HISTORY = 350
"""Trading days that are enough for the checks, and for the scores of most models."""
PAST_LIMIT = 1.03
"""A price this far beyond its limit is no matter of rounding."""
MAX_LISTED = 20


@dataclass(frozen=True, eq=False)
class Day:
    """A market whose last day has been checked.

    Attributes:
        accepted: The failed checks that the user overrode.
        suspects: The stocks that must not be traded on this day's data, each with the reason.
    """

    market: Market
    accepted: list[Failure]
    suspects: dict[str, str]

    @property
    def overridden(self) -> str:
        """The names of those checks, as ``--accept`` takes them."""
        return ",".join(each.check for each in self.accepted)

    def warn(self) -> None:
        """Tell the user of both."""
        notes = [f"Accepted, though it fails {check}: {cause}" for check, cause in self.accepted]
        if self.suspects:
            listed = [f"{symbol} ({why})" for symbol, why in self.suspects.items()]
            more = ", and others" * (len(listed) > MAX_LISTED)
            notes.append(
                f"Left out {plural(len(listed), 'suspect stock')} on "
                f"{self.market.dates[-1]:%Y-%m-%d}: {', '.join(listed[:MAX_LISTED])}{more}."
            )
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=3)


def open_day(
    data: Data,
    run: "Scores | None" = None,
    *,
    asof: object = None,
    accept: Iterable[str] | str = (),
    days: int | None = HISTORY,
    universes: Iterable[str | None] = (),
) -> Day:
    """Read ``data`` up to ``asof``, and :func:`check_day`.

    Args:
        days: The trading days that the caller needs, or None for all. The market may have more,
            and may lack the stocks that have no bar in them.
    """
    accept, universes = last_day.known_checks(accept), list(universes)
    check = partial(check_day, run=run, accept=accept, universes=universes)
    latest = read_day(data, run, asof, days and max(days, HISTORY))
    try:
        return check(latest)
    except BadDataError:
        if latest.market.earlier is None:
            raise
    # A long holiday, or a unit, may be plain only from the earlier years.
    return check(read_day(data, run, asof))


def read_day(
    data: Data, run: "Scores | None" = None, asof: object = None, days: int | None = None
) -> Latest:
    """``data`` as it was known at the close of ``asof``, read as the data of ``run`` was.

    Raises:
        NotYetError: If it does not exist, or ends before ``asof``.
        BadDataError: If it cannot be read.
    """
    day = None if asof is None else last_day.parse_day(asof)
    latest = _read(data, run, day, days)
    if day is None:
        return latest
    if latest.market.dates[-1] == day:
        return latest._replace(market=latest.market.until(day))
    if latest.day == day and (unread := next(_last_rows(latest), None)):
        raise BadDataError(unread.cause, [unread.check])
    # Only later rows tell a day that has not come from one without trading.
    return Latest(last_day.as_of(_read(data, run, None, days).market, day), day, [])


def check_day(
    market: Market | Latest,
    run: "Scores | None" = None,
    *,
    accept: Iterable[str] | str = (),
    universes: Iterable[str | None] = (),
    acted_on: bool = True,
) -> Day:
    """Hold the last day against the days before, and against what ``run`` was trained on.

    Args:
        run: A run or its folder. Anything else, such as a table of scores, counts as none.
        accept: The names of checks that may fail.
        universes: The indices whose members the caller needs, besides the run's.
        acted_on: False checks only what spoils the scores of earlier days too.

    Raises:
        BadDataError: If any other check fails.
    """
    latest = Latest(market, market.dates[-1], []) if isinstance(market, Market) else market
    market, header = latest.market, run_header(run)
    used = _as_used(market, header)
    failures: list[Iterable[Failure]] = []
    if acted_on:
        universes = [*universes, header and header.settings.universe]
        failures += [_last_rows(latest), last_day.last_day_failures(used)]
        failures += [_members(market, name) for name in universes if name]
        failures += [last_day.lapsed_inputs(used, _cover_before(market, header))]
    if header:
        failures += [_unlike_training(market, header, run)]
    found = (failure for each in failures for failure in each)
    accepted = last_day.refuse(found, market, last_day.known_checks(accept))
    return Day(market, accepted, _suspects(latest, accepted) if acted_on else {})


def _read(data: Data, run: "Scores | None", day: pd.Timestamp | None, days: int | None) -> Latest:
    if isinstance(data, Market):
        return Latest(data, data.dates[-1], [])
    header = run_header(run)
    own, reach = (header.own_columns, header.market.dates[-1]) if header else ([], None)
    days = None if header and header.functions else days  # A function may look back any distance.
    if isinstance(data, MarketSource):  # A mistake in the call is no fault of the data.
        Options.of(None, *map(data.options.get, ("date_format", "decimal")))
    try:
        return read_like(partial(read_latest, until=day, days=days, reach=reach), data, run, own)
    except AbsentError as error:
        raise NotYetError(str(error)) from error
    except UserError as error:
        lost = "(The run was trained with" in str(error)
        if str(error).startswith("--") and not lost:
            raise
        raise BadDataError(str(error), ["inputs" if lost else "readable"]) from error


def _as_used(market: Market, header: RunHeader | None) -> Market:
    """The market without the user's columns and relations that nothing is going to read."""
    wanted, relations = (header.own_columns, header.relations) if header else ([], ())
    return replace(
        market,
        features={k: v for k, v in market.features.items() if k in wanted},
        market_features={k: v for k, v in market.market_features.items() if k in wanted},
        relations={k: v for k, v in market.relations.items() if k in relations},
    )


def _last_rows(latest: Latest) -> Iterator[Failure]:
    """A failure if reading left out the whole last day, so that the one before would pass."""
    market = latest.market
    if latest.day > market.dates[-1] and latest.day.day_of_week in market.dates.day_of_week:
        why = " ".join(market.notes) or "They have no close."
        yield Failure("coverage", f"None of the rows of {latest.day:%Y-%m-%d} can be used. {why}")


def _members(market: Market, name: str) -> Iterable[Failure]:
    if market.indices is None and not market.index_weights:
        message = f"{market.name} has no index {name!r}. Add an index_membership file."
        raise BadDataError(message, ["inputs"])
    return last_day.lapsed_index(market, name)


def _cover_before(market: Market, header: RunHeader | None) -> dict[str, float]:
    """An earlier day than the training's last may well have had fewer inputs."""
    if header and header.market.profile and header.market.dates[-1] <= market.dates[-1]:
        return header.market.profile.cover
    return {}


def _unlike_training(market: Market, header: RunHeader, run: "Scores | None") -> Iterator[Failure]:
    calendar = header.market.dates
    if scored := _scored_stocks(header, run, market.dates[-1]):
        yield from as_trained.lost_stocks(market, *scored)
    yield from as_trained.lost_days(market, calendar)
    if profile := header.market.profile:
        unused = {"industry"} if header.stand_in_groups else set()
        unused |= {name for name in profile.cover if name.startswith("link in ")}
        cover = {name: share for name, share in profile.cover.items() if name not in unused}
        yield from as_trained.lost_inputs(market, profile.model_copy(update={"cover": cover}))
        yield from as_trained.other_units(market, profile, calendar[-1])


def _scored_stocks(
    header: RunHeader, run: "Scores | None", day: pd.Timestamp
) -> tuple[pd.Index, pd.Timestamp] | None:
    """The stocks that the run scored on its test day nearest to ``day``, and that day."""
    if not header.finished:
        return None
    calendar, tested = (
        header.market.dates,
        (header.folds[0]["test"][0], header.folds[-1]["test"][1]),
    )
    day = min(max(day, pd.Timestamp(tested[0])), pd.Timestamp(tested[1]))
    day = calendar[calendar.searchsorted(day, "right") - 1]
    if isinstance(run, str | Path):
        with blaming(str(path := as_path(run) / SCORES)):
            scores = pd.read_parquet(path, columns=list(KEYS), filters=[("date", "==", day)])
    else:
        scores = cast("Fitted", run).scores
    symbols = pd.Index(scores.loc[scores["date"] == day, "symbol"])
    return (symbols, day) if len(symbols) else None


def _suspects(latest: Latest, accepted: list[Failure]) -> dict[str, str]:
    market = latest.market
    found = _past_limits(market) | last_day.suspect_stocks(market)
    if latest.day == market.dates[-1]:
        unread = set(latest.symbols) - set(market.symbols[market.mask[-1]])
        found |= dict.fromkeys(unread, "its bar is too wild to be read")
    # What most of the market shows, and the user has accepted, marks no single stock.
    counts = pd.Series(found, dtype=object).value_counts()
    common = counts.index[(counts > market.mask[-1].sum() / 10) & bool(accepted)]
    return {symbol: found[symbol] for symbol in sorted(found) if found[symbol] not in common}


def _past_limits(market: Market) -> dict[str, str]:
    """The stocks that moved further than their exchange allows, as on an unadjusted split."""
    if market.shape[0] < 2 or market.periods_per_year < 200:
        return {}
    ceiling, floor = next_limits(replace(market.between(end=market.dates[-2]), st=None))
    both = market.between(market.dates[-2])
    before, now = both.adjusted()
    close = both.close[0] * now / before
    beyond = (close > PAST_LIMIT * ceiling + 0.01) | (PAST_LIMIT * close < floor - 0.01)
    why = "it moves further than its exchange allows"
    return dict.fromkeys(market.symbols[beyond & np.all(both.traded, axis=0)], why)
