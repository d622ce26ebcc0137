import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pyg_stock.errors import UserError
from pyg_stock.inference.settings import resolve_settings
from pyg_stock.models.baselines.cisthpan import CISTHPAN
from pyg_stock.models.baselines.estimate import ESTIMATE, GeneratedLSTM, wavelet
from pyg_stock.models.baselines.hgtan import HGTAN, Mix
from pyg_stock.models.baselines.hypergcn import HyperGCN
from pyg_stock.models.baselines.sthansr import STHANSR, HawkesAttention
from pyg_stock.models.baselines.sthgcn import STHGCN
from tests.models.baselines.samples import build, make_sample, nodes_of, same_industry


def test_hypergcn_takes_the_industry_mean_which_is_idempotent():
    model, data = build(HyperGCN, hidden_channels=4)
    model.conv.lin.weight.data = torch.eye(4)
    z = torch.rand(1, 8, 4)
    once = model.conv(z, **data.graph())
    assert_close(once, F.normalize(same_industry(data), p=1) @ z)
    assert_close(model.conv(once, **data.graph()), once)


def test_sthgcn_loses_ten_days_and_needs_more():
    model, data = build(STHGCN, encoder="window", window=17)
    assert model.encode(model.read(data)).shape == (7, 8, 32)
    with pytest.raises(UserError, match="window=10.*greater than 10"):
        resolve_settings("sthgcn", window=10)


def test_sthgcn_streams_what_its_windows_compute():
    streamed, _ = build(STHGCN)
    windowed, data = build(STHGCN, encoder="window")
    for weight in streamed.parameters():  # Its first weights read no earlier day.
        weight.data += 0.1 * torch.randn_like(weight)
    windowed.load_state_dict(streamed.state_dict())
    assert_close(streamed(data).output, windowed(data).output)


def test_sthgcns_skip_makes_a_stock_count_for_more_than_its_industry():
    def peers_over_self(skip):
        model, _ = build(STHGCN, skip=skip)
        data = make_sample([0] * 20)
        x = data["stock"].x.requires_grad_()
        slope = torch.autograd.grad(model(data).output[0, 0], x)[0][-1]
        return slope[1:].norm(dim=1).sum() / slope[0].norm()

    assert 0 < peers_over_self(2.0) < peers_over_self(0.0) / 2


def test_sthansr_starts_with_its_industry_counting_about_as_much_as_itself():
    def peers_over_self(**options):
        model, _ = build(STHANSR, **options)
        data = make_sample([0] * 20)
        x = data["stock"].x.requires_grad_()
        slope = torch.autograd.grad(model(data).output[0, 0], x)[0][0]
        return slope[1:].norm(dim=1).sum() / slope[0].norm()

    assert peers_over_self(softmax="members") < 0.05
    assert peers_over_self(softmax="hyperedges") > 0.5


def test_hgtan_mixes_a_stocks_funds_and_gives_a_single_one_all_the_weight():
    torch.manual_seed(0)
    mix, funds = Mix(4), torch.randn(3, 4)
    weight = mix(funds, torch.tensor([2, 1, 0, 1]), torch.tensor([1, 0, 1, 1]), 2).flatten()
    u, v = mix.attention(funds[[2, 0, 1]]).unbind(1)
    expected = F.leaky_relu(u[:, None] + v).softmax(dim=0).sum(dim=1).softmax(dim=0)
    assert weight[1] == 1
    assert_close(weight[[0, 2, 3]], expected)
    assert_close(mix.blend(funds[[2, 0, 1], None])[0], expected @ funds[[2, 0, 1]])


def test_hgtan_reads_a_correlated_stock_of_another_industry():
    model, data = build(HGTAN, num_peers=1)
    x = data["stock"].x
    x[..., 0] = torch.randn(len(x), 4).repeat(1, 2) + 0.1 * x[..., 0]
    before = model(data).output.flatten()
    x[:, 4, 1] += 2
    moved = (model(data).output.flatten() - before).abs() > 1e-6
    assert moved.nonzero().flatten().tolist() == [0, 3, 4]


