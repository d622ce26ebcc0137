"""``pyg-stock train``: from prices to a saved run with its report."""

from pathlib import Path
from typing import Any, cast

from torch import nn

from pyg_stock.inference.header import METRICS, REPORT
from pyg_stock.training import Run, resolve_settings
from pyg_stock.training.fitting import queued_fits
from pyg_stock.training.folder import RunFolder, RunsOutput
from pyg_stock.training.memory import memory_mapped
from pyg_stock.workflows.inputs import Data, input_files
from pyg_stock.workflows.run_report import report_run
from pyg_stock.workflows.training_data import Names, read_and_screen


def train(
    data: Data,
    out: str | Path,
    *,
    model: str | type[nn.Module] = "factorgcl",
    feature: Names = (),
    vouch: Names = (),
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
        feature: Columns of the prices to give the model, by name or by a pattern with ``*``.
        vouch: Columns to keep although they fail the screen for leaks, each by its name.
        resume: Go on from the last epoch that each fit saved in ``out``.
        overwrite: Replace the run in ``out``. No other file is ever replaced.
        workers: Fits at a time. By default one a core or GPU, and one in all for a tiny run.
        cluster: The address of a Ray cluster to fit on.
        settings: Fields of :class:`~pyg_stock.training.Settings`, and options of the model.
    """
    resolved = resolve_settings(model, **settings)
    with RunsOutput(out, resume=resume, overwrite=overwrite, inputs=input_files(data)) as output:
        folder = RunFolder(output, resolved)
        kept = folder.path if folder.earlier else None
        market = read_and_screen(data, resolved, output, kept, feature, vouch)
        with queued_fits(
            market,
            [resolved],
            folders=[folder],
            workers=workers,
            cluster=cluster,
            progress=progress,
        ) as run_fits:
            market = market if market is data else memory_mapped(market, output.scratch)
            run = cast(Run, run_fits()[0])
        if not all((run.folder / name).exists() for name in (METRICS, REPORT)):
            report_run(run, market, output)
    return run
