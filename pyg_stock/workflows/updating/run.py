"""From a run and newer prices to a new run with its report."""

from collections.abc import Iterable
from functools import partial
from typing import Any, cast

from pyg_stock.data import Market
from pyg_stock.data.last_day import refuse
from pyg_stock.data.reading.latest import Latest
from pyg_stock.errors import UserError
from pyg_stock.evaluation.trial import Trial
from pyg_stock.inference.header import METRICS, REPORT, TRIAL, Label, Update
from pyg_stock.inference.run import Run, read_table
from pyg_stock.report.update import UpdateSummary
from pyg_stock.training.fitting import fit_all
from pyg_stock.training.folder import RUN_FILES, RunFolder, RunsOutput
from pyg_stock.training.memory import memory_mapped
from pyg_stock.training.updating.ensemble import UpdateEnsemble
from pyg_stock.training.updating.folds import later_fold
from pyg_stock.training.updating.parent import Parent
from pyg_stock.training.updating.past import past_failures
from pyg_stock.workflows.day import check_day, read_day
from pyg_stock.workflows.inputs import Model, RunSource, as_run, input_files, reusable_options
from pyg_stock.workflows.run_report import report_run
from pyg_stock.workflows.training_data import screen_columns
from pyg_stock.workflows.updating import Request


def update_run(
    run: RunSource,
    request: Request,
    model: Model,
    vouch: Iterable[str] | str,
    device: str | None,
    **pool: Any,
) -> Run:
    data = request.data
    with RunsOutput(
        request.out,
        "update",
        (*RUN_FILES, TRIAL),
        resume=request.resume,
        overwrite=request.overwrite,
        inputs=input_files(data),
    ) as output:
        fitted = as_run(run, model)
        if isinstance(fitted, Run) and not fitted.finished:
            raise fitted.manifest.lacks(fitted.folder, "scores")
        settings = fitted.settings.model_copy(update={"device": device} if device else {})
        folder = RunFolder(output, settings)
        latest = read_day(data, fitted, request.asof)
        if not isinstance(data, Market):
            latest = latest._replace(market=memory_mapped(latest.market, output.scratch))
        market = latest.market
        parent = Parent(fitted, market)
        record = _record(parent, latest, request)
        _check_resumed(folder, record)

        output.reading = reusable_options(data, fitted)
        vouch = [*fitted.manifest.vouched, *([vouch] if isinstance(vouch, str) else vouch)]
        days = later_fold(parent, parent.unscored[-1:], record.method).train
        output.vouched = screen_columns(parent.market, settings, vouch, days)

        make = partial(UpdateEnsemble, parent=parent, update=record)
        options = {"folders": [folder], "make": make, "progress": request.progress, **pool}
        child = cast(Run, fit_all(market, [settings], **options)[0])
        if not all((child.folder / name).exists() for name in (METRICS, REPORT)):
            report_run(child, market, output, update=_summary(child, market))
    return child


def _record(parent: Parent, latest: Latest, request: Request) -> Update:
    """What the new run records of this update, once the data has passed its checks."""
    accepted = check_day(latest, parent.run, accept=request.accept).accepted
    accepted += refuse(past_failures(parent), latest.market, request.accept)
    return Update(
        parent=request.parent,
        parent_checksum=parent.run.checksum,
        method=request.method,
        base=parent.base,
        accepted={failure.check: failure.cause for failure in accepted},
    )


def _check_resumed(folder: RunFolder, record: Update) -> None:
    if folder.earlier is None:
        return
    if not folder.earlier.updates:
        raise UserError(f"{folder.path} holds a run of pyg-stock train. Give another --out.")
    begun = folder.earlier.updates[-1]
    if begun.parent_checksum != record.parent_checksum:
        raise folder.changed(f"it is an update of another run, {begun.parent}")
    if begun.method != record.method:
        raise folder.changed(f"its method was {begun.method}, and is now {record.method}")


def _summary(run: Run, market: Market) -> UpdateSummary:
    record, trial = run.manifest.updates[-1], None
    if record.trial:
        label = run.settings.model_dump(include=set(Label.model_fields))
        scores = read_table(run.manifest, run.folder, TRIAL)
        trial = Trial.of_scores(scores, run.scores, market, **label)
    scratch = sum(each.seconds for (fold, _), each in run.records.items() if fold == record.base)
    about = record.model_dump(exclude={"trial", "base"}) | {"training_seconds": scratch}
    return UpdateSummary(run.folds[-1]["test"][1], about, trial)
