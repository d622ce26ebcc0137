"""The exports, and agreement with the libraries that read them."""

import pickle
import socket

import numpy as np
import pandas as pd
import pytest

from pyg_stock.data import forward_returns, read_market
from pyg_stock.errors import UserError
from pyg_stock.evaluation import evaluate_scores, export_alphalens, export_qlib
from tests.evaluation.score_tables import informed, table


@pytest.fixture
def offline(monkeypatch):
    """Turns off the telemetry of Qlib's MLflow, and fails a test that tries the network."""
    attempts = []

    def refuse(*arguments, **options):
        attempts.append(arguments)
        raise OSError("This test is offline.")

    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    assert not attempts


def test_qlib_file_is_indexed_by_signal_day_and_instrument(tmp_path):
    scores = pd.DataFrame({"date": "2020-01-02", "symbol": ["600000.SH", "NAN", "SZ000001"]})
    scores = scores.assign(score_1=[1, 2, np.nan], score_5=[4, 5, 6])
    export_qlib(scores, tmp_path / "pred.pkl")
    pred, day = pd.read_pickle(tmp_path / "pred.pkl"), pd.Timestamp("2020-01-02")
    assert pred.index.names == ["datetime", "instrument"]
    assert pred.to_dict() == {"score": {(day, "NAN"): 2, (day, "SH600000"): 1}}
    export_qlib(scores.set_index(["date", "symbol"]), tmp_path / "indexed.pkl")
    assert pd.read_pickle(tmp_path / "indexed.pkl").equals(pred)
    export_qlib(scores, tmp_path / "pred.pkl", score="score_5")
    assert pd.read_pickle(tmp_path / "pred.pkl")["score"].tolist() == [5, 4, 6]
    export_qlib(scores.assign(symbol=["sh.600000", "000001.XSHE", "A"]), tmp_path / "pred.pkl")
    assert list(pd.read_pickle(tmp_path / "pred.pkl").index) == [
        (day, "SH600000"),
        (day, "SZ000001"),
    ]
    with pytest.raises(UserError, match="duplicate"):
        export_qlib(scores.assign(symbol="A"), tmp_path / "pred.pkl")


def test_the_qlib_file_needs_only_what_every_pandas_has(market, tmp_path):
    export_qlib(table(market, score=informed(market)), tmp_path / "pred.pkl")
    needed = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            needed.add(name)
            return super().find_class(module, name)

    with (tmp_path / "pred.pkl").open("rb") as file:
        assert Listing(file).load().index.is_monotonic_increasing
    assert needed == {"DataFrame", "MultiIndex", "DatetimeIndex"}


def test_scores_without_a_return_are_not_exported(market):
    last = table(market, score=informed(market)).tail(5)
    with pytest.raises(UserError, match="no score has a return yet"):
        export_alphalens(last, market)


@pytest.mark.parametrize("lag", [0, 1, 2])
def test_alphalens_prices_are_those_at_which_the_scores_trade(market, lag):
    factor, prices = export_alphalens(table(market, score=informed(market)), market, lag)
    theirs = (prices.shift(-5) / prices - 1).stack().reindex(factor.index).dropna()
    labels = next(forward_returns(market, [5], lag))
    ours = table(market, label=labels + 0 * informed(market))
    assert theirs.index.tolist() == list(zip(ours["date"], ours["symbol"], strict=True))
    np.testing.assert_allclose(theirs, ours["label"], atol=1e-6)


@pytest.mark.slow
def test_qlib_loads_the_export_and_finds_our_ic(market, tmp_path, offline):
    signals = pytest.importorskip("qlib.backtest.signal")
    alpha = pytest.importorskip("qlib.contrib.eva.alpha")
    scores = table(market, score_1=informed(market))
    export_qlib(scores, tmp_path / "pred.pkl")
    pred, day = pd.read_pickle(tmp_path / "pred.pkl"), market.dates[100]
    served = signals.create_signal_from(pred).get_signal(day, day)["score"]
    assert (
        served.to_dict() == scores[scores["date"] == day].set_index("symbol")["score_1"].to_dict()
    )

    label = table(market, label=next(forward_returns(market, [1]))).set_index(["date", "symbol"])
    ic, rank_ic = alpha.calc_ic(pred["score"], label["label"].rename_axis(pred.index.names))
    ours = evaluate_scores(scores, market, detailed=False).metrics["horizons"][1]
    expected = [ic.mean(), rank_ic.mean(), ic.mean() / ic.std()]
    assert [ours["ic"], ours["rank_ic"], ours["icir"]] == pytest.approx(expected, abs=1e-6)


def assert_alphalens_agrees(scores, market):
    alphalens = pytest.importorskip("alphalens")
    ours = evaluate_scores(scores, market, horizons=[1, 5, 20])
    clean = alphalens.utils.get_clean_factor_and_forward_returns(
        *export_alphalens(scores, market), periods=(1, 5, 20), filter_zscore=None
    )
    rank_ic = alphalens.performance.factor_information_coefficient(clean).dropna()
    means, _ = alphalens.performance.mean_return_by_quantile(clean, demeaned=True)
    for horizon, column in zip((1, 5, 20), rank_ic, strict=True):
        found = ours.daily[horizon]["rank_ic"]
        # Two returns that tie in float32 may differ in Alphalens' float64.
        gap = (found - rank_ic[column]).abs()
        assert gap.count() == len(found) and gap.max() < 1e-3 and gap.mean() < 1e-5
        # Alphalens drops stocks with no entry price before it forms quantiles; we do so after.
        excess = ours.quantiles.query("horizon == @horizon")["excess_return"]
        np.testing.assert_allclose(excess, means[column], atol=0.03 * np.ptp(means[column]))
    turnover = alphalens.performance.quantile_turnover(clean["factor_quantile"], 5, period=1)
    assert ours.turnover["top_turnover"][0] == pytest.approx(turnover.mean(), abs=0.005)


@pytest.mark.slow
def test_alphalens_loads_the_export_and_agrees(market, offline):
    assert_alphalens_agrees(table(market, score=informed(market, strength=1)[:350]), market)


@pytest.mark.slow
def test_alphalens_agrees_on_a_shares(real_data, offline):
    market = read_market(real_data / "ashare").between("2019-09-01", "2020-09-30")
    close = market.adjusted()
    average = pd.DataFrame(close).rolling(20, min_periods=1).mean().to_numpy()
    scores = np.where(market.seasoned, average / close - 1, np.nan)[:-25]
    assert_alphalens_agrees(table(market, score=scores), market)
