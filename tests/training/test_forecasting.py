"""Models that the loop must size or refuse before it can train them."""

from pathlib import Path

import numpy as np
import pytest
from torch import nn

from pyg_stock.errors import UserError
from pyg_stock.inference.predict import predict_scores
from pyg_stock.nn import HiddenBetaConv, PriorBetaConv
from pyg_stock.training import load_run
from tests.data.graph.linked import with_relations
from tests.training.toys import Linear, interrupt, save_run


class Lazy(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.prior, self.hidden = PriorBetaConv(-1, 8), HiddenBetaConv(-1, 8, 3)
        self.head = nn.LazyLinear(out_channels)

    def forward(self, data):
        x = data["stock"].x
        return self.head(self.prior(x, **data.graph()) + self.hidden(x, mask=data.scored))


class Unused(Linear):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.spare = nn.LazyLinear(3)


@pytest.mark.parametrize("model", [Lazy, "pyg_layers:HeteroSAGE"])
def test_a_lazy_model_trains_resumes_loads_and_predicts(market, tmp_path, monkeypatch, model):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    market = with_relations(market)
    whole = save_run(market, tmp_path / "whole", model).scores
    interrupt(market, tmp_path / "run", model=model)
    save_run(market, tmp_path / "run", model, resume=True)
    run = load_run(tmp_path / "run", model)
    assert run.scores.equals(whole)
    found = predict_scores(run, market).sort_values("symbol")
    saved = whole[whole["date"] == market.dates[-1]]
    np.testing.assert_allclose(found["score_1"], saved["score_1"], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (Unused, {}, "never uses its lazy weights spare.weight"),
        (Linear, {"pretrain_epochs": 1}, "has no pretraining_loss"),
    ],
)
def test_what_cannot_be_trained_is_refused(market, tmp_path, model, settings, message):
    with pytest.raises(UserError, match=message):
        save_run(market, tmp_path, model, **settings)
