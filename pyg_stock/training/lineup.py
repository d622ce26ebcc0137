"""Which fits a comparison makes: every model and variant on the same days, stocks and budget."""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from pyg_stock.data import Market
from pyg_stock.errors import UserError
from pyg_stock.inference.run import Fitted
from pyg_stock.inference.settings import Settings, resolve_settings
from pyg_stock.models.registry import MODELS, model_class, model_name
from pyg_stock.training.variants import Variant

_PERIODS = ("train", "valid", "test", "walk_forward", "expanding")
_LABELS = ("universe", "horizons", "lag", "price")
COMMON = (*_PERIODS, *_LABELS, "seed", "minutes", "device")
"""What a recipe may not choose for itself, or its model would sit another exam."""


class _Reference(nn.Module):
    """A model without recipes or options: its settings are the comparison's own."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()


class Entry(NamedTuple):
    """One run to fit: its contestant, its place in the comparison, and its added features."""

    name: str
    settings: Settings
    place: str
    feature: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Lineup:
    """The settings that all are judged by, and the runs to fit.

    Attributes:
        base: The first contestant, if it is a run. The fits then have its own columns.
    """

    exam: Settings
    entries: list[Entry]
    base: Fitted | None

    @property
    def features(self) -> list[Any]:
        """Those that any variant adds."""
        return list(dict.fromkeys(each for entry in self.entries for each in entry.feature))

    def markets(self, market: Market, asked: Sequence[str]) -> dict[tuple[Any, ...], Market]:
        """For no added features and for each variant's, the market without the other variants'.

        Each run is so the one that ``train`` makes, and holds whatever is tried beside it.

        Args:
            asked: The features that all were asked to have.
        """
        columns = [*market.features, *market.market_features]
        common = set(columns) - _matching(columns, self.features)
        if self.base:
            common = _matching(columns, (name.partition(":")[2] for name in self.base.features))
        common |= _matching(columns, asked)
        markets = {}
        for added in dict.fromkeys([(), *(entry.feature for entry in self.entries)]):
            own = common | _matching(columns, added)
            if added and own == common:
                raise UserError(f"The first contestant has the feature {added[0]} already.")
            markets[added] = replace(
                market,
                features={name: x for name, x in market.features.items() if name in own},
                market_features={n: x for n, x in market.market_features.items() if n in own},
            )
        return markets


def model_names(item: Any) -> list[str]:
    """The models that a listed item stands for; none if it is a run, a table or a path."""
    if isinstance(item, type):
        return [model_name(item)]
    if not isinstance(item, str):
        return []
    if item.lower() in ("all", *MODELS):
        return list(MODELS) if item.lower() == "all" else [model_name(item)]
    is_path = Path(item).exists() or re.search(r"[/\\*]|^[^:]*\.[^:]*$", item)
    return [] if is_path and not re.search(r"\.py(:|$)", item) else [item]


def plan_lineup(
    contestants: Mapping[str, Fitted | bool],
    variants: Sequence[Variant],
    seeds: int,
    given: Mapping[str, Any],
) -> Lineup:
    """Settle the exam, and the settings of each seed of each model and variant.

    Args:
        contestants: By name, its first run; else True for a table, and False for a model to fit.
        given: The user's settings. An option goes to the models that have it.
    """
    if not contestants or seeds < 1:
        raise UserError("Give at least one model and one seed, as in --models factorgcl,gru.")
    if "model" in given:
        raise UserError("A comparison takes --models, not a model setting.")
    given = dict(given)
    given |= given.pop("options", {})
    names = [name for name, each in contestants.items() if each is False]
    if not (names or variants) and (idle := given.keys() - {"test", "protocol", *_LABELS}):
        raise UserError(f"Nothing is fitted for runs and tables, so {min(idle)} has no effect.")
    first, leader = next(iter(contestants.items()))
    base = leader if isinstance(leader, Fitted) else None
    if variants and leader is True:
        raise UserError(f"{first} is a table, and has no variants. List a model or a run first.")
    if variants and not base:
        # Fits tell more as seeds than as members, and an answer comes several times sooner.
        given = {"members": 1} | given

    run = next((each for each in contestants.values() if isinstance(each, Fitted)), None)
    fields = {key: value for key, value in given.items() if key in Settings.model_fields}
    fields = _exam_of(run, given) | fields
    exam = resolve_settings(_Reference, **fields)
    fields |= {key: getattr(exam, key) for key in COMMON}
    models = {name: name for name in names} | (
        {first: base.settings.model} if base and variants else {}
    )
    takes = {name: inspect.signature(model_class(each)).parameters for name, each in models.items()}
    known = {*fields, *(key for parameters in takes.values() for key in parameters)}
    # A name that no model knows is kept, for resolve_settings to refuse with a hint.
    chosen = {
        name: {key: given[key] for key in given if key in takes[name] or key not in known} | fields
        for name in models
    }
    entries = [
        Entry(name, settings, run_place(settings))
        for seed in range(exam.seed, exam.seed + seeds)
        for name in names
        for settings in [resolve_settings(name, **chosen[name] | {"seed": seed})]
    ]
    for variant in variants:
        if variant.name in contestants:
            raise UserError(f"{variant.name} names a variant and another contestant. Rename one.")
        each = variant.settings(
            base.settings if base else entries[0].settings, chosen[first], seeds
        )
        entries += (Entry(variant.name, s, run_place(s, variant), variant.feature) for s in each)
    return Lineup(exam, entries, base)


def run_place(settings: Settings, variant: Variant | None = None) -> str:
    """Where a run lies within the comparison's folder."""
    model = re.sub(r"[^\w.]", "-", settings.model)
    return f"runs/{model}{f'+{variant.folder}' if variant else ''}/seed{settings.seed}"


def _exam_of(run: Fitted | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The run's protocol, dates and labels. Any date that is given replaces all of its dates."""
    if run is None or "protocol" in given:
        return {}
    dates = () if given.keys() & set(_PERIODS) else _PERIODS
    return {key: getattr(run.settings, key) for key in ("protocol", *dates, *_LABELS)}


def _matching(columns: Sequence[str], patterns: Iterable[Any]) -> set[str]:
    wanted = [getattr(each, "__name__", each).casefold() for each in patterns]
    return {
        name
        for name in columns
        if any(name.casefold() == each or fnmatchcase(name.casefold(), each) for each in wanted)
    }
