"""How a result looks in a notebook. See :class:`pyg_stock.shown.Shown`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from markupsafe import escape
from matplotlib.figure import Figure

from pyg_stock.errors import UserError, did_you_mean
from pyg_stock.report.drawing import figure_of
from pyg_stock.report.model import cell_text
from pyg_stock.report.page import Chart

MAX_ROWS = 30


@dataclass(frozen=True)
class View:
    """A result's small table, with calls that make the rest when it is wanted.

    Attributes:
        blocks: Gives parts of a report. The charts among them are the result's figures.
        tables: Gives its other tables by name.
        notes: Sentences to show below the table.
    """

    title: str
    summary: pd.DataFrame
    blocks: Callable[[], Iterable[object]]
    tables: Callable[[], Mapping[str, pd.DataFrame]] = dict
    notes: Sequence[str] = ()

    def frames(self) -> dict[str, pd.DataFrame]:
        tables = {"summary": self.summary, **self.tables()}
        return {name: _tidy(table) for name, table in tables.items() if len(table.columns)}

    def frame(self, name: str) -> pd.DataFrame:
        if name == "summary":
            return _tidy(self.summary)
        if name not in (frames := self.frames()):
            raise UserError(f"There is no table {name!r}. {did_you_mean(name, frames)}")
        return frames[name]

    def plot(self, title: str | None) -> Figure:
        charts = [block for block in self.blocks() if isinstance(block, Chart)]
        if not charts:
            raise UserError("This result has no figures. See its tables, in frames().")
        chosen = [each for each in charts if (title or "").casefold() in each.title.casefold()]
        if not chosen:
            hint = did_you_mean(title or "", (chart.title for chart in charts))
            raise UserError(f"No figure has {title!r} in its title. {hint}")
        return figure_of(chosen)

    def html(self) -> str:
        table, notes = _tidy(self.summary), list(self.notes)
        if len(table) > MAX_ROWS:
            notes.insert(0, f"The first {MAX_ROWS} of {len(table):,} rows; to_frame() has all.")
        cells = table.head(MAX_ROWS).convert_dtypes().astype(object).map(cell_text)
        with pd.option_context("display.max_colwidth", None):
            body = cells.to_html(index=False, border=0) if len(cells) else ""
        below = "".join(f"<li>{escape(note)}</li>" for note in notes)
        # The classes keep MathJax from reading text between two dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f"{body}<ul>{below}</ul></div>"
        )


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    named = any(name is not None for name in table.index.names)
    return table.reset_index(drop=not named).rename_axis(columns=None)
