"""Starting the right kind of fit for a model."""

import math

from pyg_stock.data.graph import Panel
from pyg_stock.data.splits import Fold
from pyg_stock.inference.settings import Settings
from pyg_stock.models import model_class
from pyg_stock.models.lightgbm import LightGBM
from pyg_stock.training.boosting import BoostedFit
from pyg_stock.training.forecasting import ForecastFit
from pyg_stock.training.warm import WarmStart


def start_fit(
    panel: Panel,
    fold: Fold,
    settings: Settings,
    member: int = 0,
    seconds: float = math.inf,
    warm: WarmStart | None = None,
) -> ForecastFit:
    """The fit of one ensemble ``member`` on ``fold`` in ``seconds``; fresh, unless ``warm``."""
    kind = BoostedFit if issubclass(model_class(settings.model), LightGBM) else ForecastFit
    return kind(panel, fold, settings, member, seconds, warm)
