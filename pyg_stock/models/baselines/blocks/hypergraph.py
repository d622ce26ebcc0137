"""A hypergraph over a block's nodes, and PyG's attention on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch_geometric.nn import HypergraphConv
from torch_geometric.utils import degree, scatter


@dataclass(frozen=True)
class Hypergraph:
    """Memberships of nodes in hyperedges, none of which is empty. Nodes lie on the first axis."""

    node: Tensor
    edge: Tensor
    num_nodes: int
    num_edges: int

    @classmethod
    def from_labels(cls, node: Tensor, label: Tensor, num_nodes: int) -> Self:
        """One hyperedge for each label in use, in ascending order."""
        labels, edge = label.unique(return_inverse=True)
        return cls(node, edge, num_nodes, len(labels))

    @cached_property
    def index(self) -> Tensor:
        """PyG's ``hyperedge_index``."""
        return torch.stack([self.node, self.edge])

    @cached_property
    def sizes(self) -> Tensor:
        """The number of members of each hyperedge."""
        return degree(self.edge, self.num_edges)

    def with_loops(self, lone_only: bool = False) -> Self:
        """Add a one-node hyperedge for every node, or only for those that are in no other."""
        loops = torch.arange(self.num_nodes, device=self.node.device)
        if lone_only:
            loops = loops[degree(self.node, self.num_nodes) == 0]
        edges = torch.arange(len(loops), device=loops.device) + self.num_edges
        node, edge = torch.cat([self.node, loops]), torch.cat([self.edge, edges])
        return type(self)(node, edge, self.num_nodes, self.num_edges + len(loops))

    def members(self, x: Tensor) -> Tensor:
        """The node's features for each membership."""
        return x.index_select(0, self.node)

    def to_edges(self, x: Tensor, reduce: str = "mean") -> Tensor:
        """Each hyperedge's mean or sum of its members, or ``"any"`` for a value that they share."""
        return scatter(self.members(x), self.edge, 0, self.num_edges, reduce)

    def to_nodes(self, e: Tensor) -> Tensor:
        """Each node's mean of its hyperedges; zero if it is in none."""
        return self.merge(e.index_select(0, self.edge))

    def merge(self, values: Tensor, reduce: str = "mean") -> Tensor:
        """Each node's mean or sum of ``values``, which hold one row a membership."""
        return scatter(values, self.node, 0, self.num_nodes, reduce)


class HypergraphAttention(HypergraphConv):
    """PyG's attentive convolution with averaged heads, and hyperedge features made from members."""

    def __init__(
        self, in_channels: int, out_channels: int, heads: int, dropout: float, features: str
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            use_attention=True,
            heads=heads,
            concat=False,
            dropout=dropout,
        )
        self.features = features

    def forward(self, x: Tensor, graph: Hypergraph) -> Tensor:
        edges = graph.to_edges(x, self.features)
        return super().forward(x, graph.index, hyperedge_attr=edges, num_edges=graph.num_edges)
