"""Starting the right kind of fit for a model."""

import math

from pyg_stock.data.graph import Panel
from pyg_stock.data.splits import Fold
from pyg_stock.inference.settings import Settings
from pyg_stock.models import model_class
from pyg_stock.models.lightgbm import LightGBM
from pyg_stock.training.boosting import BoostedFit
from pyg_stock.training.forecasting import ForecastFit


def start_fit(
    panel: Panel, fold: Fold, settings: Settings, member: int = 0, seconds: float = math.inf
) -> ForecastFit:
    """A fresh fit of one ensemble ``member`` on ``fold``, with a budget of ``seconds``."""
    kind = BoostedFit if issubclass(model_class(settings.model), LightGBM) else ForecastFit
    return kind(panel, fold, settings, member, seconds)
