"""FactorGCL's prior beta."""

from torch import Tensor
from torch.nn.functional import leaky_relu

from pyg_stock.nn._route import Route
from pyg_stock.nn.soft_hypergraph_conv import SoftHypergraphConv


class PriorBetaConv(SoftHypergraphConv):
    r"""The part of each stock's embedding that known factors explain (FactorGCL, AAAI 2025).

    .. math::
        X' = \mathrm{LeakyReLU}(D_n^{-1/2} \beta D_e^{-1} \beta^\top D_n^{-1/2} X \Theta)

    Each factor, such as an industry or size, is a hyperedge, and :math:`\beta` holds the stocks'
    exposures to them. See :class:`SoftHypergraphConv` for the degrees.

    Args:
        in_channels: Features of a stock, or -1 to take them from the first input.
        out_channels: Features of the result. :math:`\Theta^\top` is ``lin.weight``.
        kwargs: Arguments of ``MessagePassing``, such as ``aggr``.

    Shapes:
        - input: ``x`` [..., N, in_channels], ``hyperedge_index`` [2, P], ``exposure`` [P] or
          [..., P], ``mask`` [..., N], ``batch`` [N]
        - output: [..., N, out_channels]
    """

    def forward(  # type: ignore[override]
        self,
        x: Tensor,
        hyperedge_index: Tensor,
        exposure: Tensor | None = None,
        mask: Tensor | None = None,
        batch: Tensor | None = None,
        *,
        num_edges: int | None = None,
        batch_size: int | None = None,
    ) -> Tensor:
        """Apply the layer. Other arguments are those of :meth:`SoftHypergraphConv.forward`.

        Args:
            x: The stocks' features.
            hyperedge_index: Pairs, with the stock in row 0 and the factor in row 1.
            exposure: One value a pair, one by default. Zero means no member on that day.
        """
        out = super().forward(
            x, hyperedge_index, exposure, mask, batch, num_edges=num_edges, batch_size=batch_size
        )
        # In place, unless a hook or an aggregation may have kept the messages' sum.
        return leaky_relu(out, inplace=self._choose_route(x) is Route.CPU)
