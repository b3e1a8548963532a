"""One figure of a log beside what was expected, and the test that decides whether it raises an alarm."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from scipy import special

from askwise._utils.arrays import Record
from askwise._utils.text import amount

FEWEST_CASES = 10
"""A figure from fewer cases than this is not tested."""
RISK = 0.05 / 6
"""Of a false alarm, for each of the answers, availability, paths, the bill, the error and the guarantee."""


@dataclass(frozen=True)
class Check:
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
    is_certain: bool = False
    """Whether ordinary cases could not give this at all, so that it needs no test however few they are."""

    @property
    def is_testable(self) -> bool:
        return self.is_certain or self.cases >= FEWEST_CASES

    @property
    def p_value(self) -> float:
        """Student's test of |observed - expected| <= tolerance, or of one side of it."""
        if self.is_certain:
            return 0.0
        difference = self.observed - self.expected
        excess = (difference if self.below is None else abs(difference)) - self.tolerance
        if excess <= 1e-9 * abs(self.expected) or not self.is_testable:
            return 1.0
        standard_error = math.sqrt(self.variance * (1 / self.cases + 1 / max(self.training_cases, 1)))
        one_side = float(special.stdtr(self.cases - 1, -excess / max(standard_error, 1e-300)))
        return one_side if self.below is None else min(1.0, 2 * one_side)

    @property
    def meaning(self) -> str:
        return self.above if self.observed > self.expected or self.below is None else self.below

    @property
    def sentence(self) -> str:
        observed = shown(self.observed, self.is_share)
        expected = shown(self.expected, self.is_share)
        figures = f"{self.measure} is {observed} in {self.cases:,} cases, where {expected} is expected"
        return f"{self.meaning}: {figures}."

    def to_record(self, is_alarm: bool, follows_from: str | None) -> Record:
        """`follows_from` names the column whose change explains this one, which then raises no alarm."""
        names = (
            "kind",
            "item",
            "measure",
            "observed",
            "expected",
            "tolerance",
            "cases",
            "is_share",
            "p_value",
        )
        verdict = {"alarm": is_alarm, "follows_from": follows_from}
        return {name: getattr(self, name) for name in names} | verdict


def significance(family: Iterable[Check]) -> float:
    """The p-value at which a check raises an alarm. Those of a family share its risk (Bonferroni)."""
    return RISK / max(1, sum(check.is_testable for check in family))


def alarming(family: list[Check]) -> list[Check]:
    limit = significance(family)
    return [check for check in family if check.p_value <= limit]


def share_variance(observed: float, limit: float) -> float:
    """That of a yes or no, at whichever of two shares gives more. A few cases can then not raise an alarm."""
    return max(observed * (1 - observed), limit * (1 - limit))


def shown(value: float, is_share: bool) -> str:
    return f"{value:.1%}" if is_share else amount(value)
