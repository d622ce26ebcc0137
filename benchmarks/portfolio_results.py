"""What the default portfolio earns on some indices, and what Qlib's enhanced indexing does.

    python -m benchmarks.portfolio_results RUN $PYG_STOCK_DATA/ashare --risk RISK \
        --universe CSI300 CSI500 CSI1000 [--qlib]

Without --universe the benchmark is the whole market. --qlib needs pyqlib and ecos. Qlib's optimiser
gets the same scores, risk forecasts and benchmark, and trades through the same ledger. Its time is
that of its optimiser alone; ours is that of the whole call, with the portfolios beside it.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

import pyg_stock
from benchmarks.measure import hardware, markdown_table
from pyg_stock.allocation import Limits, RiskForecast
from pyg_stock.evaluation import ScorePanel
from pyg_stock.evaluation.backtest import Holdings, Simulator
from pyg_stock.evaluation.portfolio import Planner, Portfolio
from pyg_stock.workflows.portfolio import open_risk

QLIB_TURNOVER = (0.2, 0.05)
"""Qlib's default limit, and one near our own turnover."""


def our_row(result: Portfolio) -> list[str]:
    excess, risk = result.metrics["excess"]["after_costs"], result.metrics["tracking_error"]
    larger = [f"{size['ar']:.1%}, {size['ir']:.2f}" for size in result.metrics["capacity"][1:]]
    shuffled = result.random.table["ar"]
    return [
        *(f"{excess['ar']:.1%}", f"{excess['ir']:.2f}"),
        *(f"{risk['realised']:.1%} ({risk['ratio']:.2f})", f"{result.metrics['turnover']:.1%}"),
        *(*larger, f"{shuffled.min():.1%} to {shuffled.max():.1%}"),
    ]


def qlib_rows(
    ours: Portfolio, scores: pd.DataFrame, market: pyg_stock.Market, risk: RiskForecast
) -> list[list[str]]:
    from qlib.contrib.strategy.optimizer import EnhancedIndexingOptimizer

    panel, signals = ScorePanel.from_table(scores, market), market.rows(*_span(ours))
    planner = Planner(panel, market, risk, signals, ours.settings, Limits())
    simulator = Simulator(planner.market, signals, ours.settings, planner.benchmark)
    optimisers = [EnhancedIndexingOptimizer(delta=limit) for limit in QLIB_TURNOVER]
    seconds, failures = np.zeros((2, len(optimisers)))

    def policy(row: int, holdings: Holdings) -> np.ndarray:
        opening, targets = planner.open(row, holdings.shares.any(axis=0)), holdings.weights.copy()
        columns, day = opening.columns, opening.risk
        raw = pd.Series(
            panel.values[planner.score][row - panel.rows.start, day.columns], dtype=float
        )
        halted = ~simulator.exchange.quotes(row - signals.start).can_trade[columns]
        used = day.loadings.any(axis=0)
        model = day.loadings[:, used], day.covariance[used][:, used], day.specific
        for at, optimiser in enumerate(optimisers):
            held, started = holdings.weights[at, columns], time.process_time()
            scored = raw.fillna(raw.min()).to_numpy()
            found = optimiser(scored, *model, held, opening.terms.benchmark, halted)
            seconds[at] += time.process_time() - started
            failures[at] += found is held  # It returns the old weights when it fails.
            targets[at, columns] = found
        return targets

    history = simulator.run(policy, np.full(len(optimisers), ours.settings.capital))
    if failures.max() > 0.05 * len(history.returns):
        raise SystemExit("Qlib's optimiser failed on many days. Is ecos installed?")
    risks = (history.returns - simulator.benchmark_returns[:, None]).std(axis=0, ddof=1)
    risks *= np.sqrt(market.periods_per_year)
    figures = simulator.figures(history).assign(risk=risks, seconds=seconds, limit=QLIB_TURNOVER)
    return [
        [
            *(f"Qlib, turnover {each.limit:g}", f"{each.ar:.1%}", f"{each.ir:.2f}"),
            *(f"{each.risk:.1%}", f"{each.turnover:.1%}", "", "", "", f"{each.seconds:.0f}"),
        ]
        for each in figures.itertuples()
    ]


def _span(result: Portfolio) -> tuple[pd.Timestamp, pd.Timestamp]:
    return result.calibration["date"].iloc[0], result.calibration["date"].iloc[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores")
    parser.add_argument("data")
    parser.add_argument("--risk")
    parser.add_argument("--universe", nargs="+", default=[None])
    parser.add_argument("--qlib", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    market, scores = pyg_stock.read_market(arguments.data), pyg_stock.read_scores(arguments.scores)
    first = market.rows(scores["date"].min()).start
    risk, _ = open_risk(arguments.risk, market, first, first)
    table = []
    for universe in arguments.universe:
        started = time.process_time()
        result = pyg_stock.portfolio(scores, market, risk=risk, universe=universe)
        seconds = f"{time.process_time() - started:.0f}"
        table.append([result.metrics["benchmark_name"], *our_row(result), seconds])
        table += qlib_rows(result, scores, market, risk) if arguments.qlib else []
    header = ["", "Excess", "IR", "Tracking error (over forecast)", "Turnover a day"]
    header += ["10x the capital", "100x", "Shuffled scores", "CPU seconds"]
    print(f"{result.metrics['start']} to {result.metrics['end']}; {hardware()}")
    print(markdown_table(header, table))


if __name__ == "__main__":
    main()
