from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import HeteroData
from torch_geometric.loader import DataLoader

from pyg_stock.data import Memberships, forward_returns
from pyg_stock.data.graph import Panel
from tests.data.graph.linked import dense


def test_memberships_change_inside_a_block_and_never_count_twice(market):
    a, day = market.symbols[0], market.dates
    spans = pd.DataFrame(
        [(a, "x", None, day[101]), (a, "y", day[102], None), (a, "y", day[103], day[103])],
        columns=["symbol", "industry", "start", "end"],
    )
    industries = Memberships.from_frame(spans, "industry", market.symbols)
    data = Panel.from_market(replace(market, industries=industries)).sample(range(100, 105))
    assert dense(data)[:, 0].tolist() == [[1, 0], [1, 0], [0, 1], [0, 1], [0, 1]]
    assert not dense(data)[:, 1:].any()


def test_continuous_exposures_are_standardised_factors(market):
    panel = Panel.from_market(replace(market, exposures={"size": market.volume * 1e6}))
    data = panel.sample(range(200, 201))
    size = dense(data)[0, :, -1][data.scored[0]]
    volume = market.volume[200][market.seasoned[200]]
    np.testing.assert_allclose(size, (volume - volume.mean()) / volume.std(), atol=5e-3)
    assert data["factor"].continuous.tolist() == [False] * 4 + [True]
    assert data.membership().sum() == len(market.symbols)


def test_labels_mask_the_loss_but_never_choose_the_nodes(market):
    panel = Panel.from_market(market, horizons=(1, 5))
    np.testing.assert_array_equal(panel.mask, market.seasoned)
    last = panel.sample(range(399, 400), labels=True)
    assert last.scored.any()
    assert last["stock"].y.isnan().all()
    assert "y" not in panel.sample(range(100, 101))["stock"]


def test_raw_returns_are_kept_apart_from_targets(market):
    panel = Panel.from_market(market, horizons=(5,))
    raw = np.where(market.seasoned, next(forward_returns(market, (5,))), np.nan)
    np.testing.assert_array_equal(panel.returns[0], raw)
    expected = (raw[200] - np.nanmean(raw[200])) / np.nanstd(raw[200])
    np.testing.assert_allclose(panel.targets[0, 200], expected, atol=5e-3)


def test_a_universe_is_resolved_day_by_day(market):
    spans = pd.DataFrame({"symbol": market.symbols[:6], "index": "TOP", "start": market.dates[150]})
    spans.loc[0, "start"] = market.dates[250]
    indices = Memberships.from_frame(spans, "index", market.symbols)
    panel = Panel.from_market(replace(market, indices=indices), universe="top")
    expected = market.seasoned[:, :6].copy()
    expected[:150], expected[:250, 0] = False, False
    np.testing.assert_array_equal(panel.mask, expected)


def test_windows_are_views_padded_before_the_start(market):
    panel = Panel.from_market(market)
    data = panel.sample(range(3, 6), history=9, future=2)
    windows = data.windows(10)
    assert windows.shape[:3] == (10, 3, 40)
    assert windows.untyped_storage().data_ptr() == data["stock"].x.untyped_storage().data_ptr()
    assert not windows[:6, 0].any()
    assert torch.equal(windows[-1, 2], panel.x[:, 5].T.float())
    assert torch.equal(data["stock"].future[-1], panel.x[:, 7].T.float())


def test_the_data_loader_batches_samples_along_the_nodes(market):
    panel = Panel.from_market(market, horizons=(1,))
    samples = [
        panel.sample(range(100, 103), np.arange(10), history=2, labels=True),
        panel.sample(range(200, 203), np.arange(5, 30), history=2, labels=True),
    ]
    batch = next(iter(DataLoader(samples, batch_size=2)))
    assert isinstance(batch, HeteroData)
    assert batch["stock"].y.shape == (3, 35, 1)
    assert batch["stock"].batch.tolist() == [0] * 10 + [1] * 25
    for day in range(5):
        assert torch.equal(dense(batch)[day], torch.block_diag(*(dense(s)[day] for s in samples)))
