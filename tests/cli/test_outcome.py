"""What a scheduler sees: JSON, exit statuses and logs."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import pyg_stock
from pyg_stock.cli.app import app, main
from pyg_stock.data import write_market
from pyg_stock.errors import BadDataError, NotYetError, UserError
from tests.evaluation.score_tables import informed, table

EVALUATE = ["evaluate", "scores.csv", "data", "--out", "out"]


@pytest.fixture
def files(market, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_market(market, "data")
    scores = table(market, score_1=informed(market))
    scores.loc[0, "symbol"] = "银行"
    scores.to_csv("scores.csv", index=False)


def outcome(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main([*arguments, "--json"])
    found = json.loads(capsys.readouterr().out)
    assert found["exit"] == ended.value.code
    return found


def test_every_command_has_json():
    for command in typer.main.get_command(app).commands.values():
        assert any("--json" in parameter.opts for parameter in command.params), command.name


def test_json_is_all_that_is_printed_and_holds_the_figures_and_doubts(files, capsys):
    found = outcome(capsys, *EVALUATE)
    assert (found["command"], found["status"], found["error"]) == ("evaluate", "done", None)
    saved = Path("out/metrics.json").read_bytes()
    assert found["result"] == json.loads(saved)
    assert sum("银行" in doubt for doubt in found["warnings"]) == 1
    assert found["files"][0].endswith("report.html")


@pytest.mark.parametrize(
    ("error", "status", "name"),
    [
        (UserError("no"), 1, "mistake"),
        (BadDataError("no", ["units"]), 65, "bad_data"),
        (NotYetError("no"), 75, "not_yet"),
        (KeyboardInterrupt(), 130, "interrupted"),
        (MemoryError(), 1, "mistake"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), 1, "mistake"),
    ],
)
def test_each_kind_of_ending_has_its_status(files, capsys, monkeypatch, error, status, name):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(pyg_stock, "evaluate", fail, raising=False)
    found = outcome(capsys, *EVALUATE)
    assert (found["exit"], found["status"], bool(found["error"])) == (status, name, True)


def test_a_wrong_option_is_json_too(capsys):
    found = outcome(capsys, "evaluate", "--nonsense")
    assert (found["command"], found["exit"]) == ("evaluate", 2) and "--nonsense" in found["error"]


def test_without_a_terminal_the_log_is_plain_and_timestamped(files):
    command = [sys.executable, "-X", "utf8", "-m", "pyg_stock", *EVALUATE]
    lines = subprocess.run(command, capture_output=True, encoding="utf-8").stderr.splitlines()
    stamp = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d\d:\d\d "
    assert [re.match(stamp + r"(\w+)", line)[1] for line in lines] == ["Warning", "evaluate"]
