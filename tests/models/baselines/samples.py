"""Small hand-made samples for the baselines' tests."""

import torch

from pyg_stock.data.graph import EXPOSED_TO, Sample
from pyg_stock.models.baselines.blocks import Nodes

FEATURES = ("return", "overnight", "volume")


def make_sample(industry=(0, 0, 0, 1, 1, 2, 2, 2), days=1, history=0, channels=3, seed=0):
    """Random features and labels for stocks in one ``industry`` each; -1 is in none."""
    torch.manual_seed(seed)
    industry = torch.as_tensor(industry)
    size = days + history, len(industry)
    data = Sample()
    data.day = torch.arange(days)[:, None]
    stock = data["stock"]
    stock.num_nodes = len(industry)
    stock.x = torch.randn(*size, channels)
    stock.observed, stock.mask = torch.ones(2, *size, dtype=torch.bool)
    stock.slot = torch.arange(len(industry))
    stock.y = torch.randn(days, len(industry), 1)
    stock.up = (stock.y[..., 0] > 0).float()
    members = (industry >= 0).nonzero().flatten()
    data["factor"].num_nodes = int(industry.max()) + 1
    data["factor"].continuous = torch.zeros(data["factor"].num_nodes, dtype=torch.bool)
    data[EXPOSED_TO].hyperedge_index = torch.stack([members, industry[members]])
    data[EXPOSED_TO].exposure = torch.ones(size[0], len(members))
    return data


def build(cls, channels=3, outputs=1, **options):
    """A seeded model in evaluation mode, and a sample with the history that it needs."""
    torch.manual_seed(0)
    model = cls(channels, outputs, features=FEATURES, **options).eval()
    return model, make_sample(history=model.history, channels=channels)


def same_industry(data):
    stock, factor = data[EXPOSED_TO].hyperedge_index
    incidence = torch.zeros(data["stock"].num_nodes, data["factor"].num_nodes)
    incidence[stock, factor] = 1
    return incidence @ incidence.T


def nodes_of(data):
    return Nodes(data, data.scored)
