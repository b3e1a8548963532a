"""The one step: for a batch of cases, the next item or the reason to stop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.lazy import lazy
from askwise.catalog.situation import Situation
from askwise.models.base import Assessment, Model
from askwise.policy import orders
from askwise.policy.mistakes import buying_pays, least_costly
from askwise.policy.options import Policy
from askwise.policy.step_calibration import StepCalibration

STOPS = ("confident", "no_gain", "exhausted", "budget")
CONFIDENT, NO_GAIN, EXHAUSTED, BUDGET = range(len(STOPS))
GOING = -1
NEAR_TIE = 1e-5


@dataclass(frozen=True)
class Advisor:
    """A fitted model and what the step needs beside it."""

    model: Model
    static_order: Ints
    scale: float = 1.0
    """The standard deviation of a numeric target."""
    calibration: StepCalibration | None = None


@dataclass(frozen=True)
class State:
    """What is known of each case. It never holds a value that was not bought."""

    values: Floats
    answered: Bools
    """(cases, columns)."""
    bought: Bools
    """(cases, items), like `closed` and `given`."""
    closed: Bools
    """Cannot be had."""
    given: Bools
    """Had without a bill."""
    seeds: Ints

    def __getitem__(self, rows: Ints | Bools) -> "State":
        return State(*(part[rows] for part in vars(self).values()))

    @classmethod
    def joined(cls, states: Sequence["State"]) -> "State":
        if len(states) == 1:
            return states[0]
        return cls(*map(np.concatenate, zip(*(vars(state).values() for state in states), strict=True)))


class Step:
    """`item` and `stop` for each case. The model is asked only for what the policy or the caller needs."""

    def __init__(self, advisor: Advisor, state: State, policy: Policy) -> None:
        self.advisor, self.state, self.policy = advisor, state, policy
        self.ordered = advisor.model.layout.ordered
        self.situation = Situation.of(
            policy.catalog,
            state.answered,
            state.bought,
            closed=state.closed,
            given=state.given,
            budget=policy.budget,
            ordered=self.ordered,
            min_gain=policy.min_gain or 0.0,
        )
        offer = self.situation.offer
        self.free = offer & (self.situation.price == 0)
        if policy.graph is not None:
            kept = self.free | policy.graph.relevant(state.answered, self.situation, advisor.model.plans)
            self.situation = replace(
                self.situation, offer=offer & kept, remaining=self.situation.remaining & kept
            )
        self.item, self.stop = self._choose(offer)

    @lazy
    def prediction(self) -> Floats:
        said = self.assessment.prediction if "assessment" in vars(self) else None
        return predict(self.advisor, self.state, self.policy, said)

    def prediction_of(self, cases: Bools) -> Floats:
        if "prediction" in vars(self):
            return self.prediction[cases]
        return predict(self.advisor, self.state[cases], self.policy)

    @lazy
    def assessment(self) -> Assessment:
        return self.advisor.model.assess(self.state.values, self.situation)

    @lazy
    def score(self) -> Floats:
        """(cases, items), by the policy's order."""
        match self.policy.order:
            case "static":
                return orders.static_scores(self.advisor.static_order, self.situation, self.ordered)
            case "random":
                return orders.random_scores(self.state.seeds, len(self.policy.catalog))
            case "consecutive":
                return orders.consecutive_scores(self.situation)
            case "thompson":
                gain, temperature = self.assessment.gain, self.policy.temperature
                return orders.thompson_scores(gain, self.situation, self.state.seeds, temperature)
        return self.assessment.score

    def _choose(self, unpruned: Bools) -> tuple[Ints, Ints]:
        wanted = self.situation.offer
        if self.policy.order == "dynamic" and self.assessment.wanted is not None:
            wanted = wanted & self.assessment.wanted
        fitting = wanted & self.situation.affordable
        scores = np.where(fitting, self.score, -np.inf)
        best = scores.max(axis=1, keepdims=True)
        item = (scores >= best - NEAR_TIE * np.abs(best)).argmax(axis=1)
        fits = np.asarray(fitting.any(axis=1))
        stop = np.where(fits, GOING, BUDGET)
        stop[self._not_worth_it(fits)] = NO_GAIN
        if np.count_nonzero(fits) < len(fits):
            stop[~wanted.any(axis=1)] = NO_GAIN
            stop[~unpruned.any(axis=1)] = EXHAUSTED
        stop[self._confident()] = CONFIDENT
        if np.count_nonzero(self.free):
            has_free = self.free.any(axis=1)
            item = np.where(has_free, self.free.argmax(axis=1), item)
            stop[has_free] = GOING
        return np.where(stop == GOING, item, -1), stop

    def _confident(self) -> Bools:
        policy, confident = self.policy, np.zeros(len(self.state.seeds), bool)
        if policy.confidence is not None:
            confident |= self.prediction.max(axis=1) >= policy.confidence
        if policy.max_std is not None:
            confident |= self.prediction[:, 1] * self.advisor.scale <= policy.max_std
        return confident

    def _not_worth_it(self, fits: Bools) -> Bools:
        policy, situation, poor = self.policy, self.situation, np.zeros(len(fits), bool)
        if policy.min_gain is not None:
            beyond = np.where(situation.offer, situation.per_cost(self.assessment.gain), 0.0).max(axis=1)
            poor |= np.where(fits, self.assessment.worth, beyond) < policy.min_gain
        if policy.error_costs is not None:
            poor |= fits & ~buying_pays(self.prediction, policy.error_costs, self.assessment, situation)
        if policy.cutoffs.stop_at is not None:
            classes = self.advisor.model.layout.classes > 0
            poor |= fits & policy.cutoffs.settled(self.prediction, self.assessment.worth, classes)
        return poor


def predict(advisor: Advisor, state: State, policy: Policy, said: Floats | None = None) -> Floats:
    """`said` is the model's own prediction, if it is already at hand."""
    prediction = (advisor.model.predict(state.values) if said is None else said).astype(float, copy=False)
    if advisor.calibration is None or policy.order != "consecutive":
        return prediction
    catalog = advisor.model.layout.catalog
    return advisor.calibration.apply(prediction, catalog.passed(catalog.touched(state.answered)).sum(axis=1))


def decide(proba: Floats, policy: Policy) -> Ints:
    """The class to predict."""
    if policy.error_costs is not None and policy.cutoffs.flagged is None:
        return least_costly(proba, policy.error_costs)
    return policy.cutoffs.decide(proba)
