"""One figure of a log beside what was expected, and the test that decides whether to raise an alarm."""

import math
from dataclasses import dataclass

from scipy import special

from askwise._utils.arrays import Record
from askwise._utils.text import amount

FEWEST_CASES = 10
"""A figure from fewer cases than this is not tested."""


@dataclass(frozen=True)
class Finding:
    """`observed` is a mean over `cases`. It is alarming only if it is beyond `tolerance` by more than chance.

    The model's expectations are approximate, so with a long log and no tolerance every test would fail.
    """

    kind: str
    item: str | None
    measure: str
    """What was measured, as the subject of a sentence."""
    observed: float
    expected: float
    tolerance: float
    variance: float
    """Of one case's contribution."""
    cases: int
    training_cases: float
    """About how many rows the expectation was learned from, which makes it noisy too."""
    above: str
    """What it means if `observed` is too high."""
    below: str | None = None
    """What it means if `observed` is too low. With None, that is no cause for alarm."""
    is_share: bool = True

    @property
    def p_value(self) -> float:
        """Student's test of |observed - expected| <= tolerance, or of one side of it."""
        difference = self.observed - self.expected
        excess = (difference if self.below is None else abs(difference)) - self.tolerance
        if excess <= 1e-9 * abs(self.expected):
            return 1.0
        standard_error = math.sqrt(self.variance * (1 / self.cases + 1 / max(self.training_cases, 1)))
        one_side = float(special.stdtr(self.cases - 1, -excess / max(standard_error, 1e-300)))
        return one_side if self.below is None else min(1.0, 2 * one_side)

    @property
    def sentence(self) -> str:
        meaning = self.above if self.observed > self.expected else self.below
        observed = shown(self.observed, self.is_share)
        expected = shown(self.expected, self.is_share)
        return (
            f"{meaning}: {self.measure} is {observed} in {self.cases:,} cases, where {expected} is expected."
        )


def judged(family: list[Finding], risk: float) -> list[Record]:
    """The findings that can be tested, which share `risk` equally (Bonferroni).

    The alarms come first, in their own order. The rest follow by how much of their tolerance they use.
    """
    tested = [finding for finding in family if finding.cases >= FEWEST_CASES]
    alarms = [finding for finding in tested if finding.p_value <= risk / len(tested)]
    others = sorted(
        (finding for finding in tested if finding not in alarms), key=_tolerance_used, reverse=True
    )
    return [_record(finding, finding in alarms) for finding in [*alarms, *others]]


def _tolerance_used(finding: Finding) -> float:
    return abs(finding.observed - finding.expected) / (finding.tolerance or math.inf)


def _record(finding: Finding, is_alarm: bool) -> Record:
    names = ("kind", "item", "measure", "observed", "expected", "tolerance", "cases", "is_share", "p_value")
    figures = {name: getattr(finding, name) for name in names}
    return figures | {"alarm": is_alarm, "sentence": finding.sentence if is_alarm else None}


def share_variance(observed: float, limit: float) -> float:
    """That of a yes or no, at whichever of two shares gives more. A few cases can then not raise an alarm."""
    return max(observed * (1 - observed), limit * (1 - limit))


def shown(value: float, is_share: bool) -> str:
    return f"{value:.1%}" if is_share else amount(value)
