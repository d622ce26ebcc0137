"""Whole models in double precision, on stocks that are always present."""

import numpy as np
import torch

from pyg_stock.data.graph import Panel
from pyg_stock.inference.settings import build_model, resolve_settings


def built(market, name, **given):
    settings = resolve_settings(name, **given)
    market = market.select(np.flatnonzero(market.mask.all(axis=0)))
    panel = Panel.from_market(market, settings.features, horizons=settings.horizons)
    torch.manual_seed(0)
    model = build_model(settings, panel.features, len(market.symbols)).double()
    days = range(300, 300 + settings.days_per_step)
    data = panel.sample(
        days, history=model.history, future=getattr(model, "future", 0), labels=True
    )
    return model, data.apply(lambda x: x.double() if x.is_floating_point() else x), settings


def assert_same_loss(model, loss, literal, literal_loss):
    torch.testing.assert_close(loss, literal_loss)
    (loss + literal_loss).backward()
    ours, theirs = ({n: w.grad for n, w in m.named_parameters()} for m in (model, literal.model))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-7)
