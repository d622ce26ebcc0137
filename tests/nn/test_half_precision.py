"""Half precision on a market so large that its sums overflow float16 and stall in bfloat16."""

import copy
from functools import partial

import pytest
import torch

from pyg_stock import nn
from tests.nn.catalogue import LAYERS, build, every_layer, features, run

STOCKS = 4000
GROUP = torch.arange(STOCKS) % 2
INDEX = torch.stack([torch.arange(STOCKS), GROUP])
MASK = torch.arange(STOCKS) % 50 > 0
MARKET = {
    "SoftHypergraphConv(3, 4)": {"incidence": torch.full((STOCKS, 2), 20.0), "mask": MASK},
    "PriorBetaConv(3, 4)": {"hyperedge_index": INDEX, "exposure": torch.full((STOCKS,), 40.0)},
    "StockToHyperedgeConv(3, 4)": {"edge_index": INDEX, "mask": MASK},
    "HyperedgeToStockConv(3, 4)": {"edge_index": INDEX.flip(0), "mask": MASK},
    "HiddenBetaConv(3, 4, 4)": {"mask": MASK},
    "HiddenBetaConv(3, 4, 64, top_k=64)": {"batch": GROUP},
    "TemporalHypergraphConv(3, 4, heads=2)": {"hyperedge_index": INDEX, "mask": MASK},
    "MaskedBatchNorm(3)": {"mask": MASK},
    "WindowEncoder(3, 4, 1)": {"mask": MASK},
}
every_half = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
TOLERANCE = {torch.float16: 0.02, torch.bfloat16: 0.1}


def check(exact, half, x, dtype):
    """Values and input gradients, from an input that both precisions hold exactly."""
    x = x.to(dtype).float().requires_grad_()
    expected, out = exact(x), half(x.to(dtype))
    cotangent = torch.rand_like(expected)
    gradients = [torch.autograd.grad(y, x, cotangent.to(y))[0] for y in (out, expected)]
    for ours, theirs in ((out, expected), gradients):
        assert (ours.float() - theirs).norm() < TOLERANCE[dtype] * theirs.norm()


@every_half
@pytest.mark.parametrize("autocast", [True, False], ids=["autocast", "cast"])
@pytest.mark.parametrize("form", MARKET, ids=lambda form: form.split("(")[0])
def test_a_whole_market(route, form, autocast, dtype):
    layer, x = build(form), 20 * torch.randn(2, STOCKS, 3) + 40
    if form.startswith(("Window", "Hidden")):  # Gates and exposures would only saturate.
        x = x / 10 - 3
    for name, parameter in layer.named_parameters():
        if name.startswith(("att_", "temporal.")):  # So would the attention.
            parameter.data /= 100
    twin = copy.deepcopy(layer) if autocast else copy.deepcopy(layer).to(dtype)
    half = torch.autocast("cpu", dtype, autocast)(partial(twin, **MARKET[form]))
    check(partial(layer, **MARKET[form]), half, x, dtype)
    close = {"rtol": 0.03, "atol": 1e-3, "check_dtype": False}
    torch.testing.assert_close(list(twin.buffers()), list(layer.buffers()), **close)


@every_half
@pytest.mark.parametrize("batch", [None, GROUP])
@pytest.mark.parametrize("function", [nn.functional.center, nn.functional.standardize])
def test_statistics_across_a_whole_market(route, function, batch, dtype):
    work, x = partial(function, mask=MASK, batch=batch), 20 * torch.randn(STOCKS, 3) + 40
    check(work, torch.autocast("cpu", dtype)(work), x, dtype)
    assert work(x.to(dtype)).dtype == dtype


@pytest.mark.parametrize("route", ["cpu", "device"], indirect=True)
def test_the_contrast_of_a_whole_market(route):
    work = partial(nn.info_nce, key=torch.randn(STOCKS, 3), temperature=0.05, mask=MASK)
    check(work, torch.autocast("cpu", torch.float16)(work), torch.randn(STOCKS, 3), torch.float16)


@every_half
@every_layer
def test_autocast_and_cast_with_large_masked_values(route, form, dtype):
    layer, x = build(form), features()
    exact, twin = run(layer, form, x), copy.deepcopy(layer).to(dtype)
    if "mask" in LAYERS[form] and not form.startswith("HyperedgeToStock"):
        given = x.masked_fill(~LAYERS[form]["mask"].unsqueeze(-1), 6e4)
    else:
        given = x
    autocast = torch.autocast("cpu", dtype)(partial(run, layer, form))
    for out in (autocast(given), autocast(given.to(dtype)), run(twin, form, given.to(dtype))):
        assert torch.autograd.grad(out.sum(), x, retain_graph=True)[0].isfinite().all()
        assert (out - exact).abs().mean() < 0.05
