import copy

import pytest
import torch
from torch import nn

from pyg_stock.inference.settings import Settings
from pyg_stock.training.optimizer import Muon, Optimizer


@pytest.mark.parametrize("shape", [(8, 20), (20, 8), (12, 12)])
def test_muon_steps_as_torchs_does(shape):
    torch.manual_seed(0)
    start = 5 * torch.randn(shape)
    ours, theirs = nn.Parameter(start.clone()), nn.Parameter(start.clone())
    optimizers = Muon([ours], 0.1), torch.optim.Muon([theirs], 0.1, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(4, *shape):
        for weight, optimizer in zip((ours, theirs), optimizers, strict=True):
            weight.grad = gradient.clone()
            optimizer.step()
    # Torch's rounds to bfloat16.
    assert (ours - theirs).norm() < 0.02 * (theirs - start).norm()


def test_muon_takes_only_the_wide_matrices():
    model = nn.Sequential(nn.Linear(9, 16), nn.Linear(16, 2))
    parts = Optimizer(model, Settings(optimizer="muon"), 0).parts
    shapes = {name: [w.shape for w in p.param_groups[0]["params"]] for name, p in parts.items()}
    assert shapes == {"muon": [(16, 9)], "optimizer": [(16,), (2, 16), (2,)]}


def test_auto_takes_muon_only_on_a_large_market():
    model, settings = nn.Linear(9, 16), Settings(optimizer="auto")
    assert "muon" not in Optimizer(model, settings, 999_999).parts
    assert "muon" in Optimizer(model, settings, 1_000_000).parts


@pytest.mark.parametrize("kind", ["adam", "muon"])
def test_a_restored_optimizer_goes_on_as_the_first(kind):
    torch.manual_seed(0)
    model, x, settings = nn.Linear(9, 16), torch.randn(2, 5, 9), Settings(optimizer=kind)
    first = Optimizer(model, settings, 0)
    first.step(model(x[0]).square().sum(), 0.1)
    twin = copy.deepcopy(model)
    second = Optimizer(twin, settings, 0)
    second.restore(copy.deepcopy(first.state()))
    for net, optimizer in ((model, first), (twin, second)):
        optimizer.step(net(x[1]).square().sum(), 0.1)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)
