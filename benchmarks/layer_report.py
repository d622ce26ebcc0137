"""The findings, tables and plot of ``sparse_vs_dense.py``."""

from collections.abc import Iterator

import pandas as pd
from layer_routes import LITERAL, OURS, PYG, ROUTES, SUMS, THIN
from matplotlib.figure import Figure
from measure import hardware, markdown_table

PRIOR, HIDDEN, TEMPORAL = "PriorBetaConv", "HiddenBetaConv", "TemporalHypergraphConv"
STRONGEST, SWEEP = "HiddenBetaConv, top 4 of 256", "SoftHypergraphConv, 4,000 x 256"
TARGETS = (HIDDEN, 4000, LITERAL, 40), (PRIOR, 4000, PYG, 2), (TEMPORAL, 1026, LITERAL, 20)


def size_label(layer: str) -> str:
    return "hyperedges a stock" if layer == SWEEP else "stocks"


def findings(results: pd.DataFrame) -> Iterator[str]:
    ms = results.pivot(index=["layer", "size"], columns="route", values="ms")
    for layer, size, peer, target in TARGETS:
        if (layer, size) in ms.index:
            ratio = ms.loc[(layer, size), peer] / ms.loc[(layer, size), OURS]
            yield f"{layer}, {size:,} stocks: {ratio:.1f}x as fast as {peer} (target {target}x)."
    for layer, rows in results[results.route == OURS].groupby("layer", sort=False):
        times = ms.loc[layer]
        dense = times[[LITERAL, THIN]].min(axis=1).dropna()
        wins = dense.index[times[list(SUMS)].min(axis=1)[dense.index] < dense]
        where = f"at {' / '.join(f'{n:,}' for n in wins)} {size_label(layer)}"
        yield f"{layer}: among the peers, sparse beats dense {where if len(wins) else 'nowhere'}."
        if layer != SWEEP:
            stocks, memory = rows[["size", "MiB"]].iloc[-1] / rows[["size", "MiB"]].iloc[-2]
            yield f"{layer}: {stocks:.1f}x the stocks take {memory:.1f}x the memory."


def describe(results: pd.DataFrame, device: str) -> str:
    parts = [hardware(device), "\n".join(f"- {finding}" for finding in findings(results))]
    for layer, rows in results.groupby("layer", sort=False):
        cells = rows.assign(cell=rows.ms.map("{:,.2f}".format) + rows.MiB.map(" ({:,.1f})".format))
        table = cells.pivot(index="size", columns="route", values="cell").fillna("too large")
        table = table[[route for route in ROUTES if route in table]]
        parts.append(f"## {layer}: milliseconds (peak MiB)")
        parts.append(markdown_table([size_label(layer), *table], table.itertuples()))
    return "\n\n".join(parts) + "\n"


def plot(results: pd.DataFrame, device: str) -> Figure:
    figure = Figure(figsize=(17, 7), layout="constrained")
    figure.suptitle(f"Forward and backward. {hardware(device)}")
    layers, lines = results.groupby("layer", sort=False), {}
    for column, (layer, rows) in zip(figure.subplots(2, len(layers)).T, layers, strict=True):
        column[0].set_title(layer, fontsize=10)
        for axes, unit, label in zip(column, ("ms", "MiB"), ("time, ms", "peak, MiB"), strict=True):
            for route, line in rows.groupby("route", sort=False):
                style = {"color": f"C{ROUTES.index(route)}", "lw": 3 if route == OURS else 1}
                (lines[route],) = axes.loglog(line["size"], line[unit], marker=".", **style)
            sizes = rows["size"].unique()
            axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
            axes.set_xticks([], minor=True)
            axes.set(xlabel=size_label(layer), ylabel=label)
            axes.grid(alpha=0.3)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines))
    return figure
