import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyg_stock
from pyg_stock.inference.header import RunHeader
from pyg_stock.models import FactorGCL
from pyg_stock.workflows.inputs import MarketSource, open_market, reusable_options
from tests.training import golden
from tests.training.toys import save_run


class Mine(FactorGCL):
    pass


def test_a_run_remembers_no_side_table_and_no_column_that_fits_any_file():
    columns = {"close": "*", "date": "1", "size": "Cap 2"}
    options = {"columns": columns, "decimal": ",", "industries": Path("i.csv")}
    kept = reusable_options(MarketSource(Path("p.csv"), options))
    assert kept == {"columns": {"size": "Cap 2"}, "decimal": ","}


def test_a_run_of_release_0_2_gets_its_columns_as_it_had_them(market, tmp_path):
    stored = json.loads((golden.STORED / "format1" / "mstnn" / "run.json").read_bytes())
    stored["features"].append("user:Book value")
    (tmp_path / "run.json").write_text(json.dumps(stored), "utf-8")
    rows = pd.MultiIndex.from_product([market.dates, market.symbols], names=["date", "symbol"])
    prices = pd.DataFrame({"close": market.close.ravel()}, rows).reset_index()
    prices["Book value"] = prices["close"].where(prices["date"].isin(market.dates[::60]))
    columns = RunHeader.read(tmp_path).own_columns
    then, now = (open_market(prices, run, columns).features for run in (tmp_path, None))
    assert np.isnan(then["Book value"][61]).all() and not np.isnan(now["Book value"][61]).all()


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
