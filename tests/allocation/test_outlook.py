import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import norm, rankdata

from pyg_stock.allocation import outlook
from pyg_stock.allocation.outlook import HORIZON, Outlook, cost_share, shuffle, standardise

RNG = np.random.default_rng(0)


def fading(persistence, shape):
    shocks = np.random.default_rng(1).standard_normal(shape)
    return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks, axis=0)


def calibrated(z, returns, lag=1):
    return Outlook.calibrate(z, np.ones(z.shape, bool), returns, np.full(z.shape, 0.02), lag)


def test_scores_become_normal_quantiles_of_their_rank_in_the_pool():
    scores = np.array([[3, 1, 1, 7, np.nan, 2, 99], [np.nan] * 7], np.float32)
    z = standardise(scores, np.tile(np.arange(7) < 5, (2, 1)))
    assert z[0, :4] == pytest.approx(norm.ppf((rankdata(scores[0, :4]) - 0.5) / 4), abs=1e-6)
    assert z[0, 1] < z[0, 5] < z[0, 0] and z[0, 6] == z[0, 3]
    assert np.isnan(z[0, 4]) and np.isnan(z[1]).all()


def test_shuffled_scores_fade_as_fast_and_belong_to_others():
    z = fading(0.9, (200, 50))
    moved = shuffle(z, np.ones(z.shape, bool), seed=0)
    assert np.array_equal(np.sort(moved), np.sort(z)) and not (moved == z).any()
    assert (moved[1:] * moved[:-1]).sum() == pytest.approx((z[1:] * z[:-1]).sum())


def test_the_slopes_and_the_decay_are_recovered_and_followed():
    z = fading(0.8, (1200, 200))
    truth = np.where(z < 0, 0.2, 0.1) * z * (np.arange(1200)[:, None] < 600)
    view = calibrated(z, (truth + RNG.standard_normal(z.shape)) * 0.02 * HORIZON**0.5)
    assert view.slopes[0] == pytest.approx(outlook.PRIOR_SLOPE)
    assert view.slopes[599] == pytest.approx([0.17, 0.09], abs=0.02)
    assert (view.slopes[850] < 0.5 * view.slopes[599]).all() and view.slopes[-1].max() < 0.02
    assert view.persistence[599] == pytest.approx(0.8, abs=0.01)
    gains = view.gains(599, np.arange(200)) * view.lasting(599) / (0.02 * HORIZON**0.5)
    assert np.polyfit(z[599], gains, 1) == pytest.approx([0.13, 0], abs=0.02)


def test_a_day_uses_only_closed_returns_within_its_window():
    z, returns = fading(0.9, (700, 20)), RNG.normal(0, 0.05, (700, 20))
    returns += 0.01 * z
    other, start = returns.copy(), 650 - outlook.WINDOW - 5
    other[650 - 2 - HORIZON + 1 :] = 9
    whole, cut = calibrated(z, returns, lag=2), calibrated(z[start:], other[start:], lag=2)
    assert cut.slopes[650 - start] == pytest.approx(whole.slopes[650], rel=1e-12)
    assert cut.persistence[650 - start] == pytest.approx(whole.persistence[650], rel=1e-12)
    assert cut.slopes[651 - start] != pytest.approx(whole.slopes[651], rel=1e-6)


@pytest.mark.parametrize(
    ("persistence", "cost"), [(0.97, 0.002), (0.9, 0.0005), (0.9, 0.002), (0.9, 0.01), (0.6, 0.002)]
)
def test_the_threshold_earns_nearly_the_most_that_any_does(persistence, cost):
    gains = 8e-4 * fading(persistence, 200_000)

    def profit(threshold):
        side = np.sign(gains) * (abs(gains) > threshold)
        position = side[np.maximum.accumulate(np.arange(len(side)) * (side != 0))]
        return position @ gains - cost * abs(np.diff(position)).sum()

    best = max(map(profit, np.geomspace(5e-5, 3e-3, 20)))
    ours = profit(cost * cost_share(np.array([cost]), 8e-4, 1 - persistence)[0])
    assert ours > 0.85 * best


def test_the_threshold_lies_between_one_days_gain_and_all_days_gains():
    share = cost_share(np.array([0, 1e-6, 1e-3, 100]), 8e-4, 0.1)
    assert share[:2] == pytest.approx(1) and 0.1 < share[2] < 1 and share[3] == pytest.approx(0.1)
