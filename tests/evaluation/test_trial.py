import numpy as np
import pandas as pd
import pytest

from pyg_stock.evaluation.trial import Trial, trial_days


def trial(gains, days=100):
    """The two models share most of their daily noise, which only pairing takes out."""
    rng = np.random.default_rng(0)
    daily = {}
    for horizon, gain in gains.items():
        common, own = rng.normal(0.1, 0.2, days), rng.normal(0, 0.01, days)
        columns = {"new": common + own - own.mean() + gain, "parent": common}
        daily[horizon] = pd.DataFrame(columns, pd.bdate_range("2020-01-01", periods=days))
    return Trial("IC", daily)


@pytest.mark.parametrize(
    ("gains", "days", "verdict"),
    [
        ({1: 0.01, 5: 0}, 100, "better"),
        ({1: 0, 5: -0.01}, 100, "worse"),
        ({1: 0.01, 5: -0.01}, 100, "no clear difference"),
        ({1: 0.0005, 5: 0.0005}, 100, "no clear difference"),
        ({1: 0.05}, 39, "too early to tell"),
    ],
)
def test_the_verdict(gains, days, verdict):
    assert trial(gains, days).verdict == verdict


def test_a_trial_takes_the_later_half_of_the_new_days():
    assert [trial_days(range(10, 10 + new)) for new in (0, 9, 11, 1000)] == [
        range(0),
        range(0),
        range(16, 21),
        range(890, 1010),
    ]
