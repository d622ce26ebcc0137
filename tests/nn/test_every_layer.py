"""What a user of PyTorch and PyG expects of any layer."""

import copy
import inspect
import pickle

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader
from torch_geometric.nn import MessagePassing, Sequential

from pyg_stock import nn
from pyg_stock.errors import UserError
from tests.nn.catalogue import (
    LAYERS,
    MASK,
    arguments,
    build,
    each,
    every_graph_layer,
    every_layer,
    features,
    run,
)
from tests.nn.helpers import BATCH, INDEX, STOCKS, assert_same


class Watch(TorchDispatchMode):
    """Notes the most entries of any tensor that is made, and all their types and devices."""

    entries, dtypes, devices = 0, frozenset(), frozenset()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **(kwargs or {}))
        if isinstance(out, torch.Tensor) and not out.is_sparse:
            self.entries = max(self.entries, out.numel())
            self.dtypes |= {out.dtype}
        given = [one for one in tree_leaves(args) if isinstance(one, torch.Tensor)]
        self.devices |= {one.device.type for one in given if one.dim()}
        return out


def test_no_public_layer_is_left_out():
    public = {name for name in nn.__all__ if inspect.isclass(getattr(nn, name))}
    assert {form.split("(")[0] for form in LAYERS} == public


@every_layer
def test_prints_copies_and_resets(form):
    layer, x = build(form), features()
    assert repr(layer) == form
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(run(twin, form, x), run(layer, form, x))
    for tensor in layer.state_dict().values():
        tensor.fill_(torch.nan)
    layer.reset_parameters()
    assert all(tensor.isfinite().all() for tensor in layer.state_dict().values())


@every_layer
def test_every_parameter_learns(form):
    layer = build(form)
    out = run(layer, form, features())
    out.backward(torch.randn_like(out))
    assert all(parameter.grad.any() for parameter in layer.parameters())


@every_layer
def test_the_wrong_width_is_named(form):
    with pytest.raises(UserError, match=r"must have shape \[.*3\], but has \[5, 7, 2\]"):
        run(build(form), form, torch.randn(5, STOCKS, 2))


@each(lambda form: hasattr(build(form), "in_channels"))
def test_a_lazy_layer_takes_its_width_from_the_first_input_or_a_state_dict(route, form):
    lazy_form, x = form.replace("(3,", "(-1,", 1), features()
    lazy, known = build(lazy_form), build(form)
    assert repr(lazy) == lazy_form
    assert list(lazy.state_dict()) == list(known.state_dict())
    lazy.reset_parameters()
    called, loaded = copy.deepcopy(lazy), pickle.loads(pickle.dumps(lazy))

    optimizer = torch.optim.SGD(called.parameters(), 0.1)
    out = run(called, form, x)
    before = copy.deepcopy(list(called.parameters()))
    out.backward(torch.randn_like(out))
    optimizer.step()
    assert not any(map(torch.equal, before, called.parameters()))
    assert all(parameter.abs().max() < 10 for parameter in before)

    for layer in (loaded, known):
        layer.load_state_dict(called.state_dict())
    assert repr(called) == repr(loaded) == form
    assert torch.equal(run(loaded, form, x), run(known, form, x))


@each(lambda form: "mask" in LAYERS[form] and not form.startswith("HyperedgeToStock"))
def test_masked_values_of_any_size_touch_nothing(route, form):
    layer, x, absent = build(form), features(), ~LAYERS[form]["mask"].unsqueeze(-1)

    def results(value):
        given, twin = x.detach().masked_fill(absent, value).requires_grad_(), copy.deepcopy(layer)
        out = run(twin, form, given)
        gradients = torch.autograd.grad(out.square().sum(), [given, *twin.parameters()])
        return out, gradients, list(twin.buffers())

    expected = results(0)
    assert not expected[1][0].masked_select(absent).any()
    for value in (1e5, -1e15, 1e30, 3e38, -torch.inf, torch.nan):
        torch.testing.assert_close(results(value), expected, rtol=0, atol=0)


@every_layer
def test_a_device_is_never_read_back_copied_to_or_asked_for_float64(form):
    """The meta device has no values, so it fails wherever a GPU would have to synchronise."""
    layer, x = build(form).to("meta"), features(device="meta")
    options = arguments(form, x)
    with Watch() as watch:
        out = layer(x, **options)
        (out[0] if isinstance(out, tuple) else out).sum().backward()
    assert x.grad.shape == x.shape
    assert watch.devices == {"meta"}
    assert torch.float64 not in watch.dtypes  # Apple's GPUs have none.


def test_large_batched_cross_sections_are_never_read_back():
    x, batch = features(device="meta"), BATCH.to("meta")
    mask = MASK["mask"].to("meta")
    with Watch() as watch:
        z = nn.functional.standardize(x, mask, batch, 3) + nn.functional.center(x, mask, batch, 3)
        nn.info_nce(z, x, mask=mask, batch=batch, max_negatives=2).backward()
    assert watch.devices == {"meta"}


