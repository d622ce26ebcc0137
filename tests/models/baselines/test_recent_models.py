import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from pyg_stock.models.baselines import master
from pyg_stock.models.baselines.factorvae import FactorVAE
from pyg_stock.models.baselines.master import MASTER
from pyg_stock.models.baselines.stockmixer import Mixer, StockMixer
from tests.models.baselines.samples import build, make_sample, nodes_of


def test_factorvae_scores_are_deterministic_and_ignore_the_labels():
    model, data = build(FactorVAE)
    before = model.train()(data).output
    data["stock"].y *= -1
    assert torch.equal(model(data).output, before)


def test_factorvae_minimises_the_papers_bound():
    model, data = build(FactorVAE, gamma=0.5, forecast_weight=0.0)
    forecast, y = model(data), data["stock"].y[0]
    y[0] = torch.nan
    found = {name: value[:, 0] for name, value in forecast.details.items()}
    embedding, beta = forecast.details["embedding"], found["beta"]
    mean, std = (x[0, 0] for x in model.posterior_factors(embedding, y, nodes_of(data)))
    spread = (found["alpha_std"][:, 0] ** 2 + beta**2 @ std**2).sqrt()
    likelihood = Normal((found["alpha"][:, 0] + beta @ mean)[1:], spread[1:]).log_prob(y[1:, 0])
    divergence = kl_divergence(Normal(mean, std), Normal(found["prior"], found["prior_std"]))
    expected = -likelihood.mean() - math.log(2 * math.pi) / 2 + 0.5 * divergence.sum()
    assert_close(model.loss(forecast, data, torch.sum), expected)


def test_master_gate_sums_to_the_number_of_features_and_evens_out():
    model, data = build(MASTER)
    market = model.market_state(data, 1)
    assert_close(model.gate(market).sum(), torch.tensor(3.0))
    assert model.gate(market).std() > 1e-3
    model.temperature = 1e9
    assert_close(model.gate(market), torch.ones(1, 3))


def test_master_market_state_is_the_equally_weighted_universes():
    model, data = build(MASTER)
    series = data["stock"].x.mean(dim=1)[:, [0, 2]]
    parts = [f(series[-span:], 0) for span in (5, 10, 20, 30, 60) for f in (torch.std, torch.mean)]
    assert_close(model.market_state(data, 1)[0], torch.cat([series[-1, :1], *parts]))


@pytest.mark.parametrize("encoder", ["streaming", "window"])
def test_master_attends_over_other_stocks(encoder):
    model, data = build(MASTER, encoder=encoder)
    before = model(data).output
    data["stock"].x[-1, 7, 1] += 3  # A feature that the market state does not read.
    assert ((model(data).output - before).abs() > 1e-6).all()


def test_a_streaming_master_starts_with_its_attention_on_today(monkeypatch):
    model, _ = build(MASTER)
    data, seen = make_sample([0] * 50, days=model.window, history=model.history), []
    monkeypatch.setattr(master, "weighted_sum", lambda x, weights: seen.append(weights) or x[:, -1])
    model(data)
    assert seen[0][-50:, -1].mean() > 0.7


def test_stockmixer_stays_triangular_after_a_step():
    torch.manual_seed(0)
    mixer, x = Mixer(5, 2), torch.randn(1, 5, 2)
    optimizer = torch.optim.Adam(mixer.parameters(), 0.1, weight_decay=0.1)
    mixer(x).square().sum().backward()
    optimizer.step()
    jacobian = torch.autograd.functional.jacobian(mixer.triangular, x)[0, :, 0, 0, :, 0]
    assert torch.equal(jacobian != 0, torch.ones(5, 5).tril().bool())


def test_stockmixer_weights_follow_the_slot():
    model, data = build(StockMixer, num_stocks=8)
    before = model(data).output
    data["stock"].slot = data["stock"].slot.flip(0)
    assert not torch.allclose(model(data).output, before)


def test_stockmixer_without_states_scores_each_stock_by_its_own_past_alone():
    model, data = build(StockMixer, num_stocks=8, num_states=0)
    before = model(data).output
    data["stock"].slot = data["stock"].slot.flip(0)
    data["stock"].x[:, 0] += 1
    after = model(data).output
    assert_close(after[:, 1:], before[:, 1:])
    assert not torch.allclose(after[:, 0], before[:, 0])


def test_stockmixer_lets_a_new_stock_read_the_market_but_not_write_to_it():
    model, data = build(StockMixer, num_stocks=8)
    with torch.no_grad():
        model.write.weight[0] = 0
        model.read_out.weight[0] = model.read_out.weight[1:].mean(dim=0)
    expected = model(data).output
    data["stock"].slot[0] = -1
    assert_close(model(data).output, expected)
