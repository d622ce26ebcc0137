import torch

from pyg_stock.nn import MaskedBatchNorm
from tests.nn.helpers import assert_same, leaf, poisoned, some_absent


def test_equals_torch_on_the_present_rows(route):
    ours, theirs = MaskedBatchNorm(3).double(), torch.nn.BatchNorm1d(3).double()
    for name, parameter in ours.named_parameters():
        getattr(theirs, name).data = parameter.data.normal_().clone()
    for training in (True, True, False):
        x, mask = leaf(4, 7, 3), some_absent(4)
        out, expected = (
            ours.train(training)(poisoned(x, mask), mask),
            theirs.train(training)(x[mask]),
        )
        assert_same(out[mask], expected, [x, *ours.parameters()], [x, *theirs.parameters()])
        assert not out[~mask].any()
    torch.testing.assert_close(ours.running_var, theirs.running_var)


def test_a_day_of_one_stock_or_none_leaves_the_statistics_alone():
    norm = MaskedBatchNorm(3)
    for present in (0, 1):
        assert norm(torch.randn(4, 3), torch.arange(4) < present).isfinite().all()
    assert norm.running_mean.tolist() == [0] * 3
    assert norm.running_var.tolist() == [1] * 3
