"""The regression of one day's returns on the stocks' exposures."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

PHANTOM = 1.0
"""Each factor but the market is also given this many typical stocks that never move.

That separates the market from the industries, which add up to it, and keeps the regression solvable
for an industry of one stock, and for fewer stocks than factors.
"""


def factor_returns(
    exposures: np.ndarray, returns: np.ndarray, weights: np.ndarray, penalised: np.ndarray
) -> np.ndarray:
    """Weighted least squares of ``returns`` ``[N]`` on ``exposures`` ``[N, K]``; NaN is left out.

    Args:
        penalised: ``[K]``, the factors that get a phantom stock.
    """
    known = np.isfinite(returns)
    if not known.any():
        return np.zeros(exposures.shape[1])
    weighted = exposures[known].T * (weights[known] / weights[known].mean())
    gram = weighted @ exposures[known] + np.diag(np.where(penalised, PHANTOM, 1e-9))
    return cho_solve(cho_factor(gram), weighted @ returns[known])
