"""What a reader should know before believing a backtest."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pyg_stock.errors import plural
from pyg_stock.evaluation.backtest.ledger import History
from pyg_stock.evaluation.backtest.ranking import Ranking
from pyg_stock.evaluation.backtest.settings import BacktestSettings
from pyg_stock.evaluation.cross_section import ratio

LAG_ZERO = "At lag 0 every entry is at the close that made the signal, where nobody can trade."


def on_signals(
    scores: np.ndarray, members: np.ndarray, ranking: Ranking, settings: BacktestSettings
) -> Iterator[str]:
    """Notes on the eligible ``scores``; ``members`` counts the universe's stocks with a bar."""
    days, count = plural(len(scores), "day"), ranking.count
    top = min(settings.top, scores.shape[1])
    if settings.lag == 0:
        yield LAG_ZERO
    if settings.strategy == "longshort":
        if short := int((count < 2 * top).sum()):
            yield (
                f"On {short:,} of {days} the universe has fewer than 2 x {settings.top} "
                "stocks, so each side takes half of it."
            )
    elif covered := int(((count <= top) & (count > 0)).sum()):
        yield (
            f"The top {settings.top} covers the whole universe on {covered:,} of {days}, "
            "so the scores cannot matter there. Choose a smaller top."
        )
    if empty := int((count == 0).sum()):
        yield f"On {empty:,} of {days} the universe has no scored stock to buy."
    if stale := int((~ranking.fresh).sum()):
        rule = "trades nothing new" if settings.strategy == "dropout" else "uses the latest"
        yield f"On {stale:,} of {days} there are no new scores, so the backtest {rule}."
    cut = np.flatnonzero(count > top)
    if len(cut):
        last_in, first_out = (scores[cut, ranking.order[cut, place]] for place in (top - 1, top))
        if (tied := int((last_in == first_out).sum())) > 0.1 * len(scores):
            yield (
                f"On {tied:,} of {days} scores tie at the edge of the top {top}, so the "
                "order of the symbols decides what is bought."
            )
    if settings.universe and (share := count.sum() / members.sum()) < 0.9:
        yield (
            f"Only {share:.0%} of the members of {settings.universe} have scores. The picks and "
            "the equal weights are drawn from those alone."
        )


def on_trading(
    trades: pd.DataFrame, history: History, stuck: list[float], settings: BacktestSettings
) -> Iterator[str]:
    """Notes on the ledger. ``stuck`` is each close's value of what could not be sold."""
    if len(lost := trades[trades["status"] == "written off"]):
        yield (
            f"The backtest wrote off {plural(lost['symbol'].nunique(), 'held stock')} after "
            f"{plural(settings.delist_after, 'day')} without a bar, at {settings.recovery:.0%} of "
            f"the last price: {lost['value'].sum() / settings.capital:.1%} of the starting capital."
        ) + " Real delistings often pay less." * (settings.recovery > 0)
    if small := int((trades["reason"] == "below one lot").sum()):
        yield (
            f"Cash lay idle after {plural(small, 'order')} too small for one lot. Raise the "
            f"capital from {settings.capital:,.0f}, or lower the top."
        )
    unbought = int((trades["reason"] == "no free slot").sum())
    picks = unbought + int((trades["reason"] == "entry").sum())
    share = np.nan_to_num(ratio(np.array(stuck), history.value[:, 0]))
    if unbought > 0.05 * picks or share[-1] > 0.05:
        yield (
            f"Holdings that could not be sold, valued at their last price, were {share.mean():.0%} "
            f"of the portfolio on average, {share.max():.0%} at most and {share[-1]:.0%} at the "
            "end."
        ) + f" They kept out {unbought:,} of {plural(picks, 'new pick')}." * (unbought > 0)
    if (history.value <= 0).any():
        yield "The portfolio lost all its capital. Its returns are zero from then on."
