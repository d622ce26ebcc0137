import numpy as np
import pytest

from pyg_stock.evaluation import estimate, holm, mean_error, paired_test


def overlapping(rng, days, overlap):
    return np.convolve(rng.standard_normal(days + overlap - 1), np.ones(overlap), "valid")


def test_mean_error_is_the_bartlett_sum_of_autocovariances():
    daily, width = overlapping(np.random.default_rng(0), 100, 5), 17
    gaps = np.abs(np.subtract.outer(range(100), range(100)))
    centred = daily - daily.mean()
    variance = centred @ (1 - gaps / width).clip(min=0) @ centred / 100**2
    assert mean_error(daily, 5) == pytest.approx(np.sqrt(variance / (1 - 0.17 + 0.17**2 / 3)))


@pytest.mark.parametrize(("days", "overlap"), [(40, 1), (250, 1), (250, 5), (80, 20), (750, 20)])
def test_noise_is_called_significant_about_once_in_twenty(days, overlap):
    rng = np.random.default_rng(0)
    found = [estimate(overlapping(rng, days, overlap), overlap) for _ in range(1000)]
    assert 0.02 < np.mean([each.p_value < 0.05 for each in found]) < 0.08
    assert all((each.p_value < 0.05) == (each.low > 0 or each.high < 0) for each in found)


@pytest.mark.parametrize(("spacing", "overlap"), [(21, 1), (5, 4), (10, 2)])
def test_values_overlap_as_far_as_their_real_spacing_says(spacing, overlap):
    values = overlapping(np.random.default_rng(0), 40, overlap)
    daily = np.full(40 * spacing, np.nan)
    daily[::spacing] = values
    assert estimate(daily, overlap=20) == pytest.approx(estimate(values, overlap))


def test_too_few_days_give_a_mean_but_no_error():
    found = estimate(np.arange(59.0), overlap=20)
    assert found.mean == 29 and np.isnan([found.error, found.low, found.p_value]).all()
    assert estimate([np.nan]).days == 0


def test_pairing_days_cancels_the_noise_that_both_share():
    rng = np.random.default_rng(0)
    reference = rng.standard_normal(200)
    daily = reference + 0.05 + 0.02 * rng.standard_normal(200)
    reference[:10] = np.nan
    found = paired_test(daily, reference)
    assert found.days == 190 and found.low < 0.05 < found.high and found.error < 0.003
    assert paired_test(daily, daily).p_value == 1


def test_holm_on_paper():
    np.testing.assert_allclose(
        holm([0.04, np.nan, 0.01, 0.03, 0.9]), [0.09, np.nan, 0.04, 0.09, 0.9]
    )
    assert holm([0.6, 0.7]).tolist() == [1, 1]
