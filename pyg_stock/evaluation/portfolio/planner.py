"""Each day's decision, for the backtest and for real orders alike."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyg_stock.allocation import costs, outlook
from pyg_stock.allocation.benchmark import Benchmark
from pyg_stock.allocation.breaches import Breach, find_breaches
from pyg_stock.allocation.limits import Limits
from pyg_stock.allocation.mandate import Mandate, Terms
from pyg_stock.allocation.marks import cut_rows
from pyg_stock.allocation.outlook import HORIZON, Outlook
from pyg_stock.allocation.rebalance import Prospects, rebalance
from pyg_stock.allocation.risk_day import RiskDay, RiskForecast
from pyg_stock.allocation.solver import Measures
from pyg_stock.data import Market, forward_returns
from pyg_stock.data.symptoms import suspect_bars
from pyg_stock.evaluation.backtest import BacktestSettings, Holdings, Quotes
from pyg_stock.evaluation.scores import ScorePanel

STALE_DAYS = 63
"""On a day without scores the latest ones are used, until they are this many days old."""
LOOK_BACK = outlook.WINDOW + max(STALE_DAYS + HORIZON, costs.LOOK_BACK)
"""The days of prices and scores, its own included, that a day's expected returns depend on."""
TYPICAL_ORDER = 0.002
"""The share of the portfolio at which an order's impact is counted towards a stock's cost."""
ALL = "all"


class Opening(NamedTuple):
    """What all accounts share on a day, for the stocks at ``columns`` of the planner's market.

    ``covered`` marks those that the risk model knows; the others have its fallback.
    """

    row: int
    columns: np.ndarray
    risk: RiskDay
    terms: Terms
    covered: np.ndarray


@dataclass(frozen=True, eq=False)
class Decision:
    """An account's targets. The arrays are by stock of the planner's market.

    Attributes:
        weights: The targets. Where nothing is to be traded, they equal ``held``.
        held, value: The account's weights and its worth at the signal day's close.
        gains: The expected daily returns.
        solved: False if the solver gave up, and nothing is traded for that reason.
    """

    opening: Opening
    weights: np.ndarray
    held: np.ndarray
    value: float
    gains: np.ndarray
    solved: bool

    def breaches(self, weights: np.ndarray | None = None) -> list[Breach]:
        """The limits that the targets do not meet, or other ``weights``, such as rounded ones."""
        columns, terms = self.opening.columns, self.opening.terms
        after = self.weights if weights is None else weights
        found = find_breaches(terms, after[columns], self.held[columns], self.value)
        return found if self.solved else [Breach("solver", "", 0.0, 1.0, True), *found]

    def tracking_error(self, weights: np.ndarray | None = None) -> float:
        """The yearly forecast for the targets, or for other ``weights``."""
        after = (self.weights if weights is None else weights)[self.opening.columns]
        terms = self.opening.terms
        daily = terms.measures.levels(after, after, terms.benchmark)[Measures.RISK]
        return float(daily * terms.periods**0.5)


