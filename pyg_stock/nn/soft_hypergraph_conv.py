"""The hypergraph operator behind FactorGCL's prior and hidden beta."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from torch_geometric.typing import SparseTensor

from pyg_stock.errors import UserError
from pyg_stock.nn._pairs import PairPassing, Pairs
from pyg_stock.nn._spmm import add_up, take
from pyg_stock.nn._tensors import (
    broadcasts_to,
    check_features,
    check_positive,
    expand_mask,
    finite_absent,
    inverse_power,
    is_eager_cpu,
    resolve_batch,
)

DENSE_SHARE = 1 / 8
"""Thin matrix products overtake sparse sums once this share of the incidence is filled ..."""
DENSE_PAIRS = 4096
"""... and there are enough pairs for the route to matter."""


def dense_is_faster(num_pairs: int, num_stocks: int, num_edges: int) -> bool:
    return num_pairs >= max(DENSE_PAIRS, DENSE_SHARE * num_stocks * num_edges)


class SoftHypergraphConv(PairPassing):
    r"""Hypergraph convolution for an incidence with real, differentiable entries.

    .. math::
        X' = D_n^{-1/2} B W D_e^{-1} B^\top D_n^{-1/2} X \Theta

    :math:`B` is the incidence and :math:`W` the diagonal of hyperedge weights. :math:`D_n` holds
    the row sums of :math:`|BW|` and :math:`D_e` the column sums of :math:`|B|`, so entries may be
    negative. A stock of degree zero, or an absent one, sends nothing and gets zero. This is
    equation 1 of "FactorGCL: A Hypergraph-Based Factor Model with Temporal Residual Contrastive
    Learning for Stock Returns Prediction" (AAAI 2025), without its activation.

    No N x N matrix is built: a well-filled incidence takes two thin matrix products, and a sparse
    one two rounds of message passing.

    Args:
        in_channels: Features of a stock.
        out_channels: Features of the result. :math:`\Theta^\top` is ``lin.weight``.

    Shapes:
        - input: ``x`` [..., N, in_channels]; ``incidence`` as a dense [..., N, E] tensor, a sparse
          [N, E] tensor or ``SparseTensor``, or an index [2, P] with ``weight`` [P] or [..., P];
          ``hyperedge_weight`` [E]; ``mask`` [..., N]; ``batch`` [N]
        - output: [..., N, out_channels]
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        check_positive(in_channels=in_channels, out_channels=out_channels)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.lin = nn.Linear(in_channels, out_channels, bias=False)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin.reset_parameters()

    def forward(
        self,
        x: Tensor,
        incidence: Tensor | SparseTensor,
        weight: Tensor | None = None,
        mask: Tensor | None = None,
        batch: Tensor | None = None,
        *,
        hyperedge_weight: Tensor | None = None,
        num_edges: int | None = None,
        batch_size: int | None = None,
    ) -> Tensor:
        """Apply the operator.

        Args:
            x: The stocks' features.
            incidence: A matrix, or an integer index with stocks in row 0 and hyperedges in row 1.
            weight: The incidence's entry for each pair of an index. One by default.
            mask: Which stocks are present.
            batch: Each stock's batch entry. Entries never mix, even if they share a hyperedge.
            hyperedge_weight: The diagonal of :math:`W`. One by default.
            num_edges, batch_size: The counts. Passing them saves a GPU from reading them back.
        """
        check_features(x, self.in_channels)
        mask = expand_mask(mask, x)
        batch, batch_size = resolve_batch(batch, batch_size, x)
        x = finite_absent(x, mask)
        if _is_index(incidence):
            pairs = Pairs.from_index(incidence, x, num_edges)
        else:
            _check_matrix(incidence, weight, x)
            if isinstance(incidence, Tensor) and incidence.layout == torch.strided:
                _check_hyperedge_weight(hyperedge_weight, incidence.size(-1))
                matrix = incidence.to(x.dtype).expand(*x.shape[:-1], -1)
                matrix = finite_absent(matrix, mask)
                return self._dense(
                    x, matrix, matrix.abs(), mask, batch, batch_size, hyperedge_weight
                )
            pairs, weight = _read_sparse(incidence)
            pairs.checked(x)

        _check_hyperedge_weight(hyperedge_weight, pairs.num_edges)
        if weight is None:
            weight = x.new_ones(pairs.stock.shape)
        else:
            pairs.check_values(weight, x, "weight")
            weight = weight.to(x.dtype)
        if mask is not None:
            weight = torch.where(take(mask, pairs.stock), weight, 0)
        if dense_is_faster(len(pairs.stock), pairs.num_stocks, pairs.num_edges):
            matrix, size = (_densify(pairs, values, x) for values in (weight, weight.abs()))
            return self._dense(x, matrix, size, None, batch, batch_size, hyperedge_weight)
        if batch is not None and not (is_eager_cpu(x) and pairs.is_separate(batch)):
            pairs = pairs.separate(batch, batch_size)
            if hyperedge_weight is not None:
                hyperedge_weight = hyperedge_weight.repeat(batch_size)
        return self._sparse(x, pairs, weight, hyperedge_weight)

    def _sparse(
        self, x: Tensor, pairs: Pairs, weight: Tensor, hyperedge_weight: Tensor | None = None
    ) -> Tensor:
        size = weight.abs()
        edge_scale = inverse_power(add_up(size, pairs.edge, pairs.num_edges))
        if hyperedge_weight is not None:
            edge_scale = edge_scale * hyperedge_weight
            size = size * hyperedge_weight.abs()[pairs.edge]
        stock_scale = inverse_power(add_up(size, pairs.stock, pairs.num_stocks), 0.5)
        weight = weight * take(stock_scale, pairs.stock)
        e = self.to_edges(x, pairs, weight * take(edge_scale, pairs.edge))
        return self.to_stocks(self.lin(e), pairs, weight)

    def _dense(
        self,
        x: Tensor,
        matrix: Tensor,
        size: Tensor,
        mask: Tensor | None,
        batch: Tensor | None,
        batch_size: int,
        hyperedge_weight: Tensor | None = None,
    ) -> Tensor:
        """Two thin products. ``size`` is the absolute value of ``matrix`` [..., N, E]."""
        degree = size.sum(-1) if hyperedge_weight is None else size @ hyperedge_weight.abs()
        present = x.new_ones(x.shape[:-1]) if mask is None else mask.to(x.dtype)
        scaled = matrix * (inverse_power(degree, 0.5) * present).unsqueeze(-1)

        def convolve(x: Tensor, scaled: Tensor, size: Tensor, present: Tensor) -> Tensor:
            edge_scale = inverse_power(present.mT @ size)
            if hyperedge_weight is not None:
                edge_scale = edge_scale * hyperedge_weight
            return scaled @ self.lin((scaled.mT @ x) * edge_scale.mT)

        parts = x, scaled, size, present.unsqueeze(-1)
        if batch is None:
            return convolve(*parts)
        if is_eager_cpu(x):
            order, counts = batch.argsort(stable=True), batch.bincount().tolist()
            entries = zip(
                *(p.index_select(-2, order).split(counts, -2) for p in parts), strict=True
            )
            out = torch.cat([convolve(*entry) for entry in entries], -2)
            return torch.empty_like(out).index_copy(-2, order, out)
        # Fixed shapes: every entry sees all stocks, with those of the others weighted by zero.
        own = one_hot(batch, batch_size).t().unsqueeze(-1).to(x.dtype)
        x, scaled, size, present = (part.unsqueeze(-3) for part in parts)
        return convolve(x, scaled * own, size, present * own).sum(-3)


