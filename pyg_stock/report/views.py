"""Each kind of result as a notebook shows it, with the report's own tables and figures."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import pandas as pd

from pyg_stock.data.reading.inspection import Inspection
from pyg_stock.errors import plural
from pyg_stock.evaluation import Backtest, Blend, Evaluation, Leaderboard
from pyg_stock.evaluation.portfolio import Portfolio
from pyg_stock.evaluation.risk_assessment import RiskAssessment
from pyg_stock.report import formats as fmt
from pyg_stock.report import plots
from pyg_stock.report.blend import blend_charts
from pyg_stock.report.comparison import conclusions, differences
from pyg_stock.report.leaderboard import leaderboard_charts
from pyg_stock.report.model import learning_curves
from pyg_stock.report.notebook import View
from pyg_stock.report.page import Chart, Key, Section
from pyg_stock.report.plots import Series
from pyg_stock.report.portfolio import portfolio_sections
from pyg_stock.report.prediction import horizon_chart, signal_sections
from pyg_stock.report.risk import risk_sections
from pyg_stock.report.trading import backtest_section, rule
from pyg_stock.report.verdict import judge

if TYPE_CHECKING:
    from pyg_stock.inference.risk.model import RiskModel
    from pyg_stock.inference.run import Fitted
    from pyg_stock.training.explain import Explanation
    from pyg_stock.workflows.audit import Audit
    from pyg_stock.workflows.tuning import Validation

_ICS = ["ic", "ic_error", "icir", "rank_ic", "tradable_ic", "neutral_ic"]


def view_of(result: Any) -> View:
    """Results are told by their class's name, since importing some would load torch."""
    return next(_VIEWS[c.__name__] for c in type(result).__mro__ if c.__name__ in _VIEWS)(result)


def _evaluation(found: Evaluation) -> View:
    metrics = found.metrics
    return View(
        f"Signal from {metrics['start']} to {metrics['end']}",
        _signal(metrics["horizons"]),
        lambda: _blocks(signal_sections(found)),
        lambda: {"daily": pd.concat(found.daily, names=["horizon"]).swaplevel()} | _frames(found),
        [judge(found, (), ()).headline, *metrics["caveats"]],
    )


def _backtest(found: Backtest) -> View:
    metrics = found.metrics
    rows = {
        f"{part} {costs.replace('_', ' ')}": metrics[part][costs]
        for part in ("portfolio", "excess")
        for costs in ("after_costs", "before_costs")
    } | {metrics["benchmark_name"]: metrics["benchmark"]}
    columns = ["ar", "volatility", "sharpe", "tracking_error", "ir", "max_drawdown", "romad"]
    others = {f"sweep_{name}": table for name, table in found.sweeps.items()}
    others |= {"random": found.random.table} if found.random else {}
    optimised = isinstance(found, Portfolio)
    return View(
        f"{'Portfolio' if optimised else 'Backtest'} from {metrics['start']} to {metrics['end']}",
        pd.DataFrame(rows.values(), pd.Index(rows, name="returns"), columns),
        lambda: _blocks(
            portfolio_sections(found) if isinstance(found, Portfolio) else [backtest_section(found)]
        ),
        lambda: _frames(found) | others,
        [judge(None, [found], ()).headline, rule(found.settings), *metrics["caveats"]],
    )


