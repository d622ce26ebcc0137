"""MSTNN: multi-scale convolutions over a stock's past, and attention over its industries' past."""

from collections.abc import Sequence
from typing import ClassVar, Literal, cast

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pyg_stock.data.graph import Sample
from pyg_stock.models.contract import RELATION_PREFIX, Forecast, Recipes
from pyg_stock.nn import MultiScaleConv3d, TemporalHypergraphConv
from pyg_stock.nn.functional import center, dense

KERNELS = {"a": (3, 3, 3), "b": (3, 5, 5)}


class _Mixer(nn.Sequential):
    """A linear layer, a LeakyReLU and a linear layer, run by the fused kernels."""

    def forward(self, x: Tensor) -> Tensor:
        first, _, second = cast(Sequence[nn.Linear], self)
        return dense(dense(x, first.weight, first.bias, "leaky_relu"), second.weight, second.bias)


class MSTNN(nn.Module):
    """The model of "Multi-Scale Temporal Neural Network for Stock Trend Prediction Enhanced by
    Temporal Hyperedge Learning" (IJCAI 2025), in a form that never reads a later day.

    Args:
        filters: Which of the 3D CNN's kernels to use: A (3×3×3), B (3×5×5), both or none. The
            recipe ``tuned`` sets ``"none"``.
        cube, multiplier, init: See :class:`~pyg_stock.nn.MultiScaleConv3d`.
        mixer_channels: The width of a two-layer network that mixes a stock's features before the
            attention. With 0 there is none, as in the paper.
        num_layers: The number of temporal hypergraph attention (THAN) layers. It may be 0.
        heads, head_channels: The number of attention heads, and the width of each.
        window, temporal, encoding: See :class:`~pyg_stock.nn.TemporalHypergraphConv`.
        dropout: The probability that each input of the output layer is dropped in training.
        relative: Whether to subtract each day's mean from the outputs before adding the bias.
            ``prob_up`` then compares stocks, and does not forecast the market's direction.
        relations: The sample's relations to use. Each gets its own THAN layers and its own output
            layer, which starts at zero. The output is the bias plus the parts in
            ``Forecast.details``: ``own_and_industry``, and ``relation:NAME`` for each relation.
        layer_norm: Whether to normalise each stock's features before the output layer, as the
            paper does. With only the paper's five inputs, that removes most of their signal.
    """

    recipes: ClassVar[Recipes] = {
        "tuned": {"task": "both", "days_per_step": 16, "target_clip": 4.0, "filters": "none"},
        "paper": {
            "task": "trend",
            "features": "averages",
            "days_per_step": 16,
            "lr": 5e-3,
            # The paper's 1e-2, on a loss that is summed over about 1,000 stocks. Ours is a mean.
            "weight_decay": 1e-5,
            "dropout": 0.2,
            "cube": (3, 12, 30),
            "multiplier": 1,
            "init": "xavier",
            "mixer_channels": 0,
            "heads": 8,
            "window": 20,
            "relative": False,
        },
    }

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        filters: Literal["ab", "a", "b", "none"] = "ab",
        cube: tuple[PositiveInt, PositiveInt, PositiveInt] = (3, 5, 5),
        multiplier: PositiveInt = 1,
        init: Literal["today", "xavier"] = "today",
        mixer_channels: NonNegativeInt = 64,
        num_layers: NonNegativeInt = 1,
        heads: PositiveInt = 4,
        head_channels: PositiveInt = 16,
        window: PositiveInt = 10,
        temporal: bool = True,
        encoding: Literal["periodic", "absolute", "none"] = "periodic",
        dropout: float = 0.0,
        relative: bool = True,
        relations: Sequence[str] = (),
        layer_norm: bool = True,
    ) -> None:
        super().__init__()
        self.relative, self.layer_norm = relative, layer_norm
        self.reach = window - 1 if temporal else 0
        self.history = num_layers * self.reach
        self.cnn, width = None, in_channels
        if filters != "none":
            kernels = tuple(KERNELS[name] for name in filters)
            self.cnn = MultiScaleConv3d(in_channels, multiplier, cube, kernels, init=init)
            self.history += self.cnn.history
            width = self.cnn.out_channels
        self.mixer: nn.Module = nn.Identity()
        if mixer_channels:
            self.mixer = _Mixer(
                nn.Linear(width, mixer_channels),
                nn.LeakyReLU(),
                nn.Linear(mixer_channels, mixer_channels),
            )
            width = mixer_channels

        def than() -> nn.ModuleList:
            sizes = head_channels, heads, window, encoding, temporal
            widths = [width, *[head_channels] * num_layers][:num_layers]
            return nn.ModuleList(TemporalHypergraphConv(each, *sizes) for each in widths)

        self.than = than()
        joined = width + (head_channels if num_layers else 0)
        self.norm = nn.LayerNorm(joined) if layer_norm else nn.Identity()
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(joined, out_channels, bias=False)
        self.bias = nn.Parameter(torch.zeros(out_channels))
        nn.init.xavier_uniform_(self.head.weight)

        self.relations = tuple(relations) if num_layers else ()
        self.relation_thans = nn.ModuleList(than() for _ in self.relations)
        self.relation_heads = nn.ModuleList(
            nn.Linear(head_channels, out_channels, bias=False) for _ in self.relations
        )
        for weight in self.relation_heads.parameters():
            nn.init.zeros_(weight)
        self.parts = ("own_and_industry", *(RELATION_PREFIX + name for name in self.relations))

    def forward(self, data: Sample, return_attention: bool = False) -> Forecast:
        """With ``return_attention``, ``details["attention"]`` is ``[D, E, heads, window]``."""
        days = data.num_days + len(self.than) * self.reach
        x = data["stock"].x
        x = self.mixer(x[-days:] if self.cnn is None else self.cnn(x, last=days))
        joined = x[-data.num_days :]
        details: dict[str, Tensor] = {}
        if self.than:
            peers, details = self._attend(self.than, x, data, None, return_attention)
            joined = torch.cat([joined, peers], dim=-1)
        parts = [self.head(self.dropout(F.leaky_relu(self.norm(joined), inplace=self.layer_norm)))]
        for relation, than, head in zip(
            self.relations, self.relation_thans, self.relation_heads, strict=True
        ):
            parts.append(head(self.dropout(self._attend(than, x, data, relation)[0])))
        if self.relative:
            section = data.scored, data["stock"].get("batch"), data.num_samples
            parts = [center(part, *section) for part in parts]
        details |= zip(self.parts, parts, strict=True)
        return Forecast(sum(parts, self.bias), details=details)

    def _attend(
        self,
        than: nn.Module,
        x: Tensor,
        data: Sample,
        relation: str | None,
        return_attention: bool = False,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Apply THAN layers to the industries or a ``relation``; also give the last attention."""
        details = {}
        for layer in than.children():
            days = x.size(0)
            graph = data.graph(days, relation)
            # The industries or groups of batched samples are apart already, and need no `batch`.
            x = layer(
                x,
                graph["hyperedge_index"],
                data.membership(days, relation),
                graph["mask"],
                day=data.day[-1, 0] + torch.arange(1 - days, 1, device=x.device),
                num_edges=graph["num_edges"],
                last=days - self.reach,
                return_attention=return_attention,
            )
            if return_attention:
                x, details["attention"] = x
        return x, details
