"""Risk forecasts worked out on a second core, ahead of the days on which they are needed."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from pyg_stock.allocation.risk_day import RiskDay, RiskForecast

_DAYS_AHEAD = 12


class ReadAhead(RiskForecast):
    """The forecasts of ``risk`` for ``rows``, to be asked for in order, within a ``with`` block."""

    def __init__(self, risk: RiskForecast, rows: range) -> None:
        self.risk, self.rows, self.dates = risk, rows, risk.dates
        self._worker = ThreadPoolExecutor(1)
        self._days: dict[int, Future[RiskDay]] = {}

    def __enter__(self) -> Self:
        self._plan(self.rows.start)
        return self

    def __exit__(self, *error: object) -> None:
        self._worker.shutdown(cancel_futures=True)

    def at(self, row: int) -> RiskDay:
        self._plan(row)
        return self._days[row].result()

    def _plan(self, row: int) -> None:
        self._days = {
            day: self._days.get(day) or self._worker.submit(self.risk.at, day)
            for day in range(row, min(row + _DAYS_AHEAD, self.rows.stop))
        }
