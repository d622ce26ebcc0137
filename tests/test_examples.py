"""The examples, run as users run them, on small simulated markets with the papers' dates."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from pyg_stock.data import write_market
from pyg_stock.datasets import simulate

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name, *arguments, cwd):
    command = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "DataWarning" not in done.stderr  # Python's own form, with a path and a line of code.
    return done.stdout


def write_sparse_market(folder, start, end):
    """Twice-weekly bars cover a protocol's years with few days."""
    dates = pd.bdate_range(start, end, freq="C", weekmask="Mon Thu")
    market = simulate(num_stocks=80, num_days=len(dates)).market
    groups = {
        name: replace(spans, start=spans.start - 9000, end=spans.end.clip(min=spans.LATEST))
        for name, spans in (("industries", market.industries), ("indices", market.indices))
    }
    groups["indices"] = replace(groups["indices"], names=("CSI300",))
    write_market(replace(market, dates=dates, name=folder.name, **groups), folder)


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_nasdaq_mstnn(tmp_path, recipe):
    write_sparse_market(tmp_path / "nyse", "2012-01-01", "2017-12-08")
    arguments = ("--data", ".", "--market", "nyse", "--recipe", recipe, "--epochs", "1")
    text = example("nasdaq_mstnn.py", *arguments, cwd=tmp_path)
    assert text.count("reversal") == 4
    assert (tmp_path / "runs" / f"nyse-mstnn-{recipe}" / "report.html").exists()


def test_ashare_factorgcl(tmp_path):
    write_sparse_market(tmp_path / "data", "2013-01-01", "2021-06-30")
    text = example("ashare_factorgcl.py", "--data", "data", "--epochs", "1", cwd=tmp_path)
    assert "CSI300, after costs" in text
    assert (tmp_path / "runs" / "ashare-factorgcl-tuned" / "picks.csv").exists()


def test_custom_model(tmp_path):
    assert "No look-ahead found: True" in example("custom_model.py", cwd=tmp_path)
    board = pd.read_csv(tmp_path / "runs/custom-model/board/leaderboard.csv", index_col="model")
    assert board.loc["custom_model:PeerRelative", "ic_1"] > 0


def test_pyg_layers(tmp_path):
    assert "No look-ahead found: True" in example("pyg_layers.py", cwd=tmp_path)
    assert len((EXAMPLES / "pyg_layers.py").read_text("utf-8").splitlines()) < 60


def test_ideas(tmp_path):
    text = example("ideas.py", cwd=tmp_path)
    assert "theme_news: ahead" in text and "round_price: unsettled" in text
    assert "under_trend: stopped. Function under_trend looks ahead" in text
    assert "relies most on user:theme_news" in text
