"""Labels other than plain returns, and how well scores predict them."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from pyg_stock.data import Market, forward_returns
from pyg_stock.data.market import scorable
from pyg_stock.data.reading.label_table import read_label
from pyg_stock.errors import DataWarning, UserError, did_you_mean
from pyg_stock.evaluation.cross_section import only
from pyg_stock.evaluation.figures import EvaluationMetrics
from pyg_stock.evaluation.label_steps import STEPS, Steps
from pyg_stock.evaluation.metrics import daily_ic
from pyg_stock.evaluation.scores import ScorePanel
from pyg_stock.evaluation.uncertainty import estimate

LabelSource: TypeAlias = str | Path | pd.DataFrame | pd.Series
"""Built-in names, joined by ``+``; or a table, or its file."""
RETURN, TABLE = "return", "table "


def label_name(label: LabelSource | Sequence[str] | None) -> str:
    """What a run calls a label: its steps, its file's whole path, or a table's digest."""
    if isinstance(label, pd.DataFrame | pd.Series):
        return f"{TABLE}{int(pd.util.hash_pandas_object(label).to_numpy().sum()) % 2**32:08x}"
    text = str(label or RETURN) if isinstance(label, str | Path | None) else "+".join(label)
    steps = [step.strip() for step in text.lower().replace(",", "+").split("+")]
    unknown = [step for step in steps if step not in (RETURN, *STEPS)]
    if not unknown:
        return "+".join(step for step in steps if step != RETURN) or RETURN
    if text.startswith(TABLE):
        return text
    if not (path := Path(text).expanduser()).exists():
        hint = did_you_mean(unknown[0], [RETURN, *STEPS])
        raise UserError(f"The label {text} is neither a file nor a built-in label. {hint}")
    return str(path.absolute())


def is_own(label: str) -> bool:
    """Whether the name is that of the user's table."""
    return not set(label.split("+")) <= {RETURN, *STEPS}


def own_label(
    market: Market, label: str, horizons: Sequence[int], source: LabelSource | None = None
) -> dict[int, tuple[str, np.ndarray]]:
    """Read the table called ``label``; see :func:`read_label`."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return read_label(source, "The label", market, horizons)
    if label.startswith(TABLE):
        raise UserError(
            "The label was a table in memory, which a run does not keep. Use a file instead."
        )
    return read_label(label, label, market, horizons)


def holding_label(market: Market, label: str, found: dict[int, tuple[str, np.ndarray]]) -> Market:
    """The market with what :func:`own_label` found, for :func:`label_values` to use."""
    held = {f"{horizon}:{label}": values for horizon, (_, values) in found.items()}
    return replace(market, labels=market.labels | held)


def holds_label(market: Market, label: str, horizons: Sequence[int]) -> bool:
    return not is_own(label) or all(f"{h}:{label}" in market.labels for h in horizons)


def label_values(
    market: Market,
    label: str,
    horizons: Sequence[int],
    lag: int = 1,
    price: str | None = None,
    universe: str | None = None,
    known_by: Iterable[int] = (),
) -> Iterator[np.ndarray]:
    """Yield the label of the stocks that can be scored, as ``[days, stocks]`` for each horizon."""
    nodes = scorable(market, universe)
    if is_own(label):
        yield from (only(market.labels[f"{horizon}:{label}"], nodes) for horizon in horizons)
        return
    steps = Steps(market, universe)
    for returns in forward_returns(market, horizons, lag, price, known_by=known_by):
        values = only(returns, nodes)
        for name in label.split("+") if label != RETURN else ():
            values = STEPS[name](steps, values).astype(np.float32, copy=False)
        yield values


def add_label_ic(
    metrics: EvaluationMetrics, scores: pd.DataFrame, market: Market, source: LabelSource
) -> None:
    """Put the scores' IC with a label beside each horizon's IC with real returns."""
    label, horizons = label_name(source), list(metrics["horizons"])
    if label == RETURN:
        return
    if not holds_label(market, label, horizons):
        market = holding_label(market, label, own_label(market, label, horizons, source))
    panel = ScorePanel.from_table(scores, market)
    timing = metrics["lag"], metrics["price"], metrics["universe"]
    each = label_values(market, label, horizons, *timing)
    for horizon, values in zip(horizons, each, strict=True):
        figures = metrics["horizons"][horizon]
        found = estimate(daily_ic(panel.values[figures["score"]], values[panel.rows]), horizon)
        figures["label_ic"], figures["label_ic_error"] = found.mean, found.error
    metrics["label"] = Path(label).name


def add_run_label_ic(
    metrics: EvaluationMetrics,
    scores: pd.DataFrame,
    market: Market,
    given: LabelSource | None,
    learned: str | None,
) -> None:
    """Add the IC with the ``given`` label, or else with the one that a run ``learned``."""
    try:
        add_label_ic(metrics, scores, market, learned or RETURN if given is None else given)
    except UserError as error:
        if given is not None:
            raise
        message = f"The IC with the run's label is left out. Give the label with --label. {error}"
        warnings.warn(message, DataWarning, stacklevel=3)
