"""The rows that a guarantee rests on, and the words in which it is given or refused."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from askwise._utils.arrays import Ints, Record
from askwise.errors import AskwiseError
from askwise.guarantees.goal import Goal
from askwise.guarantees.sweep import Trajectories
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.policy.step import Advisor, decide
from askwise.schema.cases import Cases
from askwise.tasks.target import Target


@dataclass(frozen=True)
class Trial:
    advisor: Advisor
    target: Target
    parts: Callable[[], Iterable[Cases]]
    """The cases, a batch at a time, since images may not all fit in memory."""
    truth: Any
    """Class numbers, or standardised numbers."""
    policy: Policy
    """What the user has fixed. Calibration adds cutoffs."""
    goal: Goal

    def __len__(self) -> int:
        return len(self.truth)

    def paths(self) -> Trajectories:
        return Trajectories.of(self.advisor, self.parts(), self.policy)

    def replay(self, policy: Policy) -> Outcome:
        return replay(self.advisor, self.parts(), policy)

    def error(self, outcome: Outcome, policy: Policy) -> float:
        return float(np.mean(decide(outcome.prediction, policy) != self.truth))

    def split(self, rows: Ints, count: int) -> tuple[Ints, Ints]:
        """`count` of `rows` at random to choose on, and the rest to test on."""
        shuffled = np.random.default_rng(self.policy.seed).permutation(rows)
        return shuffled[:count], shuffled[count:]

    def refusal(self, claim: str, reasons: str) -> AskwiseError:
        return AskwiseError(
            f"Cannot certify {claim} with {percent(self.goal.level)} confidence. {reasons}", (self.goal.kind,)
        )


@dataclass(frozen=True)
class Promise:
    policy: Policy
    outcome: Outcome
    """Of replaying `policy` on all rows of the trial."""
    claim: str
    """Completes "With 95% confidence, ..."."""
    seen: list[str]
    """Each completes "On those cases it ..."."""
    measured: Record


def percent(share: float) -> str:
    """A figure that the user gave, in full."""
    return f"{100 * share:.9g}%"


def at_most(share: float) -> str:
    """An upper bound, rounded so that asking for it succeeds."""
    return percent(_rounded_up(share))


def at_least(share: float) -> str:
    return percent(1 - _rounded_up(1 - share))


def _rounded_up(share: float) -> float:
    unit = min(1e-3, 10.0 ** math.floor(math.log10(max(share, 1e-9)) - 1))
    return min(1.0, math.ceil(share / unit) * unit)
