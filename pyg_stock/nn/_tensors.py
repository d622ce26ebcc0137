"""Checks and small tensor helpers that the layers share."""

import math

import torch
from torch import Tensor

from pyg_stock.errors import UserError

TUNED_DTYPES: tuple[torch.dtype, ...] = (torch.float32, torch.float64)


def is_eager_cpu(x: Tensor) -> bool:
    """Whether the tuned CPU routes may run on ``x``.

    They read values back and make shapes that depend on them, which costs nothing on a CPU but
    would stall a GPU or break a compiled graph. Everything else takes the plain routes.
    """
    return (
        not torch.compiler.is_compiling()
        and x.is_cpu
        and x.dtype in TUNED_DTYPES
        and not torch.is_autocast_enabled("cpu")
    )


def at_least_float32(x: Tensor) -> Tensor:
    """``x`` in a type to add up in: a running sum of ones stops at 256 in bfloat16."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def check_positive(**sizes: float) -> None:
    for name, size in sizes.items():
        if not size > 0:
            raise UserError(f"'{name}' must be positive, but is {size}")


def check_features(x: Tensor, channels: int, axes: str = "..., stocks", name: str = "x") -> None:
    """Check that ``x`` has the named ``axes``, followed by one of ``channels`` entries."""
    needed = len(axes.split(",")) + 1 - ("..." in axes)
    fits = x.dim() >= needed if "..." in axes else x.dim() == needed
    if not fits or x.size(-1) != channels:
        raise UserError(f"'{name}' must have shape [{axes}, {channels}], but has {list(x.shape)}")


def broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(
        size == 1 or size == wanted for size, wanted in zip(shape[::-1], target[::-1], strict=False)
    )


def expand_mask(mask: Tensor | None, x: Tensor) -> Tensor | None:
    """``mask`` with one entry for each row of ``x``."""
    if mask is None:
        return None
    if mask.dtype != torch.bool or not broadcasts_to(mask.shape, x.shape[:-1]):
        raise UserError(
            f"'mask' must be boolean with shape {list(x.shape[:-1])}, "
            f"but is {mask.dtype} with shape {list(mask.shape)}"
        )
    return mask.expand(x.shape[:-1])


def count_last(last: int | None, days: int) -> int:
    """How many days a layer returns."""
    if days == 0:
        raise UserError("The input must hold at least one day")
    if last is not None and not 1 <= last <= days:
        raise UserError(f"'last' must be between 1 and the {days} days given, but is {last}")
    return days if last is None else last


def resolve_batch(
    batch: Tensor | None, batch_size: int | None, x: Tensor
) -> tuple[Tensor | None, int]:
    """The batch vector and its number of entries. A batch of one entry needs no vector."""
    if batch is None:
        return None, 1
    if batch.shape != (x.size(-2),):
        raise UserError(f"'batch' must have shape [{x.size(-2)}], but has {list(batch.shape)}")
    if batch_size is None:
        batch_size = int(batch.max()) + 1 if batch.numel() else 1
    if is_eager_cpu(x) and batch.numel() and not 0 <= batch.min() <= batch.max() < batch_size:
        raise UserError(f"'batch' must hold entries from 0 to {batch_size - 1}")
    return (batch.long(), batch_size) if batch_size > 1 else (None, 1)


def zero_absent(x: Tensor, mask: Tensor | None) -> Tensor:
    """``x`` with zeros in the rows that ``mask`` leaves out, whatever they held."""
    if mask is None:
        return x
    if not is_eager_cpu(x):
        return torch.where(mask.unsqueeze(-1), x, 0)
    # A copy and a few writes: torch.where is not vectorised on the CPU.
    absent = (~mask).flatten().nonzero().squeeze(1)
    return x.reshape(-1, x.size(-1)).index_fill(0, absent, 0).view(x.shape)


def finite_absent(x: Tensor, mask: Tensor | None) -> Tensor:
    """``x`` with finite absent rows, so that a weight of zero is enough to leave them out."""
    if mask is None or (is_eager_cpu(x) and math.isfinite(x.detach().sum())):
        return x
    return zero_absent(x, mask)


def inverse_power(degree: Tensor, power: float = 1.0) -> Tensor:
    """``degree ** -power``, or zero where the degree is too small for a finite gradient."""
    least = 1e-150 if degree.dtype == torch.float64 else 1e-19
    return torch.threshold(degree, least, math.inf).pow_(-power)
