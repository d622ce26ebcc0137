"""From a run and newer prices to a new run with its report."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

from pyg_stock.data import Market
from pyg_stock.data.graph.choice import own_names
from pyg_stock.data.last_day import refuse
from pyg_stock.data.reading.latest import Latest
from pyg_stock.data.reading.options import as_names
from pyg_stock.errors import UserError
from pyg_stock.evaluation.labels import LabelSource, is_own, label_name
from pyg_stock.evaluation.trial import Trial
from pyg_stock.inference.header import METRICS, REPORT, TRIAL, Update, return_settings
from pyg_stock.inference.run import Run
from pyg_stock.inference.settings import Settings
from pyg_stock.report.update import UpdateSummary
from pyg_stock.training.fitting import fit_all
from pyg_stock.training.folder import RUN_FILES, RunFolder, RunsOutput
from pyg_stock.training.labels import checked_label
from pyg_stock.training.memory import memory_mapped
from pyg_stock.training.updating.ensemble import UpdateEnsemble
from pyg_stock.training.updating.folds import later_fold
from pyg_stock.training.updating.parent import Parent
from pyg_stock.training.updating.past import past_failures
from pyg_stock.workflows.day import check_day, read_day
from pyg_stock.workflows.inputs import Model, RunSource, as_run, input_files, reusable_options
from pyg_stock.workflows.run_report import report_run
from pyg_stock.workflows.training_data import Names, screen_columns
from pyg_stock.workflows.updating import Request


def update_run(
    run: RunSource,
    request: Request,
    model: Model,
    label: LabelSource | None,
    vouch: Names,
    device: str | None,
    **pool: Any,
) -> Run:
    data = request.data
    fitted = as_run(run, model, data)
    if isinstance(fitted, Run) and not fitted.finished:
        raise fitted.manifest.lacks(fitted.folder, "scores")
    settings = _settings(fitted.settings, label, device)
    with RunsOutput(
        request.out,
        "update",
        (*RUN_FILES, TRIAL),
        resume=request.resume,
        overwrite=request.overwrite,
        inputs=[*input_files(data), settings.label],
    ) as output:
        folder = RunFolder(output, settings)
        latest = read_day(data, fitted, request.asof)
        market = latest.market
        if not isinstance(data, Market):
            latest = latest._replace(market=(market := memory_mapped(market, output.scratch)))
        parent = Parent(fitted, market)
        record = _record(parent, latest, request)
        _check_resumed(folder, record)

        fold = later_fold(parent, parent.unscored[-1:], record.method)
        output.reading = reusable_options(data, fitted)
        output.functions, output.columns = dict(fitted.manifest.functions), {*own_names(market)}
        output.vouched = _screen(parent, fold.train, vouch)
        parent.market = checked_label(parent.market, settings, [fold], label)

        make = partial(UpdateEnsemble, parent=parent, update=record)
        options = {"folders": [folder], "make": make, "progress": request.progress, **pool}
        child = cast(Run, fit_all(market, [settings], **options)[0]).using(fitted.functions)
        if not all((child.folder / name).exists() for name in (METRICS, REPORT)):
            market = replace(market, labels=parent.market.labels)
            report_run(child, market, output, update=_summary(child, market))
    return child


def _settings(parent: Settings, label: LabelSource | None, device: str | None) -> Settings:
    name = parent.label if label is None else label_name(label)
    if name != parent.label and not (is_own(name) and is_own(parent.label)):
        raise UserError(
            "An update takes --label only for a newer file of the run's own label. To predict "
            "another label, use pyg-stock train."
        )
    return parent.model_copy(update={"label": name, "device": device or parent.device})


def _screen(parent: Parent, days: range, vouch: Names) -> tuple[str, ...]:
    """Screen the columns that the run reads, since their new days may leak."""
    run, market = parent.run, parent.market
    used = {name.partition(":")[2] for name in run.features}
    market = replace(
        market,
        features={k: v for k, v in market.features.items() if k in used},
        market_features={k: v for k, v in market.market_features.items() if k in used},
    )
    return screen_columns(market, run.settings, (*run.manifest.vouched, *as_names(vouch)), days)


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
        scores = run.manifest.read_table(run.folder, TRIAL)
        trial = Trial.of_scores(scores, run.scores, market, **return_settings(run.settings))
    scratch = sum(each.seconds for (fold, _), each in run.records.items() if fold == record.base)
    about = record.model_dump(exclude={"trial", "base"}) | {"training_seconds": scratch}
    return UpdateSummary(run.folds[-1]["test"][1], about, trial)
