"""The caveats of an evaluation, as sentences for the terminal and the report."""

import numpy as np

from pyg_stock.errors import plural
from pyg_stock.evaluation.figures import EvaluationMetrics

IMPLAUSIBLE_IC = 0.3
SHORT_SAMPLE_DAYS = 345
LAG_ZERO = (
    "At lag 0, trades are made at the same close that the scores were computed from. In practice "
    "nobody can trade that way."
)


def signal_caveats(metrics: EvaluationMetrics) -> list[str]:
    found = [*metrics["notes"], *short_sample(metrics["start"], metrics["end"])]
    if alarm := leak_alarm(metrics):
        found.insert(0, alarm)
    if metrics["lag"] == 0:
        found.append(LAG_ZERO)
    horizons = metrics["horizons"]
    if weak := [str(h) for h, each in horizons.items() if each["reversal"]["ic_high"] < 0]:
        found.append(
            f"Reversal has a negative IC over {' and '.join(weak)} "
            f"{'day' if weak == ['1'] else 'days'}, so it is easy to beat there. Buying recent "
            "winners would have been a harder rule to beat."
        )
    return found


def short_sample(start: str, end: str) -> list[str]:
    """A caveat if the dates are well under a year apart."""
    days = int((np.datetime64(end) - np.datetime64(start)).astype(int)) + 1
    if days > SHORT_SAMPLE_DAYS:
        return []
    return [f"The sample is short: {plural(days, 'calendar day')}, less than a year of trading."]


def leak_alarm(metrics: EvaluationMetrics) -> str | None:
    """A warning if the IC is beyond what real markets allow, on enough days to rule out luck."""
    ics = (each["ic"] for each in metrics["horizons"].values() if each["ic_low"] > 0)
    best = max(ics, default=0.0)
    if best > IMPLAUSIBLE_IC and not metrics["simulated"]:
        return f"An IC of {best:.2f} is too good to believe. Look for a leak of future data."
    return None
