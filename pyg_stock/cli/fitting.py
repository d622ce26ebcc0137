"""The command ``train``, and the options that it shares with the others that train."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import pyg_stock
from pyg_stock.cli import views
from pyg_stock.cli.backtest import show_backtest
from pyg_stock.cli.options import Universe, flag, given, option, pairs
from pyg_stock.cli.output import print_caveats, say, summary
from pyg_stock.cli.sources import Data
from pyg_stock.errors import UserError
from pyg_stock.files import read_toml

_DATES, _LABEL, _FIT, _MACHINE = "Dates", "Labels", "Training", "Machine"
_NOT_SETTINGS = {"data", "out", "resume", "overwrite", "workers", "cluster", "progress"}
_NOT_SETTINGS |= {"models", "seeds", "feature", "vouch", "on_epoch"}

Overwrite = Annotated[bool, flag("--overwrite", "Replace the earlier results in --out.")]
Vouch = Annotated[
    list[str] | None,
    option("Use this column although it seems to hold future data. May be repeated.", _FIT, "NAME"),
]
Workers = Annotated[
    int | None, option("How many fits run at once. Default: one for each core.", _MACHINE, "N")
]
Cluster = Annotated[str | None, option("Train on this Ray cluster.", _MACHINE, "ADDRESS")]


@dataclass(kw_only=True)
class Training:
    recipe: Annotated[
        str | None,
        option("Use our settings or the published ones. Default: tuned.", None, "tuned|paper"),
    ] = None
    protocol: Annotated[
        str | None, option("Use a paper's dates, label and trading rule.", None, "factorgcl|mstnn")
    ] = None
    universe: Universe = None
    train: Annotated[
        str | None,
        option(
            "The training period, such as 2015:2019 or 2015-01-05:2019-06. Default: the first "
            "60% of the days.",
            _DATES,
            "A:B",
        ),
    ] = None
    valid: Annotated[
        str | None,
        option(
            "The validation period, which decides when training stops. Default: the next 15%.",
            _DATES,
            "A:B",
        ),
    ] = None
    test: Annotated[
        str | None,
        option(
            "The test period. Give none to train up to the last day. Default: the last 25%.",
            _DATES,
            "A:B",
        ),
    ] = None
    walk_forward: Annotated[
        str | None,
        option(
            "Train repeatedly on moving periods. These are the lengths of the training, validation "
            "and test periods.",
            _DATES,
            "5y:1y:2y",
        ),
    ] = None
    expanding: Annotated[
        bool, flag("--expanding", "Keep the first training day of a walk-forward fixed.", _DATES)
    ] = False
    horizons: Annotated[
        str | None,
        option(
            "Predict the returns over these numbers of days. Default: 1,5,10,20.", _LABEL, "N,N"
        ),
    ] = None
    lag: Annotated[
        int | None, option("The days from the signal to the trade. Default: 1.", _LABEL, "N")
    ] = None
    price: Annotated[
        str | None,
        option(
            "The price of the trades. Default: vwap, or close if the data has none.",
            _LABEL,
            "vwap|open|close",
        ),
    ] = None
    label: Annotated[
        str | None,
        option(
            "Predict this instead of plain returns: index, industry, risk, volatility, rank, "
            "several of those joined by +, or the values in a file.",
            _LABEL,
            "NAME|FILE",
        ),
    ] = None
    label_days: Annotated[
        int | None,
        option("How many trading days the label in a file looks ahead. Default: 61.", _LABEL, "N"),
    ] = None
    without: Annotated[
        list[str] | None,
        option("Leave out this feature; * matches any text. May be repeated.", _FIT, "NAME"),
    ] = None
    vouch: Vouch = None
    seed: Annotated[int | None, option("The random seed. Default: 0.", _FIT, "N")] = None
    epochs: Annotated[
        int | None, option("The largest number of passes over the training days.", _FIT, "N")
    ] = None
    minutes: Annotated[
        float | None, option("Limit the training to this many minutes.", _FIT, "M")
    ] = None
    set: Annotated[
        list[str] | None,
        option("Change any setting or model option. May be repeated.", _FIT, "KEY=VALUE"),
    ] = None
    config: Annotated[
        Path | None, option("Read settings from this file. Options override it.", _FIT, "FILE.toml")
    ] = None
    device: Annotated[
        str | None, option("Where to train. Default: auto.", _MACHINE, "auto|cpu|cuda")
    ] = None
    workers: Workers = None
    cluster: Cluster = None

    def keywords(self) -> dict[str, Any]:
        """The file's settings, then those of ``--set``, then the named options; the later wins."""
        named = given(
            **asdict(self) | {"expanding": self.expanding or None, "set": None, "config": None}
        )
        settings = read_toml(self.config, "lr = 0.001") if self.config else {}
        settings |= pairs(self.set, "--set", "lr=0.001")
        for name in sorted(settings.keys() & _NOT_SETTINGS):
            raise UserError(f"{name} is not a setting. Give it as an option of the command.")
        return settings | named


def train(
    data: Data,
    out: Annotated[Path, option("The folder for the weights, scores and report.", None, "RUN")],
    training: Training,
    model: Annotated[
        str | None,
        option(
            "Train factorgcl (the default), mstnn, a baseline or your own module:Class.",
            None,
            "NAME",
        ),
    ] = None,
    resume: Annotated[bool, flag("--resume", "Resume the interrupted run in --out.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a model, test it on later days and write a report.

    Example: pyg-stock train prices.csv --out run
    """
    from pyg_stock.workflows.inputs import read_ahead

    keywords, source = training.keywords() | given(model=model), data.source()
    if not resume:  # A resumed run says how its data is read.
        read_ahead(source, "pyg_stock.workflows.train")
    run = pyg_stock.train(source, out, resume=resume, overwrite=overwrite, **keywords)
    metrics = run.metrics
    summary.result |= {"run": run.folder, "folds": run.folds}
    if "backtest" in metrics:
        views.signal(metrics)
        for figures in filter(None, (metrics, metrics.get("lag_1"))):
            show_backtest(figures["backtest"], figures["backtest"]["settings"])
    else:
        say(f"\nThe model is ready. Score a day with: pyg-stock predict {out} DATA --out picks.csv")
    print_caveats(metrics.get("caveats", ()))
    views.wrote(out / "report.html", metrics["simulated"])
