"""Industries and other relations as dated hyperedges, and the part of them that a sample holds."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_stock.data.memberships import Memberships, Relation


@dataclass(frozen=True, eq=False)
class Hyperedges:
    """One relation on the rows of a panel. A group is a hyperedge, and so is a pair of stocks.

    Attributes:
        names: The hyperedges' names.
        spans: ``[4, P]``, the stock, hyperedge, first row and end row of each membership. No stock
            is in a hyperedge twice on one day.
        details: More on each membership: its ``weight``, if there are any; in a pair, the
            ``partner`` and whether the stock is the ``other``.
    """

    names: tuple[str, ...]
    spans: np.ndarray
    details: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, relation: Relation | None, dates: pd.DatetimeIndex, symbols: pd.Index) -> Self:
        if relation is None:
            return cls((), np.zeros((4, 0), dtype=np.int64))
        first, stop = relation.rows(dates)
        spans = pd.DataFrame({"stock": relation.stock, "first": first, "stop": stop})
        if relation.weight is not None:
            spans["weight"] = relation.weight
        if isinstance(relation, Memberships):
            names, spans["edge"] = relation.names, relation.group
        else:
            pairs, edge = np.unique([relation.stock, relation.other], axis=1, return_inverse=True)
            names = tuple(symbols[pairs[0]] + " and " + symbols[pairs[1]])
            spans = spans.assign(edge=edge.ravel(), partner=relation.other, other=False)
            others = spans.assign(stock=relation.other, partner=relation.stock, other=True)
            spans = pd.concat([spans, others], ignore_index=True).query("stock != partner")
        spans = _disjoint(spans)
        table = [spans.pop(key).to_numpy(np.int64) for key in ("stock", "edge", "first", "stop")]
        return cls(names, np.stack(table), {key: spans[key].to_numpy() for key in spans})

    def holding(self, rows: range) -> np.ndarray:
        """``[P]``: the memberships that hold on any of ``rows``."""
        return (self.spans[2] < rows.stop) & (self.spans[3] > rows.start)

    def among(
        self, rows: range, node: np.ndarray, device: torch.device, renumber: bool = False
    ) -> "Incidence":
        """The memberships on ``rows`` of the stocks that have a number in ``node``, not -1.

        Args:
            renumber: Count only the hyperedges that have one of these memberships.
        """
        keep = self.holding(rows) & (node[self.spans[0]] >= 0)
        if "partner" in self.details:
            keep &= node[self.details["partner"]] >= 0
        parts = {key: values[keep] for key, values in self.details.items()}
        spans = parts["spans"] = self.spans.compress(keep, axis=1)
        spans[0] = node[spans[0]]
        if "partner" in parts:
            parts["partner"] = node[parts["partner"]]
        if renumber:
            parts["edges"], spans[1] = np.unique(spans[1], return_inverse=True)
        return Incidence(**{key: torch.from_numpy(part).to(device) for key, part in parts.items()})


@dataclass(frozen=True, eq=False)
class Incidence:
    """Some of a relation's spans and their details, on the model's device.

    Attributes:
        edges: If the hyperedges were renumbered, each one's position among the relation's names.
    """

    spans: Tensor
    edges: Tensor | None = None
    weight: Tensor | None = None
    partner: Tensor | None = None
    other: Tensor | None = None

    def exposure(self, rows: Tensor, mask: Tensor) -> Tensor:
        """``[L, P]`` on the ``rows`` ``[L, 1]``. A pair holds only while the partner is a node."""
        holds = (self.spans[2] <= rows) & (rows < self.spans[3])
        if self.partner is not None:
            holds &= mask.index_select(1, self.partner)
        return holds.float() if self.weight is None else holds * self.weight


def _disjoint(spans: pd.DataFrame) -> pd.DataFrame:
    """``spans`` without the days that an earlier span of the same membership covers."""
    member = ["stock", "edge"]
    spans = spans.sort_values([*member, "first"])
    covered = spans.groupby(member)["stop"].cummax().groupby([spans[key] for key in member])
    spans["first"] = np.maximum(spans["first"], covered.shift(fill_value=0))
    return spans[spans["first"] < spans["stop"]]