def _run(run: "Fitted") -> View:
    """A run holds no prices, so it has only the figures that were saved with it."""
    folder = getattr(run, "folder", None)
    metrics = run.metrics if folder and (folder / "metrics.json").exists() else {}  # type: ignore[attr-defined]
    horizons = {int(h): figures for h, figures in metrics.get("horizons", {}).items()}
    fits = run.history.groupby(["fold", "member"]).agg(
        epochs=("epoch", "max"), valid_ic=("valid_ic", "max"), seconds=("seconds", "max")
    )
    folds = pd.DataFrame(
        (fold, period, pd.Timestamp(first), pd.Timestamp(last))
        for fold, periods in enumerate(run.folds)
        for period, (first, last) in periods.items()
    ).set_axis(["fold", "period", "first", "last"], axis=1)
    update = metrics.get("update") or {}
    trial = (update.get("trial") or {}).get("horizons", {})
    tried = pd.DataFrame(list(trial.values()), pd.Index(map(int, trial), name="horizon"))
    tables = {"update": tried, "fits": fits, "folds": folds, "history": run.history}
    tables |= {"signal": _signal(horizons)} if horizons else {}
    valid = f"The members' validation IC is {fmt.number(fits['valid_ic'].mean())} on average."
    return View(
        f"{run.settings.model} on {run.market.name}, {plural(len(fits), 'fit')}",
        tried if trial else _signal(horizons) if horizons else fits,
        lambda: [*([horizon_chart(horizons)] if horizons else []), *learning_curves(run.history)],
        lambda: tables | ({"scores": run.scores} if run.manifest.finished else {}),
        [
            update.get("summary", valid),
            *metrics.get("caveats", _if_simulated(run.market.simulated)),
        ],
    )


def _validation(found: "Validation") -> View:
    ics = found.table.rename(index=fmt.days)
    bars = [Series(Key("Scores", plots.BLUE), ics["ic"], ics["error"].to_numpy())]
    return View(
        f"Validation IC of {found.settings.model}: {fmt.number(found.ic)}",
        found.table,
        lambda: [plots.bars("IC by horizon", bars), *learning_curves(found.history)],
        lambda: {"history": found.history, "scores": found.scores},
        ["These days chose the epoch, which flatters the figures a little."],
    )


def _leaderboard(board: Leaderboard) -> View:
    wanted = ["seeds", "valid_ic", *(f"ic_{h}" for h in board.horizons), "ir"]
    table = board.table.filter(wanted if board.reference else ["note"])
    if board.reference:
        judged = board.verdicts[~board.verdicts.index.duplicated()]
        table = table.join(judged[["edge", "p_value", "verdict", "seeds_needed"]])
    best = board.reference and board.reference.evaluation
    failures = (f"{name}: {note}" for name, note in board.table["note"].items() if note)
    notes = [*conclusions(board), *differences(board), *failures, *board.notes]
    by_model = {"returns": "return", "daily_ic": "ic"}
    return View(
        "Leaderboard",
        table,
        lambda: leaderboard_charts(board),
        lambda: _frames(board) | {n: _long(getattr(board, n), v) for n, v in by_model.items()},
        [*notes, *(best.metrics["caveats"] if best else ())],
    )


def _blend(blend: Blend) -> View:
    notes = [*blend.notes, *_if_simulated(blend.simulated)]
    return View("Blend", blend.parts, lambda: blend_charts(blend), lambda: _frames(blend), notes)


def _risk_assessment(found: RiskAssessment) -> View:
    last = found.last
    tables = {
        "exposures": last.exposures.rename_axis("symbol"),
        "factor_covariance": last.factor_covariance.rename_axis("factor"),
    }
    return View(
        "Yearly volatility, realised and forecast, beside a plainer model's",
        found.portfolios,
        lambda: _blocks(risk_sections(found)),
        lambda: _frames(found) | tables,
        [f"The control is a model of {found.control}.", *found.caveats],
    )


def _risk_model(model: "RiskModel") -> View:
    """A model that was loaded has not been judged, and has only its settings and training."""
    if model.assessment:
        return _risk_assessment(model.assessment)
    settings = pd.DataFrame(model.settings.model_dump().items(), columns=["setting", "value"])
    epochs = pd.DataFrame(model.manifest.epochs).rename(lambda row: row + 1).rename_axis("epoch")
    losses = epochs.filter(["loss", "valid_loss"]).astype(float).items()
    curves = [
        Series(Key(n, colour), v) for (n, v), colour in zip(losses, plots.PALETTE, strict=False)
    ]
    return View(
        repr(model),
        settings,
        lambda: [plots.lines("Learning curve", curves, x_label="Epoch", zero=False)] * bool(curves),
        lambda: {"epochs": epochs},
        _if_simulated(model.manifest.simulated),
    )


