"""Which past days MSTNN's industries attend to."""

import numpy as np
import pandas as pd
import torch

from pyg_stock.inference.predictor import FoldScorer
from pyg_stock.training.explain.factors import Tables

_SHOWN = 10


def attention_tables(scorer: FoldScorer) -> tuple[Tables, Tables]:
    """The mean weight that each industry gives each lag, and a summary of it.

    The mean is over the ensemble, the heads and the days on which the industry has a member.
    Where none ever has, there are no tables.
    """
    totals, members = [], []
    for model in scorer.models:
        for _, _, data, forecast in scorer.forecasts(model, return_attention=True):
            stock, industry = data.graph()["hyperedge_index"]
            pairs = (data.membership() & data.scored[:, stock]).float()
            size = pairs.new_zeros(data.num_days, data["factor"].num_nodes)
            size.index_add_(1, industry, pairs)
            by_lag = forecast.details["attention"].mean(dim=2).flip(-1)
            totals.append(torch.where(size[..., None] > 0, by_lag, 0).sum(dim=0).cpu().numpy())
            members.append(size.cpu().numpy())
    sizes = np.concatenate(members)
    days = np.count_nonzero(sizes, axis=0)
    if not (present := days > 0).any():
        return {}, {}
    weights = np.sum(totals, axis=0)[present] / days[present, None]

    lags = np.arange(weights.shape[1])
    table = pd.DataFrame(weights, columns=[f"lag_{lag}" for lag in lags])
    table.insert(0, "industry", np.array(scorer.panel.factors, dtype=object)[present])
    table.insert(1, "stocks", sizes.sum(axis=0)[present] / days[present])
    table.insert(2, "mean_lag", weights @ lags)
    table = table.sort_values("stocks", ascending=False, kind="stable", ignore_index=True)
    return {"attention": table}, {"Attention by industry and lag": _summary(table, len(lags))}


def _summary(table: pd.DataFrame, window: int) -> pd.DataFrame:
    """The largest industries over a few bands of lags, above what even attention would give."""
    even = {"industry": "(even attention)", "mean_lag": (window - 1) / 2}
    rows = pd.concat([table.head(_SHOWN), pd.DataFrame([even])], ignore_index=True)
    weights = rows.filter(like="lag_").fillna(1 / window).to_numpy()
    summary = rows[["industry", "mean_lag"]].rename(columns={"mean_lag": "mean lag"})
    edges = [edge for edge in (0, 1, 5, 10) if edge < window]
    for first, stop in zip(edges, [*edges[1:], window], strict=True):
        name = f"lag {first}" if stop == first + 1 else f"lags {first}-{stop - 1}"
        summary[name] = weights[:, first:stop].sum(axis=1)
    return summary
