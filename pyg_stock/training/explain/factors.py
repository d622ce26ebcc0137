"""FactorGCL's scores in parts, and what its hidden factors are."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from torch import nn

from pyg_stock.data import forward_returns, match_symbols, require_memory
from pyg_stock.evaluation import daily_ic
from pyg_stock.evaluation.cross_section import ratio
from pyg_stock.evaluation.uncertainty import daily_mean
from pyg_stock.inference.predictor import FoldScorer

Tables = dict[str, pd.DataFrame]
PARTS = ("prior", "hidden", "alpha")
TOP_STOCKS, TOP_SHARE, STABILITY_DAYS = 10, 0.2, (1, 20)
_SHOWN = 8


def factor_tables(scorer: FoldScorer, channel: int) -> tuple[Tables, Tables]:
    """All the tables for the score in the output ``channel``, and a summary of them.

    Parts are averaged over the ensemble, as scores are. Hidden factors are each member's own.
    """
    horizon = scorer.settings.horizons[channel]
    next_day, label = _returns(scorer, (1, horizon))
    parts: dict[str, np.ndarray] = {}
    members = []
    for member, model in enumerate(scorer.models):
        own, exposure = read_details(scorer, model, channel)
        parts = {name: parts.get(name, 0) + own[name] / len(scorer.models) for name in own}
        if exposure is not None:
            members.append(_hidden_factors(scorer, exposure, next_day, member))

    day, stock = np.nonzero(scorer.mask)
    keys = {"date": scorer.dates[day], "symbol": scorer.panel.symbols[stock]}
    tables = {
        "parts": pd.DataFrame(keys | {name: part[day, stock] for name, part in parts.items()}),
        "part_shares": _shares(parts, label),
    }
    shares = tables["part_shares"].set_axis(["part", "share of variance", "IC"], axis=1)
    summary = {f"Parts of the {horizon}-day score": shares}
    if members:
        for name in members[0]:
            tables[name] = pd.concat([member[name] for member in members], ignore_index=True)
        summary["The first member's widest hidden factors"] = _overview(members[0])
    return tables, summary


def read_details(
    scorer: FoldScorer, model: nn.Module, channel: int = 0
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """One model's ``[days, stocks]`` score and parts, and ``[factors, days, stocks]`` exposures.

    Off the nodes they are NaN. A model without the hidden stage has no exposures.
    """
    parts: dict[str, np.ndarray] = {}
    exposure = None
    for rows, stocks, _, forecast in scorer.forecasts(model):
        days = slice(rows.start - scorer.days.start, rows.stop - scorer.days.start)
        stages = {name: forecast.details[name] for name in PARTS if name in forecast.details}
        outputs = {"score": forecast.output, "bias": model.bias.expand_as(forecast.output)}  # type: ignore[operator]
        for name, values in (outputs | stages).items():
            if name not in parts:
                parts[name] = np.empty(scorer.mask.shape, np.float32)
            parts[name][days, stocks] = values[..., channel].detach().numpy()
        if (beta := forecast.details.get("exposure")) is not None:
            if exposure is None:
                require_memory(beta.size(-1) * scorer.mask.size * 8, "Explaining so many days")
                exposure = np.empty((beta.size(-1), *scorer.mask.shape), np.float32)
            exposure[:, days, stocks] = beta.permute(2, 0, 1).numpy()
    for panel in (*parts.values(), *(() if exposure is None else exposure)):
        panel[~scorer.mask] = np.nan
    return parts, exposure


def mean_exposure(exposure: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """``[factors, stocks]``: the mean over days of a stock's exposure less the day's average.

    It is NaN for a stock with under half the days of the most scored one.
    """
    days = mask.sum(axis=0)
    means = np.stack([ratio(_centred(values).sum(axis=0), days) for values in exposure])
    return np.where(2 * days >= days.max(), means, np.nan)


def _returns(scorer: FoldScorer, horizons: tuple[int, ...]) -> Iterator[np.ndarray]:
    """The scorer's ``[days, stocks]`` forward returns, by the run's lag and price."""
    settings, market = scorer.settings, scorer.market.between(scorer.dates[0])
    columns = match_symbols(scorer.panel.symbols, market.symbols)
    for returns in forward_returns(market, horizons, settings.lag, settings.price):
        yield returns[: len(scorer.days), columns]


def _centred(values: np.ndarray) -> np.ndarray:
    """``[days, stocks]`` less each day's mean, with zero for NaN."""
    known = ~np.isnan(values)
    filled = np.where(known, values, 0)
    mean = filled.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True, dtype="f4").clip(1)
    return (filled - mean) * known


def _shares(parts: dict[str, np.ndarray], label: np.ndarray) -> pd.DataFrame:
    """Each part's covariance with the score across stocks, over the score's variance; its IC."""
    score = _centred(parts["score"]).astype(np.float64)
    names = [name for name in (*PARTS, "score") if name in parts]
    covariance = np.array([(_centred(parts[name]) * score).sum() for name in names])
    ic = [daily_mean(daily_ic(parts[name], label)) for name in names]
    return pd.DataFrame({"part": names, "share": ratio(covariance, covariance[-1:]), "ic": ic})


def _hidden_factors(
    scorer: FoldScorer, exposure: np.ndarray, next_day: np.ndarray, member: int
) -> Tables:
    names = [f"factor_{number:02d}" for number in range(len(exposure))]
    returns = pd.DataFrame(
        {name: _long_short(values, next_day) for name, values in zip(names, exposure, strict=True)}
    )
    spread = [np.sqrt(np.square(_centred(values)).sum() / scorer.mask.sum()) for values in exposure]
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
    day, stock = np.nonzero(scorer.mask[month_ends])
    keys = {"date": scorer.dates[month_ends[day]], "symbol": scorer.panel.symbols[stock]}
    values = dict(zip(names, exposure[:, month_ends[day], stock], strict=True))
    top = ranked.loc[ranked["rank"] <= TOP_STOCKS, ["factor", "rank", "symbol", "exposure"]]
    tables = {
        "factors": factors,
        "hidden_exposures": pd.DataFrame(keys | values),
        "factor_returns": returns.set_index(scorer.dates.rename("date")).reset_index(),
        "top_stocks": top,
        "industry_mix": _industry_mix(scorer, ranked, len(means)),
    }
    for table in tables.values():
        table.insert(0, "member", member)
    return tables


def _long_short(exposure: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Daily returns of one unit long and one short, weighted by exposure less the day's mean."""
    weights = _centred(exposure)
    earned = (weights * _centred(np.where(np.isnan(exposure), np.nan, returns))).sum(axis=1)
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


def _overview(tables: Tables) -> pd.DataFrame:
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
