from dataclasses import replace

import numpy as np
import pandas as pd

from pyg_stock.data import Market, Memberships, Pairs, Records

DATES = pd.bdate_range("2024-01-08", periods=4)
SYMBOLS = pd.Index(["A", "B", "C"])
nan = np.nan
BARE = Market(DATES, SYMBOLS, np.float32([[1, 2, 3], [1, nan, 3], [2, 4, 3], [2, 4, 3]]))
LINKS = pd.DataFrame({"symbol": ["A", "C"], "other": ["B", "A"], "start": DATES[[0, 2]]})
FULL = replace(
    BARE,
    volume=np.full((4, 3), 5, np.float32),
    amount=np.where(BARE.close == 3, 17, nan).astype(np.float32),
    st=BARE.close == 2,
    shares=Records.of(DATES.to_numpy()[[0, 3, 0]], [1, 1, 2], [10, 20, 7]),
    index_weights={"I": Records.of(DATES.to_numpy()[[1, 3]], [2, 0], [1, 1])},
    relations={"suppliers": Pairs.from_frame(LINKS, SYMBOLS)},
    market_features={"rate": np.float32([1, 2, 3, 4])},
    volume_unit=100,
)


def test_values_follow_from_shares_and_volumes():
    np.testing.assert_array_equal(FULL.market_value.T, [[nan] * 4, [20, 20, 40, 80], [21] * 4])
    assert FULL.traded_value[0].tolist() == [500, 1000, 17]
    assert BARE.traded_value is BARE.market_value is None


def test_every_table_follows_a_selection_of_stocks_and_days():
    part = FULL.between(DATES[1]).select(np.array([2, 0]))
    for name in ("st", "float_shares", "traded_value"):
        np.testing.assert_array_equal(getattr(part, name), getattr(FULL, name)[1:, [2, 0]])
    assert part.universe("i").tolist() == [[True, False], [True, False], [False, True]]
    assert part.relations["suppliers"].to_frame(part.symbols)["symbol"].tolist() == ["C"]
    assert part.market_features["rate"].tolist() == [2, 3, 4]


def test_a_market_as_of_a_day_holds_nothing_later():
    past = FULL.until(DATES[1])
    assert (len(past.shares), len(past.index_weights["I"])) == (2, 1)
    assert len(past.relations["suppliers"].stock) == 1


def test_the_fingerprint_covers_the_new_tables_and_still_knows_that_of_0_2_0():
    empty = Market(DATES, SYMBOLS, FULL.close, volume=FULL.volume)
    released = "2c20ab3e54f39a0942f37604bdb331d03e74fd2cd48b21fdd6b1b2a68aac7829"
    assert empty.fingerprint() == released
    for name in ("amount", "st", "shares", "index_weights", "relations", "market_features"):
        more = replace(empty, **{name: getattr(FULL, name)})
        assert more.fingerprint() != released
        assert more.has_fingerprint(released)
    assert not BARE.has_fingerprint(released)


def test_themes_among_the_industries_do_not_become_the_classification():
    rng = np.random.default_rng(0)
    symbols = pd.Index([f"S{n:02d}" for n in range(60)])
    industry = np.arange(60) % 6
    rows = [
        (symbol, f"Industry {k}", DATES[0]) for symbol, k in zip(symbols, industry, strict=True)
    ]
    rows += [(symbol, "All stocks", DATES[0]) for symbol in symbols]
    for theme in range(12):
        members = rng.choice(symbols, rng.integers(2, 40), replace=False)
        rows += [
            (symbol, f"{'AZ'[theme % 2]} theme {theme}", DATES[theme % 3]) for symbol in members
        ]
    frame = pd.DataFrame(rows, columns=["symbol", "group", "start"])
    groups = Memberships.from_frame(frame, "group", symbols)
    names = np.array(groups.names)[groups.primary(DATES, 60)]
    assert (names == [f"Industry {k}" for k in industry]).all()
