import numpy as np
import pytest
import torch

from pyg_stock import UserError
from pyg_stock.nn import residual_betas, risk_loss

GROUP = torch.arange(18) % 3
DUMMIES = np.eye(3)[GROUP]


def inputs(*leading):
    torch.manual_seed(0)
    exposure, returns = (torch.randn(*leading, 18, k, dtype=torch.float64) for k in (2, 5))
    return exposure.requires_grad_(), returns, torch.rand(*leading, 18, dtype=torch.float64) + 0.5


def fit(exposure, returns, weight):
    """Coefficients and residuals by least squares on dummies, with one phantom stock a factor."""
    design, root = np.c_[exposure, DUMMIES], np.sqrt(weight / weight.mean())[:, None]
    count = exposure.shape[1]
    rows = np.vstack([design * root, np.eye(count, count + 3)])
    found = np.linalg.lstsq(rows, np.vstack([returns * root, np.zeros((count, 5))]))[0]
    return found[:count], returns - design @ found


def test_the_loss_equals_its_formula():
    exposure, returns, weight = inputs()
    given, earlier = torch.randn(18, 1).double(), exposure.detach() + torch.randn(18, 2)
    terms = {"collinearity": 0.1, "earlier": earlier, "stability": 0.3}
    found = risk_loss(exposure, returns, weight, GROUP, given=given, **terms)

    b, r, w = exposure.detach().numpy(), returns.numpy(), weight.numpy()
    left = w @ fit(np.c_[b, given], r, w)[1] ** 2
    total = w @ (r - np.average(r, 0, w)) ** 2
    inflation = np.diag(np.linalg.inv(np.corrcoef(b.T) + 1e-3 * np.eye(2))).mean()
    kept = np.diag(np.corrcoef(b.T, earlier.T), 2).mean()
    expected = left.sum() / total.sum() + 0.1 * inflation + 0.3 * (1 - kept)
    assert found.item() == pytest.approx(expected, abs=1e-4)


def test_own_betas_are_a_ridge_regression_of_the_residuals_on_the_factor_returns():
    exposure, returns, weight = inputs()
    factors, residuals = fit(exposure.detach().numpy(), returns.numpy(), weight.numpy())
    products = factors @ factors.T
    expected = np.linalg.solve(
        products + 0.05 * products.trace() * np.eye(2), factors @ residuals.T
    )
    found = residual_betas(exposure, returns, weight, GROUP)
    np.testing.assert_allclose(found.detach(), expected.T, atol=1e-8)


@pytest.mark.parametrize("function", [risk_loss, residual_betas])
def test_gradients_match_finite_differences(function):
    exposure, returns, weight = inputs()
    assert torch.autograd.gradcheck(lambda b: function(b, returns, weight, GROUP), exposure)


def test_days_may_lead_and_absent_stocks_add_nothing():
    exposure, returns, weight = inputs(2)
    each = [risk_loss(exposure[d, 2:], returns[d, 2:], weight[d, 2:], GROUP[2:]) for d in (0, 1)]
    exposure = exposure.detach().index_fill(1, torch.tensor([0, 1]), torch.nan)
    weight[:, 0], returns[:, 1] = 0, torch.nan
    torch.testing.assert_close(risk_loss(exposure, returns, weight, GROUP), sum(each) / 2)


def test_the_true_exposures_lose_least_and_a_wrong_shape_is_refused():
    exposure, returns, _ = inputs()
    returns = 0.3 * returns + exposure.detach() @ torch.randn(2, 5).double()
    assert risk_loss(exposure, returns) < 0.3 < risk_loss(exposure.flip(0), returns)
    with pytest.raises(UserError, match="must have shape"):
        risk_loss(exposure, returns.T)
