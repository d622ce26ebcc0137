"""Other people's code on real data."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from pytest import approx

from benchmarks.backtest_speed import DROPOUT, qlib_backtest, reversal, without_blocked_sales
from pyg_stock.data import read_market
from pyg_stock.evaluation.backtest import BacktestSettings, run_backtest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::pyg_stock.errors.DataWarning")]
# Importing Qlib here would start MLflow outside the process that is kept off the network.
needs_qlib = pytest.mark.skipif(find_spec("qlib") is None, reason="needs pyqlib")


@pytest.fixture(scope="module")
def csi300(real_data):
    """The stocks that were in the index at some time in 2020 or 2021."""
    market = read_market(real_data / "ashare").between("2019-12-01", "2021-12-31")
    return market.select(np.flatnonzero(market.universe("CSI300").any(axis=0)))


def test_risk_figures_agree_with_empyrical(csi300):
    empyrical = pytest.importorskip("empyrical")
    settings = BacktestSettings(universe="CSI300")
    result = run_backtest(reversal(csi300), csi300, settings, diagnostics=False)
    net, benchmark = result.daily["return"], result.daily["benchmark"]
    for figures, returns in [
        (result.metrics["portfolio"]["after_costs"], net),
        (result.metrics["portfolio"]["before_costs"], net + result.daily["cost"]),
        (result.metrics["benchmark"], benchmark),
        (result.metrics["excess"]["after_costs"], net - benchmark),
    ]:
        assert figures["ar"] == approx(empyrical.annual_return(returns))
        assert figures["total_return"] == approx(empyrical.cum_returns_final(returns))
        assert figures["max_drawdown"] == approx(empyrical.max_drawdown(returns))
        assert figures["romad"] == approx(empyrical.calmar_ratio(returns))
        assert figures.get("sharpe", figures.get("ir")) == approx(empyrical.sharpe_ratio(returns))
    assert figures["tracking_error"] == approx(empyrical.annual_volatility(net - benchmark))


@needs_qlib
@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [
        ({"price": "vwap", "capital": 2e5}, 1e-6),  # so small that the minimum fee matters
        ({"lot": 100}, 2e-5),  # Qlib rounds 99.9 shares up to a lot
    ],
)
def test_dropout_agrees_with_qlib_day_by_day(csi300, tmp_path, changes, tolerance):
    if "lot" in changes:  # Qlib reinvests dividends in fractions of a share.
        csi300 = replace(csi300, adj_factor=np.ones_like(csi300.close))
    market = without_blocked_sales(csi300)
    scores, settings = reversal(market), replace(DROPOUT, **changes)
    ours = run_backtest(scores, market, settings, diagnostics=False)
    theirs = qlib_backtest(scores, market, settings, tmp_path).daily
    assert ours.metrics["orders"]["limit up"] > 0
    assert ours.daily["date"].tolist() == theirs.index.tolist()
    for name in ("return", "turnover", "cost"):
        # One lot more of a dear stock shows in full in the turnover.
        scale = 50 if name == "turnover" and settings.lot else 1
        np.testing.assert_allclose(ours.daily[name], theirs[name], atol=scale * tolerance)


@needs_qlib
def test_dropout_parts_from_qlib_only_once_a_holding_is_suspended(csi300, tmp_path):
    market = csi300.between("2020-03-01", "2020-09-30")
    scores, settings = reversal(market), replace(DROPOUT, limits=False)
    ours = run_backtest(scores, market, settings, diagnostics=False)
    theirs = qlib_backtest(scores, market, settings, tmp_path).daily
    fills = ours.trades.query("status == 'filled'")
    change = fills.assign(change=np.where(fills["side"] == "buy", 1, -1))
    held = change.pivot(index="date", columns="symbol", values="change")
    held = held.reindex(index=market.dates, columns=market.symbols).fillna(0).cumsum()
    first_halt = market.dates[(held.to_numpy() * ~market.mask).any(axis=1)][0]
    before = (ours.daily["date"] < first_halt).to_numpy()
    assert before.sum() > 10
    np.testing.assert_allclose(ours.daily["return"][before], theirs["return"][before], atol=1e-6)
    assert ours.account["holdings"].max() == settings.top < theirs["holdings"].max()
