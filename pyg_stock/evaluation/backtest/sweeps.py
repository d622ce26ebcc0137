"""Does the result hang on one setting? The same backtest with others."""

from dataclasses import replace

import pandas as pd

from pyg_stock.evaluation.backtest.ranking import Ranking, RankingView
from pyg_stock.evaluation.backtest.slots import trade
from pyg_stock.evaluation.backtest.strategies import top_policy
from pyg_stock.evaluation.backtest.testbed import Testbed

COSTS = (0.0, 0.001, 0.002, 0.003, 0.005, 0.01)
DELAYS = (0, 1, 2, 5, 10)
TOPS = (5, 10, 20, 30, 50, 100)


def sweeps(testbed: Testbed, ranking: Ranking) -> dict[str, pd.DataFrame]:
    """The whole backtest again for other costs, delays and sizes, one change at a time."""
    exchange, settings = testbed.exchange, testbed.settings
    fewest = settings.replaced if settings.strategy == "dropout" else 1
    base = {"cost": settings.cost, "delay": 0, "top": min(settings.top, len(exchange.symbols))}
    grids = {
        "cost": COSTS,
        "delay": [delay for delay in DELAYS if delay < len(ranking.count)],
        "top": [top for top in TOPS if fewest <= top < ranking.count.max()],
    }
    values = {name: sorted({*grid, base[name]}) for name, grid in grids.items()}
    runs = pd.DataFrame(
        base | {name: value, "sweep": name} for name in values for value in values[name]
    )
    view = RankingView(ranking, runs["delay"].to_numpy())
    policy = top_policy(exchange, view, runs["top"].to_numpy())
    costs = replace(settings.costs, cost=runs["cost"].to_numpy(float))
    figures = testbed.figures(trade(exchange, policy, costs))
    return {
        name: runs.loc[runs["sweep"] == name, [name]].join(figures).reset_index(drop=True)
        for name in values
    }
