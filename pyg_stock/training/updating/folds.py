"""The days that an update learns from, and those on which it is tried first."""

from pyg_stock.data.graph.features import LOOKBACK
from pyg_stock.data.labels import fits_a_trade
from pyg_stock.data.splits import Fold
from pyg_stock.evaluation.trial import trial_days
from pyg_stock.inference.header import Method
from pyg_stock.training.updating.parent import Parent


def later_fold(parent: Parent, test: range, method: Method) -> Fold:
    """The parent's last fold that was trained from scratch, moved to end with ``test``."""
    run, market = parent.run, parent.market
    periods, calendar = run.folds[parent.base], run.market.dates
    train, valid, end = calendar.searchsorted([periods["train"][0], *periods["valid"]]).tolist()
    stop = end + 1 + parent.lookahead
    # Features are approximate on the first days of data that starts later than the run's did.
    earliest = LOOKBACK if market.dates[0] > run.market.first_date else 0
    rolling = method == "warm" or (run.settings.walk_forward and not run.settings.expanding)
    first = test.start - (stop - train) if rolling else parent.predictor.origin(parent.base)
    first = max(first, earliest)
    middle = test.start - min(stop - valid, (test.start - first) // 2)
    return Fold.purged(range(first, middle), range(middle, test.start), test, parent.lookahead)


def tried_days(parent: Parent) -> range:
    """The days of the trial, if any of them has a known return."""
    settings, start = parent.run.settings, parent.run.folds[-1]["test"][0]
    days = trial_days(range(parent.market.rows(start).start, parent.unscored[-1]))
    return days if fits_a_trade(len(days), settings.lag, settings.horizons) else days[:0]
