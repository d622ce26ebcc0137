"""Models by name."""

import importlib
import re

from torch import nn

from pyg_stock.data.functions import search_working_folder
from pyg_stock.errors import UserError, did_you_mean

MODELS = {
    "factorgcl": "pyg_stock.models.factorgcl:FactorGCL",
    "mstnn": "pyg_stock.models.mstnn:MSTNN",
    "lightgbm": "pyg_stock.models.lightgbm:LightGBM",
    "mlp": "pyg_stock.models.baselines.mlp:MLP",
    "gru": "pyg_stock.models.baselines.gru:GRU",
    "lstm": "pyg_stock.models.baselines.lstm:LSTM",
    "tcn": "pyg_stock.models.baselines.tcn:TCN",
    "transformer": "pyg_stock.models.baselines.transformer:Transformer",
    "alstm": "pyg_stock.models.baselines.alstm:ALSTM",
    "darnn": "pyg_stock.models.baselines.darnn:DARNN",
    "advlstm": "pyg_stock.models.baselines.advlstm:AdvLSTM",
    "sfm": "pyg_stock.models.baselines.sfm:SFM",
    "gcn": "pyg_stock.models.baselines.gcn:GCN",
    "gat": "pyg_stock.models.baselines.gat:GAT",
    "tgc": "pyg_stock.models.baselines.tgc:TGC",
    "hist": "pyg_stock.models.baselines.hist:HIST",
    "lsrigru": "pyg_stock.models.baselines.lsrigru:LSRIGRU",
    "hypergcn": "pyg_stock.models.baselines.hypergcn:HyperGCN",
    "sthgcn": "pyg_stock.models.baselines.sthgcn:STHGCN",
    "hgtan": "pyg_stock.models.baselines.hgtan:HGTAN",
    "sthansr": "pyg_stock.models.baselines.sthansr:STHANSR",
    "estimate": "pyg_stock.models.baselines.estimate:ESTIMATE",
    "cisthpan": "pyg_stock.models.baselines.cisthpan:CISTHPAN",
    "factorvae": "pyg_stock.models.baselines.factorvae:FactorVAE",
    "master": "pyg_stock.models.baselines.master:MASTER",
    "stockmixer": "pyg_stock.models.baselines.stockmixer:StockMixer",
}


def model_class(name: str) -> type[nn.Module]:
    """The built-in model ``name``, or the user's own given as ``package.module:Class``."""
    if re.search(r"^\.|[/\\]|\.py(:|$)", name):
        raise UserError(
            f"The model {name} names a file. Give module:Class from the folder that holds it, "
            "such as my_model:Net for my_model.py."
        )
    module, _, attribute = MODELS.get(name.lower(), name).partition(":")
    if not attribute:
        hint = did_you_mean(name, MODELS)
        raise UserError(f"There is no model {name!r}. {hint} Give your own as module:Class.")
    if name.lower() not in MODELS:
        search_working_folder()
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import the model {name}: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(f"The model {name} is not a subclass of torch.nn.Module.")
    return found


def model_name(model: str | type[nn.Module]) -> str:
    """The name under which :func:`model_class` finds ``model``."""
    if isinstance(model, str):
        return model.lower() if model.lower() in MODELS else model
    path = f"{model.__module__}:{model.__qualname__}"
    return next((name for name, known in MODELS.items() if known == path), path)
