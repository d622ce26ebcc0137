import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore

from pyg_stock.data.graph.scaling import standardize, standardize_over_time

EVERYONE = np.ones((3, 50), dtype=bool)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@given(st.floats(1e3, 1e38) | st.sampled_from([-1e30, np.inf, np.nan]), st.integers(1, 4))
def test_absurd_values_leave_the_others_as_if_they_were_missing(absurd, count):
    values = normal(3, 50)
    values[:, :count] = absurd
    for tolerance in (0, 5):
        scores = standardize(values, EVERYONE, tolerance=tolerance)
        np.testing.assert_allclose(scores[:, count:], zscore(values[:, count:], axis=1))
        assert (scores[:, :count] == (5 * np.sign(absurd) if np.isfinite(absurd) else 0)).all()


@pytest.mark.parametrize("ones", [1, 3, 25])
def test_a_rare_flag_is_no_outlier(ones):
    flag = np.tile(np.arange(50) < ones, (3, 1)).astype(float)
    np.testing.assert_allclose(standardize(flag, EVERYONE), zscore(flag, axis=1).clip(-5, 5))


def test_constant_and_empty_rows_give_zero():
    among = EVERYONE & np.array([[True], [False], [True]])
    assert not standardize(np.full((3, 50), 7.3), among).any()


def test_a_series_is_scaled_by_its_own_past():
    series = pd.Series(1e6 + normal(200))
    series[[5, 50]] = np.nan
    past = series.rolling(30, min_periods=1)
    expected = ((series - past.mean()) / past.std(ddof=0)).fillna(0)
    found = standardize_over_time(series.to_numpy() - 1e6, 30)
    np.testing.assert_allclose(found[10:], expected[10:], atol=1e-3)