def _explanation(found: "Explanation") -> View:
    title, summary = next(iter(found.summary.items()))
    return View(
        title,
        summary,
        lambda: (chart for each in found.summary.items() for chart in _figures_chart(*each)),
        lambda: found.tables,
        _if_simulated(found.simulated),
    )


def _audit(audit: "Audit") -> View:
    checks = pd.DataFrame(audit.checks, columns=["check", "status", "detail"])
    counts = checks["status"].value_counts().reindex(["pass", "warn", "fail"], fill_value=0)
    return View(
        f"The audit {'passed' if audit.passed else 'failed'}",
        checks,
        lambda: _figures_chart("Checks by result", counts.to_frame("checks")),
    )


def _inspection(found: Inspection) -> View:
    rows = ((f.action, f.kind, f.count, f.message) for f in found.findings)
    findings = pd.DataFrame(rows, columns=["action", "kind", "count", "message"])
    examples = ({"kind": f.kind, **vars(each)} for f in found.findings for each in f.examples)
    columns = [(each.file, *pair) for each in found.layouts for pair in each.columns.items()]
    tables = {
        "examples": pd.DataFrame(examples),
        "columns": pd.DataFrame(columns, columns=["file", "ours", "theirs"]),
    }
    size = f"{plural(found.stocks, 'stock')} from {found.first_date} to {found.last_date}"
    kinds = ("fields", "features", "exposures", "indices", "relations", "tables")
    counts = findings.set_index("kind")[["count"]]
    return View(
        f"{found.name}: {size if found.bars else 'nothing was read'}",
        findings,
        lambda: _figures_chart(
            "What is suspect", counts if len(counts) else counts.reindex(["none"])
        ),
        lambda: tables,
        [
            "The data is usable." if found.usable else "The other commands refuse this data.",
            *(
                f"{kind}: {', '.join(getattr(found, kind))}"
                for kind in kinds
                if getattr(found, kind)
            ),
        ],
    )


def _signal(horizons: Mapping[int, Any]) -> pd.DataFrame:
    rows = {
        (horizon, name): figures
        for horizon, own in horizons.items()
        for name, figures in (("scores", own), ("reversal", own["reversal"]))
    }
    index = pd.MultiIndex.from_tuples(rows, names=["horizon", "predictor"])
    learnt = ["label_ic"] if any("label_ic" in each for each in rows.values()) else []
    columns = [*_ICS, *learnt, "edge", "edge_p_value"]
    return pd.DataFrame(list(rows.values()), index, columns, float)


def _figures_chart(title: str, table: pd.DataFrame) -> Iterator[Chart]:
    """Bars for a small table of figures, whose rows are named by its index or first column."""
    if not any(table.index.names) and pd.api.types.is_integer_dtype(table.index):
        table = table.set_index(table.columns[0])
    table = table.select_dtypes("number").iloc[:20, : len(plots.PALETTE)].astype(float)
    table.index = table.index.map(str)
    keys = map(Key, map(str, table), plots.PALETTE)
    if table.size:
        series = [Series(key, values) for key, (_, values) in zip(keys, table.items(), strict=True)]
        yield plots.bars(title, series, width="half" if table.size <= 12 else "full")


def _frames(result: Any) -> dict[str, pd.DataFrame]:
    values = ((each.name, getattr(result, each.name)) for each in fields(result))
    return {name: value for name, value in values if isinstance(value, pd.DataFrame)}


def _long(by_model: pd.DataFrame, name: str) -> pd.DataFrame:
    return by_model.melt(var_name="model", value_name=name, ignore_index=False)


def _blocks(sections: Iterable[Section]) -> Iterator[object]:
    return (block for section in sections for block in section.blocks)


def _if_simulated(simulated: bool) -> list[str]:
    return ["This market is simulated: its results say nothing about real markets."] * simulated


_VIEWS: dict[str, Callable[[Any], View]] = {
    "Audit": _audit,
    "Backtest": _backtest,
    "Blend": _blend,
    "Evaluation": _evaluation,
    "Explanation": _explanation,
    "Fitted": _run,
    "Inspection": _inspection,
    "Leaderboard": _leaderboard,
    "RiskAssessment": _risk_assessment,
    "RiskModel": _risk_model,
    "Validation": _validation,
}
