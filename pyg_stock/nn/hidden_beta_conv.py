"""FactorGCL's hidden beta."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear

from pyg_stock.errors import UserError
from pyg_stock.nn._pairs import Pairs
from pyg_stock.nn._tensors import (
    check_features,
    check_positive,
    expand_mask,
    finite_absent,
    resolve_batch,
)
from pyg_stock.nn.soft_hypergraph_conv import SoftHypergraphConv, dense_is_faster


class HiddenBetaConv(SoftHypergraphConv):
    r"""The part of each stock's embedding that learned factors explain (FactorGCL, AAAI 2025).

    .. math::
        \beta &= \mathrm{sigmoid}(X C^\top) \\
        X' &= \mathrm{LeakyReLU}(D_n^{-1/2} \beta D_e^{-1} \beta^\top D_n^{-1/2} X \Theta)

    The rows of :math:`C` are ``prototypes``, one for each hidden factor. Gradients reach them
    through the exposures :math:`\beta` and through both degrees (see :class:`SoftHypergraphConv`).

    Args:
        in_channels: Features of a stock.
        out_channels: Features of the result. :math:`\Theta^\top` is ``lin.weight``.
        num_factors: The number M of hidden factors.
        top_k: Keep only each stock's ``top_k`` strongest exposures, for a sparse hypergraph.

    Shapes:
        - input: ``x`` [..., N, in_channels], ``exposure`` [..., N, M], ``mask`` [..., N],
          ``batch`` [N]
        - output: [..., N, out_channels], and the exposures [..., N, M] if asked for
    """

    def __init__(
        self, in_channels: int, out_channels: int, num_factors: int, top_k: int | None = None
    ) -> None:
        super().__init__(in_channels, out_channels)
        check_positive(num_factors=num_factors)
        if top_k is not None and not 1 <= top_k <= num_factors:
            raise UserError(f"'top_k' must be between 1 and {num_factors}, but is {top_k}")
        self.num_factors = num_factors
        self.top_k = top_k
        self.prototypes = nn.Parameter(torch.empty(num_factors, in_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.normal_(self.prototypes, std=self.in_channels**-0.5)

    def forward(  # type: ignore[override]
        self,
        x: Tensor,
        exposure: Tensor | None = None,
        mask: Tensor | None = None,
        batch: Tensor | None = None,
        *,
        return_exposure: bool = False,
        batch_size: int | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Apply the layer. Other arguments are those of :meth:`SoftHypergraphConv.forward`.

        Args:
            x: The stocks' features.
            exposure: Exposures to use instead of those of ``x``, as an earlier call returned them.
            return_exposure: Also return the exposures. They are zero for absent stocks.
        """
        check_features(x, self.in_channels)
        mask = expand_mask(mask, x)
        batch, batch_size = resolve_batch(batch, batch_size, x)
        x = finite_absent(x, mask)
        if exposure is not None:
            shape = (*x.shape[:-1], self.num_factors)
            if exposure.shape != shape:
                raise UserError(
                    f"'exposure' must have shape {list(shape)}, but has {list(exposure.shape)}"
                )
            exposure = finite_absent(exposure, mask)
            out = self._dense(x, exposure, exposure.abs(), mask, batch, batch_size)
        elif self.top_k is None:
            exposure = linear(x, self.prototypes).sigmoid_()
            out = self._dense(x, exposure, exposure, mask, batch, batch_size)
        else:
            out, exposure = self._strongest(x, self.top_k, mask, batch, batch_size)
        out = leaky_relu(out)
        if not return_exposure:
            return out
        return out, exposure if mask is None else exposure * mask.unsqueeze(-1).to(exposure.dtype)

    def _strongest(
        self, x: Tensor, k: int, mask: Tensor | None, batch: Tensor | None, batch_size: int
    ) -> tuple[Tensor, Tensor]:
        """The convolution over each stock's ``k`` strongest exposures, and those exposures."""
        logits = linear(x, self.prototypes)
        weight, factor = logits.topk(k, sorted=False)
        weight = weight.sigmoid() if mask is None else weight.sigmoid() * mask.unsqueeze(-1)
        exposure = torch.zeros_like(logits).scatter_(-1, factor, weight)
        stocks = x.size(-2)
        if dense_is_faster(stocks * k, stocks, self.num_factors):
            return self._dense(x, exposure, exposure, None, batch, batch_size), exposure

        # Each day has its own pairs, so the days become the parts of one hypergraph.
        days = x.shape[:-2].numel()
        part = batch_size * torch.arange(days, device=x.device).view(*x.shape[:-2], 1)
        if batch is not None:
            part = part + batch
        edge = (factor + self.num_factors * part.unsqueeze(-1)).flatten()
        stock = torch.arange(len(edge), device=x.device) // k
        pairs = Pairs(stock, edge, days * stocks, days * batch_size * self.num_factors)
        out = self._sparse(x.flatten(0, -2), pairs, weight.flatten().to(x.dtype))
        return out.view(*x.shape[:-1], self.out_channels), exposure

    def __repr__(self) -> str:
        top_k = "" if self.top_k is None else f", top_k={self.top_k}"
        sizes = f"{self.in_channels}, {self.out_channels}, num_factors={self.num_factors}"
        return f"{type(self).__name__}({sizes}{top_k})"