@every_layer
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(form):
    layer, x = build(form), features()
    twin = copy.deepcopy(layer).cuda()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        out = run(twin, form, x.cuda()).cpu()
        ours = torch.autograd.grad(out.square().sum(), [x, *twin.parameters()])
    expected = run(layer, form, x)
    theirs = torch.autograd.grad(expected.square().sum(), [x, *layer.parameters()])
    torch.testing.assert_close(
        (out, *ours), (expected, *theirs), rtol=1e-3, atol=1e-4, check_device=False
    )


@pytest.mark.parametrize("name", ["prior", "hidden", "strongest", "temporal", "contrast"])
def test_memory_is_linear_in_the_stocks(name):
    def largest(stocks):
        x = torch.randn(2, stocks, 3, requires_grad=True)
        index = torch.stack([torch.arange(stocks), torch.arange(stocks) // 10])
        work = {
            "prior": lambda: nn.PriorBetaConv(3, 3)(x, index),
            "hidden": lambda: nn.HiddenBetaConv(3, 3, 8)(x),
            "strongest": lambda: nn.HiddenBetaConv(3, 3, 64, top_k=2)(x),
            "temporal": lambda: nn.TemporalHypergraphConv(3, 3)(x, index),
            "contrast": lambda: nn.info_nce(x, x),
        }[name]
        with Watch() as watch:
            work().sum().backward()
        return watch.entries

    assert 0 < largest(1200) <= 4 * largest(300)


def check_compiled(form, backend, methods=None):
    torch.compiler.reset()
    layer, x = build(form, methods), features()
    out = run(torch.compile(layer, backend=backend, fullgraph=True), form, x)
    assert_same(out, run(layer, form, x), [x, *layer.parameters()], tolerance=1e-4)


@every_layer
@pytest.mark.slow
def test_compiles_into_one_graph(form):
    check_compiled(form, "aot_eager")


@every_graph_layer
@pytest.mark.slow
def test_an_override_compiles_into_one_graph(form):
    def message(self, x_j, weight):
        return weight.unsqueeze(-1) * x_j.tanh()

    check_compiled(form, "aot_eager", {"message": message})


@pytest.mark.slow
def test_compiles_with_inductor():
    check_compiled("HiddenBetaConv(3, 4, num_factors=5)", "inductor")


def cascade():
    return Sequential(
        "x, index",
        [
            (nn.MultiScaleConv3d(3), "x -> x"),
            (nn.GRU(6, 4), "x -> x, state"),
            (nn.TemporalHypergraphConv(4, 4, heads=2), "x, index -> x"),
            (nn.PriorBetaConv(4, 4), "x, index -> x"),
            (nn.HiddenBetaConv(4, 1, num_factors=3), "x -> x"),
        ],
    )


def test_layers_stack_in_pygs_sequential():
    model, x = cascade(), features()
    cube, gru, temporal, prior, hidden = (model[i] for i in range(5))
    assert all(isinstance(layer, MessagePassing) for layer in (temporal, prior, hidden))
    assert torch.equal(model(x, INDEX), hidden(prior(temporal(gru(cube(x))[0], INDEX), INDEX)))


@pytest.mark.slow
@torch._dynamo.config.patch(capture_scalar_outputs=True)
def test_a_stack_compiles_without_the_counts_and_for_other_sizes():
    torch.compiler.reset()
    model = cascade()
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    for x in (torch.randn(5, STOCKS, 3), torch.randn(5, STOCKS + 2, 3)):
        torch.testing.assert_close(compiled(x, INDEX), model(x, INDEX))


@every_layer
def test_pygs_sequential_passes_the_mask_and_the_batch(form):
    """It has no keywords, so these must be positional."""
    layer, x = build(form), features()
    parameters = inspect.signature(layer.forward).parameters.values()
    names = [one.name for one in parameters if one.kind != one.KEYWORD_ONLY]
    rest = [LAYERS[form].get(name) for name in names[1:]]
    model = Sequential(", ".join(names), [(layer, f"{', '.join(names)} -> out")])
    out = model(x, *rest)
    expected = run(layer, form, x)
    out = out[0] if isinstance(out, tuple) else out
    torch.testing.assert_close(out[-len(expected) :] if out.dim() else out, expected)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_every_layer_trains_in_a_lightning_module(precision):
    lightning = pytest.importorskip("lightning")
    x, losses = features().detach(), []

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(map(build, LAYERS))

        def errors(self, x):
            outputs = (run(*pair, x) for pair in zip(self.layers, LAYERS, strict=True))
            return torch.stack([out.float().square().mean() for out in outputs])

        def training_step(self, x):
            losses.append(self.errors(x))
            return losses[-1].sum()

        def validation_step(self, x):
            assert self.errors(x).isfinite().all()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.02)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", precision=precision, **quiet)
    trainer.fit(Module(), DataLoader([x] * 20, None), DataLoader([x], None))
    assert (losses[-1] < 0.9 * losses[0]).all()
