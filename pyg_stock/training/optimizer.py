"""From a loss to a step of the weights."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pyg_stock.inference.settings import Settings

MUON_FROM = 1_000_000
"""With fewer stock-days to train on, Muon overfits, and ``auto`` keeps to Adam."""
_LEAST_SIDE = 8
"""A thinner matrix, such as a head, is better left to Adam."""


class Optimizer:
    """Adam, with Muon on the matrices if the settings ask for it, behind a clip of the gradient."""

    def __init__(self, model: nn.Module, settings: Settings, stock_days: int) -> None:
        muon = (
            stock_days >= MUON_FROM
            if settings.optimizer == "auto"
            else settings.optimizer == "muon"
        )
        self.parameters: list[Tensor] = list(model.parameters())
        self.clip = settings.clip
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        for each in self.parameters:
            wide = each.dim() == 2 and min(each.shape) >= _LEAST_SIDE
            (matrices if wide and muon else others).append(each)
        adam = torch.optim.Adam(
            [{"params": others}], settings.lr, weight_decay=settings.weight_decay, fused=True
        )
        # The keys are the prefixes of their tensors in a checkpoint.
        self.parts: dict[str, torch.optim.Optimizer] = {"optimizer": adam}
        if matrices:
            self.parts["muon"] = Muon(matrices, settings.lr, settings.weight_decay)

    def step(self, loss: Tensor, lr: float) -> None:
        for part in self.parts.values():
            part.zero_grad()
            part.param_groups[0]["lr"] = lr
        loss.backward()
        if self.clip:
            nn.utils.clip_grad_norm_(self.parameters, self.clip, foreach=True)
        for part in self.parts.values():
            part.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{prefix}.{index}.{name}": value
            for prefix, part in self.parts.items()
            for index, moments in part.state_dict()["state"].items()
            for name, value in moments.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Go on from :meth:`state`. Tensors that are not the optimizer's are passed over."""
        for prefix, part in self.parts.items():
            state = part.state_dict()
            for key in filter(lambda key: key.startswith(f"{prefix}."), tensors):
                _, index, name = key.split(".")
                state["state"].setdefault(int(index), {})[name] = tensors[key]
            part.load_state_dict(state)


class Muon(torch.optim.Optimizer):
    """``torch.optim.Muon`` with ``adjust_lr_fn="match_rms_adamw"``, in the weights' precision.

    Torch's works in bfloat16, which most CPUs emulate: that alone takes as long as a whole step.

    Args:
        l2: The L2 penalty, which is added to the gradient as in Adam.
    """

    MOMENTUM = 0.95
    SHRINKAGE = 0.1

    def __init__(self, matrices: Iterable[Tensor], lr: float, l2: float = 0.0) -> None:
        super().__init__(matrices, {"lr": lr, "l2": l2})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            gradient, state = weight.grad.add(weight, alpha=group["l2"]), self.state[weight]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            momentum = state["momentum"].lerp_(gradient, 1 - self.MOMENTUM)
            update = _orthogonalize(gradient.lerp_(momentum, self.MOMENTUM))
            weight.mul_(1 - group["lr"] * self.SHRINKAGE)
            weight.sub_(update, alpha=0.2 * max(weight.shape) ** 0.5 * group["lr"])


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1, by five Newton-Schulz steps."""
    if matrix.size(0) > matrix.size(1):
        return _orthogonalize(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
