"""``pyg-stock orders``: what should the trader buy and sell tomorrow?"""

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace as replaced
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from pyg_stock.allocation.factors import covariance, window
from pyg_stock.allocation.limits_file import Config
from pyg_stock.allocation.mandate import Mandate
from pyg_stock.allocation.outlook import HORIZON
from pyg_stock.data import Market, last_day
from pyg_stock.data.profile import last_days
from pyg_stock.data.reading.holdings import Positions, read_holdings
from pyg_stock.errors import DataWarning, NotYetError, UserError
from pyg_stock.evaluation import BacktestSettings, ScorePanel
from pyg_stock.evaluation.orders import Account, Orders, checks, plan_orders
from pyg_stock.evaluation.orders.result import orders_file
from pyg_stock.evaluation.portfolio.planner import ALL, LOOK_BACK, pool_members
from pyg_stock.workflows.day import Day, open_day
from pyg_stock.workflows.day.checking import accepted_warning
from pyg_stock.workflows.inputs import Data, Model, Scores, as_path, importing_models, input_files
from pyg_stock.workflows.order_scores import RunScores, open_order_scores
from pyg_stock.workflows.portfolio import Risk, loading_risk, open_risk, split_options

DAYS = max(LOOK_BACK, covariance.HISTORY + window.WINDOW + 32)
"""The trading days that orders depend on. A risk forecast's oldest month begins before its days."""
WILD = 2.0
"""A suspect bar that multiplies the price by more than this is not even used to value the stock."""
_OF_A_BACKTEST = ("capital", "seed")


def orders(
    scores: Scores,
    data: Data,
    out: str | Path | None = None,
    *,
    holdings: Positions,
    cash: float,
    asof: object = None,
    accept: Iterable[str] | str = (),
    record: str | Path | None = None,
    risk: Risk = None,
    config: Config = None,
    pool: str | None = None,
    replace: bool = False,
    model: Model = None,
    device: str = "cpu",
    **options: Any,
) -> Orders:
    """The orders after the last close of ``data``, as :func:`portfolio` would place them.

    Args:
        scores: A run, which then scores the day. Or a table of scores, or a live record, that
            includes the day.
        out: A ``.csv``, ``.xlsx`` or ``.parquet`` file for the trader.
        holdings: A table or file of ``symbol``, ``shares`` and optionally ``sellable``, a broker's
            export, or a mapping from symbols to shares.
        cash: The cash that may be spent. If it is negative, the sales must raise that amount.
        asof: A day, or ``"today"``. Nothing later is used, and ``data`` must reach it.
        accept: The checks that may fail: those of :func:`predict`, and ``"scores"``,
            ``"holdings"`` and ``"limits"``.
        record: A run's live record. The day's scores are added to it, and its earlier days help to
            calibrate the expected returns.
        risk: A risk model. By default one is fitted before the first score, which is slow.
        config, pool, options: As for :func:`portfolio`. Here ``lot`` is 1 by default, which means
            whole shares, and lots of 100 for A-shares.
        replace: Whether other orders in ``out``, which may have been sent, are replaced.
        model, device: As for :func:`predict`.

    Raises:
        NotYetError: If an input does not exist, or does not reach the day.
        BadDataError: If one fails a check.
        UserError: If a hard limit cannot be met, or ``out`` holds other orders.
    """
    _refuse_mistakes(cash, options)
    limits, given = split_options(config, options)
    accept = last_day.known_checks(accept, checks.CHECKS)
    if out is not None:
        orders_file(out, [scores, holdings, *input_files(data), config, *options.values()])
    require_arrived(scores, holdings)
    positions = read_holdings(holdings)
    source = open_order_scores(scores, data, record, model, device, asof is not None)
    chosen: dict[str, Any] = {"lot": 1, **source.label, **given}
    settings = BacktestSettings(**chosen)
    # A run needs torch too, and two threads must not import it at once.
    with importing_models(source.run) if isinstance(source, RunScores) else loading_risk(risk):
        day = open_day(
            data,
            scores,
            asof=asof,
            trading=True,
            accept=[name for name in accept if name not in checks.CHECKS],
            days=None if risk is None else DAYS,
            universes=[settings.universe, None if str(pool).casefold() == ALL else pool],
        )
    market, row = _without_wild_bars(day), day.market.shape[0] - 1
    Mandate(limits, market, market.periods_per_year)  # Its mistakes should not wait for a model.
    patience = settings.for_market(market, slice(row, row + 1)).delist_after
    account = Account.of(positions, float(cash), market, patience or 1)
    accepted = day.accepted + checks.refuse(checks.holding_failures(account, market), accept)

    panel = ScorePanel.from_table(source.until(day, settings.score), market)
    values = panel.values[panel.portfolio_column(settings.score, HORIZON)]
    buyable = pool_members(market, pool or settings.universe)[-1] & market.traded[-1]
    failures = checks.score_failures(values, market.dates[panel.rows], buyable, market.dates[-1])
    accepted += checks.refuse(failures, accept)

    forecast, notes = open_risk(risk, market, panel.rows.start, row)
    if risk is None:
        notes.append(
            "Without --risk, a risk model is fitted each time, which is slow. Save one with "
            "pyg-stock risk."
        )
    result = plan_orders(
        *(panel, market, forecast, account, settings, limits),
        pool=pool,
        suspects=day.suspects,
        accept=accept,
        carry=source.carry,
    )
    result = _with_warnings(result, accepted, notes)
    if out is not None:
        result.save(out, replace=replace)
    return result


def require_arrived(*inputs: object) -> None:
    """Raise :class:`NotYetError` for a missing file, so that a scheduler tries again."""
    for path in inputs:
        if isinstance(path, str | Path) and not as_path(path).exists():
            raise NotYetError(
                f"{path} does not exist. Give its path, or wait until it has arrived."
            )


def _refuse_mistakes(cash: object, options: dict[str, Any]) -> None:
    if not isinstance(cash, Real) or not math.isfinite(cash):
        raise UserError(f"--cash must be an amount of money, such as 250000, and not {cash!r}.")
    for name in (name for name in _OF_A_BACKTEST if name in options):
        raise UserError(f"Orders have no {name}: they start from the holdings and the cash.")


def _without_wild_bars(day: Day) -> Market:
    """A price that is far too high would swamp the account's value and the benchmark's weights."""
    market = day.market
    both = last_days(market, 2)
    growth = np.fmax(*(close[-1] / close[0] for close in (both.close, both.adjusted())))
    if not (wild := market.symbols.isin(list(day.suspects)) & (growth > WILD)).any():
        return market
    bars = {name: values.copy() for name, values in market.bars.items()}
    for values in bars.values():
        values[-1, wild] = np.nan
    return replaced(market, **bars)  # type: ignore[arg-type]


def _with_warnings(result: Orders, accepted: list[last_day.Failure], notes: list[str]) -> Orders:
    """Add the overridden checks and the ``notes`` to the result, and warn of them all."""
    causes: dict[str, str] = {}
    for check, cause in [*accepted, *result.accepted.items()]:
        causes[check] = f"{causes.get(check, '')} {cause}".strip()
    overridden = [accepted_warning(check, cause) for check, cause in causes.items()]
    notes = [*overridden, *result.notes, *notes]
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=3)
    return replaced(result, accepted=causes, notes=notes)
