"""Fitting variants of a model over several seeds, and tabulating them against the first."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from measure import markdown_table

from pyg_stock.data import Market, forward_returns
from pyg_stock.evaluation import ScorePanel, daily_ic, paired_test
from pyg_stock.evaluation.metrics import trend_metrics
from pyg_stock.training import Fitted, fit_many, resolve_settings


def spread(values: Sequence[float], form: str = ".4f") -> str:
    """The mean over seeds, and their standard deviation if there are several."""
    mean = f"{np.mean(values):{form}}"
    return f"{mean} ± {np.std(values, ddof=1):{form}}" if len(values) > 1 else mean


def fit_variants(
    market: Market, variants: Mapping[str, dict[str, Any]], seeds: int, **shared: Any
) -> dict[str, list[Fitted]]:
    """Each variant's fits, one a seed."""
    settings = [
        resolve_settings(**(shared | changes), seed=seed)
        for changes in variants.values()
        for seed in range(seeds)
    ]
    fits = iter(fit_many(market, settings))
    return {name: [next(fits) for _ in range(seeds)] for name in variants}


def variant_table(
    market: Market,
    fits: Mapping[str, list[Fitted]],
    extra: Mapping[str, Callable[[Fitted], str]] = {},
    universe: str | None = None,
) -> str:
    """Test IC by horizon, and each variant's day-paired difference from the first one's."""
    settings = next(iter(fits.values()))[0].settings
    horizons = settings.horizons
    returns = list(forward_returns(market, horizons, settings.lag, settings.price))
    returns = np.where(market.universe(universe), returns, np.nan)
    rows, reference = [], None
    for name, seeds in fits.items():
        panels = [ScorePanel.from_table(fit.scores, market) for fit in seeds]
        daily = np.array(
            [
                [
                    daily_ic(panel.values[f"score_{h}"], labels[panel.rows])
                    for h, labels in zip(horizons, returns, strict=True)
                ]
                for panel in panels
            ]
        )
        series = daily.mean(axis=(0, 1))
        reference = series if reference is None else reference
        lead = paired_test(series, reference, max(horizons))
        row = [name, *map(spread, np.nanmean(daily, axis=2).T)]
        row.append("" if series is reference else f"{lead.mean:+.4f} ± {lead.error:.4f}")
        if settings.trend:
            trend = pd.DataFrame(
                trend_metrics(panel.values["prob_up"], returns[0][panel.rows]) for panel in panels
            )
            row += [spread(trend[key], ".3f") for key in ("f1", "mcc")]
        rows.append(row + [describe(seeds[0]) for describe in extra.values()])
    header = ["Variant", *(f"IC {h}" for h in horizons), "Paired difference"]
    return markdown_table([*header, *(["F1", "MCC"] if settings.trend else []), *extra], rows)
