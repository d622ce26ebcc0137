"""Several models and seeds on the same days, stocks and budget."""

import inspect
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from pyg_stock.data import Market
from pyg_stock.errors import UserError
from pyg_stock.evaluation import ModelResult, evaluate_scores
from pyg_stock.evaluation.backtest import run_backtest
from pyg_stock.files import write_json
from pyg_stock.inference.run import Fitted
from pyg_stock.inference.settings import Settings, resolve_settings
from pyg_stock.inference.snapshots import damaged
from pyg_stock.models.registry import MODELS, model_class, model_name
from pyg_stock.training.folder import RunFolder
from pyg_stock.training.pool import describe
from pyg_stock.training.trading import trading_rule

MARKER = "comparison.json"

# What a recipe may not choose for itself, or its model would sit another exam.
_COMMON = (
    *("train", "valid", "test", "walk_forward", "expanding", "universe"),
    *("horizons", "lag", "price", "seed", "minutes", "device"),
)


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


def claim_folders(
    out: Path,
    entries: Sequence[Settings],
    about: dict[str, Any],
    resume: bool,
    overwrite: bool,
    reading: dict[str, Any],
) -> list[RunFolder]:
    """A checked folder for each entry, if ``out`` is free or holds the comparison ``about``."""
    marker = out / MARKER
    if not overwrite and marker.exists() and any(out.glob("runs/*/*/weights/*")):
        fix = "Give another --out, or --overwrite to replace it."
        if not resume:
            raise UserError(f"{out} holds a comparison. {fix}")
        try:
            earlier = dict(json.loads(marker.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise damaged(marker) from error
        if changed := [key for key in about if earlier.get(key) != about[key]]:
            raise UserError(f"{out} holds a comparison whose {changed[0]} differs. {fix}")
    folders = []
    for entry in entries:
        folders.append(RunFolder(run_folder(out, entry), not overwrite, overwrite, reading))
        folders[-1].check(entry)
    write_json(marker, about)
    return folders


def run_folder(out: Path, entry: Settings) -> Path:
    return out / "runs" / re.sub(r"[^\w.]", "-", entry.model) / f"seed{entry.seed}"


def identify(shared: Settings, market: Market) -> dict[str, Any]:
    """What makes two comparisons the same one. Models and seeds may come and go."""
    keys = {*_COMMON, "protocol", "recipe"} - {"seed", "device"}
    return {"data": market.fingerprint(), **shared.model_dump(mode="json", include=keys)}


def leaderboard_row(
    entry: Settings, outcome: Fitted | Exception, shared: Settings, market: Market
) -> ModelResult:
    """One row of the leaderboard: headline metrics, and a backtest without diagnostics."""
    if isinstance(outcome, Exception):
        return ModelResult(entry.model, entry.seed, failure=describe(outcome))
    scores, effort = outcome.scores, outcome.effort
    return ModelResult(
        entry.model,
        entry.seed,
        evaluation=evaluate_scores(
            scores,
            market,
            horizons=shared.horizons,
            lag=shared.lag,
            price=shared.price,
            universe=shared.universe,
            detailed=False,
        ),
        backtest=run_backtest(scores, market, trading_rule(shared, scores), diagnostics=False),
        parameters=effort["parameters"] or None,
        seconds=effort["seconds"],
        still_improving=effort["still_improving"],
    )
