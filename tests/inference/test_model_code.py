import sys
import types

import pytest

from pyg_stock.inference.model_code import code_checksums

HELPERS = "def mix(h): return h * 2\ndef other(): return 1\n"
MODEL = """
import argparse, functools, torch, helpers
from torch import nn
from torch_geometric.nn import MessagePassing
SCALE, SIZES, LOG, x = 2.0, [8, 4], [], 1
args = argparse.Namespace(gain=3, out="a")
act, BIAS = torch.relu, torch.tensor([0.5])
@functools.cache
def width(n=5): return n if n < 9 else width(n - 1)
class Conv(MessagePassing):
    def forward(self, x, edges): return self.propagate(edges, x=x)
    def message(self, x_j): return x_j
class Base(nn.Module):
    history = 3
    @torch.no_grad()
    def note(self): LOG.append(7)
class Net(Base):
    def __init__(self):
        super().__init__()
        self.conv, self.sizes = Conv(), [size * width() for size in SIZES]
    def forward(self, data):
        return act(helpers.mix(data.x)) * SCALE + torch.ones(args.gain) + BIAS
"""


def checksums(monkeypatch, old="", new="", name="mine", use=lambda module: None):
    """Of a model that has no file, as in a notebook."""
    assert old in HELPERS + MODEL
    for module, source in (("helpers", HELPERS), (name, MODEL)):
        monkeypatch.setitem(sys.modules, module, types.ModuleType(module))
        exec(source.replace(old, new), vars(sys.modules[module]))
    use(sys.modules[name])
    return code_checksums(f"{name}:Net")


def changed(before, after):
    return [name for name in before if before[name] != after.get(name)]


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("* SCALE", "/ SCALE", "Net.forward"),
        ("h * 2", "h * 3", "helpers.mix"),
        ("2.0", "2.5", "SCALE"),
        ("[8, 4]", "[8, 2]", "SIZES"),
        ("gain=3", "gain=4", "args.gain"),
        ("torch.relu", "torch.tanh", "act"),
        ("[0.5]", "[0.6]", "BIAS"),
        ("n=5", "n=6", "width"),
        ("return x_j", "return -x_j", "Conv.message"),
        ("history = 3", "history = 4", "Base.history"),
        ("append(7)", "append(8)", "Base.note"),
        ("class Net(Base):", "class Net(Base):\n    def loss(self): pass", "Net"),
    ],
)
def test_an_edit_to_anything_that_the_model_runs_is_named(monkeypatch, old, new, name):
    assert changed(checksums(monkeypatch), checksums(monkeypatch, old, new)) == [name]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("        return act", '        """Why."""\n\n        # How.\n        return act'),
        ("return 1", "return 2"),
        ('out="a"', 'out="b"'),
        ("[], 1", "[], 2"),
        (
            "import argparse, functools, torch, helpers",
            "exec('import argparse, functools, torch, helpers')",
        ),
    ],
)
def test_other_edits_are_none(monkeypatch, old, new):
    assert not changed(checksums(monkeypatch), checksums(monkeypatch, old, new))


def test_nor_is_using_the_model_or_moving_it_to_another_module(monkeypatch):
    fresh = checksums(monkeypatch)
    assert not changed(fresh, checksums(monkeypatch, name="moved", use=lambda m: m.Net().note()))
    assert not changed(checksums(monkeypatch, use=lambda m: m.Net()), fresh)
