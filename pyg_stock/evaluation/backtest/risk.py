"""Return and risk figures of a daily series. All compound, except CIRR, which is a sum."""

import numpy as np

from pyg_stock.evaluation.uncertainty import estimate


def growth(returns: np.ndarray) -> np.ndarray:
    """What a capital of 1 has become after each day. Once all is lost, it stays 0."""
    return np.cumprod(np.maximum(1 + returns, 0), axis=0)


def annual_return(returns: np.ndarray, days_per_year: int) -> np.ndarray:
    """``prod(1 + r) ** (days_per_year / days) - 1`` along the first axis."""
    return growth(returns)[-1] ** (days_per_year / len(returns)) - 1


def volatility(returns: np.ndarray, days_per_year: int) -> np.ndarray:
    """The sample standard deviation, scaled to a year; NaN for a single day."""
    if len(returns) < 2:
        return np.full(returns.shape[1:], np.nan)
    return returns.std(axis=0, ddof=1) * np.sqrt(days_per_year)


def sharpe(returns: np.ndarray, days_per_year: int) -> np.ndarray:
    """Mean over standard deviation, scaled to a year. Of excess returns, this is the IR."""
    return _ratio(returns.mean(axis=0) * days_per_year, volatility(returns, days_per_year))


def drawdown(returns: np.ndarray) -> np.ndarray:
    """Each day's fall from the last peak, as a negative share. The capital is the first peak."""
    curve = growth(returns)
    return curve / np.maximum.accumulate(curve).clip(min=1) - 1


def portfolio_figures(returns: np.ndarray, days_per_year: int) -> dict[str, float]:
    """The figures of one portfolio's own returns, with a risk-free rate of zero."""
    ar, deepest = annual_return(returns, days_per_year), drawdown(returns).min()
    figures = {
        "ar": ar,
        "total_return": growth(returns)[-1] - 1,
        "cirr": returns.sum(),
        "volatility": volatility(returns, days_per_year),
        "sharpe": sharpe(returns, days_per_year),
        "max_drawdown": deepest,
        "romad": _ratio(ar, -deepest),
    }
    return {name: float(value) for name, value in figures.items()}


def excess_figures(excess: np.ndarray, days_per_year: int) -> dict[str, float]:
    """The figures of daily returns less the benchmark's, with the error of their yearly mean."""
    names = {"sharpe": "ir", "volatility": "tracking_error"}
    figures = portfolio_figures(excess, days_per_year)
    # A day's return does not overlap the next day's, however long the positions are held.
    daily = estimate(excess, overlap=1)
    yearly = {
        name: getattr(daily, name) * days_per_year for name in ("mean", "error", "low", "high")
    }
    renamed = {names.get(name, name): value for name, value in figures.items()}
    return renamed | yearly | {"p_value": daily.p_value}


def _ratio(reward: np.ndarray, risk: np.ndarray) -> np.ndarray:
    # Rounding error is no risk: a series that does not move has no ratio.
    return reward / np.where(risk > 1e-9, risk, np.nan)
