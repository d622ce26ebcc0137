"""What FactorGCL's hidden factors are."""

import numpy as np
import pandas as pd

from pyg_stock.evaluation import daily_ic
from pyg_stock.evaluation.cross_section import ratio
from pyg_stock.evaluation.scores import long_table
from pyg_stock.evaluation.uncertainty import daily_mean
from pyg_stock.inference.predictor import FoldScorer

Tables = dict[str, pd.DataFrame]
TOP_STOCKS, TOP_SHARE, STABILITY_DAYS = 10, 0.2, (1, 20)
_SHOWN = 8


def mean_exposure(exposure: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """``[factors, stocks]``: the mean over days of a stock's exposure minus the day's mean.

    It is NaN for a stock with under half the days of the most scored one.
    """
    days = mask.sum(axis=0)
    means = np.stack([ratio(centred(values).sum(axis=0), days) for values in exposure])
    return np.where(2 * days >= days.max(), means, np.nan)


def centred(values: np.ndarray) -> np.ndarray:
    """``[days, stocks]`` minus each day's mean, with zero for NaN."""
    known = ~np.isnan(values)
    filled = np.where(known, values, 0)
    mean = filled.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True, dtype="f4").clip(1)
    return (filled - mean) * known


def factor_tables(
    scorer: FoldScorer, exposure: np.ndarray, next_day: np.ndarray, member: int
) -> Tables:
    """One member's tables, from its ``[factors, days, stocks]`` exposures."""
    names = [f"factor_{number:02d}" for number in range(len(exposure))]
    returns = pd.DataFrame(
        {name: _long_short(values, next_day) for name, values in zip(names, exposure, strict=True)}
    )
    spread = [np.sqrt(np.square(centred(values)).sum() / scorer.mask.sum()) for values in exposure]
    factors = pd.DataFrame({"factor": names, "spread": spread})
    for gap in STABILITY_DAYS:
        factors[f"stability_{gap}"] = [daily_mean(daily_ic(x[gap:], x[:-gap])) for x in exposure]
    factors["mean_return"], factors["volatility"] = returns.mean().array, returns.std().array

    means = pd.DataFrame(
        mean_exposure(exposure, scorer.mask).T, scorer.panel.symbols, names
    ).dropna()
    ranked = means.rename_axis("symbol").reset_index().melt("symbol", None, "factor", "exposure")
    ranked = ranked.sort_values(["factor", "exposure"], ascending=[True, False], ignore_index=True)
    ranked["rank"] = ranked.groupby("factor").cumcount() + 1

    month_ends = np.flatnonzero(np.diff(scorer.dates.month, append=0))
    values = dict(zip(names, exposure[:, month_ends], strict=True))
    at_ends = scorer.mask[month_ends], scorer.dates[month_ends], scorer.panel.symbols
    top = ranked.loc[ranked["rank"] <= TOP_STOCKS, ["factor", "rank", "symbol", "exposure"]]
    tables = {
        "factors": factors,
        "hidden_exposures": long_table(values, *at_ends),
        "factor_returns": returns.set_index(scorer.dates.rename("date")).reset_index(),
        "top_stocks": top,
        "industry_mix": _industry_mix(scorer, ranked, len(means)),
    }
    for table in tables.values():
        table.insert(0, "member", member)
    return tables


def _long_short(exposure: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Daily returns of one unit long and one short, weighted by exposure minus the day's mean."""
    weights = centred(exposure)
    earned = (weights * centred(np.where(np.isnan(exposure), np.nan, returns))).sum(axis=1)
    traded = ~np.isnan(exposure + returns).all(axis=1)
    return ratio(earned, np.abs(weights).sum(axis=1) / 2 * traded)


def _industry_mix(scorer: FoldScorer, ranked: pd.DataFrame, stocks: int) -> pd.DataFrame:
    """Each industry's share of a factor's most exposed fifth, and of all stocks."""
    stock, group, first, stop = scorer.panel.spans
    spans = pd.DataFrame(
        {
            "symbol": scorer.panel.symbols[stock],
            "industry": np.array(scorer.panel.factors, dtype=object)[group],
        }
    )
    pairs = spans[(first < scorer.days.stop) & (stop >= scorer.days.stop)]
    size = max(round(TOP_SHARE * stocks), 1)
    joined = ranked.merge(pairs, on="symbol").assign(top=lambda rows: rows["rank"] <= size)
    mix = joined.groupby(["factor", "industry"], as_index=False).agg(
        share=("top", "sum"), market_share=("top", "size")
    )
    mix["share"], mix["market_share"] = mix["share"] / size, mix["market_share"] / stocks
    mix["excess"] = mix["share"] - mix["market_share"]
    return mix.sort_values(["factor", "excess"], ascending=[True, False], ignore_index=True)


def factor_overview(tables: Tables) -> pd.DataFrame:
    factors = tables["factors"].nlargest(_SHOWN, "spread").set_index("factor")
    top = tables["top_stocks"].query("rank <= 3").groupby("factor")["symbol"].agg(", ".join)
    leading = tables["industry_mix"].drop_duplicates("factor").set_index("factor")
    mix = {
        row.Index: f"{row.industry} ({row.share:.0%} vs {row.market_share:.0%})"
        for row in leading.itertuples()
    }
    overview = {
        "20-day stability": factors["stability_20"],
        "leading industry": factors.index.map(lambda name: mix.get(name, "")),
        "top stocks": top[factors.index],
    }
    return pd.DataFrame(overview, factors.index).reset_index()
