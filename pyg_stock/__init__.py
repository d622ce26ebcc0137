"""Hypergraph stock prediction for PyTorch Geometric.

Each command of ``pyg-stock`` is a function here. They and the packages are imported on first
use, so that ``import pyg_stock`` is instant and evaluation never loads torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from pyg_stock.errors import BadDataError, DataWarning, NotYetError, UserError

if TYPE_CHECKING:
    from pyg_stock.data import Market, read_market, read_prices, read_scores
    from pyg_stock.data import inspect_data as inspect
    from pyg_stock.inference.risk import load_risk
    from pyg_stock.inference.run import load_run
    from pyg_stock.workflows.audit import audit
    from pyg_stock.workflows.backtest import backtest
    from pyg_stock.workflows.blend import blend
    from pyg_stock.workflows.compare import compare
    from pyg_stock.workflows.demo import demo
    from pyg_stock.workflows.evaluate import evaluate
    from pyg_stock.workflows.explain import explain
    from pyg_stock.workflows.export import export
    from pyg_stock.workflows.orders import orders
    from pyg_stock.workflows.portfolio import portfolio
    from pyg_stock.workflows.predict import predict
    from pyg_stock.workflows.risk import risk
    from pyg_stock.workflows.train import train
    from pyg_stock.workflows.tuning import Tuner
    from pyg_stock.workflows.update import update

__version__ = "0.3.0"

__all__ = [
    "BadDataError",
    "DataWarning",
    "Market",
    "NotYetError",
    "Tuner",
    "UserError",
    "audit",
    "backtest",
    "blend",
    "compare",
    "demo",
    "evaluate",
    "explain",
    "export",
    "inspect",
    "load_risk",
    "load_run",
    "orders",
    "portfolio",
    "predict",
    "read_market",
    "read_prices",
    "read_scores",
    "risk",
    "train",
    "update",
]

_HOMES = {
    "Market": "data:Market",
    "Tuner": "workflows.tuning:Tuner",
    "inspect": "data:inspect_data",
    "load_risk": "inference.risk:load_risk",
    "load_run": "inference.run:load_run",
    "read_market": "data:read_market",
    "read_prices": "data:read_prices",
    "read_scores": "data:read_scores",
}
_PACKAGES = ("allocation", "data", "datasets", "evaluation", "models", "nn", "report", "training")

if not TYPE_CHECKING:  # Hidden from type checkers, which would take any misspelt name for Any.

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return importlib.import_module(f"{__name__}.{name}")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module, attribute = _HOMES.get(name, f"workflows.{name}:{name}").split(":")
        return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
