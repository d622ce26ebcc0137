"""The two halves of the hypergraph convolution, for PyG's ``HeteroConv``."""

from typing import Any

from torch import Tensor

from pyg_stock.errors import UserError
from pyg_stock.nn._passing import HypergraphPassing
from pyg_stock.nn._route import Route
from pyg_stock.nn._tensors import expand_mask, sanitize_absent
from pyg_stock.nn.pairs import Pairs

Sides = Tensor | tuple[Tensor | None, Tensor | None]
Size = tuple[int | None, int | None] | None


class _Half(HypergraphPassing):
    def _read(
        self, x: Sides, edge_index: Tensor, mask: Sides | None, size: Size, stock_row: int
    ) -> tuple[Tensor, Tensor | None, Pairs, Tensor | None]:
        """The features of both sides, the pairs, and the stocks' mask."""
        source, target = (x, None) if isinstance(x, Tensor) else x
        if source is None:
            kind = "hyperedges" if stock_row else "stocks"
            raise UserError(f"{self} needs the features of the {kind}, but they are None")
        self._check_width(source, "..., nodes")
        counts = source.size(-2), (size and size[1]) if target is None else target.size(-2)
        pairs = Pairs.from_index(edge_index, counts[stock_row], counts[1 - stock_row], stock_row)
        mask = mask[stock_row] if isinstance(mask, tuple) else mask
        return source, target, pairs, expand_mask(mask, source, pairs.num_stocks)


class StockToHyperedgeConv(_Half):
    r"""The first half of :class:`SoftHypergraphConv`: each hyperedge pools its stocks.

    .. math::
        E' = D_e^{-1} B^\top D_n^{-1/2} X \Theta

    As in PyG's bipartite layers, ``x`` may be the pair (stocks, hyperedges). The hyperedges'
    features, or else ``size``, only give their number.

    Args:
        in_channels: Features of a stock, or -1 to take them from the first input.
        out_channels: Features of a hyperedge. :math:`\Theta^\top` is ``lin.weight``.
        kwargs: Arguments of ``MessagePassing``, such as ``aggr``.

    Shapes:
        - input: ``x`` [..., N, in_channels], ``edge_index`` [2, P] with stocks in row 0,
          ``edge_weight`` [P] or [..., P], ``mask`` [..., N], ``size`` (N, E)
        - output: [..., E, out_channels]
    """

    def __init__(self, in_channels: int, out_channels: int, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, 1, **kwargs)

    def forward(
        self,
        x: Sides,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        mask: Sides | None = None,
        size: Size = None,
    ) -> Tensor:
        x, e, pairs, mask = self._read(x, edge_index, mask, size, stock_row=0)
        route = self._choose_route(x)
        weight, _ = pairs.normalize(pairs.weights(edge_weight, x, mask, "edge_weight"), route)
        x = sanitize_absent(x, mask, route)
        e = self._send(x, weight, pairs.stock, pairs.edge, pairs.num_edges, route, e)
        return self.lin(e.to(x.dtype))


class HyperedgeToStockConv(_Half):
    r"""The second half of :class:`SoftHypergraphConv`: each stock reads its hyperedges.

    .. math::
        X' = D_n^{-1/2} B E \Theta

    It serves the reverse edge type, which PyG's ``ToUndirected`` adds. ``x`` may be the pair
    (hyperedges, stocks). The stocks' features, or else ``size``, only give their number.

    Args:
        in_channels: Features of a hyperedge, or -1 to take them from the first input.
        out_channels: Features of a stock. :math:`\Theta^\top` is ``lin.weight``.
        kwargs: Arguments of ``MessagePassing``, such as ``aggr``.

    Shapes:
        - input: ``x`` [..., E, in_channels], ``edge_index`` [2, P] with hyperedges in row 0,
          ``edge_weight`` [P] or [..., P], ``mask`` [..., N], ``size`` (E, N)
        - output: [..., N, out_channels]
    """

    def __init__(self, in_channels: int, out_channels: int, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, 1, **kwargs)

    def forward(
        self,
        x: Sides,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        mask: Sides | None = None,
        size: Size = None,
    ) -> Tensor:
        e, stocks, pairs, mask = self._read(x, edge_index, mask, size, stock_row=1)
        route, e = self._choose_route(e), self.lin(e)
        _, weight = pairs.normalize(pairs.weights(edge_weight, e, mask, "edge_weight"), route)
        if route is Route.PLAIN and stocks is not None and mask is not None:
            stocks = stocks.where(mask.unsqueeze(-1), 0)  # A subclass's message may read them.
        out = self._send(e, weight, pairs.edge, pairs.stock, pairs.num_stocks, route, stocks)
        return out.to(e.dtype)
