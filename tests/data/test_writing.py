import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import Memberships, Pairs, Records, market_caveats, read_market, write_market
from pyg_stock.errors import UserError


@pytest.fixture
def full(market):
    symbols, dates = market.symbols, market.dates
    # A feature may be called like a field, and its gaps are not filled a second time.
    sparse = np.where(np.arange(400)[:, None] % 60 == 0, market.close, np.nan)
    links = pd.DataFrame({"symbol": symbols[:3], "other": symbols[3:6], "weight": [0.1, 1, 2]})
    links = links.assign(start=dates[[5, 9, 9]], end=[dates[50], None, None], group="A, and B")
    return replace(
        market,
        amount=market.traded_value,
        features={"Momentum 5": market.close * 2, "amount": market.close, "pb": sparse},
        market_features={"rate": np.arange(400, dtype=np.float32)},
        exposures={"size": market.close[:1].repeat(400, 0)},
        st=market.close < np.nanquantile(market.close, 0.1),
        relations={
            "suppliers": Pairs.from_frame(links, symbols),
            "概念 v1.2": Memberships.from_frame(links, "group", symbols),
        },
        delisting_returns=Records.of(dates.to_numpy()[-1:], [3], [-0.3]),
        volume_unit=100,
        non_stocks=frozenset(symbols[:1]),
        notes=("A note.",),
    )


def test_a_written_market_reads_back_equal(full, tmp_path):
    write_market(full, tmp_path)
    back = read_market(tmp_path)
    assert back.fingerprint() == full.fingerprint()
    for name in ("name", "simulated", "notes", "volume_unit", "non_stocks"):
        assert getattr(back, name) == getattr(full, name)
    assert "simulated" in market_caveats(read_market(tmp_path / "prices.parquet"))[0]


def test_a_bar_at_a_delisting_payout_is_kept(tmp_path):
    rows = {"date": pd.bdate_range("2024-01-08", periods=3), "symbol": "A", "volume": [5, 5, None]}
    market = read_market(pd.DataFrame(rows | {"close": [9, 9, None], "DLRET": [None, None, -0.95]}))
    write_market(market, tmp_path)
    assert read_market(tmp_path).fingerprint() == market.fingerprint()


def test_writing_again_leaves_no_stale_table_and_keeps_the_users_own(full, market, tmp_path):
    write_market(full, tmp_path)
    own = tmp_path / "relations" / "mine.csv"
    own.write_text(f"symbol,group\n{market.symbols[0]},A\n")
    write_market(replace(market, industries=None), tmp_path)
    back = read_market(tmp_path)
    assert (back.industries, back.st, back.features, list(back.relations)) == (
        None,
        None,
        {},
        ["mine"],
    )


@pytest.mark.parametrize("name", ["prices.parquet", "prices.csv", "market.json"])
def test_a_file_of_the_users_is_never_replaced(market, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match=f"{name} is in the way"):
        write_market(market, tmp_path)
    assert (tmp_path / name).read_text() == "{}"


def test_a_folder_of_0_2_0_opens_and_can_be_written_again(market, tmp_path):
    rows = {"date": market.dates[:3], "symbol": "A", "close": 5.0, "change": [1, np.nan, np.nan]}
    pd.DataFrame(rows).to_parquet(tmp_path / "prices.parquet", compression="zstd")
    about = {"name": "Old", "simulated": False, "notes": [], "features": ["change"]}
    (tmp_path / "market.json").write_text(json.dumps(about))
    np.testing.assert_array_equal(read_market(tmp_path).features["change"][:, 0], rows["change"])
    write_market(market, tmp_path)
    assert read_market(tmp_path).fingerprint() == market.fingerprint()


def test_a_newer_format_is_refused(market, tmp_path):
    write_market(market, tmp_path)
    (tmp_path / "market.json").write_text('{"format": 3, "notes": 1}')
    with pytest.raises(UserError, match="newer pyg-stock"):
        read_market(tmp_path)
