"""Each case's path, recorded once, from which the result of any earlier stop is read.

A threshold only cuts a path short, so one replay serves every value of it. A smaller budget leaves the start
of a path as it is, so only the rest is replayed. In rounds a threshold also decides what a round holds, and
nothing can be read off.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.lazy import lazy
from askwise.models.base import Layout
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.metric_rule import MetricRule
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, Replay, each_batch, replay
from askwise.policy.step import Advisor, Step
from askwise.policy.thresholds import confident
from askwise.schema.cases import Cases
from askwise.tasks import Task

_ARRAYS = ("prediction", "spent", "worth", "outlay", "price", "reach", "item", "incomplete")


@dataclass(frozen=True)
class Paths:
    """Arrays are (cases, states). A case is in a new state after each item or round that it asked for.

    A path that is shorter than the longest repeats its last state.
    """

    prediction: Floats
    """(cases, states, width of a prediction)."""
    spent: Floats
    worth: Floats
    """The gain per unit of cost of going on. It is infinite where no rule may stop the case."""
    outlay: Floats
    """The cost of the item or the plan that is worth so much."""
    price: Floats
    """Of the next item."""
    reach: Floats
    """The least budget under which the step is the same."""
    item: Ints
    """The next item, or -1 at the end."""
    incomplete: Bools
    """Whether the case has by now asked for a cell that was not recorded."""
    layout: Layout
    policy: Policy
    """The policy that was followed."""

    @classmethod
    def of(cls, advisor: Advisor, parts: Iterable[Cases], policy: Policy, **rows: Any) -> "Paths":
        """`rows` are the arguments by which `replay` numbers and identifies the cases."""
        return cls.joined(each_batch(cls._recorded, advisor, parts, policy, **rows))

    @classmethod
    def _recorded(cls, batch: Replay) -> "Paths":
        visits = []

        def watch(step: Step) -> None:
            going = batch.going
            assessment = step.assessment
            situation = step.situation
            reach = np.inf if assessment.reach is None else situation.spent + assessment.reach
            worth = np.where(step.may_stop, assessment.worth, np.inf)
            seen = (step.prediction, situation.spent, worth, assessment.outlay, step.price, reach, step.item)
            visits.append((going, (*seen, batch.outcome.incomplete[going])))

        batch.run(watch)
        count = len(batch.cases)
        arrays = [
            np.empty((count, len(visits), *np.shape(part)[1:]), np.asarray(part).dtype)
            for part in visits[0][1]
        ]
        for state, (going, seen) in enumerate(visits):
            for array, part in zip(arrays, seen, strict=True):
                array[:, state] = array[:, state - 1]
                array[going, state] = part
        recorded: dict[str, Any] = dict(zip(_ARRAYS, arrays, strict=True))
        return cls(**recorded, layout=batch.advisor.model.layout, policy=batch.policy)

    @classmethod
    def joined(cls, parts: Sequence["Paths"]) -> "Paths":
        states = np.arange(max(part.spent.shape[1] for part in parts))

        def stacked(name: str) -> Any:
            return np.concatenate(
                [np.take(getattr(part, name), states, axis=1, mode="clip") for part in parts]
            )

        return replace(parts[0], **{name: stacked(name) for name in _ARRAYS})

    @property
    def task(self) -> Task:
        return self.layout.task

    def __len__(self) -> int:
        return len(self.spent)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Paths":
        return replace(self, **{name: getattr(self, name)[rows] for name in _ARRAYS})

    @lazy
    def may_stop(self) -> Bools:
        """Where a case could end. It always can in its last state."""
        return np.isfinite(self.worth) | (self.item < 0)

    def steps_until(self, reached: Bools) -> Ints:
        """(cases,): the state in which each case ends, if it stops as soon as `reached` holds."""
        return ((reached & self.may_stop) | (self.item < 0)).argmax(axis=1)

    def after(self, steps: Ints) -> Floats:
        """Each case's prediction in its own state."""
        return self.prediction[np.arange(len(self)), steps]

    def bills(self, steps: Ints) -> Floats:
        """Each case's bill in its own state."""
        return self.spent[np.arange(len(self)), steps]

    def covers(self, policy: Policy) -> bool:
        """Whether `policy` only cuts these paths short. They must have been recorded with no threshold."""
        return policy.budget == self.policy.budget and self._shares_start_with(policy)

    def ends(self, policy: Policy) -> Ints:
        """(cases,): the state in which each case stops, under a policy that these paths cover."""
        reached = confident(self.prediction, policy, self.task)
        if policy.min_gain is not None:
            reached |= self.worth < policy.min_gain
        if policy.cutoffs.stop_at is not None:
            reached |= self.urgency(policy.cutoffs) < policy.cutoffs.stop_at
        if policy.rule is not None:
            reached |= self.priority(policy.rule) < policy.rule.threshold
        return self.steps_until(reached)

    def outcome(self, advisor: Advisor, parts: Iterable[Cases], policy: Policy, **rows: Any) -> Outcome:
        """What `replay` gives for these same cases. The model is asked only where the record cannot tell."""
        if policy.budget > self.policy.budget or not self._shares_start_with(policy):
            return replay(advisor, parts, policy, **rows)
        shared = self.ends(policy)
        if policy.budget < self.policy.budget:
            catalog = policy.catalog
            set_aside = catalog.costs[catalog.always].sum() + catalog.has_always * catalog.fee_costs.sum()
            may_differ = (self.reach + set_aside > policy.budget) | self.layout.ordered
            shared = np.minimum(shared, (may_differ | (self.item < 0)).argmax(axis=1))
        known_start = np.where(np.arange(self.item.shape[1]) < shared[:, None], self.item, -1)
        return replay(advisor, parts, policy, known_start=known_start, **rows)

    def urgency(self, cutoffs: Cutoffs) -> Floats:
        """`Cutoffs.urgency` in each state. It is infinite where no rule may stop the case."""
        urgency = cutoffs.urgency(self.prediction, self._finite_worth, self.task)
        return np.where(np.isfinite(self.worth), urgency, np.inf)

    def priority(self, rule: MetricRule) -> Floats:
        """The rule's limited priority in each state, likewise. Sweeps ask for it often, so it is kept."""
        key = (rule.metric, rule.unit, id(rule.density))
        if key not in self._priorities:
            self._priorities[key] = rule.priority(self.prediction, self._finite_worth, self.outlay, self.task)
        priority = rule.limited(self._priorities[key], self.price, self.spent)
        return np.where(np.isfinite(self.worth), priority, np.inf)

    @lazy
    def _priorities(self) -> dict[Any, Floats]:
        return {}

    @lazy
    def _finite_worth(self) -> Floats:
        return np.where(np.isfinite(self.worth), self.worth, 0.0)

    def _shares_start_with(self, policy: Policy) -> bool:
        """Whether `policy` chooses the same items, at least until its budget runs short."""
        if policy.in_rounds or policy.error_costs is not None:
            return False
        if policy.min_gain and (math.isfinite(policy.budget) or self.layout.ordered):
            return False  # A plan is then weighed by what it gains beyond `min_gain`.
        return _choosing(policy) == self._options

    @lazy
    def _options(self) -> dict[str, Any]:
        return _choosing(self.policy)


def _choosing(policy: Policy) -> dict[str, Any]:
    """The options that choose a case's items."""
    return policy.without_rules().to_options() | {"positive": None, "confirmed": None}
