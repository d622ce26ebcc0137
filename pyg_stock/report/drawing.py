"""Drawing a chart: as inline SVG for a page, or in a matplotlib figure for a notebook."""

import io
import re
import textwrap
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

if TYPE_CHECKING:
    from pyg_stock.report.page import Chart

STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "pyg_stock",
    "text.parse_math": False,
    "font.size": 9,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.edgecolor": "#c5ccd4",
    "axes.xmargin": 0.02,
    "grid.color": "#e8ecf0",
    "ytick.left": False,
    "xtick.color": "#c5ccd4",
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
    **{f"{part}.labelcolor": "#5b6774" for part in ("axes", "xtick", "ytick")},
}


def inline_svg(chart: "Chart") -> Markup:
    inches = (14, 4.6) if chart.width == "full" else (5.3, 2.7)
    with matplotlib.style.context(STYLE, after_reset=True):
        figure = Figure(inches)
        axes = figure.add_subplot()
        chart.draw(axes)
        # Fixed margins: an automatic layout would draw everything twice.
        left, bottom = 0.65 / inches[0], (0.48 if axes.get_xlabel() else 0.42) / inches[1]
        axes.set_position((left, bottom, 0.98 - left, 0.97 - bottom))
    svg = _as_svg(figure)
    # Inside HTML the prolog and namespaces are noise, and the groups' ids would repeat.
    return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"|(?<=<g) id="[^"]*"', "", svg[svg.index("<svg") :]))


class NotebookFigure(Figure):
    """A figure that a notebook shows once, whether or not pyplot has been imported."""

    def _repr_svg_(self) -> str:
        return _as_svg(self)


def figure_of(charts: Sequence["Chart"]) -> Figure:
    """The charts in rows of two, or of one if any is wide."""
    columns = 1 if len(charts) == 1 or any(chart.width == "full" for chart in charts) else 2
    rows = -(-len(charts) // columns)
    with matplotlib.style.context(STYLE, after_reset=True):
        figure = NotebookFigure((10, (4.2 if columns == 1 else 3.3) * rows), layout="constrained")
        for place, chart in enumerate(charts, 1):
            axes = figure.add_subplot(rows, columns, place)
            chart.draw(axes)
            keys, across = chart.legend, 4 // columns
            axes.legend(
                [Line2D([], [], color=key.colour, ls=key.style, lw=2) for key in keys],
                [textwrap.shorten(key.label, 50) for key in keys],
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=across,
                frameon=False,
                borderaxespad=0,
            )
            title = textwrap.fill(chart.title, 120 // columns)
            axes.set_title(title, loc="left", weight="bold", pad=10 + 14 * -(-len(keys) // across))
    return figure


def _as_svg(figure: Figure) -> str:
    text = io.StringIO()
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        # The text stays text, so the browser finds a font for letters that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=metadata)
    return text.getvalue()
