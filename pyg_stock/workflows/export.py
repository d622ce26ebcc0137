"""``pyg-stock export``: scores in the files that Qlib and Alphalens read."""

from pathlib import Path

from pyg_stock.errors import UserError
from pyg_stock.evaluation import export_alphalens, export_qlib
from pyg_stock.files import atomic_path
from pyg_stock.workflows.inputs import Data, Scores, as_path, open_market, open_scores

FILES = {
    "qlib": ("pred.pkl",),
    "alphalens": ("alphalens_factor.parquet", "alphalens_prices.parquet"),
}


def export(
    scores: Scores,
    data: Data | None = None,
    *,
    out: str | Path,
    to: str,
    score: str | None = None,
    lag: int | None = None,
    price: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write the files for ``"qlib"`` or ``"alphalens"`` into the folder ``out``, and list them.

    Args:
        data: The market, which only Alphalens needs.
        score: The column to export; by default that of the shortest horizon.
        lag, price: When and at what price Alphalens takes a score to trade; by default a run's own.
        overwrite: Replace those files, which may be another model's, if ``out`` has them.
    """
    if to not in FILES:
        raise UserError(f"Cannot export to {to!r}. Choose one of: {', '.join(FILES)}.")
    paths = [as_path(out) / name for name in FILES[to]]
    for path in paths:
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Give another --out, or --overwrite to replace it.")
    table, label = open_scores(scores, lag=lag, price=price)
    if to == "qlib":
        export_qlib(table, paths[0], score)
        return paths
    if data is None:
        raise UserError("Alphalens needs prices too. Give DATA after SCORES.")
    label.pop("universe", None)
    factor, prices = export_alphalens(table, open_market(data, scores), score=score, **label)
    for path, frame in zip(paths, (factor.to_frame(), prices), strict=True):
        with atomic_path(path) as scratch:
            scratch.write_bytes(frame.to_parquet())
    return paths
