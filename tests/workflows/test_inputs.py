from pathlib import Path

import pytest

import pyg_stock
from pyg_stock.models import FactorGCL
from pyg_stock.workflows.inputs import MarketSource, reusable_options
from tests.training.toys import save_run


class Mine(FactorGCL):
    pass


def test_a_run_remembers_no_side_table_and_no_column_that_fits_any_file():
    columns = {"close": "*", "date": "1", "size": "Cap 2"}
    options = {"columns": columns, "decimal": ",", "industries": Path("i.csv")}
    kept = reusable_options(MarketSource(Path("p.csv"), options))
    assert kept == {"columns": {"size": "Cap 2"}, "decimal": ","}


def test_a_run_under_the_home_folder_brings_its_label(market, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    save_run(market, tmp_path / "run", "mlp", epochs=1, lag=2, horizons=(1,))
    assert pyg_stock.evaluate("~/run", market).metrics["lag"] == 2
    pyg_stock.predict("~/run", market, "~/picks.csv")
    assert (tmp_path / "picks.csv").exists() and not (tmp_path / "~").exists()


def test_a_subclass_is_explained_once_it_is_named(market, tmp_path):
    save_run(market, tmp_path, Mine, epochs=1, num_factors=2)
    with pytest.raises(pyg_stock.UserError, match="--model"):
        pyg_stock.explain(tmp_path, market)
    assert len(pyg_stock.explain(tmp_path, market, model=Mine).tables["factors"]) == 2
