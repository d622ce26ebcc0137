"""``pyg-stock train``: from prices to a saved run with its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from torch import nn

from pyg_stock.data import Market
from pyg_stock.data.functions import Features, split_features
from pyg_stock.evaluation.labels import LabelSource, is_own
from pyg_stock.inference.header import METRICS, REPORT
from pyg_stock.inference.manifest import Manifest
from pyg_stock.training import Run, resolve_settings
from pyg_stock.training.fitting import queued_fits
from pyg_stock.training.folder import RunFolder, RunsOutput, holds_work
from pyg_stock.training.memory import memory_mapped
from pyg_stock.training.plan import with_label
from pyg_stock.training.pool import OnEpoch
from pyg_stock.workflows.inputs import Data, input_files
from pyg_stock.workflows.run_report import report_run
from pyg_stock.workflows.training_data import Names, asked_features, read_and_screen


def train(
    data: Data,
    out: str | Path,
    *,
    model: str | type[nn.Module] = "factorgcl",
    feature: Features = (),
    without: Names = (),
    label: LabelSource | None = None,
    vouch: Names = (),
    on_epoch: OnEpoch | None = None,
    resume: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Fit every fold and member, score the test days, and write the run into ``out``.

    Args:
        data: Anything that :func:`~pyg_stock.data.read_market` reads.
        model: A built-in model's name, ``package.module:Class``, or a class.
        feature: What to add to the model's inputs: columns of the prices, built-in features and
            sets, each by name or by a pattern with ``*``; and functions of the market.
        without: What to leave out of them, by name or by pattern.
        label: What to learn in the place of returns: ``index``, ``industry``, ``risk``,
            ``volatility`` or ``rank``, maybe joined by ``+``; or a table, or its file.
        vouch: Columns to keep although they fail the screen for leaks, each by its name.
        on_epoch: Called here with an :class:`~pyg_stock.training.EpochEnd` after each epoch of
            each fit. If it returns True, that fit stops.
        resume: Go on from the last epoch that each fit saved in ``out``.
        overwrite: Replace the run in ``out``. No other file is ever replaced.
        workers: Fits at a time. By default one a core or GPU, and one in all for a tiny run.
        cluster: The address of a Ray cluster to fit on.
        settings: Fields of :class:`~pyg_stock.training.Settings`, and options of the model.
    """
    feature = asked_features(data, feature)
    resolved = resolve_settings(model, feature=feature, without=without, label=label, **settings)
    inputs = [*input_files(data), *filter(is_own, [resolved.label])]
    with RunsOutput(out, resume=resume, overwrite=overwrite, inputs=inputs) as output:
        if resume and holds_work(output.path):
            earlier = Manifest.read(output.path).settings.feature
            if set(resolved.feature) <= set(earlier):  # A run remembers its features.
                resolved = resolved.model_copy(update={"feature": earlier})
        folder = RunFolder(output, resolved)
        kept = folder.path if folder.earlier else None
        market = read_and_screen(data, resolved, output, kept, feature, vouch)
        market = with_label(market, resolved, label)
        with queued_fits(
            market,
            [resolved],
            folders=[folder],
            workers=workers,
            cluster=cluster,
            progress=progress,
            on_epoch=on_epoch,
        ) as run_fits:
            market = market if isinstance(data, Market) else memory_mapped(market, output.scratch)
            run = cast(Run, run_fits()[0])
        if not all((run.folder / name).exists() for name in (METRICS, REPORT)):
            report_run(run, market, output)
    functions = split_features(feature)[1].items()
    return replace(run, functions={k: v for k, v in functions if k in run.manifest.functions})
