"""Running a fitted model over days of a panel."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import nn

from pyg_stock.data import Market
from pyg_stock.data.graph import Panel, Sample
from pyg_stock.inference.settings import Settings
from pyg_stock.inference.stream import WARMUP, BlockStream, split_days
from pyg_stock.models import Forecast


def days_ahead(model: nn.Module, settings: Settings) -> int:
    """How far past a signal day training looks, for its labels or for the model's own loss."""
    return max(settings.lag + max(settings.horizons), getattr(model, "future", 0))


def count_nodes(market: Market, settings: Settings) -> np.ndarray:
    """How many stocks can be scored on each day."""
    return np.count_nonzero(market.seasoned & market.universe(settings.universe), axis=1)


def first_row_read(model: nn.Module, dates: pd.DatetimeIndex, row: int) -> int:
    """The earliest row whose features the score of ``row`` depends on; it may be negative."""
    if getattr(model, "streaming", False):
        row = _quarter_start(dates, row) - WARMUP
    return row - getattr(model, "history", 0)


@torch.no_grad()
def forecasts(
    model: nn.Module, panel: Panel, days: range, settings: Settings, **arguments: bool
) -> Iterator[tuple[range, np.ndarray, Sample, Forecast]]:
    """Yield the rows, the stocks' columns, the sample and the forecast of each block of ``days``.

    A streaming model starts afresh ``WARMUP`` days before each calendar quarter. A score so
    depends on a bounded stretch of the past, fixed by its date alone: it is the same in a backtest
    and on the day itself, and costs no more to compute after ten years than after one.
    """
    model.eval()
    block = 2 * settings.days_per_step
    streaming = getattr(model, "streaming", False)
    starts = {_quarter_start(panel.dates, row) for row in days} if streaming else days[::block]
    bounds = [*sorted(starts), days.stop]
    for stretch in map(range, bounds, bounds[1:]):
        stocks = panel.stocks(range(first_row_read(model, panel.dates, stretch[0]), stretch.stop))
        if not len(stocks):
            continue
        stream = BlockStream(panel, stocks)
        for rows in split_days(range(stretch.start, max(stretch.start, days.start)), block):
            stream.advance(model, stream.sample(model, rows))
        for rows in split_days(range(max(stretch.start, days.start), stretch.stop), block):
            data = stream.sample(model, rows)
            yield rows, stocks, data, stream.advance(model, data, **arguments)


def score_days(model: nn.Module, panel: Panel, days: range, settings: Settings) -> np.ndarray:
    """``[out_channels, days, stocks]`` scores, NaN off the nodes; a logit becomes a probability."""
    scores = np.full((settings.out_channels, len(days), len(panel.symbols)), np.nan, np.float32)
    for rows, stocks, data, forecast in forecasts(model, panel, days, settings):
        output = forecast.output.masked_fill(~data.scored[..., None], torch.nan)
        if settings.trend:
            output[..., -1].sigmoid_()
        at = slice(rows.start - days.start, rows.stop - days.start)
        scores[:, at, stocks] = output.permute(2, 0, 1).cpu().numpy()
    return scores


def score_table(scores: np.ndarray, panel: Panel, days: range, settings: Settings) -> pd.DataFrame:
    """The result of :func:`score_days` as the table ``date, symbol, score_1, ..., prob_up``."""
    row, column = np.nonzero(panel.mask[days.start : days.stop].cpu().numpy())
    table = {"date": panel.dates[days.start + row], "symbol": panel.symbols[column]}
    table |= {f"score_{h}": scores[k, row, column] for k, h in enumerate(settings.horizons)}
    if settings.trend:
        table["prob_up"] = scores[-1, row, column]
    return pd.DataFrame(table)


def _quarter_start(dates: pd.DatetimeIndex, row: int) -> int:
    day = dates[row]
    return int(dates.searchsorted(pd.Timestamp(day.year, 3 * day.quarter - 2, 1)))
