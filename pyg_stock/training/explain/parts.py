"""A score as the sum of its parts: a model's stages, and each relation's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from pyg_stock.data import forward_returns, match_symbols, require_memory
from pyg_stock.evaluation import daily_ic
from pyg_stock.evaluation.cross_section import ratio
from pyg_stock.evaluation.scores import long_table
from pyg_stock.evaluation.uncertainty import daily_mean
from pyg_stock.inference.predictor import FoldScorer, Output
from pyg_stock.training.explain.factors import Tables, centred, factor_overview, factor_tables


def part_tables(scorer: FoldScorer, output: Output, brief: bool) -> tuple[Tables, Tables]:
    """All the tables for one score, and a summary of them.

    Parts are averaged over the ensemble, as scores are. Hidden factors are each member's own.

    Args:
        brief: Describe only the first member's factors, which is all that the summary shows.
    """
    next_day, label = _returns(scorer, (1, output.horizon))
    parts: dict[str, np.ndarray] = {}
    members = []

    def read(model: nn.Module) -> tuple[dict[str, np.ndarray], Tables]:
        member = scorer.models.index(model)
        own, exposure = read_details(
            scorer, model, output.channel, exposures=not (brief and member)
        )
        return own, {} if exposure is None else factor_tables(scorer, exposure, next_day, member)

    for own, factors in scorer.each(read):
        parts = {name: parts.get(name, 0) + own[name] / len(scorer.models) for name in own}
        members += [factors] if factors else []

    tables = {
        "parts": long_table(parts, scorer.mask, scorer.dates, scorer.panel.symbols),
        "part_shares": _shares(parts, label),
    }
    shares = tables["part_shares"].set_axis(["part", "share of variance", "IC"], axis=1)
    daily = output.column == f"score_{output.horizon}"
    summary = {f"Parts of {f'the {output.horizon}-day score' if daily else output.column}": shares}
    if members:
        for name in members[0]:
            tables[name] = pd.concat([member[name] for member in members], ignore_index=True)
        summary["The first member's hidden factors with the most varied exposures"] = (
            factor_overview(members[0])
        )
    return tables, summary


def read_details(
    scorer: FoldScorer, model: Any, channel: int = 0, exposures: bool = True
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """One model's ``[days, stocks]`` score and parts, and ``[factors, days, stocks]`` exposures.

    Off the nodes they are NaN. A model without the hidden stage has no exposures.
    """
    parts: dict[str, np.ndarray] = {}
    exposure = None
    for rows, selection, _, forecast in scorer.forecasts(model):
        days = slice(rows.start - scorer.days.start, rows.stop - scorer.days.start)
        stocks = selection.stocks
        stages = {name: forecast.details[name] for name in model.parts}
        outputs = {"score": forecast.output, "bias": model.bias.expand_as(forecast.output)}
        for name, values in (outputs | stages).items():
            if name not in parts:
                parts[name] = np.empty(scorer.mask.shape, np.float32)
            parts[name][days, stocks] = values[..., channel].detach().cpu().numpy()
        if exposures and (beta := forecast.details.get("exposure")) is not None:
            if exposure is None:
                require_memory(beta.size(-1) * scorer.mask.size * 8, "Explaining so many days")
                exposure = np.empty((beta.size(-1), *scorer.mask.shape), np.float32)
            exposure[:, days, stocks] = beta.permute(2, 0, 1).cpu().numpy()
    for panel in (*parts.values(), *(() if exposure is None else exposure)):
        panel[~scorer.mask] = np.nan
    return parts, exposure


def _returns(scorer: FoldScorer, horizons: tuple[int, ...]) -> Iterator[np.ndarray]:
    """The scorer's ``[days, stocks]`` forward returns, by the run's lag and price."""
    settings, market = scorer.settings, scorer.market.between(scorer.dates[0])
    columns = match_symbols(scorer.panel.symbols, market.symbols)
    for returns in forward_returns(market, horizons, settings.lag, settings.price):
        yield returns[: len(scorer.days), columns]


def _shares(parts: dict[str, np.ndarray], label: np.ndarray) -> pd.DataFrame:
    """Each part's covariance with the score across stocks, over the score's variance; its IC."""
    score = centred(parts["score"]).astype(np.float64)
    names = [*(name for name in parts if name not in ("score", "bias")), "score"]
    covariance = np.array([(centred(parts[name]) * score).sum() for name in names])
    ic = [daily_mean(daily_ic(parts[name], label)) for name in names]
    return pd.DataFrame({"part": names, "share": ratio(covariance, covariance[-1:]), "ic": ic})
