"""One day's risk forecast, and the interface of whatever makes one for each day."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pyg_stock.allocation.regression import Regression
from pyg_stock.errors import UserError

FactorKind = Literal["market", "industry", "style", "hidden", "statistical"]


@dataclass(frozen=True, eq=False, repr=False)
class RiskDay:
    """The covariance of the next days' returns, as known at one close: ``B F Bᵀ + diag(d)``.

    Variances are those of daily returns. The arrays are float64, and may be shared between days.

    Attributes:
        date: The day at whose close this was known.
        symbols: The N stocks.
        columns: ``[N]``, their positions among the market's symbols.
        factors: The names of the K factors. They can differ from one day to the next.
        kinds: ``[K]``, each factor's :data:`FactorKind`.
        loadings: ``[N, K]``, the exposures B.
        covariance: ``[K, K]``, the factors' covariance F, which is positive definite.
        specific: ``[N]``, the positive variances d that the factors leave.
        industry: ``[N]``, each stock's position among the industries or -1, if those are the last
            factors and are dummies. It only saves time.
    """

    date: pd.Timestamp
    symbols: pd.Index
    columns: np.ndarray
    factors: pd.Index
    kinds: np.ndarray
    loadings: np.ndarray
    covariance: np.ndarray
    specific: np.ndarray
    industry: np.ndarray | None = None

    def __repr__(self) -> str:
        stocks, factors = self.loadings.shape
        return f"RiskDay({self.date:%Y-%m-%d}, stocks={stocks}, factors={factors})"

    @property
    def exposures(self) -> pd.DataFrame:
        """Symbol by factor."""
        return pd.DataFrame(self.loadings, self.symbols, self.factors, copy=True)

    @property
    def factor_covariance(self) -> pd.DataFrame:
        """Factor by factor."""
        return pd.DataFrame(self.covariance, self.factors, self.factors, copy=True)

    @property
    def specific_variance(self) -> pd.Series:
        """By symbol."""
        return pd.Series(self.specific, self.symbols, name="specific_variance", copy=True)

    def select(self, columns: np.ndarray, symbols: pd.Index) -> Self:
        """The forecast for the stocks at ``columns`` of the market's ``symbols``, in that order.

        A stock without a forecast gets no industry, the mean of the other exposures, and the
        specific variance that one stock in ten exceeds.
        """
        at = pd.Index(self.columns).get_indexer(columns)
        loadings, specific = self.loadings[at], self.specific[at]
        industry = None if self.industry is None else np.where(at < 0, -1, self.industry[at])
        if (at < 0).any():
            loadings[at < 0] = self.loadings.mean(axis=0) * (self.kinds != "industry")
            specific[at < 0] = np.quantile(self.specific, 0.9)
        stocks = {"symbols": symbols[columns], "columns": columns, "industry": industry}
        return replace(self, **stocks, loadings=loadings, specific=specific)

    def variance(self, weights: np.ndarray) -> float:
        """The daily variance of a portfolio with the ``weights`` ``[N]``."""
        exposure = weights @ self.loadings
        return float(exposure @ self.covariance @ exposure + weights**2 @ self.specific)

    def minimum_variance(self) -> np.ndarray:
        """``[N]``, the weights that add up to one with the least variance. Some are negative."""
        scaled = self.loadings / self.specific[:, None]
        inner = np.eye(len(self.factors)) + self.covariance @ (self.loadings.T @ scaled)
        hedge = np.linalg.solve(inner, self.covariance @ scaled.sum(axis=0))
        weights = 1 / self.specific - scaled @ hedge
        return weights / weights.sum()

    def factor_returns(self, returns: np.ndarray) -> np.ndarray:
        """``[K]``, what the factors returned while the stocks had the later ``returns`` ``[N]``.

        A return of NaN is left out.
        """
        industries = 0 if self.industry is None else int((self.kinds == "industry").sum())
        continuous = self.loadings[:, : len(self.factors) - industries]
        weights, market = ~np.isnan(returns) / self.specific, np.flatnonzero(self.kinds == "market")
        regression = Regression(continuous, weights, self.industry, industries, market)
        return np.nan_to_num(regression.solve(returns))


class RiskForecast(ABC):
    """Risk forecasts for the days of a market. Each is worked out when it is asked for.

    Attributes:
        dates: The market's trading days.
    """

    dates: pd.DatetimeIndex

    @abstractmethod
    def at(self, row: int) -> RiskDay:
        """The forecast at the close of ``dates[row]``."""

    def on(self, day: Any) -> RiskDay:
        """The forecast at the close of ``day``; on a holiday, that of the trading day before."""
        try:
            date = pd.Timestamp(str(day)).tz_localize(None).normalize()
        except (ValueError, AttributeError):
            raise UserError(f"{day!r} is not a date. Write it as 2021-06-30.") from None
        if not self.dates[0] <= date <= self.dates[-1]:
            raise UserError(
                f"There is no risk forecast for {date:%Y-%m-%d}: the data runs from "
                f"{self.dates[0]:%Y-%m-%d} to {self.dates[-1]:%Y-%m-%d}."
            )
        return self.at(int(self.dates.searchsorted(date, "right")) - 1)