class Planner:
    """Turns scores, risk forecasts and holdings into target weights, on the days at ``signals``.

    A decision depends only on its holdings and on data up to its day, and nothing is carried from
    one to the next. So files cut at a day give that day's decision again.

    Args:
        settings: The score, the universe, the lag and price of fills, and the costs.
        pool: The index whose members may be bought, or ``"all"``; by default the universe.
        held: Columns of ``market`` that may be held although they are never in the pool.
        carry: For how many days without scores the latest ones are used.

    Attributes:
        stocks: The columns of the whole market that can matter. ``market`` has those alone, and
            so have holdings, quotes and decisions.
        benchmark: The universe's weights, from the first signal to the last fill.
        frozen: By signal day, who is not traded because its bar is suspect.
        pool: Who may be bought and trades, by day.
        outlook: The expected returns. It and ``pool`` begin at the market's row ``start``.
    """

    def __init__(
        self,
        scores: ScorePanel,
        market: Market,
        risk: RiskForecast,
        signals: slice,
        settings: BacktestSettings,
        limits: Limits,
        pool: str | None = None,
        held: np.ndarray | None = None,
        carry: int = STALE_DAYS,
    ) -> None:
        first, self.score = scores.rows.start, scores.portfolio_column(settings.score, HORIZON)
        periods = settings.days_per_year or market.periods_per_year
        self.whole, self.risk, self.signals = market, risk, signals
        self.settings, self.limits = settings, limits
        self.mandate = Mandate(limits, market, periods)
        self.start = max(signals.start + 1 - LOOK_BACK, min(first, signals.start))
        rows = slice(self.start, signals.stop)
        buyable = pool_members(market, pool or settings.universe)[rows]
        days = slice(signals.start, signals.stop + settings.lag)
        index = Benchmark.build(market, settings.universe, days)
        matters = np.asarray(buyable.any(axis=0) | index.weights.any(axis=0))
        matters[[] if held is None else held] = True
        self.stocks = np.flatnonzero(matters)
        self.market = market if matters.all() else market.select(self.stocks)
        self.index = replace(index, weights=index.weights[:, self.stocks])
        against_cash = Benchmark.cash(self.market, days)
        self.benchmark = self.index if limits.book == "index" else against_cash
        self.buyable = buyable[:, self.stocks]
        self._members = self.market.universe(settings.universe)[signals]
        lately = cut_rows(self.market, slice(signals.start - HORIZON, rows.stop))
        odd = np.logical_or.reduce(list(suspect_bars(lately).values()))
        self.frozen = odd[signals.start - signals.stop :]

        past = cut_rows(self.market, rows)
        # At a recovery of 1 a label needs no later day to tell a delisting from a suspension.
        labels = forward_returns(past, [HORIZON], settings.lag, settings.price, recovery=1.0)
        self._returns, self.pool = next(labels), self.buyable & past.traded
        # The days on which a model was fitted say nothing of what its scores are worth.
        self._returns[np.isin(np.arange(rows.start, rows.stop), scores.in_sample_rows)] = np.nan
        self._volatility = costs.Liquidity.measure(self.market, rows).volatility
        values = scores.values[self.score][:, self.stocks]
        latest = _latest(values, first - self.start, rows.stop - rows.start, carry)
        self.outlook = self._calibrated(outlook.standardise(latest, self.pool))

    def shuffled(self, seed: int) -> Outlook:
        """The outlook of the same scores given to other stocks."""
        return self._calibrated(outlook.shuffle(self.outlook.z, self.pool, seed))

    def open(self, row: int, held: np.ndarray) -> Opening:
        """The terms on the day at ``row``, for accounts that hold the stocks marked in ``held``."""
        index = self.index.weights[row - self.signals.start]
        pool, members = self.pool[row - self.start], self._members[row - self.signals.start]
        columns = np.flatnonzero(held | pool | (index > 0))
        forecast = self.risk.at(row)
        risk = forecast.select(self.stocks[columns])
        benchmark = self.benchmark.weights[row - self.signals.start, columns].astype(float)
        benchmark /= benchmark.sum() or 1
        dates, fill = self.market.dates, row + self.settings.lag
        beyond = max(fill + 1 - len(dates), 0)
        filled_on = dates[-1] + pd.offsets.BDay(beyond) if beyond else dates[fill]
        terms = self.mandate.terms(risk, benchmark, members[columns], filled_on)
        return Opening(row, columns, risk, terms, np.isin(risk.columns, forecast.columns))

    def decide(
        self, opening: Opening, holdings: Holdings, quotes: Quotes, view: Outlook | None = None
    ) -> Decision:
        """One account's targets, by the planner's outlook or by another ``view``."""
        held, value, columns = holdings.weights, float(holdings.value), opening.columns
        weights, gains, solved = held.copy(), np.zeros(len(held)), True
        if value > 0 and len(columns):
            prospects = self.prospects(opening, holdings, quotes, view or self.outlook)
            solution = rebalance(opening.terms, prospects, held[columns])
            gains[columns] = prospects.gain
            if solved := solution.converged:
                weights[columns] = solution.weights
        return Decision(opening, weights, held, value, gains, solved)

    def prospects(
        self, opening: Opening, holdings: Holdings, quotes: Quotes, view: Outlook
    ) -> Prospects:
        """The gains, costs and room of the opening's stocks, for an account of this size."""
        columns, day, value = opening.columns, opening.row - self.start, float(holdings.value)
        rates, limits = self.settings.costs, self.limits

        def by_stock(values: np.ndarray | float) -> np.ndarray:
            return np.broadcast_to(values, holdings.price.shape)[columns].astype(float)

        impact = rates.slippage(np.array(value), by_stock(quotes.thinness)) / value
        buy, sell = rates.rate(False), rates.rate(True)
        share = view.cost_share(day, (buy + sell) / 2 + impact * TYPICAL_ORDER**0.5)
        most = limits.participation * by_stock(quotes.volume) / value
        open_ = quotes.can_trade & ~self.frozen[opening.row - self.signals.start]
        reach = np.tile(np.where(open_[columns], most, 0), (2, 1))
        if holdings.sellable is not None:
            free = (holdings.sellable * holdings.price)[columns] / value
            tied = (holdings.sellable < holdings.shares)[columns]
            reach[1, tied] = np.minimum(reach[1], free)[tied]
        # A stock without a score is bought only as far as the benchmark holds it.
        scored = ~np.isnan(view.z[day, columns])
        room = np.where(scored, np.inf, [opening.terms.benchmark, np.zeros(len(columns))])
        room[:, ~(quotes.can_enter & self.buyable[day])[columns]] = 0
        return Prospects(
            view.gains(day, columns),
            share * buy,
            share * sell,
            share * impact,
            self.settings.borrow / opening.terms.periods,
            reach,
            room,
            limits.min_trade / value,
        )

    def _calibrated(self, z: np.ndarray) -> Outlook:
        return Outlook.calibrate(z, self.pool, self._returns, self._volatility, self.settings.lag)


def pool_members(market: Market, pool: str | None) -> np.ndarray:
    """Who may be bought on each day: an index's members, or every stock for None or ``"all"``."""
    return market.universe(None if str(pool).casefold() == ALL else pool) & market.is_stock


def _latest(scores: np.ndarray, offset: int, days: int, carry: int) -> np.ndarray:
    """For each of ``days`` days, the last row with any score. ``scores`` begin at ``offset``."""
    scored = np.flatnonzero(~np.isnan(scores).all(axis=1))
    today = np.arange(days) - offset
    source = np.r_[-1, scored][scored.searchsorted(today, "right")]
    fresh = (today - source <= carry) & (source >= 0)
    latest = np.full((days, scores.shape[1]), np.nan, dtype=np.float32)
    latest[fresh] = scores[source[fresh]]
    return latest
