"""What every built-in model promises. The paper recipes' invariances are among the slow tests."""

import copy
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch

import pyg_stock
from pyg_stock.data import Market, Memberships
from pyg_stock.data.graph import Panel
from pyg_stock.data.splits import Fold
from pyg_stock.datasets import simulate
from pyg_stock.inference.audit.future import with_another_future, without_future
from pyg_stock.inference.scoring import score_days
from pyg_stock.inference.settings import build_model, resolve_settings
from pyg_stock.models import MODELS, Forecast
from pyg_stock.training.objective import model_loss
from pyg_stock.training.start import start_fit

FOLD = Fold(range(100, 132), range(140, 144), range(150, 160))
DAYS, TODAY = range(198, 207), 202
QUARTER = 195
QUICK = {"horizons": (1, 5), "members": 1, "epochs": 1, "refit_epochs": 0, "pretrain_epochs": 0}

NETWORKS = [name for name in MODELS if name != "lightgbm"]
every_model = pytest.mark.parametrize("name", MODELS)
every_network = pytest.mark.parametrize("name", NETWORKS)
both_recipes = pytest.mark.parametrize(
    "recipe", ["tuned", pytest.param("paper", marks=pytest.mark.slow)]
)


@cache
def market(kind="full"):
    """Sixteen stocks with gaps, a move, two industries at once, none at all, and an exposure."""
    if kind == "close only":
        return Market(
            market().dates, market().symbols, market().adjusted(), industries=market().industries
        )
    if kind == "future deleted":
        return without_future(market(), TODAY)
    if kind == "future changed":
        return with_another_future(market(), TODAY, np.random.default_rng(0))
    made = simulate(num_stocks=16, num_days=220, num_industries=3, num_hidden=2, seed=1).market
    gaps = np.zeros(made.shape, dtype=bool)
    # Away over a quarter's start: only the future says whether it is a node in that quarter.
    gaps[QUARTER - 2 : TODAY + 3, 0] = True
    gaps[TODAY - 2 : TODAY, 1] = True
    gaps[: TODAY - 60, 2] = True
    move = made.dates[TODAY - 1]
    spans = [(symbol, f"I{i % 3}", None, None) for i, symbol in enumerate(made.symbols[:14])]
    spans += [(made.symbols[3], "I1", None, None), (made.symbols[14], "I0", None, move)]
    spans += [(made.symbols[14], "I2", move + pd.Timedelta(days=1), None)]
    frame = pd.DataFrame(spans, columns=["symbol", "industry", "start", "end"])
    return replace(
        made.map(lambda values: np.where(gaps, np.nan, values)),
        industries=Memberships.from_frame(frame, "industry", made.symbols),
        exposures={"size": np.random.default_rng(0).standard_normal(made.shape, np.float32)},
    )


@cache
def panel_of(features, kind="full"):
    return Panel.from_market(market(kind), features, horizons=QUICK["horizons"])


def settings_of(name, **given):
    if name == "lightgbm":
        pytest.importorskip("lightgbm")
    return resolve_settings(name, **(QUICK | given))


def finish(fit):
    while fit.phase:
        fit.run_epoch()
    return fit


@cache
def fitted(name, recipe="tuned"):
    """A few steps away from the initial weights, some of which are zero."""
    settings = settings_of(name, recipe=recipe, task="both", days_per_step=8)
    return finish(start_fit(panel_of(settings.features), FOLD, settings))


def sample(model, panel, days=DAYS, stocks=None, labels=False):
    future = getattr(model, "future", 0) if labels else 0
    return panel.sample(days, stocks, history=model.history, future=future, labels=labels)


def forecast(model, data):
    result = model(data)
    return result if isinstance(result, Forecast) else Forecast(result)


@torch.no_grad()
def scores(model, data):
    return forecast(model.eval(), data).output * data.scored[..., None]


def backward(model, data, settings):
    """Take the gradient of all that the loop ever minimises, and return its value."""
    result = forecast(model.train(), data)
    assert result.output.shape == (*data.scored.shape, settings.out_channels)
    assert result.output.isfinite().all()
    loss = model_loss(model, result, data, settings)
    if hasattr(model, "pretraining_loss"):
        loss = loss + model.pretraining_loss(data)
    loss.backward()
    return loss


def assert_steps(settings, kind="full", days=range(TODAY, TODAY + 2)):
    panel = panel_of(settings.features, kind)
    model = build_model(settings, panel.features, len(panel.symbols))
    data = sample(model, panel.trained_on(panel.symbols, 0), days, np.arange(8), labels=True)
    assert backward(model, data, settings).isfinite()
    gradients = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
    assert gradients.isfinite().all()
    assert gradients.any()


close = partial(assert_close, atol=2e-5, rtol=1e-4)


@every_model
@both_recipes
def test_no_look_ahead(name, recipe):
    fit = fitted(name, recipe)

    def table(kind, days):
        panel = panel_of(fit.settings.features, kind).trained_on(fit.symbols, FOLD.train.start)
        return score_days(fit.best, panel, days, fit.settings)

    past = range(DAYS.start, TODAY + 1)
    full, changed = table("full", DAYS), table("future changed", DAYS)
    assert np.nanstd(full, axis=2).min() > 0
    close(changed[:, : len(past)], full[:, : len(past)], equal_nan=True)
    close(table("future deleted", past), full[:, : len(past)], equal_nan=True)
    assert np.nanmax(np.abs(changed - full)) > 1e-4


@every_network
def test_no_look_ahead_in_training(name):
    fit = fitted(name)
    data = sample(fit.best, fit.panel)
    changed = data.clone()
    changed["stock"].x[-2:] = torch.randn_like(changed["stock"].x[-2:])

    def output(data):
        torch.manual_seed(0)
        return forecast(copy.deepcopy(fit.best).train(), data).output

    close(output(changed)[:-2], output(data)[:-2])


