import pytest

from pyg_stock.training.pool import choice


@pytest.mark.parametrize(("gib", "workers"), [(0.5, 1), (3, 3), (100, 8)])
def test_the_default_pool_fits_in_a_capped_container(monkeypatch, gib, workers):
    monkeypatch.setattr(choice.joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(choice, "free_memory", lambda: int(gib * 2**30))
    assert choice._default_workers(["cpu"], [60] * 8) == workers
