import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import read_market
from pyg_stock.data.caveats import has_own_factor
from pyg_stock.data.reading import sources
from pyg_stock.data.reading.latest import read_latest

DAYS = pd.bdate_range("2015-01-05", periods=1300)
SPELLS = {
    "back": [(0, 400), (1290, 1300)],
    "back_soon": [(0, 1000), (1200, 1300)],
    "young": [(500, 530), (1280, 1300)],
    "twice": [(100, 140), (700, 730), (1295, 1300)],
    "new": [(1250, 1300)],
    "gone": [(0, 600)],
}


@pytest.fixture(scope="module")
def bars():
    rng = np.random.default_rng(0)
    spells = SPELLS | {f"S{i}": [(0, len(DAYS))] for i in range(6)}
    tables = []
    for symbol, stretches in spells.items():
        factor = np.cumprod(np.where(rng.random(len(DAYS)) < 0.004, 1.02, 1))
        close = 30 * np.cumprod(rng.normal(1, 0.01, len(DAYS))) / factor
        table = pd.DataFrame({"date": DAYS, "symbol": symbol, "close": close, "adj_factor": factor})
        tables += [table[first:stop] for first, stop in stretches]
    return pd.concat(tables, ignore_index=True)


def one_file(bars, folder):
    bars.to_parquet(folder / "prices.parquet", row_group_size=700)


def by_year(bars, folder):
    for year, table in bars.groupby(bars["date"].dt.year):
        table.to_parquet(folder / f"{year}.parquet")


def as_text(bars, spelling):
    return bars.assign(date=bars["date"].dt.strftime(spelling))


def with_idle_rows(bars, **marks):
    """The bars, and a row with those marks for each day on which a stock has none."""
    every = pd.MultiIndex.from_product([DAYS, bars["symbol"].unique()], names=["date", "symbol"])
    idle = every.difference(pd.MultiIndex.from_frame(bars[["date", "symbol"]])).to_frame(False)
    return pd.concat([bars, idle.assign(**marks)], ignore_index=True)


LAYOUTS = {
    "empty rows": lambda bars, folder: one_file(with_idle_rows(bars), folder),
    "marked rows": lambda bars, folder: one_file(
        with_idle_rows(bars.assign(suspended=0), close=1.0, adj_factor=1.0, suspended=1), folder
    ),
    "by symbol": one_file,
    "by date": lambda bars, folder: one_file(bars.sort_values("date"), folder),
    "shuffled": lambda bars, folder: one_file(bars.sample(frac=1, random_state=0), folder),
    "a file a year": by_year,
    "text dates": lambda bars, folder: one_file(as_text(bars, "%Y%m%d"), folder),
    "dates that do not sort": lambda bars, folder: one_file(as_text(bars, "%d/%m/%Y"), folder),
    "categories": lambda bars, folder: one_file(bars.astype({"symbol": "category"}), folder),
    "indexed": lambda bars, folder: one_file(bars.set_index(["date", "symbol"]), folder),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("until", [None, DAYS[1292]])
def test_the_latest_days_know_each_stocks_age_and_last_price(bars, tmp_path, layout, until):
    LAYOUTS[layout](bars, tmp_path)
    market = read_latest(tmp_path, until, 200).market
    assert 200 <= market.shape[0] < 260 and "gone" not in market.symbols
    whole = read_market(bars).between(end=until)
    whole = whole.select(whole.symbols.get_indexer(market.symbols))
    np.testing.assert_array_equal(market.seasoned[-100:], whole.seasoned[-100:])
    found, expected = (each.last_prices()[-200:] for each in (market, whole))
    np.testing.assert_allclose(found / found[-1], expected / expected[-1], rtol=1e-6)


def test_a_large_file_is_read_in_place(bars, tmp_path, monkeypatch):
    one_file(bars, tmp_path)
    loaded = read_latest(tmp_path, None, 200).market
    monkeypatch.setattr(sources, "LARGE_BYTES", 0)
    monkeypatch.delattr(sources, "read_bytes")
    market = read_latest(tmp_path, None, 200).market
    assert market.has_fingerprint(loaded.fingerprint())
    np.testing.assert_array_equal(market.earlier.value, loaded.earlier.value)


@pytest.mark.parametrize(
    "change",
    [
        lambda bars: bars.assign(
            adj_factor=bars["adj_factor"].where(bars["adj_factor"].diff() != 0)
        ),
        lambda bars: bars[bars["date"].dt.day_of_week == 4],
    ],
    ids=["a factor only where it changes", "weekly bars"],
)
def test_all_is_read_where_the_latest_days_would_not_do(bars, tmp_path, change):
    one_file(change(bars), tmp_path)
    market = read_latest(tmp_path, None, 200).market
    assert market.earlier is None and market.has_fingerprint(read_market(tmp_path).fingerprint())


def test_later_rows_have_no_say(bars, tmp_path):
    later = bars[bars["date"] == DAYS[-1]].assign(close=1.0)
    pd.concat([bars, later]).to_csv(tmp_path / "conflicting.csv", index=False)
    market = read_latest(tmp_path / "conflicting.csv", DAYS[1000]).market
    assert market.dates[-1] == DAYS[1000] and "new" not in market.symbols


def test_an_old_break_is_no_factor_of_the_files_own(bars, tmp_path):
    broken = (bars["symbol"] == "back") & (bars["date"] > DAYS[380])
    bars = bars.assign(close=bars["close"].mask(broken, bars["close"] * 100))
    one_file(
        bars.drop(columns="adj_factor").query("symbol != 'twice' and symbol != 'young'"), tmp_path
    )
    market = read_latest(tmp_path, DAYS[1280], 200).market
    assert market.earlier is not None and not has_own_factor(market)
