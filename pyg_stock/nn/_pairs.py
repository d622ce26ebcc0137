"""A hypergraph as (stock, hyperedge) pairs, and message passing along them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from pyg_stock.errors import UserError
from pyg_stock.nn._extensions import extension_sum, extensions_serve
from pyg_stock.nn._spmm import spmm
from pyg_stock.nn._tensors import at_least_float32, broadcasts_to, is_eager_cpu


class Pairs(NamedTuple):
    """Stock ``stock[p]`` belongs to hyperedge ``edge[p]``."""

    stock: Tensor
    edge: Tensor
    num_stocks: int
    num_edges: int

    @classmethod
    def from_index(cls, index: Tensor, x: Tensor, num_edges: int | None) -> "Pairs":
        if index.dim() != 2 or len(index) != 2 or index.dtype not in (torch.int32, torch.int64):
            raise UserError(
                "'hyperedge_index' must hold integers with shape [2, pairs], "
                f"but is {index.dtype} with shape {list(index.shape)}"
            )
        stock, edge = (index.as_tensor() if isinstance(index, EdgeIndex) else index).long().unbind()
        if num_edges is None:
            num_edges = int(edge.max()) + 1 if len(edge) else 0
        return cls(stock, edge, x.size(-2), num_edges).checked(x)

    def checked(self, x: Tensor) -> "Pairs":
        """The CPU kernels trust their indices. Elsewhere torch's own operators check them."""
        if x.is_cpu and not torch.compiler.is_compiling() and len(self.edge):
            _check_range(self.stock, self.num_stocks, "stock", row=0)
            _check_range(self.edge, self.num_edges, "hyperedge", row=1)
        return self

    def check_values(self, values: Tensor, x: Tensor, name: str) -> None:
        """Check that there is one value a pair, for all days or for each."""
        shape = (*x.shape[:-2], len(self.stock))
        if values.shape[-1:] != shape[-1:] or not broadcasts_to(values.shape, shape):
            raise UserError(
                f"'{name}' must have one value a pair, with shape [{shape[-1]}]"
                + (f" or {list(shape)}" if len(shape) > 1 else "")
                + f", but has {list(values.shape)}"
            )

    def is_separate(self, batch: Tensor) -> bool:
        """Whether no hyperedge spans two batch entries, as after PyG's collation."""
        entry = batch[self.stock]
        owner = entry.new_zeros(self.num_edges).scatter_(0, self.edge, entry)
        return torch.equal(owner[self.edge], entry)

    def separate(self, batch: Tensor, batch_size: int) -> "Pairs":
        """Give each batch entry its own copy of the hyperedges."""
        edge = self.edge + self.num_edges * batch[self.stock]
        return self._replace(edge=edge, num_edges=self.num_edges * batch_size)


def _check_range(index: Tensor, size: int, kind: str, row: int) -> None:
    values = index.numpy()
    for value in (values.min(), values.max()):
        if not 0 <= value < size:
            raise UserError(
                f"Row {row} of 'hyperedge_index' names {kind} {value}, but there are {size} "
                f"{kind}s. Row 0 holds stocks and row 1 hyperedges, both counted from 0"
            )


class PairPassing(MessagePassing):
    """Weighted sums from stocks to hyperedges and back, through :meth:`propagate`.

    Features are [..., nodes, channels] and weights [..., pairs]. Weights broadcast along the
    leading axes, and features [..., 1, nodes, channels] along the weights' heads.
    """

    def __init__(self) -> None:
        super().__init__(aggr="sum", node_dim=-2)

    def to_edges(self, x: Tensor, pairs: Pairs, weight: Tensor) -> Tensor:
        return self._send(x, pairs.stock, pairs.edge, weight, pairs.num_edges)

    def to_stocks(self, e: Tensor, pairs: Pairs, weight: Tensor) -> Tensor:
        return self._send(e, pairs.edge, pairs.stock, weight, pairs.num_stocks)

    def _send(
        self, x: Tensor, source: Tensor, target: Tensor, weight: Tensor, num_targets: int
    ) -> Tensor:
        size, dtype = (x.size(-2), num_targets), x.dtype
        x, weight = at_least_float32(x), at_least_float32(weight)
        if (
            (is_eager_cpu(x) or extensions_serve(x))
            and x.numel()
            and weight.numel()
            and not self.explain
        ):
            # A sparse matrix sends `propagate` to `message_and_aggregate`. Only its pattern
            # counts, as the weights may have axes of days and heads.
            graph = torch.sparse_coo_tensor(
                torch.stack([target, source]), source, size[::-1], check_invariants=False
            )
        else:
            graph = torch.stack([source, target])
        # propagate_type: (x: Tensor, weight: Tensor)
        return self.propagate(graph, x=x, weight=weight, size=size).to(dtype)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return weight.unsqueeze(-1) * x_j

    def message_and_aggregate(self, adj_t: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        index, num_targets = adj_t._indices(), adj_t.size(0)
        if not is_eager_cpu(x):
            return extension_sum(x, weight, index[1], index[0], num_targets)
        if weight.numel() < x.shape[:-2].numel() * index.size(1) or weight.dim() < x.dim() - 1:
            weight = weight.expand(*x.shape[:-2], -1)
        return spmm(x, weight, index, num_targets)
