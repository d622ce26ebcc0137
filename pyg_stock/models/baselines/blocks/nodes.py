"""A block's present stock-days as one PyG batch, in which each day of each sample is a graph."""

from collections.abc import Callable
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyg_stock.data.graph import EXPOSED_TO, Sample
from pyg_stock.models.baselines.blocks.hypergraph import Hypergraph


class Nodes:
    """The M stock-days under ``mask`` on a sample's last ``days``, by day and then by sample.

    Absent stocks are left out altogether, so no statistic, attention or graph can see them.

    Attributes:
        index: ``[M]``, each node's position among the ``days × N`` stock-days.
        day, stock: ``[M]``, its two parts.
        batch: ``[M]``, the node's cross-section: one day of one sample. It is sorted.
    """

    def __init__(self, data: Sample, days: int) -> None:
        self.data = data
        self.mask = data["stock"].mask[-days:]
        self.day, self.stock = self.mask.nonzero().unbind(1)
        self.index = self.day * self.mask.size(1) + self.stock
        sample, samples = data["stock"].get("batch"), data.day.size(1)
        self.batch = self.day * samples + (0 if sample is None else sample[self.stock])
        self.batch_size = days * samples

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def counts(self) -> list[int]:
        """The number of nodes in each cross-section."""
        return self.batch.bincount(minlength=self.batch_size).tolist()

    def pack(self, x: Tensor) -> Tensor:
        """The last days of ``[L, N, ...]`` as ``[M, ...]``."""
        return x[-len(self.mask) :].flatten(0, 1).index_select(0, self.index)

    def unpack(self, x: Tensor) -> Tensor:
        """``[M, ...]`` as ``[days, N, ...]``, with zero for absent stocks."""
        out = x.new_zeros(self.mask.numel(), *x.shape[1:]).index_copy_(0, self.index, x)
        return out.unflatten(0, self.mask.shape)

    def windows(self, x: Tensor, length: int) -> Tensor:
        """``[M, length, ...]``: of ``[L, N, ...]``, the days that end on each node's own."""
        first = len(x) - len(self.mask) - length + 1
        offsets = torch.arange(first, first + length, device=x.device) * x.size(1)
        rows = self.index[:, None] + offsets
        return x.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def each(self, function: Callable[..., Tensor], *packed: Tensor) -> Tensor:
        """Apply ``function`` to the tensors one cross-section at a time, and join the results."""
        sections = zip(*(x.split(self.counts) for x in packed), strict=True)
        return torch.cat([function(*section) for section in sections])

    def industries(self) -> Hypergraph:
        """One hyperedge for each industry on each day, in the order of the cross-sections."""
        stock, factor = self.data[EXPOSED_TO].hyperedge_index
        day, pair = (self.data.membership(len(self.mask)) & self.mask[:, stock]).nonzero().unbind(1)
        node = self.unpack(torch.arange(len(self), device=stock.device))[day, stock[pair]]
        label = day * self.data["factor"].num_nodes + factor[pair]
        return Hypergraph.from_labels(node, label, len(self))

    def groups(self, label: Tensor, num_groups: int) -> Hypergraph:
        """One hyperedge for each ``label`` ``[M]`` in each cross-section; -1 is in none."""
        node = (label >= 0).nonzero().flatten()
        return Hypergraph.from_labels(node, (self.batch * num_groups + label)[node], len(self))


class DailyBatchNorm(nn.BatchNorm1d):
    """Batch normalisation of ``[M, ..., C]`` in which a batch is one cross-section.

    A statistic pooled over a block would show each day the days after it while training.
    """

    def forward(self, x: Tensor, nodes: Nodes) -> Tensor:  # type: ignore[override]
        return nodes.each(self._normalize, x) if self.training else self._normalize(x)

    def _normalize(self, x: Tensor) -> Tensor:
        running = self.running_mean, self.running_var
        training = self.training and len(x) > 1
        return F.batch_norm(x.flatten(0, -2), *running, self.weight, self.bias, training).view_as(x)
