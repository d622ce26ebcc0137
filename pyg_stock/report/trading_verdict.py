"""What a backtest allows one to say, in plain words."""

from collections.abc import Sequence

from pyg_stock.evaluation import Backtest, holm
from pyg_stock.report import formats as fmt
from pyg_stock.report.calls import LEVEL, MIN_DAYS, Call
from pyg_stock.report.page import Finding


def trading_findings(backtests: Sequence[Backtest]) -> tuple[list[Call], list[Finding]]:
    """A finding for each backtest, and one call for all that came out alike."""
    chances = holm([each.metrics["excess"]["after_costs"]["p_value"] for each in backtests])
    alike: dict[Call, list[Backtest]] = {}
    findings = []
    for backtest, chance in zip(backtests, chances, strict=True):
        call = _trading_call(backtest, chance)
        alike.setdefault(call, []).append(backtest)
        question = f"Does it survive costs{place([backtest])}?"
        findings.append(Finding(question, call.answer, call.tone, _trading_evidence(backtest)))
    calls = [c._replace(sentence=c.sentence.format(place=place(alike[c]))) for c in alike]
    return calls, findings


def place(backtests: Sequence[Backtest]) -> str:
    universes = dict.fromkeys(each.settings.universe or "all stocks" for each in backtests)
    return "" if list(universes) == ["all stocks"] else f" in {fmt.listing(universes)}"


def _trading_call(backtest: Backtest, chance: float) -> Call:
    excess = backtest.metrics["excess"]
    before, after = excess["before_costs"], excess["after_costs"]
    if backtest.metrics["days"] < MIN_DAYS:
        return Call("Cannot tell", "unknown", "The backtest{place} is too short to judge.")
    if after["mean"] > 0 and chance < LEVEL:
        if backtest.settings.lag == 0:
            sentence = "The portfolio{place} beats its benchmark at fills that nobody can get."
            return Call("Not tradable", "mixed", sentence)
        return Call("Yes", "good", "The portfolio{place} beats its benchmark after costs.")
    if after["mean"] > 0:
        sentence = "The portfolio{place} is ahead after costs, but that could be luck."
        return Call("Not proven", "mixed", sentence)
    if before["low"] > 0:
        return Call("No", "bad", "Costs take all of the portfolio's edge{place}.")
    return Call("No", "bad", "The portfolio{place} does not beat its benchmark after costs.")


def _trading_evidence(backtest: Backtest) -> str:
    metrics, settings = backtest.metrics, backtest.settings
    before, after = metrics["excess"]["before_costs"], metrics["excess"]["after_costs"]
    evidence = (
        f"Against {metrics['benchmark_name']}, the portfolio averages "
        f"{fmt.signed_percent(before['mean'])} a year before costs "
        f"({fmt.interval(before['low'], before['high'], '+.1%')}), and "
        f"{fmt.signed_percent(after['mean'])} after paying {settings.cost:.2%} a round trip "
        f"({fmt.interval(after['low'], after['high'], '+.1%')}). "
        f"Its information ratio is {fmt.number(after['ir'], '.2f')}."
    )
    if backtest.random:
        evidence += (
            f" It beats {backtest.random.percentile:.0f}% of {len(backtest.random.table)} random "
            "portfolios under the same rules."
        )
    return evidence
