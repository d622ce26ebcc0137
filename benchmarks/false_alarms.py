"""How often the check of the last day refuses a real day, and how many stocks it freezes.

python benchmarks/false_alarms.py $PYG_STOCK_DATA/ashare $PYG_STOCK_DATA/nasdaq $PYG_STOCK_DATA/nyse
"""

import argparse

from pyg_stock.data import read_market
from pyg_stock.data.last_day import last_day_failures, suspect_stocks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("markets", nargs="+")
    parser.add_argument("--every", type=int, default=1, help="Check only each n-th day.")
    arguments = parser.parse_args()
    for source in arguments.markets:
        market = read_market(source)
        days, refused, frozen = market.dates[60 :: arguments.every], 0, 0
        for day in days:
            known = market.between(end=day)
            frozen += len(suspect_stocks(known))
            if failure := next(last_day_failures(known), None):
                refused += 1
                print(f"  {day:%Y-%m-%d} {failure.check}: {failure.cause}", flush=True)
        print(
            f"{market.name}: {refused} of {len(days):,} days refused; "
            f"{frozen / len(days):.2f} stocks frozen a day"
        )


if __name__ == "__main__":
    main()
