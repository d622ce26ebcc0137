"""Derivatives of every order, and torch.func, for every layer on every route."""

import copy
from functools import partial

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.func import functional_call

from pyg_stock import nn
from tests.nn.catalogue import MASK, build, every_layer, features, run
from tests.nn.helpers import BATCH, INDEX, leaf


def check_two_orders(function, inputs):
    assert gradcheck(function, inputs, fast_mode=True)
    assert gradgradcheck(function, inputs, fast_mode=True)


@every_layer
def test_first_and_second_derivatives_in_the_input_and_the_parameters(route, form):
    layer = build(form).double()
    names, parameters = zip(*layer.named_parameters(), strict=True)

    def function(x, *values):
        def call(x, **options):
            return functional_call(layer, dict(zip(names, values, strict=True)), x, options)

        return run(call, form, x)

    check_two_orders(function, [features(dtype=torch.float64), *parameters])


@pytest.mark.parametrize("function", [nn.functional.center, nn.functional.standardize])
def test_derivatives_across_stocks(route, function):
    check_two_orders(partial(function, batch=BATCH, **MASK), [features(dtype=torch.float64)])


def test_derivatives_in_the_exposures(route):
    conv = nn.PriorBetaConv(3, 4).double()
    check_two_orders(lambda x, exposure: conv(x, INDEX, exposure), [leaf(2, 7, 3), leaf(2, 9)])


@pytest.mark.parametrize("route", ["cpu"], indirect=True)
@every_layer
def test_the_float32_kernels_have_third_derivatives(route, form):
    def derivatives(layer, x):
        loss, found = run(layer, form, x).sin().sum(), []
        for _ in range(3):
            found.append(torch.autograd.grad(loss, x, create_graph=True)[0])
            loss = found[-1].sin().sum()
        return found

    layer, x = build(form), features()
    exact = derivatives(copy.deepcopy(layer).double(), x.double())
    for ours, theirs in zip(derivatives(layer, x), exact, strict=True):
        assert (ours - theirs).norm() < 5e-3 * theirs.norm()


@pytest.mark.filterwarnings("error:There is a performance drop")
@pytest.mark.parametrize("route", ["cpu", "plain"], indirect=True)
@every_layer
def test_transforms(route, form):
    """Batch statistics are fixed, since a transform may change no buffer."""
    function, x = partial(run, build(form).eval(), form), features()
    out, direction = function(x), torch.randn_like(x)
    cotangent = torch.randn_like(out)
    (expected,) = torch.autograd.grad(out, x, cotangent)
    close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-5)

    gradient = torch.func.grad(lambda x: (function(x) * cotangent).sum())
    close(gradient(x), expected)
    both = torch.stack([x, direction])
    close(torch.vmap(function)(both), torch.stack([out, function(direction)]))
    close(torch.vmap(gradient)(both)[0], expected)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(function(forward_ad.make_dual(x, direction))).tangent
    close((tangent * cotangent).sum(), (expected * direction).sum())


@pytest.mark.parametrize("route", ["cpu"], indirect=True)
@every_layer
def test_vmap_over_an_ensemble(route, form):
    members, x = [build(form).eval() for _ in range(2)], features()

    def function(state):
        return run(lambda x, **options: functional_call(members[0], state, x, options), form, x)

    out = torch.vmap(function)(torch.func.stack_module_state(members))
    torch.testing.assert_close(out, torch.stack([run(member, form, x) for member in members]))


def test_a_transform_of_the_backward_pass_alone():
    x = features()
    out = nn.functional.standardize(nn.PriorBetaConv(3, 4)(x, INDEX))
    cotangents = torch.randn(2, *out.shape)

    def pull_back(cotangent):
        return torch.autograd.grad(out, x, cotangent, retain_graph=True)[0]

    expected = torch.stack([pull_back(cotangent) for cotangent in cotangents])
    (vectorised,) = torch.autograd.grad(out, x, cotangents, True, is_grads_batched=True)
    for found in (torch.vmap(pull_back)(cotangents), vectorised):
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)
