"""What was found, as numbers in the user's units and as sentences."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools
from whyfit._checks import counted
from whyfit._estimates import quantiles
from whyfit._results.conditions import Condition
from whyfit._table import show_number
from whyfit._weak_spots.evidence import Judge
from whyfit._weak_spots.faults import Fault


class Finding(NamedTuple):
    fault: Fault
    actual: float
    expected: float
    gap: float
    low: float
    high: float


def finding(judge: Judge, among: Bools) -> Finding:
    fault, weights, evidence = judge.fault, judge.weights[among], judge.test(among)
    actual, expected = (
        float(np.average(side[among], weights=weights)) for side in (fault.actual, fault.expected)
    )
    gap = fault.sign * evidence.gap + 0.0
    low, high = sorted((gap - fault.sign * evidence.depth, gap + fault.sign * evidence.reach))
    if fault.kind == "share":
        low, high = max(low, -expected), min(high, 1 - expected)
    return Finding(fault, actual, expected, gap, low, high)


def rule_text(conditions: Sequence[Condition]) -> str:
    """A condition that has an "or" of its own gets brackets."""
    texts = map(str, conditions)
    several = len(conditions) > 1
    return " and ".join(f"({t})" if several and t.endswith(" or missing") else t for t in texts)


def shown(kind: str, number: float, beside: float = 0.0) -> str:
    """With enough digits to tell it from a number that is `beside` away."""
    digits = 3
    if 0 < abs(beside) < abs(number) < math.inf:
        digits = min(max(digits, 2 + math.floor(math.log10(abs(number / beside)))), 8)
    if kind == "share":
        return f"{show_number(100 * number, digits)}%"
    return show_number(number, digits)


def _comparison(found: Finding) -> str:
    kind, factor = found.fault.kind, 100 if found.fault.kind == "share" else 1
    gap, low, high = (shown("amount", factor * end) for end in (found.gap, found.low, found.high))
    return (
        f"the {found.fault.measure} is {shown(kind, found.actual, found.gap)} and "
        f"{found.fault.standard} {shown(kind, found.expected, found.gap)}, a gap of {gap}"
        f"{' points' * (kind == 'share')} (95% interval {low} to {high})"
    )


def of_spot(rule: str, share: float, found: Finding) -> str:
    return f"Where {rule} ({shown('share', share)} of the rows), {_comparison(found)}."


def of_highest(judge: Judge) -> Finding:
    """In the highest quarter of the predictions, where a wrong slope shows."""
    expected = judge.fault.expected
    return finding(judge, expected >= quantiles(expected, 0.75, judge.weights))


def of_trend(overall: Finding, highest: Finding | None) -> str:
    """The fault that all rows share: one of slope if `highest` is given, and else of level."""
    if highest is None:
        return _comparison(overall)
    return (
        f"its predictions vary too {'little' if highest.fault.sign > 0 else 'much'}. In the "
        f"highest quarter of them, {_comparison(highest)}"
    )


def verdict(overall: Finding, trend: str | None, spots: int, is_paired: bool) -> str:
    count = f"{counted(spots, 'weak spot')} {'was' if spots == 1 else 'were'} confirmed"
    if trend is None:
        count = count if spots else "No weak spot was confirmed"
        return f"{count}. Over all rows, {_comparison(overall)}."
    how = "loses to the other model overall" if is_paired else "is off everywhere"
    beyond = f"Beyond that, {count}." if spots else "No segment stands out from that."
    return f"The model {how}: {trend}. {beyond}"
