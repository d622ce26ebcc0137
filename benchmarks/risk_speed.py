"""The covariance from given exposures, beside skfolio's ``CharacteristicsFactorModel``.

    python benchmarks/risk_speed.py $PYG_STOCK_DATA/nyse

Both get the same stocks, days and five exposures. skfolio's fit ends in one forecast, for the last
day; ours is timed for that, and for a forecast on every day.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import risk_peers as peers
from measure import hardware, markdown_table, publish

from pyg_stock import read_market
from pyg_stock.allocation.factors.covariance import CovarianceSettings
from pyg_stock.allocation.factors.cross_section import RiskInputs
from pyg_stock.allocation.factors.forecast import FactorForecast
from pyg_stock.data import Memberships

FURTHER = 21
"""A month of days, so that the mean includes those on which exposures are made anew."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--days", type=int, default=727)
    parser.add_argument("--cpu-time", action="store_true", help="For a busy machine.")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter

    def timed(work: Callable[[], object]) -> float:
        start = clock()
        work()
        return clock() - start

    market, days = read_market(arguments.data), arguments.days
    rows = range(market.shape[0])[-days - FURTHER :]
    market = peers.with_styles(market, rows)
    panel = peers.skfolio_panel(market, rows, np.arange(market.shape[1]))
    groups = pd.DataFrame({"symbol": market.symbols, "industry": panel["industry"][-1]})
    market = replace(market, industries=Memberships.from_frame(groups, "industry", market.symbols))
    known = [market.between(market.dates[rows[0]], day) for day in market.dates[rows[days - 1 :]]]

    def fresh() -> FactorForecast:
        inputs = RiskInputs(given=tuple(market.exposures))
        return FactorForecast(known[0], inputs, CovarianceSettings())

    forecast, model = fresh(), peers.skfolio_model(market)

    def every_day() -> None:
        for row in range(days):
            forecast.at(row)

    def further() -> None:
        latest = forecast
        for longer in known[1:]:
            (latest := latest.extended(longer)).at(-1)

    def their_further() -> None:
        for day in range(days, days + FURTHER):
            model.partial_fit(characteristics=panel[day : day + 1])

    fit = timed(lambda: model.fit(characteristics=panel[:days]))
    times = {
        "The last day's forecast, from nothing": (timed(lambda: fresh().at(-1)), fit),
        "A forecast for every day": (timed(every_day), fit),
        "One further day": (timed(further) / FURTHER, timed(their_further) / FURTHER),
    }
    table = [(name, f"{a:.3f}", f"{b:.3f}", f"{b / a:.1f}x") for name, (a, b) in times.items()]
    size = f"{market.shape[1]:,} stocks, {len(market.industries.names)} industries, {days} days"
    header = ("Seconds", "pyg-stock", "skfolio", "Speed-up")
    publish(arguments.out / "risk_speed.md", f"{size}; {hardware()}", markdown_table(header, table))


if __name__ == "__main__":
    main()
