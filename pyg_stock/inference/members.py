"""What each member of an ensemble does to its IC, which tells the luck of a single seed."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pyg_stock.data import Market
from pyg_stock.evaluation.cross_section import only
from pyg_stock.evaluation.metrics import daily_ic
from pyg_stock.inference.predictor import Predictor
from pyg_stock.inference.run import Fitted
from pyg_stock.inference.scoring import score_days


def ics_without_member(
    run: Fitted, market: Market, returns: Mapping[int, np.ndarray], cells: np.ndarray
) -> dict[int, pd.DataFrame]:
    """For each horizon, the daily IC of the mean of all members but one, a column for each.

    A run saves only its members' mean, so they score the days again.

    Args:
        returns: By horizon. Like ``cells``, the stock-days that count, they span the market.
    """
    predictor, settings = Predictor(run, market), run.settings
    rows = np.flatnonzero(cells.any(axis=1))
    found = {h: np.full((market.shape[0], settings.members), np.nan) for h in returns}
    for fold, days in predictor.by_fold(range(rows[0], rows[-1] + 1)):
        scorer, span = predictor.scorer(fold, days), slice(days.start, days.stop)
        stocks = market.symbols.get_indexer(scorer.panel.symbols)
        members = [score_days(each, scorer.panel, scorer.days, settings) for each in scorer.models]
        total = sum(members[1:], members[0])
        for horizon, values in returns.items():
            output = np.abs(np.subtract(settings.horizons, horizon)).argmin()
            counted = only(values[span], cells[span])[:, stocks]
            for number, member in enumerate(members):
                found[horizon][span, number] = daily_ic(total[output] - member[output], counted)
    return {horizon: pd.DataFrame(ics, market.dates) for horizon, ics in found.items()}
