import torch

from pyg_stock.nn import WindowEncoder
from tests.nn.helpers import assert_same, leaf, poisoned, some_absent


def test_equals_torchs_parts(route):
    encoder, gru = WindowEncoder(3, 4).double(), torch.nn.GRU(3, 4, 2).double()
    gru.load_state_dict(encoder.gru.state_dict())
    x, mask = leaf(5, 2, 7, 3), some_absent(2)
    out = encoder(poisoned(x, mask), mask)
    expected = torch.nn.BatchNorm1d(4).double()(gru(x[:, mask])[0][-1])
    assert_same(out[mask], expected, [x, *encoder.gru.parameters()], [x, *gru.parameters()])
    assert not out[~mask].any()
    assert not encoder(x, torch.zeros_like(mask)).any()
