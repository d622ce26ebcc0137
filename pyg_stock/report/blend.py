"""The figures of a blend."""

from collections.abc import Iterator

from pyg_stock.evaluation import Blend
from pyg_stock.evaluation.blend import OWN_ROWS
from pyg_stock.report import formats as fmt
from pyg_stock.report import plots
from pyg_stock.report.page import Chart, Key
from pyg_stock.report.plots import Series


def blend_charts(blend: Blend) -> Iterator[Chart]:
    names, shortest = blend.parts["part"].unique(), blend.parts["horizon"].min()
    colours = [*plots.colours(len(names) - len(OWN_ROWS)), plots.INK, plots.LIGHT_BLUE, plots.GREY]
    keys = dict(zip(names, map(Key, names, colours), strict=True))
    figures = blend.parts.set_axis(blend.parts["horizon"].map(fmt.days)).groupby("part", sort=False)
    for title, name in (("IC by horizon", "ic"), ("What each part adds to the IC", "adds")):
        if bars := [
            Series(keys[part], rows[name], rows[f"{name}_error"].to_numpy())
            for part, rows in figures
            if rows[name].notna().any()
        ]:
            yield plots.bars(title, bars)
    ics, weights = (
        table[table["horizon"] == shortest].set_index("date").groupby("part", sort=False)
        for table in (blend.daily_ic, blend.weights)
    )
    totals = [Series(keys[part], rows["ic"].fillna(0).cumsum()) for part, rows in ics]
    yield plots.lines(f"Cumulative IC at {fmt.days(shortest)}", totals)
    shares = [Series(keys[part], rows["weight"]) for part, rows in weights]
    yield plots.lines(f"Weights at {fmt.days(shortest)}", shares, percent=True)
