"""The contract between a model and the training loop, and the one place where it is read.

A model is a plain ``nn.Module`` built as ``Model(in_channels, out_channels, **options)``, whose
``forward`` takes a :class:`~pyg_stock.data.graph.Sample` and returns ``[D, N, out_channels]`` or a
:class:`Forecast`. The channels are one score a horizon, then one logit if the task includes the
trend. Day t's output may depend on nothing after day t, and on no stock outside ``mask``.
"""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Self

from torch import Tensor, nn

from pyg_stock.data.graph import Sample

Criterion = Callable[[Tensor], Tensor]
Recipes = dict[str, dict[str, Any]]

SUPPLIED_ARGUMENTS = ("features", "num_stocks", "relations", "trend")
"""What the loop passes by name, after the two sizes, to a constructor that asks for it."""
RELATION_PREFIX = "relation:"
"""Before a relation's name, it names that relation's part of the output in ``details``."""


@dataclass(frozen=True)
class Forecast:
    """A model's output, with what it wants kept.

    Attributes:
        output: ``[D, N, out_channels]``.
        state: ``[K, N, H]``, handed back as ``data["stock"].state`` with the next block of days.
        details: Intermediate results, for the model's own ``loss`` and for explanations.
    """

    output: Tensor
    state: Tensor | None = None
    details: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Contract:
    """The optional attributes and methods of a model, and what holds where it has none.

    Attributes:
        history: Days needed before the first scored one.
        future: Days read after a scored one, in training only.
        streaming: Whether it returns a state, and wants that back with the next block of days.
        loss: The training loss, in place of the criterion of the output.
        pretraining_loss: What the first ``pretrain_epochs`` minimise.
        prepare: Called once with the training days' returns, to fill buffers.
    """

    history: int = 0
    future: int = 0
    streaming: bool = False
    loss: Callable[[Forecast, Sample, Criterion], Tensor] | None = None
    pretraining_loss: Callable[[Sample], Tensor] | None = None
    prepare: Callable[[Tensor], None] | None = None

    @classmethod
    def of(cls, model: nn.Module) -> Self:
        names = [part.name for part in fields(cls)]
        return cls(**{name: getattr(model, name) for name in names if hasattr(model, name)})


def recipe_of(model: type[nn.Module], name: str) -> dict[str, Any]:
    """The settings and options that the model's recipe ``name`` changes."""
    return getattr(model, "recipes", {}).get(name, {})


def asks_for(model: type[nn.Module], argument: str) -> bool:
    return argument in inspect.signature(model).parameters


def options_of(model: type[nn.Module]) -> dict[str, Any]:
    """The type and default of each argument that the user may set; ``...`` for no default."""
    hints = typing.get_type_hints(model.__init__, include_extras=True)
    return {
        name: (hints.get(name, Any), ... if given.default is given.empty else given.default)
        for name, given in list(inspect.signature(model).parameters.items())[2:]
        if name not in SUPPLIED_ARGUMENTS
        and given.kind not in (given.VAR_KEYWORD, given.VAR_POSITIONAL)
    }
