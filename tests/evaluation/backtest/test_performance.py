import numpy as np
import pytest
from pytest import approx

from pyg_stock.evaluation.backtest.performance import excess_figures, portfolio_figures


def test_figures_of_three_days():
    figures = portfolio_figures(np.array([0.1, -0.2, 0.4]), days_per_year=6)
    assert figures == approx(
        {
            "ar": 1.232**2 - 1,
            "total_return": 0.232,
            "cirr": 0.3,
            "volatility": 0.3 * 6**0.5,
            "sharpe": 0.1 / 0.3 * 6**0.5,
            "max_drawdown": -0.2,
            "romad": (1.232**2 - 1) / 0.2,
        }
    )


def test_a_loss_on_the_first_day_is_a_drawdown_and_losses_compound():
    assert portfolio_figures(np.array([-0.5, -0.5, 0.1]), 252)["max_drawdown"] == approx(-0.75)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("returns", [[0.01], [0.0] * 5, [0.1] * 7])
def test_ratios_without_risk_are_undefined(returns):
    figures = excess_figures(np.array(returns), 252)
    assert np.isnan(figures["ir"]) and np.isnan(figures["romad"])


def test_the_interval_of_the_yearly_excess_covers_the_truth():
    draws = np.random.default_rng(0).normal(0.1 / 250, 0.01, (400, 500))
    figures = [excess_figures(excess, 250) for excess in draws]
    assert np.mean([f["error"] for f in figures]) == approx(2.5 / 500**0.5, rel=0.03)
    assert np.mean([f["low"] < 0.1 < f["high"] for f in figures]) == approx(0.95, abs=0.03)
