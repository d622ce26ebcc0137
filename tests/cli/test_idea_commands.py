"""A function and a label of the user's, through every command that takes a run."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from pyg_stock.data import write_market
from tests.cli.test_commands import QUICK, cli  # noqa: F401

IDEA = ("--feature", "cli_ideas:since_listing")
CODE = """
import numpy as np

def since_listing(market):
    return market.adjusted() / np.fmax.accumulate(market.adjusted())
"""


@pytest.mark.slow
def test_a_function_and_a_label_from_train_to_update(cli, market, monkeypatch):  # noqa: F811
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("cli_ideas.py").write_text(CODE)
    write_market(market.until(market.dates[-30]), "old")
    write_market(market, "new")
    choice = (*IDEA, "--feature", "size", "--set", "features=basic", "--without", "vol*")
    text = cli("train", "old", "--out", "run", *choice, "--label", "risk+rank", *QUICK)
    assert "with label" in text and "IC with the label" in Path("run/report.html").read_text(
        "utf-8"
    )

    cli("evaluate", "run", "old", "--out", "judged")
    found = [json.loads(Path(each, "metrics.json").read_bytes()) for each in ("run", "judged")]
    assert len({each["horizons"]["5"]["label_ic"] for each in found}) == 1

    assert "never imports code" in cli("predict", "run", "new", "--out", "picks.csv", status=1)
    cli("predict", "run", "new", "--out", "picks.csv", *IDEA, "--feature", "size")
    assert "Function since_listing" in cli("audit", "run", "old", "--cuts", 1, *IDEA)
    cli("explain", "run", "old", "--out", "why", "--importance", "--together", "basic", *IDEA)
    relied_on = set(pd.read_csv("why/importance.csv")["feature"])
    assert relied_on == {"basic", "size", "user:since_listing"}

    cli("update", "run", "new", "--out", "run2", *IDEA)
    cli("predict", "run2", "new", "--out", "picks.csv", *IDEA)
