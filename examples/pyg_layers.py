"""A model of PyG's own layers, with lazy sizes, over the industries and every other relation.

Run this file, or use the commands from the folder that holds it:

    pyg-stock train DATA --out run --model pyg_layers:HeteroSAGE
    pyg-stock predict run DATA --model pyg_layers:HeteroSAGE
"""

import argparse
import warnings
from collections.abc import Sequence

from torch import Tensor, nn
from torch_geometric.nn import HeteroConv, Linear, SAGEConv
from torch_geometric.transforms import ToUndirected

import pyg_stock
from pyg_stock.data.graph import EXPOSED_TO, Sample, edge_type
from pyg_stock.datasets import simulate


class HeteroSAGE(nn.Module):
    """GraphSAGE from the stocks to their groups, and back."""

    def __init__(
        self, in_channels: int, out_channels: int, relations: Sequence[str] = (), width: int = 32
    ) -> None:
        super().__init__()
        inward = [EXPOSED_TO, *map(edge_type, relations)]
        outward = [(group, f"rev_{name}", stock) for stock, name, group in inward]
        self.convs = nn.ModuleList(
            HeteroConv({edges: SAGEConv((-1, -1), width) for edges in inward + outward})
            for _ in range(2)
        )
        self.head = Linear(-1, out_channels)

    def forward(self, data: Sample) -> Tensor:
        graph = ToUndirected()(data.by_day())  # A node for each stock-day, so days never mix.
        x = graph.x_dict
        for conv in self.convs:
            x = {kind: out.relu() for kind, out in conv(x, graph.edge_index_dict).items()}
        return self.head(x["stock"]).unflatten(0, data.scored.shape)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train, save and use a model of PyG's layers.")
    parser.add_argument("--out", default="runs/pyg-layers", metavar="DIR")
    out, model = parser.parse_args().out, "pyg_layers:HeteroSAGE"

    market = simulate(num_stocks=100, num_days=700).market
    run = pyg_stock.train(market, out, model=model, epochs=3, members=1, resume=True)
    print("No look-ahead found:", pyg_stock.audit(run, market).passed)
    print(pyg_stock.predict(out, market, model=model).head())


if __name__ == "__main__":
    warnings.formatwarning = lambda message, *_: f"Warning: {message}\n"
    main()