def _is_index(incidence: Tensor | SparseTensor) -> bool:
    return (
        isinstance(incidence, Tensor)
        and incidence.layout == torch.strided
        and incidence.dtype in (torch.int32, torch.int64)
    )


def _check_matrix(incidence: Tensor | SparseTensor, weight: Tensor | None, x: Tensor) -> None:
    shape = tuple(incidence.shape if isinstance(incidence, Tensor) else incidence.sizes())
    if shape[-2:-1] != (x.size(-2),) or not broadcasts_to(shape[:-2], x.shape[:-2]):
        raise UserError(
            f"A matrix 'incidence' must have shape [..., {x.size(-2)}, hyperedges] to match 'x' "
            f"{list(x.shape)}, but has {list(shape)}. An index must hold integers"
        )
    if weight is not None:
        raise UserError("'weight' goes with an index. A matrix 'incidence' holds its own weights")


def _check_hyperedge_weight(hyperedge_weight: Tensor | None, num_edges: int) -> None:
    if hyperedge_weight is not None and hyperedge_weight.shape != (num_edges,):
        raise UserError(
            f"'hyperedge_weight' must have shape [{num_edges}], but has "
            f"{list(hyperedge_weight.shape)}. Pass 'num_edges' if the last hyperedges are empty"
        )


def _read_sparse(incidence: Tensor | SparseTensor) -> tuple[Pairs, Tensor | None]:
    if not isinstance(incidence, Tensor):
        stock, edge, weight = incidence.coo()
        return Pairs(stock, edge, *incidence.sparse_sizes()), weight
    if incidence.dim() != 2:
        raise UserError("A sparse 'incidence' must be 2-D. Give an index and a weight for each day")
    matrix = incidence.to_sparse_coo().coalesce()
    stock, edge = matrix.indices()
    return Pairs(stock, edge, matrix.size(0), matrix.size(1)), matrix.values()


def _densify(pairs: Pairs, values: Tensor, x: Tensor) -> Tensor:
    cell = pairs.stock * pairs.num_edges + pairs.edge
    matrix = add_up(values, cell, pairs.num_stocks * pairs.num_edges)
    return matrix.unflatten(-1, (pairs.num_stocks, pairs.num_edges)).expand(*x.shape[:-1], -1)
