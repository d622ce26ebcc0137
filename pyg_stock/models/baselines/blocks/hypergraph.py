"""Sums and means over the pairs of a block's nodes, and PyG's attention on them."""

from torch import Tensor
from torch_geometric.nn import HypergraphConv
from torch_geometric.utils import degree, scatter

from pyg_stock.nn.pairs import Pairs


class Hypergraph(Pairs):
    """Pairs whose stocks are a block's nodes, which lie on the first axis."""

    @property
    def sizes(self) -> Tensor:
        """The number of members of each hyperedge."""
        return degree(self.edge, self.num_edges)

    def members(self, x: Tensor) -> Tensor:
        """The node's features for each membership."""
        return x.index_select(0, self.stock)

    def to_edges(self, x: Tensor, reduce: str = "mean") -> Tensor:
        """Each hyperedge's mean or sum of its members."""
        return scatter(self.members(x), self.edge, 0, self.num_edges, reduce)

    def to_nodes(self, e: Tensor) -> Tensor:
        """Each node's mean of its hyperedges; zero if it is in none."""
        return self.merge(e.index_select(0, self.edge))

    def merge(self, values: Tensor, reduce: str = "mean") -> Tensor:
        """Each node's mean or sum of ``values``, which hold one row a membership."""
        return scatter(values, self.stock, 0, self.num_stocks, reduce)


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
        index, edges = graph.hyperedge_index, graph.to_edges(x, self.features)
        return super().forward(x, index, hyperedge_attr=edges, num_edges=graph.num_edges)
