"""The rows that a guarantee rests on, and the words in which it is given or refused.

Where a case asks for a cell that its row lacks, nobody knows how it would have gone on live. From there on
it counts as the worst that could happen: a wrong answer, or the largest bill. So a proof holds whatever the
cell held.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.errors import AskwiseError
from askwise.guarantees.goal import Goal
from askwise.guarantees.sweep import Sweep
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.options import Policy
from askwise.policy.paths import Paths
from askwise.policy.replay import Outcome, replay
from askwise.policy.step import Advisor
from askwise.policy.thresholds import decide
from askwise.schema.cases import Cases
from askwise.tasks import Task


class Subgroup(NamedTuple):
    name: str | None
    """None if it is all the rows."""
    members: Bools

    def among(self, rows: Ints) -> Ints:
        return rows[self.members[rows]]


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
    subgroups: list[Subgroup]
    """A policy passes only if it passes in each. That needs no share of the risk for each subgroup, since a
    false claim needs the worst of them to pass."""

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
    def paths(self) -> Paths:
        """With no threshold, and with the gaps at their worst."""
        paths = self._recorded
        prediction, spent = self._at_worst(paths.prediction, paths.spent, paths.incomplete, self.policy)
        return replace(paths, prediction=prediction, spent=spent)

    @lazy
    def incomplete_share(self) -> float:
        """The share of the rows that lack a cell which the policy could ask for, and are doubted for it."""
        return float((self._recorded.incomplete[:, -1] & self._doubted).mean())

    def sweep(self, cutoffs: Cutoffs) -> Sweep:
        if not self.needs_replays:
            return replace(
                Sweep.cut(self._recorded, cutoffs), prediction=self.paths.prediction, spent=self.paths.spent
            )
        price = self.policy.catalog.typical_cost
        return Sweep.replayed(lambda each: self.replay(self.policy_with(each)), cutoffs, price)

    def replay(self, policy: Policy) -> Outcome:
        run = self._recorded.outcome if "_recorded" in vars(self) else replay
        outcome = run(self.advisor, self.parts(), policy)
        prediction, cost = self._at_worst(outcome.prediction, outcome.cost, outcome.incomplete, policy)
        return replace(
            outcome, prediction=prediction, cost=cost, incomplete=outcome.incomplete & self._doubted
        )

    def policy_with(self, cutoffs: Cutoffs) -> Policy:
        if self.is_protocol:
            cutoffs = replace(cutoffs, stop_at=None)
        return replace(self.policy, cutoffs=cutoffs)

    def split(self, rows: Ints, count: int) -> tuple[Ints, Ints]:
        """`count` of `rows` at random to choose on, and the rest to test on."""
        shuffled = np.random.default_rng(self.policy.seed).permutation(rows)
        return shuffled[:count], shuffled[count:]

    def refusal(self, claim: str, reasons: str, subgroup: Subgroup | None = None) -> AskwiseError:
        where = "" if subgroup is None or subgroup.name is None else f" in the subgroup {subgroup.name!r}"
        return AskwiseError(
            f"Cannot certify {claim}{where} with {percent(self.goal.level)} confidence. {reasons}",
            self.goal.field,
        )

    @lazy
    def _recorded(self) -> Paths:
        return Paths.of(self.advisor, self.parts(), self.policy)

    @lazy
    def _doubted(self) -> Bools:
        """The rows whose gaps count against them. A sensitivity alone promises nothing of the negatives."""
        goal = self.goal
        doubted = np.full(len(self), goal.gaps != "stay")
        if goal.kind == "sensitivity" and goal.max_false_alarms is None:
            doubted &= self.truth == self.task.class_number(goal.positive)
        return doubted

    def _at_worst(
        self, prediction: Floats, spent: Floats, incomplete: Bools, policy: Policy
    ) -> tuple[Floats, Floats]:
        """The arrays are for cases, or for cases and states."""
        is_unknown = (incomplete.T & self._doubted).T
        if not is_unknown.any():
            return prediction, spent
        if self.goal.kind == "mean_cost":
            return prediction, np.where(is_unknown, largest_bill(policy), spent)
        positive = self.policy.positive_class
        if self.goal.positive is not None:
            positive = self.task.class_number(self.goal.positive)
        worst = prediction.copy()
        worst[is_unknown] = self.task.wrong_prediction(self.truth, positive or 0)[is_unknown.nonzero()[0]]
        return worst, spent


def largest_bill(policy: Policy) -> float:
    """Compulsory items are bought even past the budget."""
    catalog = policy.catalog

    def most_for(items: Bools) -> float:
        """The bill if each of `items` has a round of its own."""
        times_needed = catalog.needs_fee[items].sum(axis=0)
        payments = np.where(catalog.each_round, times_needed, times_needed > 0)
        return float(catalog.bill(items[None], payments[None])[0])

    compulsory = catalog.with_prerequisites(catalog.always[None])[0]
    return min(max(policy.budget, most_for(compulsory)), most_for(~policy.closed[0]))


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
