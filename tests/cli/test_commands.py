import json
import shutil
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyg_stock
from pyg_stock.cli import main
from pyg_stock.cli.output import figure, print_table
from pyg_stock.data import write_market
from pyg_stock.workflows.inputs import MarketSource, open_market

QUICK = ("--epochs", 1, "--horizons", "1,5", "--workers", 1, "--set", "members=1")
QUICK += ("--set", "days_per_step=16", "--set", "refit_epochs=0")
COMMANDS = "demo inspect train compare evaluate backtest export predict explain audit"


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in ``tmp_path``, check its status, and return all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main([str(each) for each in arguments])
        text = "".join(capsys.readouterr())
        assert ended.value.code == status, text
        return text

    return run


@pytest.fixture(scope="module")
def data(market, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    symbols = [*market.symbols[:-2], "[bold]X[/b]", "=1+1"]
    write_market(replace(market, symbols=pd.Index(symbols), notes=("Masked: 3.",)), folder)
    return folder


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    """With a label and a universe that are not the defaults."""
    quick = {"epochs": 1, "members": 1, "refit_epochs": 0, "days_per_step": 16, "horizons": "1,5"}
    label = {"lag": 2, "price": "open", "universe": "SIM50"}
    folder = tmp_path_factory.mktemp("run")
    with pytest.warns(pyg_stock.DataWarning, match="Masked"):
        return pyg_stock.train(data, folder, progress=False, workers=1, **quick, **label).folder


@pytest.fixture
def calls(monkeypatch):
    """Stands in for train, and keeps its keywords."""
    seen = {}

    def train(data, out, **keywords):
        seen.update(keywords, data=data)
        raise KeyboardInterrupt

    monkeypatch.setitem(vars(pyg_stock), "train", train)
    return seen


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text("utf-8"))


