"""The rows that a guarantee rests on, and the words in which it is given or refused."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.errors import AskwiseError
from askwise.guarantees.goal import Goal
from askwise.guarantees.sweep import Sweep, Trajectories
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.policy.step import Advisor
from askwise.policy.thresholds import decide
from askwise.schema.cases import Cases
from askwise.tasks import Task


@dataclass(frozen=True)
class CalibrationSample:
    """A goal, and the independent rows on which policies are tested against it."""

    advisor: Advisor
    task: Task
    parts: Callable[[], Iterable[Cases]]
    """The cases, a batch at a time, since images may not all fit in memory."""
    truth: Any
    """The encoded outcomes."""
    policy: Policy
    """What the user has fixed. Calibration adds cutoffs."""
    goal: Goal

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def is_protocol(self) -> bool:
        """Whether the model is an exported protocol, whose paths must stay as they were signed."""
        return self.advisor.model.is_protocol

    @property
    def needs_replays(self) -> bool:
        """Whether a threshold changes the paths, as it does the items of a round, or only cuts them short."""
        return self.policy.in_rounds and self.policy.per_round != 1 and not self.is_protocol

    @lazy
    def paths(self) -> Trajectories:
        return Trajectories.of(self.advisor, self.parts(), self.policy)

    def sweep(self, cutoffs: Cutoffs) -> Sweep:
        if not self.needs_replays:
            return Sweep.cut(self.paths, cutoffs)
        price = self.policy.catalog.typical_cost
        return Sweep.replayed(lambda each: self.replay(self.policy_with(each)), cutoffs, price)

    def replay(self, policy: Policy) -> Outcome:
        return replay(self.advisor, self.parts(), policy)

    def policy_with(self, cutoffs: Cutoffs) -> Policy:
        if self.is_protocol:
            cutoffs = replace(cutoffs, stop_at=None)
        return replace(self.policy, cutoffs=cutoffs)

    def split(self, rows: Ints, count: int) -> tuple[Ints, Ints]:
        """`count` of `rows` at random to choose on, and the rest to test on."""
        shuffled = np.random.default_rng(self.policy.seed).permutation(rows)
        return shuffled[:count], shuffled[count:]

    def refusal(self, claim: str, reasons: str) -> AskwiseError:
        return AskwiseError(
            f"Cannot certify {claim} with {percent(self.goal.level)} confidence. {reasons}", self.goal.field
        )


@dataclass(frozen=True)
class Promise:
    policy: Policy
    outcome: Outcome
    """Of replaying `policy` on all rows of the sample."""
    claim: str
    """Completes "With 95% confidence, ..."."""
    observed: list[str]
    """Each completes "On those cases it ..."."""
    measured: Record
    caveat: str = ""
    """A further sentence."""
    bounds: Record | None = None
    """What was certified beyond the goal's own figures."""


def mistakes(prediction: Floats, truth: Any, task: Task, policy: Policy) -> Bools:
    """(cases, targets): where the predicted class is wrong."""
    pairs = zip(task.split(prediction), task.split_target(truth), strict=True)
    return np.stack([decide(proba, policy) != classes for proba, classes in pairs], axis=1)


def percent(share: float) -> str:
    """A figure that the user gave, in full."""
    return f"{100 * share:.9g}%"


def at_most(share: float) -> str:
    """An upper bound, rounded so that asking for it succeeds."""
    return percent(rounded_up(share))


def at_least(share: float) -> str:
    """A lower bound, rounded so that asking for it succeeds."""
    return percent(1 - rounded_up(1 - share))


def rounded_up(share: float) -> float:
    """To a tenth of a per cent, or to two digits if that is finer."""
    digits = max(3, 1 - math.floor(math.log10(max(share, 1e-9))))
    return min(1.0, math.ceil(share * 10**digits) / 10**digits)
