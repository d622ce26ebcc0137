"""FactorGCL's feature extractor."""

from torch import Tensor, nn

from pyg_stock.nn._route import Route, choose_route
from pyg_stock.nn._tensors import check_features, expand_mask, zero_absent
from pyg_stock.nn.gru import GRU
from pyg_stock.nn.masked_batch_norm import MaskedBatchNorm


class WindowEncoder(nn.Module):
    r"""Embeds each stock's window of days, as the first step of FactorGCL (AAAI 2025).

    .. math::
        e = \mathrm{BatchNorm}(\mathrm{GRU}(x_1, \ldots, x_T)_T)

    Args:
        in_channels: Features of a stock on a day, or -1 to take them from the first input.
        hidden_channels: Width of the GRU and of the embedding.
        num_layers: Layers of the GRU.

    Shapes:
        - input: ``x`` [T, ..., N, in_channels], ``mask`` [..., N]
        - output: [..., N, hidden_channels], zero for absent stocks
    """

    def __init__(self, in_channels: int, hidden_channels: int, num_layers: int = 2) -> None:
        super().__init__()
        self.hidden_channels = hidden_channels
        self.gru = GRU(in_channels, hidden_channels, num_layers)
        self.norm = MaskedBatchNorm(hidden_channels)

    @property
    def in_channels(self) -> int:
        return self.gru.in_channels

    def reset_parameters(self) -> None:
        self.gru.reset_parameters()
        self.norm.reset_parameters()

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        check_features(x, self.in_channels, "days, ..., stocks")
        mask = expand_mask(mask, x[0])
        windows = x.flatten(1, -2)
        if mask is None:
            state = self.gru(windows, last=1)[0][0]
        elif choose_route(x) is Route.CPU:
            # Absent stocks are not worth the GRU's time.
            present = mask.flatten().nonzero().squeeze(1)
            kept = self.gru(windows.index_select(1, present), last=1)[0][0]
            state = kept.new_zeros(mask.numel(), self.hidden_channels).index_copy(0, present, kept)
        else:
            state = self.gru(zero_absent(windows, mask.flatten()), last=1)[0][0]
        return self.norm(state.view(*x.shape[1:-1], self.hidden_channels), mask)

    def __repr__(self) -> str:
        sizes = f"{self.in_channels}, {self.hidden_channels}, num_layers={self.gru.num_layers}"
        return f"{type(self).__name__}({sizes})"
