"""What a model is given: a block of consecutive days, as ``HeteroData``."""

from typing import Any

from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.utils import scatter

EXPOSED_TO = ("stock", "exposed_to", "factor")

_DAYS_FIRST = {"x", "observed", "mask", "y", "up", "future", "future_observed", "state"}
_DAYS_FIRST |= {"exposure", "day"}


class Sample(HeteroData):
    """D consecutive days to score, preceded by the history that the model asked for: L in all.

    Days lie on the first axis and nodes on the next, so PyG's ``DataLoader`` batches samples of
    equal length along the nodes.

    ================================ =========== ===================================================
    Field                            Shape       Meaning
    ================================ =========== ===================================================
    ``["stock"].x``                  [L, N, F]   Features, known at each day's close; never NaN
    ``["stock"].observed``           [L, N]      The stock has a bar
    ``["stock"].mask``               [L, N]      The stock is a node: 60 bars, and in the universe
    ``["stock"].slot``               [N]         Position among the training stocks; -1 if new
    ``["stock"].state``              [K, N, H]   What a streaming model returned for the last block
    ``["stock"].y``                  [D, N, K]   Training only: z-scored returns; NaN if unknown
    ``["stock"].up``                 [D, N]      Training only: 1 if the price did not fall; or NaN
    ``["stock"].future``             [D+W-1,N,F] Training only: features from the day after the
                                                 first scored one, for a model with ``future = W``
    ``["stock"].future_observed``    [D+W-1, N]  The stock has a bar on those days
    ``["factor"].continuous``        [E]         A continuous exposure rather than an industry
    ``[EXPOSED_TO].hyperedge_index`` [2, P]      Stock and factor of each pair
    ``[EXPOSED_TO].exposure``        [L, P]      Each day's exposure; 0 while not a member
    ``.day``                         [D, 1]      Trading days since the first training day
    ================================ =========== ===================================================
    """

    def __cat_dim__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        return 1 if key in _DAYS_FIRST else super().__cat_dim__(key, value, *args, **kwargs)

    @property
    def num_days(self) -> int:
        """D, the number of days to score."""
        return self.day.size(0)

    @property
    def scored(self) -> Tensor:
        """``[D, N]``: the stocks that need a score on each of those days."""
        return self["stock"].mask[-self.num_days :]

    def windows(self, length: int, key: str = "x") -> Tensor:
        """A view ``[length, D, N, ...]`` of the ``length`` days that end on each scored day."""
        values = self["stock"][key][-(self.num_days + length - 1) :]
        return values.unfold(0, length, 1).movedim(-1, 0)

    def graph(self, days: int | None = None) -> dict[str, Any]:
        """The last ``days`` (by default D) of the hypergraph, as ``PriorBetaConv``'s arguments."""
        days = days or self.num_days
        return {
            "hyperedge_index": self[EXPOSED_TO].hyperedge_index,
            "exposure": self[EXPOSED_TO].exposure[-days:],
            "mask": self["stock"].mask[-days:],
            "batch": self["stock"].get("batch"),
            "num_edges": self["factor"].num_nodes,
        }

    def membership(self, days: int | None = None) -> Tensor:
        """``[days, P]``: the pairs that are a stock's membership of an industry on each day."""
        edges = self[EXPOSED_TO]
        industry = ~self["factor"].continuous[edges.hyperedge_index[1]]
        return (edges.exposure[-(days or self.num_days) :] != 0) & industry

    def industry_mean(self, values: Tensor, among: Tensor, shrink: float = 0.0) -> Tensor:
        """Each stock's industry's mean of ``values`` ``[D, N, C]``, over the stocks ``among``.

        A stock in several industries gets the mean of theirs, and one in none gets zero.

        Args:
            shrink: Count this many more members, whose values are zero.
        """
        stock, group = self[EXPOSED_TO].hyperedge_index
        member = (self.membership() & among[:, stock])[..., None].to(values.dtype)

        def mean(parts: Tensor, index: Tensor, size: int, extra: float) -> Tensor:
            count = scatter(member, index, dim=1, dim_size=size) + extra
            return scatter(parts * member, index, dim=1, dim_size=size) / count.clamp(min=1)

        means = mean(values.index_select(1, stock), group, self["factor"].num_nodes, shrink)
        return mean(means.index_select(1, group), stock, values.size(1), 0)
