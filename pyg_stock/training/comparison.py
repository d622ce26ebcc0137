"""Several models and seeds on the same days, stocks and budget."""

import inspect
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from pyg_stock.data import Market
from pyg_stock.errors import DataWarning, UserError
from pyg_stock.evaluation import ModelResult, evaluate_scores
from pyg_stock.evaluation.backtest import run_backtest
from pyg_stock.evaluation.caveats import leak_alarm
from pyg_stock.files import write_json
from pyg_stock.inference.header import too_new
from pyg_stock.inference.run import Fitted
from pyg_stock.inference.settings import Settings, resolve_settings
from pyg_stock.models.registry import MODELS, model_class, model_name
from pyg_stock.training.folder import RUN_FILES, RunsOutput, belongs_to_a_run, holds_work
from pyg_stock.training.pool import describe
from pyg_stock.training.trading import trading_rule

FORMAT = 1
MARKER = "comparison.json"
LEADERBOARDS = ("leaderboard.md", "leaderboard.csv", "leaderboard.html")
_RUNS = "runs/*/seed[0-9]*"
_FIX = "Give another --out, or --overwrite to replace it."

# What a recipe may not choose for itself, or its model would sit another exam.
_COMMON = (
    *("train", "valid", "test", "walk_forward", "expanding", "universe"),
    *("horizons", "lag", "price", "seed", "minutes", "device"),
)
_IDENTITY = {*_COMMON, "protocol", "recipe"} - {"seed", "device"}


class _Reference(nn.Module):
    """A model without recipes or options: its settings are the comparison's own."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()


def plan_comparison(
    models: str | Sequence[str | type[nn.Module]], seeds: int, given: dict[str, Any]
) -> tuple[Settings, list[Settings]]:
    """The settings that all share, and those of each seed and model.

    An option in ``given`` goes to the models that have it.
    """
    listed = re.findall(r"[^,\s]+", models) if isinstance(models, str) else map(model_name, models)
    expanded = (each for name in listed for each in (MODELS if name.lower() == "all" else [name]))
    names = list(dict.fromkeys(map(model_name, expanded)))
    if not names or seeds < 1:
        raise UserError("Give at least one model and one seed, as in --models factorgcl,gru.")
    if "model" in given:
        raise UserError("A comparison takes --models, not a model setting.")
    given = dict(given)
    given |= given.pop("options", {})
    fields = {key: value for key, value in given.items() if key in Settings.model_fields}
    shared = resolve_settings(_Reference, **fields)
    common = {key: getattr(shared, key) for key in _COMMON}

    takes = {name: inspect.signature(model_class(name)).parameters for name in names}
    known = {*fields, *(key for parameters in takes.values() for key in parameters)}
    entries = []
    for seed in range(shared.seed, shared.seed + seeds):
        for name in names:
            # A name that no model knows is kept, for resolve_settings to refuse with a hint.
            own = {key: given[key] for key in given if key in takes[name] or key not in known}
            entries.append(resolve_settings(name, **(own | fields | common | {"seed": seed})))
    return shared, entries


def comparison_output(
    out: str | Path, resume: bool, overwrite: bool, inputs: Iterable[object]
) -> RunsOutput:
    names = [MARKER, *LEADERBOARDS, *(f"{_RUNS}/{name}" for name in RUN_FILES)]
    modes = {"resume": resume and not overwrite, "overwrite": overwrite}
    return RunsOutput(out, "compare", names, inputs=inputs, adopt=_belongs, **modes)


def kept_runs(output: RunsOutput) -> list[Path]:
    """The runs that the comparison goes on from."""
    _read_marker(output.path)  # A newer format is refused even if it is to be overwritten.
    runs = [] if output.overwrite else list(filter(holds_work, sorted(output.path.glob(_RUNS))))
    if runs and not output.resume:
        raise UserError(f"{output.path} holds a comparison. {_FIX}")
    return runs


def stage_marker(output: RunsOutput, shared: Settings, market: Market, resumed: bool) -> None:
    """Record what makes two comparisons the same one. Models and seeds may come and go."""
    about = shared.model_dump(mode="json", include=_IDENTITY)
    if resumed and (earlier := _read_marker(output.path)):
        changed = [key for key in about if earlier.get(key, about[key]) != about[key]]
        if changed or not market.has_fingerprint(earlier["data"]):
            what = changed[0] if changed else "data"
            raise UserError(f"{output.path} holds a comparison whose {what} differs. {_FIX}")
    write_json(output.stage / MARKER, {"format": FORMAT, "data": market.fingerprint(), **about})


def run_place(entry: Settings) -> str:
    """Where a model and seed's run lies within the comparison's folder."""
    model = re.sub(r"[^\w.]", "-", entry.model)
    return f"runs/{model}/seed{entry.seed}"


def _read_marker(folder: Path) -> dict[str, Any] | None:
    """None if there is none, or if the file of that name is somebody else's."""
    try:
        found = json.loads((folder / MARKER).read_bytes())
    except (OSError, ValueError):
        return None
    if not (isinstance(found, dict) and {"data", "horizons", "walk_forward"} <= found.keys()):
        return None
    if found.get("format", FORMAT) != FORMAT:
        raise too_new(folder / MARKER, f"format {found['format']}")
    return found


def _belongs(path: Path) -> bool:
    if path.name in (MARKER, *LEADERBOARDS):
        return _read_marker(path.parent) is not None
    return belongs_to_a_run(path)


def leaderboard_row(
    entry: Settings, outcome: Fitted | Exception, shared: Settings, market: Market
) -> ModelResult:
    """One row of the leaderboard: headline metrics, and a backtest without diagnostics."""
    if isinstance(outcome, Exception):
        return ModelResult(entry.model, entry.seed, failure=describe(outcome))
    scores, effort = outcome.scores, outcome.effort
    label = shared.model_dump(include={"horizons", "lag", "price", "universe"})
    evaluation = evaluate_scores(scores, market, detailed=False, **label)
    if alarm := leak_alarm(evaluation.metrics):
        warnings.warn(f"{entry.model}: {alarm}", DataWarning, stacklevel=2)
    return ModelResult(
        entry.model,
        entry.seed,
        evaluation=evaluation,
        backtest=run_backtest(scores, market, trading_rule(shared, scores), diagnostics=False),
        parameters=effort["parameters"] or None,
        seconds=effort["seconds"],
        still_improving=effort["still_improving"],
    )
