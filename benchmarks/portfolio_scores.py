"""Several kinds of scores through the same optimiser, compared on the same days.

    python benchmarks/portfolio_scores.py $PYG_STOCK_DATA/ashare --risk RISK \\
        --scores "earlier=OLD0,OLD1" "default=RUN0,RUN1" "its 10-day score=RUN0,RUN1@score_10"

Each kind is NAME=RUNS, with one run for each seed, and optionally @COLUMN. A figure is the mean
over the seeds. The last column compares the mean IR over the indices with that of the first kind.
"""

import argparse
import warnings
from functools import cache

import numpy as np
from matplotlib.dates import YearLocator
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from measure import markdown_table
from paired_portfolios import INDICES, header, paired_rows, trade

import pyg_stock
from pyg_stock.evaluation import ScorePanel

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data")
parser.add_argument("--risk", required=True)
parser.add_argument("--scores", nargs="+", required=True)
parser.add_argument("--universe", nargs="+", default=INDICES)
parser.add_argument("--plot", nargs=2, metavar=("NAME", "FILE"), help="Draw one kind's returns.")
args = parser.parse_args()
warnings.simplefilter("ignore")
market = pyg_stock.read_market(args.data)
risk = pyg_stock.load_risk(args.risk).forecast(market)


@cache
def panel_of(run: str) -> ScorePanel:
    return ScorePanel.from_table(pyg_stock.read_scores(run), market)


kinds, accounts = [], []
for kind in args.scores:
    name, _, source = kind.partition("=")
    runs, _, column = source.partition("@")
    for run in runs.split(","):
        kinds.append(name)
        accounts.append((panel_of(run), column or None))

traded = trade(market, risk, accounts, args.universe)
rows = [[name, *cells] for name, cells in paired_rows(kinds, [traded]).items()]
print(markdown_table(["Scores", *header(args.universe)], rows))

if args.plot:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes = figure.subplots()
    for universe, returns in zip(args.universe, traded.excess, strict=True):
        days, curves = traded.dates, returns[:, np.array(kinds) == args.plot[0]].cumsum(axis=0)
        (line,) = axes.plot(days, curves.mean(axis=1), label=universe.replace("CSI", "CSI "))
        bounds = curves.min(axis=1), curves.max(axis=1)
        axes.fill_between(days, *bounds, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set_title("Return above each index, after costs, summed over the days", loc="left")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.xaxis.set_major_locator(YearLocator())
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, reverse=True, title="Mean and range of the seeds")
    figure.savefig(args.plot[1], dpi=110)