@every_model
@both_recipes
def test_block_boundaries_do_not_matter(name, recipe):
    fit = fitted(name, recipe)
    short = fit.settings.model_copy(update={"days_per_step": 1})
    whole = score_days(fit.best, fit.panel, DAYS, fit.settings)
    close(score_days(fit.best, fit.panel, DAYS[3:], short), whole[:, 3:], equal_nan=True)


@every_model
@both_recipes
def test_absent_stocks_do_not_matter(name, recipe):
    fit = fitted(name, recipe)
    present = np.setdiff1d(np.arange(16), [4, 9])
    data = sample(fit.best, fit.panel)
    data["stock"].mask[:, [4, 9]] = False
    data["stock"].x[:, [4, 9]] += 100
    alone = scores(fit.best, sample(fit.best, fit.panel, stocks=present))
    close(scores(fit.best, data)[:, present], alone)


@every_model
@both_recipes
def test_stock_order_does_not_matter(name, recipe):
    fit, order = fitted(name, recipe), np.random.default_rng(0).permutation(16)
    shuffled = scores(fit.best, sample(fit.best, fit.panel, stocks=order))
    close(shuffled, scores(fit.best, sample(fit.best, fit.panel))[:, order])


@every_model
@both_recipes
def test_samples_in_a_batch_never_mix(name, recipe):
    fit = fitted(name, recipe)
    first = sample(fit.best, fit.panel, range(200, 203))
    second = sample(fit.best, fit.panel, range(150, 153), np.arange(3, 14))
    apart = torch.cat([scores(fit.best, first), scores(fit.best, second)], dim=1)
    close(scores(fit.best, Batch.from_data_list([first, second])), apart)


@every_network
@both_recipes
def test_empty_days_are_finite(name, recipe):
    fit = fitted(name, recipe)
    for counts in ([16, 0, 1], [0, 0, 0]):
        model = copy.deepcopy(fit.best)
        data = sample(model, fit.panel, DAYS[:3], labels=True)
        stock = data["stock"]
        stock.mask[-3:] &= torch.arange(16).flip(0) < torch.tensor(counts)[:, None]
        stock.y[~data.scored] = stock.up[~data.scored] = torch.nan
        assert backward(model, data, fit.settings).isfinite()
        assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
        assert all(buffer.isfinite().all() for buffer in model.buffers())


@every_model
@both_recipes
def test_save_and_load(name, recipe):
    fit = fitted(name, recipe)
    loaded = build_model(fit.settings, fit.panel.features, len(fit.symbols))
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(fit.best.state_dict())))
    data = sample(loaded, fit.panel)
    assert torch.equal(scores(loaded, data), scores(fit.best, data))


@every_network
@both_recipes
def test_every_parameter_gets_a_gradient(name, recipe):
    fit = fitted(name, recipe)
    model = copy.deepcopy(fit.best)
    backward(model, sample(model, fit.panel, labels=True), fit.settings)
    assert not [key for key, p in model.named_parameters() if p.grad is None or not p.grad.any()]


@every_network
@pytest.mark.parametrize("task", ["return", "trend"])
def test_each_task(name, task):
    assert_steps(settings_of(name, task=task))


@pytest.mark.parametrize("task", ["return", "trend"])
def test_each_task_for_trees(task):
    settings = settings_of("lightgbm", task=task)
    fit = finish(start_fit(panel_of(settings.features, "close only"), FOLD, settings))
    output = scores(fit.best, sample(fit.best, fit.panel))
    assert output.size(-1) == settings.out_channels
    assert output.std() > 0


@every_network
@pytest.mark.parametrize("kind", ["full", "close only"])
def test_paper_recipe_steps(name, kind):
    assert_steps(settings_of(name, recipe="paper"), kind, range(TODAY, TODAY + 1))


@every_network
def test_close_only_market(name):
    assert_steps(settings_of(name), "close only")


@cache
def planted(features):
    strong = simulate(num_stocks=60, num_days=420, num_industries=6, signal=4).market
    return Panel.from_market(strong, features, horizons=(1,))


@pytest.mark.slow
@every_model
def test_learns_a_planted_signal(name):
    settings = settings_of(name, horizons=(1,), epochs=2)
    fold = Fold(range(60, 280), range(285, 320), range(325, 415))
    panel = planted(settings.features)
    fit = finish(start_fit(panel, fold, settings))
    found = score_days(fit.best, fit.panel, fold.test, settings)[0]
    ic = pd.DataFrame(found).corrwith(pd.DataFrame(panel.returns[0, 325:415].numpy()), axis=1)
    # Noise alone gives 0 ± 0.015 on these days.
    assert ic.mean() > 0.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pyg_stock.DataWarning")
@every_model
def test_train_predict_and_audit(name, tmp_path):
    given = settings_of(name).model_dump(include=set(QUICK) - {"pretrain_epochs"})
    dates = market().dates
    for split, rows in {"train": (60, 125), "valid": (126, 150), "test": (185, 219)}.items():
        given[split] = ":".join(f"{dates[row]:%Y-%m-%d}" for row in rows)
    run = pyg_stock.train(market(), tmp_path, model=name, workers=1, progress=False, **given)

    latest = pyg_stock.predict(tmp_path, market()).sort_values("symbol")
    saved = run.scores[run.scores["date"] == dates[-1]].sort_values("symbol")
    assert latest["score_1"].std() > 0
    assert latest["symbol"].tolist() == saved["symbol"].tolist()
    close(latest["score_1"].tolist(), saved["score_1"].tolist())
    audit = pyg_stock.audit(tmp_path, market(), cuts=1)
    assert audit.passed, audit.checks
