"""The kinds of chart: lines, bars and a histogram."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from pyg_stock.report.formats import number
from pyg_stock.report.page import Chart, Key

BLUE, LIGHT_BLUE, GREY, ORANGE, INK = "#1f5fa8", "#8db8e2", "#98a2ad", "#d66030", "#1b2530"
PALETTE = (BLUE, "#2a9d8f", "#e0a020", "#b0507f", "#6f5bb5", ORANGE, "#5c8a2e", "#4cb4dd")


class Series(NamedTuple):
    """What to draw under one key of the legend. ``error`` is a standard error."""

    key: Key
    values: pd.Series
    error: Any = None


def colours(count: int) -> list[str]:
    """Distinct colours, repeating after twenty."""
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return [to_hex(colormaps["tab20"]((2 * i + i // 10 % 2) % 20)) for i in range(count)]


def lines(title: str, series: Sequence[Series], **options: Any) -> Chart:
    """Lines over dates or whole numbers, each with a band of two errors if it has them."""

    def draw(axes: Axes) -> None:
        for key, values, error in series:
            x, y = values.index.to_numpy(), values.to_numpy(float)
            width, marker = 1.5 if key.style == "solid" else 1, "o" if len(x) <= 20 else ""
            axes.plot(x, y, color=key.colour, ls=key.style, lw=width, marker=marker, markersize=3)
            if error is not None:
                axes.fill_between(
                    x, y - 2 * error, y + 2 * error, color=key.colour, alpha=0.15, lw=0
                )
        if isinstance(series[0].values.index, pd.DatetimeIndex):
            locator = AutoDateLocator(minticks=3, maxticks=8)
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        else:
            axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))

    return _chart(title, draw, [each.key for each in series], **options)


def bars(title: str, series: Sequence[Series], slanted: bool = False, **options: Any) -> Chart:
    """Bars in groups, one group for each label of the index, with whiskers of two errors."""

    def draw(axes: Axes) -> None:
        labels, width = series[0].values.index, min(0.76 / len(series), 0.4)
        for place, (key, values, error) in enumerate(series):
            x = np.arange(len(labels)) + (place - (len(series) - 1) / 2) * width
            y = values.to_numpy(float)
            axes.bar(x, np.nan_to_num(y), 0.92 * width, color=key.colour)
            if error is not None:
                axes.vlines(x, y - 2 * error, y + 2 * error, color=INK, linewidth=0.8)
        axes.set_xticks(range(len(labels)), labels)
        for label in axes.get_xticklabels() if slanted else ():
            label.set(rotation=30, ha="right", rotation_mode="anchor")
        axes.set_xlim(-0.6, len(labels) - 0.4)

    return _chart(title, draw, [each.key for each in series], **options)


def histogram(title: str, crowd: Series, mark: Key, at: float, **options: Any) -> Chart:
    """A distribution of returns, with one value marked."""

    def draw(axes: Axes) -> None:
        span = np.array([min(crowd.values.min(), at) - 0.005, max(crowd.values.max(), at) + 0.005])
        heights, edges = np.histogram(crowd.values, np.linspace(span[0], span[1], 60))
        axes.stairs(heights, edges, fill=True, color=crowd.key.colour)
        axes.axvline(at, color=mark.colour, linewidth=2)
        axes.xaxis.set_major_formatter(lambda value, _: _percent(value))

    return _chart(title, draw, [crowd.key, mark], **options)


def _chart(
    title: str,
    draw: Callable[[Axes], None],
    legend: Sequence[Key],
    *,
    note: str = "",
    x_label: str = "",
    percent: bool = False,
    zero: bool = True,
    width: str = "half",
) -> Chart:
    def finished(axes: Axes) -> None:
        draw(axes)
        if zero:
            axes.axhline(0, color=GREY, linewidth=0.8, zorder=1)
        axes.set_xlabel(x_label)
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(lambda y, _: _percent(y) if percent else _plain(y))

    return Chart(title, finished, list(dict.fromkeys(legend)), note, width)


def _plain(value: float) -> str:
    return number(round(value, 10), "g")


def _percent(value: float) -> str:
    return f"{_plain(100 * value)}%"