def test_help_and_version_import_nothing_heavy():
    script = f"""
import contextlib, sys
from pyg_stock.cli import main
for arguments in [[], ["--version"], *([name, "--help"] for name in {COMMANDS.split()})]:
    with contextlib.suppress(SystemExit):
        main(arguments)
assert not {{"numpy", "pandas", "torch"}} & set(sys.modules)
import pyg_stock
pyg_stock.evaluate, pyg_stock.backtest, pyg_stock.export, pyg_stock.inspect
pyg_stock.datasets.simulate
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-X", "utf8", "-c", script], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(b"Usage") == 11
    assert f"pyg-stock {pyg_stock.__version__}".encode() in done.stdout


def test_every_short_import_resolves():
    assert set(COMMANDS.split()) < set(pyg_stock.__all__) <= set(dir(pyg_stock))
    assert all(callable(getattr(pyg_stock, name)) for name in pyg_stock.__all__)
    assert not hasattr(pyg_stock, "trian")


def test_train_shows_the_trivial_predictors_and_keeps_a_finished_run(cli, data):
    arguments = ("train", data, "--out", "run", "--model", "mstnn", "--lag", 0, *QUICK)
    text = cli(*arguments)
    assert f"{metrics('run')['horizons']['1']['ic']:.3f} ±" in text
    for words in ("reversal", "always up", "equal weight", "Signal at lag 1", "simulated"):
        assert words in text
    assert text.count("Warning: Masked: 3.") == 1
    assert "--overwrite" in cli(*arguments, status=1)
    assert "report.html" in cli(*arguments, "--resume")

    cli("predict", "run", data, "--out", "picks.csv")
    picks = pd.read_csv("picks.csv")
    assert {"'=1+1", "[bold]X[/b]"} < set(picks["symbol"])
    assert "Attention by industry" in cli("explain", "run", data, "--out", "why")


def test_options_beat_set_which_beats_the_config_and_ctrl_c_says_how_to_resume(cli, calls):
    Path("f.toml").write_text("lr = 0.1\nepochs = 9\nseed = 3\nmodel = 'gru'", "utf-8-sig")
    options = ("--config", "f.toml", "--set", "lr=0.2", "--set", "epochs=8", "--epochs", 7)
    text = cli("train", "d", "--out", "r", *options, "--expanding", "--lag", 0, status=130)
    assert "--resume" in text
    settings = {"lr": "0.2", "epochs": 7, "seed": 3, "model": "gru", "expanding": True, "lag": 0}
    assert calls == settings | {
        "data": MarketSource(Path("d"), {}),
        "resume": False,
        "overwrite": False,
    }


def test_reading_options_reach_the_readers(cli, calls):
    rows = [f"0{day}/02/2021;{symbol};1{day},500" for day in range(1, 6) for symbol in "AB"]
    Path("p.csv").write_text("\n".join(["date;symbol;Kurs am Ende", *rows]), "utf-8")
    Path("i.csv").write_text("symbol,industry\nA,[red]Banks\nB,[red]Banks", "utf-8")
    assert "Refused" in cli("inspect", "p.csv", status=1)
    options = ("--column", "close=Kurs am Ende", "--date-format", "%d/%m/%Y", "--decimal", ",")
    text = cli("inspect", "p.csv", *options)
    assert "2 stocks, 5 days from 2021-02-01" in text
    assert "close = Kurs am Ende" in text
    cli("train", "p.csv", "--out", "r", *options, "--industries", "i.csv", status=130)
    market = open_market(calls["data"])
    assert market.close[0, 0] == 11.5
    assert market.industries.names == ("[red]Banks",)


def test_a_run_remembers_how_its_data_was_read(cli, data):
    clean = pyg_stock.read_prices(data)[["date", "symbol", "close"]]
    clean.to_csv("clean.csv", index=False)
    # Read without the option, this file has a close too, which is not the one that was trained on.
    noise = np.random.default_rng(0).uniform(0.95, 1.05, len(clean))
    clean.assign(Mine=clean["close"], close=clean["close"] * noise).to_csv("p.csv", index=False)
    cli("train", "p.csv", "--out", "r", "--model", "mlp", "--column", "close=Mine", *QUICK)

    cli("evaluate", "r", "p.csv", "--out", "e")
    assert metrics("e")["horizons"] == metrics("r")["horizons"]
    run = pyg_stock.load_run("r")
    last = run.scores[run.scores["date"] == run.scores["date"].max()].set_index("symbol")
    picks = pyg_stock.predict(run, "p.csv").set_index("symbol").loc[last.index]
    np.testing.assert_allclose(picks["score_5"], last["score_5"], atol=1e-5)

    assert "does not fit" not in cli("predict", "r", "p.csv", "--out", "a.csv")
    assert "close=Mine, which does not fit" in cli("predict", "r", "clean.csv", "--out", "b.csv")
    cli("predict", "r", "p.csv", "--out", "c.csv", "--column", "close=close")
    same, plain, other = (Path(name).read_bytes() for name in ("a.csv", "b.csv", "c.csv"))
    assert same == plain != other
    Path("bad.csv").write_text("date,symbol,Mine,volume\n2020-01-02,A,x,1", "utf-8")
    assert "trained with --column close=Mine" in cli("audit", "r", "bad.csv", status=1)
    assert "trained with" not in cli("audit", "r", "nowhere", status=1)


def test_figures_stay_whole_in_80_columns(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    header = ("Days", "IC", "reversal", "IC edge", "Rank IC", "reversal", "ICIR", "reversal")
    loss = figure(-0.123, error=0.045)
    print_table("Signal", header, [(20, loss, -0.1, loss, -0.1, -0.1, "-1.23", figure(-1e-9))])
    *_, row = capsys.readouterr().out.splitlines()
    assert row.count("-0.123 ± 0.045") == 2 and row.endswith(" 0.000") and len(row) <= 80


def test_a_run_as_scores_brings_its_label_and_options_override_it(cli, run, data):
    def label(folder):
        found = metrics(folder).get("settings") or metrics(folder)
        return [found[key] for key in ("lag", "price", "universe")]

    cli("evaluate", run, data, "--out", "own")
    assert metrics("own")["horizons"] == metrics(run)["horizons"]
    assert label("own") == [2, "open", "SIM50"]
    cli("evaluate", run / "scores.parquet", data, "--out", "plain", "--horizons", "3")
    assert label("plain") == [1, "vwap", None]
    assert list(metrics("plain")["horizons"]) == ["3"]
    text = cli("backtest", run, data, "--out", "traded", "--top", 3, "--hold", 5, "--lag", 1)
    assert label("traded") == [1, "open", "SIM50"]
    assert "top 3 of SIM50 by score_5" in text
    assert "random portfolios" in text
    files = {"daily.csv", "trades.csv", "metrics.json", "report.html"}
    assert {path.name for path in Path("traded").glob("[!.]*")} == files


def test_a_benchmark_is_chosen_from_its_file(cli, run, data, market):
    growth = {"[b]up": 1.001, "flat": 1.0}
    pd.concat(
        pd.DataFrame({"date": market.dates, "symbol": name, "close": rate ** np.arange(400)})
        for name, rate in growth.items()
    ).to_csv("index.csv", index=False)
    arguments = ("backtest", run, data, "--out", "b", "--strategy", "daily", "--top", 3)
    arguments += ("--benchmark", "index.csv")
    assert "--benchmark-symbol" in cli(*arguments, status=1)
    assert "[b]up" in cli(*arguments, "--benchmark-symbol", "[b]up")
    np.testing.assert_allclose(pd.read_csv("b/daily.csv")["benchmark"][1:], 0.001, atol=1e-5)


def test_the_scores_have_reading_options_of_their_own(cli, run, data):
    scores = pd.read_parquet(run / "scores.parquet").query("date.dt.day <= 12")
    scores = scores[scores["date"].dt.month == scores["date"].dt.month.iloc[-1]]
    scores.to_csv("s.csv", index=False, date_format="%d/%m/%Y")
    arguments = ("export", "s.csv", "--to", "qlib", "--out", ".")
    assert "--scores-date-format" in cli(*arguments, status=1)
    cli(*arguments, "--scores-date-format", "%d/%m/%Y")
    assert set(pd.read_pickle("pred.pkl").index.levels[0]) == set(scores["date"])


def test_exports_read_back_and_a_pickle_needs_leave(cli, run, data, market):
    cli("export", run, "--to", "qlib", "--out", "x")
    assert "--overwrite" in cli("export", run, "--to", "qlib", "--out", "x", status=1)
    arguments = ("export", "x/pred.pkl", data, "--to", "alphalens", "--out", "y")
    assert "--allow-pickle" in cli(*arguments, status=1)
    cli(*arguments, "--allow-pickle")
    assert pd.read_parquet("y/alphalens_factor.parquet").index.names == ["date", "asset"]

    cli("export", run, data, "--to", "alphalens", "--out", "z")
    prices = pd.read_parquet("z/alphalens_prices.parquet")["SIM00000"]
    assert prices.iloc[0] == market.adjusted("open")[market.dates.get_loc(prices.index[0]) + 2, 0]


@pytest.mark.parametrize("name", ["picks.csv", "picks.parquet"])
def test_predict_replaces_only_its_own_files(cli, run, data, name):
    for _ in range(2):
        assert "Best 10 of" in cli("predict", run, data, "--out", name)
    cli("predict", run, data, "--out", shutil.copy(name, f"unrecorded-{name}"))
    assert "is an input" in cli("predict", run, data, "--out", name, "--features", name, status=1)
    picks = pyg_stock.read_scores(name)
    saved = pd.read_parquet(run / "scores.parquet").merge(picks, on=["date", "symbol"])
    assert len(saved) == len(picks)
    np.testing.assert_allclose(saved["score_5_x"], saved["score_5_y"], atol=1e-5)

    mine = pd.DataFrame({"date": ["2020-01-01"], "symbol": ["A"], "close": [1.0]})
    mine.to_csv(name) if name.endswith("csv") else mine.to_parquet(name)
    before = Path(name).read_bytes()
    shutil.copy(name, f"my-{name}")
    for each in (name, f"my-{name}"):
        assert "in the way" in cli("predict", run, data, "--out", each, "--overwrite", status=1)
        assert Path(each).read_bytes() == before


def test_a_data_warning_is_one_plain_line_and_others_are_left_alone(cli, run, data, monkeypatch):
    text = cli("predict", run, data, "--out", "p.csv", "--dates", "2016-06-01")
    lines = [line[:21] for line in text.splitlines() if "Warning" in line]
    assert lines == ["Warning: Masked: 3.", "Warning: Scores up to"]

    def demo(**_):
        warnings.warn("another kind", RuntimeWarning, stacklevel=1)
        raise KeyboardInterrupt

    monkeypatch.setitem(vars(pyg_stock), "demo", demo)
    with pytest.warns(RuntimeWarning, match="another kind"):
        cli("demo", status=130)


def test_explain_writes_its_tables(cli, run, data):
    assert "share of variance" in cli("explain", run, data, "--out", "why")
    assert len(list(Path("why").glob("[!.]*"))) == 7
    assert pd.read_csv("why/top_stocks.csv")["rank"].max() == 10


def test_audit_exits_with_its_verdict(cli, run, data):
    assert "The audit passed" in cli("audit", run, data, "--cuts", 1)
    model = ("--model", "tests.training.leaks:CentredConvolution")
    cli("train", data, "--out", "leaky", *model, *QUICK)
    assert "never imports code" in cli("audit", "leaky", data, status=1)
    assert "The audit failed: Future deleted" in cli("audit", "leaky", data, *model, status=1)


def test_every_command_refuses_a_newer_format_and_damaged_scores(cli, run, data):
    shutil.copytree(run, "copy", ignore=shutil.ignore_patterns(".*"))
    scored = [(name, "copy", data, "--out", "o") for name in ("evaluate", "backtest")]
    scored.append(("export", "copy", "--to", "qlib", "--out", "o"))
    scores = pd.read_parquet("copy/scores.parquet")
    scores.assign(score_1=-scores["score_1"]).to_parquet("copy/scores.parquet")
    assert all("damaged" in cli(*command, status=1) for command in scored)

    manifest = json.loads(Path("copy/run.json").read_bytes())
    Path("copy/run.json").write_text(json.dumps(manifest | {"format": 99}), "utf-8")
    others = [(name, "copy", data, "--out", "o.csv") for name in ("predict", "explain")]
    others += [("audit", "copy", data), ("train", data, "--out", "copy", "--overwrite")]
    assert all("Upgrade pyg-stock" in cli(*command, status=1) for command in scored + others)


def test_compare_prints_the_leaderboard(cli, data):
    models = ("--models", "mlp,tests.training.leaks:Honest", "--seeds", 1)
    text = cli("compare", data, "--out", "board", *models, *QUICK)
    table = pd.read_csv("board/leaderboard.csv", index_col="model")
    for model in ("mlp", "reversal"):
        (row,) = (line for line in text.splitlines() if line.startswith(model + "  "))
        assert f"{table.loc[model, 'ic_1']:.3f}" in row


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("trian", "trian"),
        ("train DATA", "--out"),
        ("train DATA --out r --epochs many", "--epochs"),
        ("train DATA --out r --epoch 1", "--epochs"),
        ("train DATA --out r --set lrr=1", "Did you mean lr"),
        ("train DATA --out r --set lr", "KEY=VALUE"),
        ("train DATA --out r --set out=x", "out is not a setting"),
        ("train DATA --out r --config none.toml", "none.toml"),
        ("train DATA --out r --config RUN/run.json", "not valid TOML"),
        ("train DATA --out r --model [/x]", "[/x]"),
        ("train nowhere --out r", "nowhere"),
        ("predict DATA DATA --out p.csv", "not a run"),
        ("predict RUN DATA --out p.xlsx", ".csv or .parquet"),
        ("predict RUN DATA --out p.csv --dates 2030:2031", "no trading day"),
        ("predict RUN DATA --out RUN/scores.parquet", "in the way"),
        ("evaluate RUN DATA --out RUN", "written by pyg-stock train"),
        ("evaluate RUN DATA --out e --horizons 1;5", "1;5"),
        ("evaluate RUN DATA --out e --horizons 0", "horizons from 1"),
        ("evaluate RUN DATA --out RUN/run.json", "Cannot write"),
        ("backtest RUN DATA --out RUN", "in the way"),
        ("backtest RUN DATA --out b --cost 3", "0.003"),
        ("backtest RUN DATA --out b --universe CSI300", "SIM50"),
        ("backtest RUN DATA --out b --benchmark-symbol X", "as --benchmark"),
        ("export RUN --out x --to excel", "qlib, alphalens"),
        ("export RUN --out x --to alphalens", "DATA"),
        ("audit RUN DATA --cuts 0", "at least one"),
        ("audit RUN DATA --device tpu", "no device 'tpu'"),
        ("train DATA --out r --vouch pb", "--feature pb"),
        ("demo --out RUN", "--overwrite"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(cli, run, data, capsys, command, named):
    words = [word.replace("DATA", str(data)).replace("RUN", str(run)) for word in command.split()]
    with pytest.raises(SystemExit) as ended:
        main(words)
    (line,) = capsys.readouterr().err.splitlines()
    assert ended.value.code in (1, 2)
    assert line.startswith("Error: ")
    assert named in line


@pytest.mark.slow
def test_the_demo_finds_the_planted_signal_and_can_run_twice(cli):
    text = cli("demo")
    assert "Simulated market" in text
    assert "fail" not in text.split()
    folder = Path("pyg-stock-demo")
    found = metrics(folder)["horizons"]["1"]
    assert found["edge"] > 3 * found["edge_error"]
    assert metrics(folder / "backtest")["settings"]["universe"] == "SIM50"
    assert metrics(folder / "portfolio")["excess"]["after_costs"]["low"] > 0
    report = (folder / "report.html").read_text("utf-8")
    assert all(words in report for words in ("Future deleted", "Planted factors", "simulated"))

    (folder / "notes.txt").write_text("mine", "utf-8")
    before = {name: (folder / name).read_bytes() for name in ("picks.csv", "scores.parquet")}
    assert "epoch" not in cli("demo")
    assert all((folder / name).read_bytes() == content for name, content in before.items())
    assert (folder / "notes.txt").read_text("utf-8") == "mine"
    assert "The audit passed" in cli("audit", folder, folder / "simulated-market", "--cuts", 1)
