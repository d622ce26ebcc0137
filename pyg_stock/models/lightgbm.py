"""Gradient-boosted trees on rolling features: what a researcher would otherwise run."""

import json
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from pyg_stock.data.graph import Sample
from pyg_stock.errors import UserError
from pyg_stock.models.contract import Recipes

# Trees have neither a memory nor a graph, so they are given what those would find.
LAGGED = ("excess_return", "overnight", "vwap", "volume", "surged")
LAGS = (1, 2)
BY_INDUSTRY = (
    "excess_return",
    "return_5",
    "return_20",
    "return_120",
    "volume",
    "volume_5_60",
    "surged",
)


class LightGBM(nn.Module):
    """LightGBM (Ke et al., NeurIPS 2017), one booster an output.

    It reads the networks' features, with lags and industry means of some. The trees are kept in
    the state dict as LightGBM's text format.

    Args:
        leaf_share: The least share of the training rows in a leaf.
        max_rows: Skip training days, older ones more often, to stay near this many rows.
        extra_trees: Try one random threshold a feature, which follows noise less than the best.
    """

    recipes: ClassVar[Recipes] = {"tuned": {"members": 1, "target_clip": 5.0}}
    history = max(LAGS)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        features: Sequence[str] = (),
        rounds: PositiveInt = 1000,
        shrinkage: PositiveFloat = 0.08,
        num_leaves: PositiveInt = 63,
        leaf_share: PositiveFloat = 0.0003,
        feature_fraction: PositiveFloat = 0.5,
        lambda_l2: NonNegativeFloat = 100.0,
        max_rows: PositiveInt = 700_000,
        extra_trees: bool = True,
    ) -> None:
        super().__init__()
        try:
            import lightgbm
        except ImportError:
            raise UserError("The model lightgbm needs its extra: pip install lightgbm.") from None
        self.rounds, self.max_rows, self.leaf_share = rounds, max_rows, leaf_share
        self.tree_settings = {
            "learning_rate": shrinkage,
            "num_leaves": num_leaves,
            "feature_fraction": feature_fraction,
            "lambda_l2": lambda_l2,
            "extra_trees": extra_trees,
        }
        self.lagged = [features.index(name) for name in LAGGED if name in features]
        self.by_industry = [features.index(name) for name in BY_INDUSTRY if name in features]
        self.boosters: list[lightgbm.Booster] = []

    def rows(self, data: Sample) -> np.ndarray:
        """One row of inputs for each scored stock-day."""
        x, days, scored = data["stock"].x, data.num_days, data.scored
        lags = [x[-days - lag : -lag, :, self.lagged] for lag in LAGS]
        own = x[-days:, :, self.by_industry]
        industry = data.industry_mean(own, scored)
        columns = torch.cat([x[-days:], *lags, industry, own - industry], dim=-1)
        # A tree turns the last bit of a sum into another leaf, so round it away.
        return columns[scored].half().float().cpu().numpy()

    def forward(self, data: Sample) -> Tensor:
        rows = self.rows(data)
        output = data["stock"].x.new_zeros(*data.scored.shape, len(self.boosters))
        if len(rows):
            # With more threads, LightGBM's OpenMP runtime and torch's crash each other on macOS.
            scores = [b.predict(rows, raw_score=True, num_threads=1) for b in self.boosters]
            output[data.scored] = torch.from_numpy(np.stack(scores, axis=1)).to(output)
        return output

    def get_extra_state(self) -> Tensor:
        text = json.dumps([booster.model_to_string() for booster in self.boosters])
        return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        import lightgbm

        texts = json.loads(state.cpu().numpy().tobytes())
        with threadpool_limits(1, "openmp"):  # Parsing takes no num_threads.
            self.boosters = [lightgbm.Booster(model_str=text) for text in texts]
