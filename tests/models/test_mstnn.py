from functools import partial

import pytest
import torch

from benchmarks.mstnn_peers import LiteralMSTNN, ScatterMSTNN
from pyg_stock.training import resolve_settings
from pyg_stock.training.objective import task_loss
from pyg_stock.training.plan import plan_run
from pyg_stock.training.start import start_fit
from tests.models.whole import assert_same_loss, built


@pytest.mark.parametrize(
    ("recipe", "peer"), [("paper", LiteralMSTNN), ("tuned", LiteralMSTNN), ("tuned", ScatterMSTNN)]
)
def test_equals_the_model_in_plain_torch(market, recipe, peer):
    model, data, settings = built(market, "mstnn", recipe=recipe, dropout=0)
    criterion = partial(task_loss, data=data, settings=settings)
    literal = peer(model)
    assert_same_loss(model, criterion(model(data).output), literal, literal(data, criterion))


@pytest.mark.parametrize(
    "change",
    [
        {"filters": "ab"},
        {"filters": "a"},
        {"filters": "b"},
        {"num_layers": 0},
        {"num_layers": 2},
        {"temporal": False},
        {"encoding": "none"},
        {"encoding": "absolute"},
        {"layer_norm": False},
    ],
)
def test_each_ablation_changes_the_scores_and_leaves_no_idle_weight(market, change):
    full, data, _ = built(market, "mstnn")
    scores = full(data).output
    model, data, _ = built(market, "mstnn", **change)
    changed = model(data).output
    assert changed.shape == scores.shape
    assert not torch.allclose(changed, scores)
    changed.square().sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())


@pytest.mark.parametrize("layer_norm", [True, False])
def test_layer_norm_hides_a_move_that_all_the_papers_inputs_share(market, layer_norm):
    bare = {"filters": "none", "num_layers": 0, "dropout": 0, "layer_norm": layer_norm}
    model, data, _ = built(market, "mstnn", recipe="paper", **bare)
    before = model(data).output
    data["stock"].x += 0.05
    assert torch.allclose(model(data).output, before, atol=1e-3) == layer_norm


def test_relative_outputs_leave_the_markets_direction_to_the_bias(market):
    model, data, _ = built(market, "mstnn")
    torch.nn.init.normal_(model.bias)
    torch.testing.assert_close(model(data).output.mean(dim=1), model.bias.expand(data.num_days, -1))


@pytest.mark.slow
def test_the_paper_recipes_penalty_leaves_its_filters_alive(market):
    """A penalty of 1e-2 on the mean loss shrinks them to nothing, and every stock is called up."""

    def median_filter_weight(**given):
        settings = resolve_settings("mstnn", recipe="paper", horizons=1, **given)
        plan = plan_run(market, settings)
        fit = start_fit(plan.panel, plan.folds[0], settings)
        for _ in range(12):
            fit.run_epoch()
        return fit.model.cnn.weights[1][:, 0].abs().median()  # The market has no older years.

    assert median_filter_weight() > 0.02 > 10 * median_filter_weight(weight_decay=1e-2)
