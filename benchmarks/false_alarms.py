"""How often the check of the last day refuses a real day, and how many stocks it freezes.

python benchmarks/false_alarms.py $PYG_STOCK_DATA/ashare $PYG_STOCK_DATA/nasdaq $PYG_STOCK_DATA/nyse
"""

import argparse

from pyg_stock.data import Market, read_market
from pyg_stock.data.profile import last_days
from pyg_stock.errors import BadDataError
from pyg_stock.workflows.day import HISTORY, Day, check_day


def checked(known: Market) -> Day:
    """As in the evening: the latest days first, and all of them before a refusal."""
    try:
        return check_day(last_days(known, HISTORY))
    except BadDataError:
        return check_day(known)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("markets", nargs="+")
    parser.add_argument("--every", type=int, default=1, help="Check only each n-th day.")
    arguments = parser.parse_args()
    for source in arguments.markets:
        market = read_market(source)
        days, frozen = market.dates[60 :: arguments.every], []
        for day in days:
            try:
                frozen.append(len(checked(market.between(end=day)).suspects))
            except BadDataError as error:
                print(f"  {error}", flush=True)
        print(
            f"{market.name}: {len(days) - len(frozen)} of {len(days):,} days refused; "
            f"{sum(frozen) / len(frozen):.2f} stocks frozen a day, and {max(frozen)} at most",
            flush=True,
        )


if __name__ == "__main__":
    main()