@pytest.mark.parametrize("excitation", [0.0, 0.7, -0.7])
def test_hawkes_attention_adds_a_decaying_excitation_to_dot_pooling(excitation):
    hawkes, states, query = HawkesAttention(4), torch.randn(3, 5, 4), torch.randn(3, 4)
    hawkes.excitation.data.fill_(excitation)
    weighted = (states @ query[..., None]).softmax(dim=1) * states
    decay = torch.exp(-F.softplus(hawkes.decay) * torch.tensor([4, 3, 2, 1, 0]))[:, None]
    expected = (weighted + (excitation * weighted * decay).relu()).sum(dim=1)
    assert_close(hawkes.context(states, query), expected)


def test_estimate_wavelet_is_the_matrix_exponentials():
    data, z, gain = make_sample((0, 0, 0, 1, 1, 2, -1)), torch.randn(7, 3), torch.rand(7, 1)
    laplacian = torch.eye(7) - F.normalize(same_industry(data), p=1)
    backward, forward = torch.matrix_exp(-laplacian), torch.matrix_exp(laplacian)
    graph = nodes_of(data).industries()
    assert_close(wavelet(z, gain, graph), backward @ (gain * (forward.relu() @ z)))
    # Given back what the ReLU cut, and a gain of 1, it is the identity.
    cut = backward @ (forward - forward.relu()) @ z
    assert_close(wavelet(z, torch.ones(7, 1), graph) + cut, z)


def test_estimate_generates_an_lstm_for_each_stock():
    model, data = build(ESTIMATE, num_stocks=8, encoder="window")
    layer, memory, block = GeneratedLSTM(3, 2), torch.randn(8, 16), model.read(data)
    layer.gates.reset_parameters()  # It starts with the same LSTM for all stocks.
    found = layer(block.x, memory, block)
    for stock in (0, 5):
        code = torch.cat([layer.code(memory[stock]), torch.ones(1)])
        matrix = code @ layer.gates.weight.view(8, 5, 5)
        lstm = torch.nn.LSTM(3, 2)
        lstm.weight_ih_l0.data, lstm.weight_hh_l0.data = matrix.split([3, 2], dim=1)
        lstm.bias_ih_l0.data, lstm.bias_hh_l0.data = layer.gates.bias, torch.zeros(8)
        assert_close(found[:, stock], lstm(block.x[:, stock])[0])


def test_estimate_clusters_the_training_returns():
    model, _ = build(ESTIMATE, num_stocks=9, num_clusters=2)
    returns = 0.02 * torch.randn(100, 2)[:, [0, 1] * 4 + [0]] + 0.004 * torch.randn(100, 9)
    returns[5:, 8] = returns[:30, 0] = torch.nan
    model.prepare(returns)
    assert model.cluster.tolist() == [0, 1] * 4 + [-1]


def test_estimate_gives_a_new_stock_the_mean_memory_and_unit_gain():
    model, data = build(ESTIMATE, num_stocks=8)
    model.first.gates.reset_parameters()
    with torch.no_grad():
        model.shares.fill_(0.5)
        model.memory.weight[0] = model.memory.weight[1:].mean(dim=0)
        model.gains.weight[1:] = 3
    model.cluster[1:] = 0
    expected = model(data).output
    data["stock"].slot[0] = -1
    assert_close(model(data).output, expected)


def test_cisthpan_keeps_its_channels_apart():
    model, data = build(CISTHPAN, num_series=0)

    def encode():
        block = model.read(data)
        return model.encode(model.series(block)[0], block.nodes)

    before = encode()
    data["stock"].x[..., 1] = torch.randn(12, 8)
    after = encode()
    assert_close(after[:, [0, 2]], before[:, [0, 2]])
    assert not torch.allclose(after[:, 1], before[:, 1])


def test_cisthpan_reads_the_level_of_a_feature_that_its_projection_drops():
    for levels in (False, True):
        model, data = build(CISTHPAN, levels=levels)
        model.project.weight.data[:, 2] = 0
        before = model(data).output
        data["stock"].x[:, 0, 2] += 1
        assert torch.allclose(model(data).output, before) != levels


def test_cisthpan_pretraining_rebuilds_only_what_can_be_known():
    def loss_after_training(make_x):
        model, data = build(CISTHPAN, num_series=0)
        optimizer, losses = torch.optim.Adam(model.train().parameters(), 0.02), []
        for _ in range(50):
            data["stock"].x = make_x()
            losses.append(model.pretraining_loss(data))
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
        return torch.stack(losses[-10:]).mean()

    assert loss_after_training(lambda: torch.randn(4, 8, 3).repeat(3, 1, 1)) < 0.5
    assert loss_after_training(lambda: torch.randn(12, 8, 3)) > 0.75
