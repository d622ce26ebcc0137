import numpy as np
import pytest
import torch

from pyg_stock.data.graph import EXPOSED_TO, Sample
from pyg_stock.inference.settings import Settings
from pyg_stock.training.objective import task_loss


@pytest.fixture
def case():
    torch.manual_seed(0)
    data = Sample()
    data["stock"].y = torch.randn(3, 9, 2, dtype=torch.float64)
    data["stock"].up = (data["stock"].y[..., 0] > 0).double()
    data["stock"].y[0, :4] = data["stock"].up[0, :4] = torch.nan
    data.day = torch.arange(3)[:, None]
    # Stock 3 is in two industries, stock 8 in none, and factor 2 is no industry.
    data["factor"].num_nodes, data["factor"].continuous = 3, torch.tensor([False, False, True])
    pairs = torch.tensor([[0, 1, 2, 3, 3, 4, 5, 6, 7, 8], [0, 0, 0, 0, 1, 1, 1, 1, 1, 2]])
    data[EXPOSED_TO].hyperedge_index, data[EXPOSED_TO].exposure = pairs, torch.ones(3, 10)
    data[EXPOSED_TO].exposure[2, 7] = 0
    return torch.randn(3, 9, 3, dtype=torch.float64, requires_grad=True), data


def by_hand(output, data, loss):
    y, up = data["stock"].y, data["stock"].up
    known = ~up.isnan()
    chance = output[..., 2][known].sigmoid()
    entropy = -(up[known] * chance.log() + (1 - up[known]) * (1 - chance).log()).mean()
    if loss == "mse":
        return entropy + (output[..., :2] - y)[known].square().mean()
    total = 0
    for day in range(3):
        member = torch.zeros(9, 3, dtype=torch.float64)
        member[*data[EXPOSED_TO].hyperedge_index] = data[EXPOSED_TO].exposure[day].double()
        member = member[known[day], :2]
        peers = member / member.sum(1, True).clamp(min=1) @ (member / (member.sum(0) + 10)).T
        weights = torch.eye(len(member)) - (0.7 if loss == "industry_ic" else 0) * peers
        pair = [
            weights @ (v - v.mean(0)) for v in (output[day, known[day], :2], y[day, known[day]])
        ]
        total = total + torch.cosine_similarity(*pair, dim=0).sum()
    return entropy + 1 - total / 6


@pytest.mark.parametrize("loss", ["mse", "ic", "industry_ic"])
def test_values_and_gradients(case, loss):
    output, data = case
    ours = task_loss(output, data, Settings(task="both", loss=loss))
    expected = by_hand(output, data, loss)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(value, output)[0] for value in (ours, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize("loss", ["mse", "ic", "industry_ic"])
def test_a_block_without_labels_teaches_nothing(case, loss):
    output, data = case
    data["stock"].y.fill_(np.nan)
    data["stock"].up.fill_(np.nan)
    value = task_loss(output, data, Settings(task="both", loss=loss))
    assert value.isfinite()
    assert not torch.autograd.grad(value, output)[0].any()


def test_without_industries_there_is_nothing_to_discount(case):
    output, data = case
    data["factor"].num_nodes, data["factor"].continuous = 0, torch.zeros(0, dtype=torch.bool)
    data[EXPOSED_TO].hyperedge_index = torch.zeros(2, 0, dtype=torch.long)
    data[EXPOSED_TO].exposure = torch.zeros(3, 0)
    losses = [task_loss(output, data, Settings(loss=loss)) for loss in ("ic", "industry_ic")]
    torch.testing.assert_close(*losses)
