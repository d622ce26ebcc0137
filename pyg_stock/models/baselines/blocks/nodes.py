"""A block's present stock-days as one PyG batch, in which each day of each sample is a graph."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_stock.data.graph import EXPOSED_TO, Sample
from pyg_stock.models.baselines.blocks.hypergraph import Hypergraph


def leaves_absent_out(mask: Tensor) -> bool:
    """Finding the present rows makes a device wait, and costs a CPU nothing."""
    return mask.is_cpu


class Nodes:
    """M rows for the stock-days under ``mask`` ``[days, N]``, by day and then by sample.

    On a CPU absent stocks are left out altogether. Elsewhere shapes must not depend on values, so
    every stock-day keeps a row and ``present`` tells them apart. One more absent row at the end
    then takes all the memberships that do not hold, which keeps them out of every real hyperedge.

    Args:
        kind: The node type whose days these are.

    Attributes:
        index: ``[M]``, each row's position among the ``days × N`` stock-days.
        stock: ``[M]``, its column.
        batch: ``[M]``, its cross-section: one day of one sample. It is sorted.
        present: ``[M]``, or None if all rows are.
    """

    def __init__(self, data: Sample, mask: Tensor, kind: str = "stock") -> None:
        self.data, self.mask, self.present = data, mask, None
        if leaves_absent_out(mask):
            self.index = mask.flatten().nonzero().flatten()
        else:
            self.present = F.pad(mask.flatten(), (0, 1))
            self.index = torch.arange(len(self.present), device=mask.device)
            self.index[-1:] -= 1
        day, self.stock = self.index // mask.size(1), self.index % mask.size(1)
        sample, samples = data[kind].get("batch"), data.num_samples
        self.batch = day * samples + (0 if sample is None else sample[self.stock])
        self.batch_size = len(mask) * samples

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def counts(self) -> list[int]:
        """The number of rows in each cross-section."""
        days, stocks = self.mask.shape
        if self.present is not None and self.batch_size == days:
            return [*[stocks] * (days - 1), stocks + 1]
        return self.batch.bincount(minlength=self.batch_size).tolist()

    @cached_property
    def row(self) -> Tensor:
        """``[days, N]``: the row of each present stock-day."""
        return self.unpack(torch.arange(len(self), device=self.mask.device))

    def fill_absent(self, x: Tensor, value: float = 0) -> Tensor:
        """``[M, ...]`` with ``value`` in the rows that are not present."""
        if self.present is None:
            return x
        return x.masked_fill(~self.present.view(-1, *[1] * (x.dim() - 1)), value)

    def pack(self, x: Tensor) -> Tensor:
        """The last days of ``[L, N, ...]`` as ``[M, ...]``."""
        return x[-len(self.mask) :].flatten(0, 1).index_select(0, self.index)

    def unpack(self, x: Tensor) -> Tensor:
        """``[M, ...]`` as ``[days, N, ...]``, with zero for absent stocks."""
        if self.present is None:
            x = x.new_zeros(self.mask.numel(), *x.shape[1:]).index_copy_(0, self.index, x)
        return self.fill_absent(x)[: self.mask.numel()].unflatten(0, self.mask.shape)

    def windows(self, x: Tensor, length: int) -> Tensor:
        """``[M, length, ...]``: of ``[L, N, ...]``, the days that end on each node's own."""
        first = len(x) - len(self.mask) - length + 1
        offsets = torch.arange(first, first + length, device=x.device) * x.size(1)
        rows = self.index[:, None] + offsets
        return x.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def sections(self, *packed: Tensor) -> Iterator[tuple[Any, ...]]:
        """For each cross-section, its part of each tensor and then of ``present``."""
        present = (
            [None] * self.batch_size if self.present is None else self.present.split(self.counts)
        )
        return zip(*(x.split(self.counts) for x in packed), present, strict=True)

    def each(self, function: Callable[..., Tensor], *packed: Tensor) -> Tensor:
        """Apply ``function`` to each of the :meth:`sections`, and join the results."""
        return torch.cat([function(*section) for section in self.sections(*packed)])

    def subset(self, chosen: Tensor) -> tuple["Nodes", Tensor]:
        """The nodes that are ``chosen`` ``[M]``, and for each of their rows, one of these."""
        nodes = Nodes(self.data, self.unpack(chosen))
        return nodes, nodes.fill_absent(nodes.pack(self.row), len(self) - 1)

    def link(self, node: Tensor, edge: Tensor, holds: Tensor, num_edges: int) -> Hypergraph:
        """The memberships that hold. Unless absent rows are left out, the last edge is spare."""
        node, edge, holds = (x.flatten() for x in torch.broadcast_tensors(node, edge, holds))
        if self.present is None:
            kept = holds.nonzero().flatten()
            node, edge = node.index_select(0, kept), edge.index_select(0, kept)
        else:
            node, edge = node.where(holds, len(self) - 1), edge.where(holds, num_edges - 1)
        return Hypergraph(node, edge, len(self), num_edges)

    def industries(self, loops: Literal["none", "lone", "all"] = "none") -> Hypergraph:
        """One hyperedge for each of the ``industry_days``.

        Args:
            loops: Add a one-node hyperedge for every node, or for those that are in no other.
        """
        (stock, factor), groups = self.data[EXPOSED_TO].edge_index, self.industry_days
        graph = self.link(self.row[:, stock], groups.row[:, factor], self._holds, len(groups))
        if loops == "none":
            return graph
        node = torch.arange(len(self), device=stock.device)
        if loops == "lone":
            node = self.subset(graph.merge(torch.ones_like(graph.stock), "sum") == 0)[1]
        edge = torch.arange(len(groups), len(groups) + len(node), device=node.device)
        pairs = torch.cat([graph.stock, node]), torch.cat([graph.edge, edge])
        return Hypergraph(*pairs, len(self), len(groups) + len(node))

    @cached_property
    def industry_days(self) -> "Nodes":
        """The industries that have a member, on each day."""
        factor, holds = self.data[EXPOSED_TO].edge_index[1], self._holds.float()
        members = holds.new_zeros(len(holds), self.data["factor"].num_nodes)
        return Nodes(self.data, members.index_add_(1, factor, holds) > 0, "factor")

    def groups(self, label: Tensor, num_groups: int) -> Hypergraph:
        """One hyperedge for each ``label`` ``[M]`` in each cross-section; -1 is in none."""
        node, holds = torch.arange(len(self), device=label.device), self.fill_absent(label >= 0)
        edge = self.batch * num_groups + label
        return self.link(node, edge, holds, self.batch_size * num_groups + 1)

    @cached_property
    def _holds(self) -> Tensor:
        stock = self.data[EXPOSED_TO].edge_index[0]
        return self.data.membership(len(self.mask)) & self.mask[:, stock]
