"""Tables of scores for the tests of evaluation and reports."""

import numpy as np
import pandas as pd

from pyg_stock.data import forward_returns
from pyg_stock.evaluation import BacktestSettings, ModelResult, evaluate_scores, run_backtest


def table(market, **columns):
    """A long table of ``[days, stocks]`` arrays, with a row wherever the first has a value."""
    day, stock = np.nonzero(np.isfinite(next(iter(columns.values()))))
    keys = {"date": market.dates[day], "symbol": market.symbols[stock]}
    return pd.DataFrame(keys | {name: values[day, stock] for name, values in columns.items()})


def informed(market, horizon=1, strength=0.15, seed=0):
    """Noise mixed with the coming return, for an IC of about ``strength``."""
    returns = np.nan_to_num(next(forward_returns(market, [horizon])))
    noise = np.random.default_rng(seed).standard_normal(market.shape)
    scores = noise + strength * returns / returns.std()
    return np.where(market.seasoned, scores, np.nan).astype(np.float32)


def fitted(market, model, strength, seed, first=0, traded=True, **more):
    """The result of a make-believe model that scores from the row ``first`` on."""
    values = informed(market, strength=strength, seed=seed)
    values[:first] = np.nan
    scores = table(market, score_1=values, prob_up=1 / (1 + np.exp(-values)))
    evaluation = evaluate_scores(scores, market, detailed=False)
    rule = BacktestSettings(top=5)
    backtest = run_backtest(scores, market, rule, diagnostics=False) if traded else None
    return ModelResult(model, seed, evaluation, backtest, parameters=1200, seconds=3.0, **more)


def several_fits(market):
    return [
        fitted(market, "plain", 0.1, seed=0),
        fitted(market, "plain", 0.1, seed=1),
        fitted(market, "strong", 0.25, seed=2, still_improving=True),
        fitted(market, "twin", 0.1, seed=3),
        ModelResult("twin", 4, failure="Out of memory."),
        ModelResult("broken", failure="The loss is not finite."),
    ]
