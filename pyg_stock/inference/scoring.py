"""Running a fitted model over days of a panel."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from pyg_stock.data import Market
from pyg_stock.data.graph import Panel, Sample
from pyg_stock.data.graph.selection import Selection
from pyg_stock.data.market import scorable
from pyg_stock.evaluation.scores import PORTFOLIO_SCORE, PROB_UP, long_table
from pyg_stock.inference.settings import Settings
from pyg_stock.inference.stream import WARMUP, BlockStream, split_days
from pyg_stock.models.contract import Contract, Forecast


def days_ahead(model: nn.Module, settings: Settings) -> int:
    """How far past a signal day training looks, for its labels or for the model's own loss."""
    return max(settings.label_reach, Contract.of(model).future)


def count_nodes(market: Market, settings: Settings) -> np.ndarray:
    """How many stocks can be scored on each day."""
    return np.count_nonzero(scorable(market, settings.universe), axis=1)


def first_row_read(model: nn.Module, dates: pd.DatetimeIndex, row: int) -> int:
    """The earliest row whose features the score of ``row`` depends on; it may be negative."""
    contract = Contract.of(model)
    return (_quarter_start(dates, row) - WARMUP if contract.streaming else row) - contract.history


@torch.no_grad()
def forecasts(
    model: nn.Module, panel: Panel, days: range, settings: Settings, **arguments: bool
) -> Iterator[tuple[range, Selection, Sample, Forecast]]:
    """Yield the rows, the stocks, the sample and the forecast of each block of ``days``.

    A streaming model starts afresh ``WARMUP`` days before each calendar quarter. A score so
    depends on a bounded stretch of the past, fixed by its date alone: it is the same in a backtest
    and on the day itself, and costs no more to compute after ten years than after one.
    """
    model.eval()
    block = 2 * settings.days_per_step
    streaming = Contract.of(model).streaming
    starts = {_quarter_start(panel.dates, row) for row in days} if streaming else days[::block]
    bounds = [*sorted(starts), days.stop]
    streams = {}
    for stretch in map(range, bounds, bounds[1:]):
        stocks = panel.stocks(range(first_row_read(model, panel.dates, stretch[0]), stretch.stop))
        if len(stocks):
            streams[stretch] = BlockStream(model, panel, stocks, stretch)
    for stretch, stream in streams.items():
        first = max(stretch.start, days.start)
        for rows in split_days(range(stretch.start, first), block):
            stream.skip(rows)
        for rows in split_days(range(first, stretch.stop), block):
            data = stream.sample(rows)
            yield rows, stream.selection, data, stream.advance(data, **arguments)


def score_days(model: nn.Module, panel: Panel, days: range, settings: Settings) -> np.ndarray:
    """``[out_channels, days, stocks]`` scores, NaN off the nodes; a logit becomes a probability."""
    return scores_on_device(model, panel, days, settings).cpu().numpy()


def scores_on_device(model: nn.Module, panel: Panel, days: range, settings: Settings) -> Tensor:
    """The result of :func:`score_days`, for which the host has not had to wait."""
    shape = settings.out_channels, len(days), len(panel.symbols)
    scores = torch.full(shape, torch.nan, dtype=torch.float32, device=panel.x.device)
    for rows, selection, data, forecast in forecasts(model, panel, days, settings):
        output = forecast.output.masked_fill(~data.scored[..., None], torch.nan).permute(2, 0, 1)
        block = scores[:, rows.start - days.start : rows.stop - days.start]
        block.scatter_(2, selection.columns.expand_as(output), output.float())
    if settings.trend:
        scores[-1].sigmoid_()
    return scores


def score_table(scores: np.ndarray, panel: Panel, days: range, settings: Settings) -> pd.DataFrame:
    """The result of :func:`score_days` as the table ``date, symbol, score_1, ..., prob_up``."""
    # A model of the trend alone has one channel, which is its score too.
    columns = dict(zip(output_columns(settings), itertools.cycle(scores), strict=False))
    return long_table(columns, panel.nodes(days), panel.dates[days.start :], panel.symbols)


def output_columns(settings: Settings) -> list[str]:
    """The names of a run's scores, in the order of the model's channels."""
    names = [f"score_{horizon}" for horizon in settings.horizons]
    return names + [PORTFOLIO_SCORE] * bool(settings.portfolio) + [PROB_UP] * settings.trend


def _quarter_start(dates: pd.DatetimeIndex, row: int) -> int:
    day = dates[row]
    return int(dates.searchsorted(pd.Timestamp(day.year, 3 * day.quarter - 2, 1)))
