import tempfile

from pyg_stock._jit import jit


def double(x):
    return 2 * x


def test_kernels_are_kept_on_disk():
    assert jit()(double).stats.cache_path


def test_kernels_run_where_no_folder_is_writable(monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    kernel = jit()(double)
    assert kernel(2) == 4
    assert kernel.stats.cache_path is None
