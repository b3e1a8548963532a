"""The one step: for a batch of cases, the next item or the reason to stop."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.lazy import lazy
from askwise.catalog.situation import SLACK, Situation
from askwise.errors import AskwiseError
from askwise.models.base import Assessment, Model, best_items
from askwise.policy import orders
from askwise.policy.approved import Approved
from askwise.policy.mistakes import money_saved
from askwise.policy.options import Policy
from askwise.policy.state import State
from askwise.policy.step_calibration import StepCalibration
from askwise.policy.stops import BUDGET, CHECK, CONFIDENT, EXHAUSTED, GOING, NO_GAIN, PENDING, ROUNDS
from askwise.policy.thresholds import confident
from askwise.schema.cases import Cases


class Sampler(Protocol):
    """A model of the training table, by which a round is chosen without seeing its results."""

    def draw(self, values: Floats, count: int, seed: int = 0) -> Floats:
        """(cases, count, columns): likely values of the unknown columns, the same in any batch."""


@dataclass(frozen=True)
class Advisor:
    """A fitted model and what the step needs beside it."""

    model: Model
    static_order: Ints
    calibration: StepCalibration | None = None
    simulator: Sampler | None = None
    approved: Approved | None = None
    """The user's own model, if `model` only predicts what that would say."""


class Step:
    """`item` and `stop` for each case. The model is asked only for what the policy or the caller needs.

    While a round is being put together, `in_round` marks the items that it has so far. They count as bought
    in `state`, whose values then hold imagined results for them.
    """

    def __init__(self, advisor: Advisor, state: State, policy: Policy, in_round: Bools | None = None) -> None:
        self.advisor = advisor
        self.state = state
        self.policy = policy
        self.layout = advisor.model.layout
        self.follows_protocol = advisor.model.is_protocol and policy.order == "dynamic"
        self._in_round = in_round
        self._assessment: Assessment | None = None
        self._prediction: Floats | None = None

        whole = situation_of(state, policy, self.layout.ordered, in_round)
        self._remaining = whole.remaining
        self.due: Bools = whole.due
        """(cases, items): the free and the `always` items on offer. They come before any stopping rule."""
        self.must_go_on: Bools = self._must_go_on()
        """(cases,): audited, or short of `min_items`."""
        self.situation = self._pruned(self._within_rounds(whole))
        """What the model is asked about."""
        self.wanted = self._wanted()
        """(cases, items): on offer, and not refused by the model."""
        self.item, self.stop = self._choose(whole)
        """(cases,): the next item or -1, and `GOING` or a position in `STOPS`."""

    @property
    def may_stop(self) -> Bools:
        """(cases,): whether a threshold on the prediction or on the gain could end the case here."""
        return ~(self.due.any(axis=1) | self.must_go_on | self.follows_protocol)

    @property
    def price(self) -> Floats:
        """(cases,): of the next item. It means nothing for a case that has ended."""
        return self._price_of(self.item)

    @lazy
    def far(self) -> Bools:
        """(cases, columns): the far values that nobody has confirmed. They hold up a case that would end."""
        return self.policy.far(self.state.values) & ~self.state.confirmed

    @lazy
    def uses_round(self) -> Bools:
        """(cases, items): the items that are neither free nor immediate."""
        return (self.situation.price > 0) & ~self.policy.catalog.immediate

    @property
    def assessment(self) -> Assessment:
        if self._assessment is None:
            self._assessment = self.advisor.model.assess(self.state.values, self.situation)
            if self.advisor.approved is not None:
                self._assessment = self._with_plan_to_buy_all(self._assessment)
        return self._assessment

    def _with_plan_to_buy_all(self, assessment: Assessment) -> Assessment:
        """All the remaining items leave no doubt about an approved model's answer, so that is a plan too."""
        situation = self.situation
        outlay = (situation.price * situation.remaining).sum(axis=1)
        worth = self.layout.task.uncertainty(self.prediction) / np.maximum(outlay, SLACK)
        is_better = (worth > assessment.worth) & (outlay > 0) & (outlay <= situation.limit)
        return replace(
            assessment,
            worth=np.where(is_better, worth, assessment.worth),
            outlay=np.where(is_better, outlay, assessment.outlay),
            reach=None,
        )

    @property
    def prediction(self) -> Floats:
        """(cases, width). An assessment that has been made may have brought it along."""
        if self._prediction is None:
            at_hand = None if self._assessment is None else self._assessment.prediction
            own = predict(self.advisor, self._expected_state(), self.policy, at_hand)
            self._prediction = self._with_approved_answers(own)
        return self._prediction

    def prediction_of(self, cases: Bools) -> Floats:
        """The prediction of some cases, without paying for that of the others."""
        if self._prediction is not None or self.advisor.approved is not None:
            return self.prediction[cases]
        return predict(self.advisor, self.state[cases], self.policy)

    def _with_approved_answers(self, prediction: Floats) -> Floats:
        """A case that can learn nothing more gets the answer of the approved model, if there is one."""
        approved = self.advisor.approved
        if approved is None:
            return prediction
        state = self.state
        is_final = ~(self._remaining | state.pending).any(axis=1) & approved.can_answer(state.values)
        if is_final.any():
            answers = approved.predict(state.values[is_final])
            if self.policy.error_costs is not None:
                # The mistake that is priced is to differ from that model, and now its decision is certain.
                answers = self.layout.task.outputs(answers.argmax(axis=1))
            prediction = prediction.copy()
            prediction[is_final] = answers
        return prediction

    @lazy
    def score(self) -> Floats:
        """(cases, items), by the policy's order."""
        score = self._score_by_order()
        if self.layout.ordered and self.state.audited.any():
            # A time step that is skipped is lost, so an audit takes them as they come.
            return np.where(self.state.audited[:, None], orders.consecutive_scores(self.situation), score)
        return score

    def _score_by_order(self) -> Floats:
        match self.policy.order:
            case "static":
                return orders.static_scores(self.advisor.static_order, self.situation, self.layout.ordered)
            case "random":
                return orders.random_scores(self.state.seeds, len(self.policy.catalog))
            case "consecutive":
                return orders.consecutive_scores(self.situation)
            case "thompson":
                gain = self.assessment.gain
                return orders.thompson_scores(gain, self.situation, self.state.seeds, self.policy.temperature)
        if self.policy.error_costs is not None and not (self.layout.ordered or self.follows_protocol):
            return self._money[0]
        return self.assessment.score

    @lazy
    def _money(self) -> tuple[Floats, Bools]:
        assert self.policy.error_costs is not None
        assessment = self.assessment
        return money_saved(
            self.prediction, self.policy.error_costs, self._stakes(), assessment, self.situation
        )

    def _stakes(self) -> Floats:
        """(cases,). A live case may also give its stake as a known column, once what is due has come."""
        stake = self.policy.stake
        if not isinstance(stake, str):
            return np.full(len(self.state), 1.0 if stake is None else stake)
        stakes = self.state.stakes
        if self.policy.stake_column is not None:
            stakes = np.where(np.isnan(stakes), self.state.values[:, self.policy.stake_column], stakes)
        if (~(stakes >= 0) & ~self.due.any(axis=1)).any():
            raise AskwiseError(
                f"The stake is the column {stake!r}, which is not known to be 0 or more for this case. "
                "Give the stake as a number.",
                ("stake",),
            )
        return np.nan_to_num(stakes)

    # What is on offer

    def _expected_state(self) -> State:
        """The state with the round's imagined results counted as answers."""
        if self._in_round is None:
            return self.state
        return replace(
            self.state, answered=self.state.answered | self.policy.catalog.columns_of(self._in_round)
        )

    def _must_go_on(self) -> Bools:
        state = self.state
        if not self.policy.min_items or self.follows_protocol:
            return state.audited
        return state.audited | ((state.bought | state.given).sum(axis=1) < self.policy.min_items)

    def _within_rounds(self, situation: Situation) -> Situation:
        """After the last round, only what is due or needs no round is left."""
        if self.policy.rounds is None:
            return situation
        has_round = (self.state.rounds < self.policy.rounds) | self.state.audited
        needs_none = (situation.price == 0) | self.policy.catalog.immediate
        return _narrowed(situation, has_round[:, None] | needs_none | self.due)

    def _pruned(self, situation: Situation) -> Situation:
        graph = self.policy.graph
        if graph is None:
            return situation
        known = self._expected_state().answered
        relevant = self.due | graph.relevant(known, situation, self.advisor.model.plans)
        return _narrowed(situation, self._or_anything(relevant, situation))

    def _wanted(self) -> Bools:
        situation = self.situation
        if self.policy.order != "dynamic" or self.assessment.wanted is None:
            return situation.offer
        return situation.offer & self._or_anything(self.assessment.wanted, situation)

    def _or_anything(self, preferred: Bools, situation: Situation) -> Bools:
        """`preferred`, or every item for a case that must go on and can get none of those."""
        is_stuck = self.must_go_on & ~(preferred & situation.affordable).any(axis=1)
        return preferred | (is_stuck | self.state.audited)[:, None]

    # The choice

    def _choose(self, whole: Situation) -> tuple[Ints, Ints]:
        """A later reason to stop replaces an earlier one, and what is due replaces them all."""
        policy = self.policy
        has_rules = not self.follows_protocol
        anything_due = np.count_nonzero(self.due) > 0
        eligible = self.wanted & self.situation.affordable
        if anything_due:
            eligible |= self.wanted & self.due
        item = best_items(self.score, eligible)
        fits = eligible[np.arange(len(item)), item]
        stop = np.where(fits, GOING, BUDGET)
        if has_rules and policy.weighs_gain:
            stop[self._not_worth_it(item, fits) & ~self.must_go_on] = NO_GAIN
        if np.count_nonzero(fits) < len(fits):
            stop[~self.wanted.any(axis=1)] = NO_GAIN
            stop[~whole.offer.any(axis=1) & (has_rules | self.state.audited)] = EXHAUSTED
        if policy.rounds is not None:
            stop[(stop != GOING) & self._out_of_rounds(whole, policy.rounds)] = ROUNDS
        if has_rules and policy.has_thresholds:
            stop[confident(self.prediction, policy, self.layout.task) & ~self.must_go_on] = CONFIDENT
        if has_rules and anything_due:
            has_due = self.due.any(axis=1)
            item = np.where(has_due, self._first_due(), item)
            stop[has_due] = GOING
        if self.follows_protocol:
            stop[(stop == NO_GAIN) & self.state.pending.any(axis=1)] = PENDING
        has_ended = stop != GOING
        if self._in_round is None and has_ended.any():
            stop[has_ended & self.far.any(axis=1)] = CHECK
        return np.where(has_ended, -1, item), stop

    def _first_due(self) -> Ints:
        """In the catalog's order, with those that need no round first."""
        return best_items(np.where(self.uses_round, 1.0, 2.0), self.due)

    def _out_of_rounds(self, whole: Situation, most: int) -> Bools:
        """Whether the last round is done, and something that needs a round is still on offer."""
        offer = whole.offer
        if self.follows_protocol and self.assessment.wanted is not None:
            offer = offer & self.assessment.wanted
        is_last = (self.state.rounds >= most) & ~self.state.audited
        return is_last & (offer & self.uses_round).any(axis=1)

    def _not_worth_it(self, item: Ints, fits: Bools) -> Bools:
        """Whether the gain of going on is too small. `fits` marks the cases that can afford an item."""
        policy = self.policy
        situation = self.situation
        poor = np.zeros(len(fits), bool)
        if policy.min_gain is not None:
            rates = np.where(situation.offer, situation.per_cost(self.assessment.gain), 0.0)
            best_at_any_price = rates.max(axis=1)
            poor |= np.where(fits, self.assessment.worth, best_at_any_price) < policy.min_gain
        if policy.error_costs is not None:
            poor |= fits & ~self._money[1]
        if policy.cutoffs.stop_at is not None:
            worth = self.assessment.worth
            poor |= fits & policy.cutoffs.settled(self.prediction, worth, self.layout.task)
        if (rule := policy.rule) is not None:
            assessment = self.assessment
            priority = rule.priority(self.prediction, assessment.worth, assessment.outlay, self.layout.task)
            poor |= fits & (rule.limited(priority, self._price_of(item), situation.spent) < rule.threshold)
        return poor

    def _price_of(self, item: Ints) -> Floats:
        return self.situation.price[np.arange(len(item)), item]


def situation_of(state: State, policy: Policy, ordered: bool, in_round: Bools | None = None) -> Situation:
    """What is on offer and at what price, which needs no model."""
    budget: float | Floats = policy.budget
    if np.count_nonzero(state.audited):
        budget = np.where(state.audited, np.inf, budget)
    return Situation.of(
        policy.catalog,
        state.answered,
        state.bought,
        values=state.values,
        closed=state.closed | policy.closed if policy.unavailable else state.closed,
        given=state.given,
        payments=state.payments,
        in_round=in_round,
        pending=state.pending,
        budget=budget,
        ordered=ordered,
        min_gain=policy.min_gain or 0.0,
    )


def predict(advisor: Advisor, state: State | Cases, policy: Policy, at_hand: Floats | None = None) -> Floats:
    """The prediction that the user is shown. `at_hand` is the model's own, if it has been computed."""
    layout = advisor.model.layout
    own = advisor.model.predict(state.values) if at_hand is None else at_hand
    prediction = layout.task.constrain(own.astype(float, copy=False), state.values)
    if advisor.calibration is None or policy.order != "consecutive":
        return prediction
    steps = layout.catalog.passed(layout.catalog.touched(state.answered)).sum(axis=1)
    return advisor.calibration.apply(prediction, steps)


def _narrowed(situation: Situation, kept: Bools) -> Situation:
    """The situation with only the items `kept`."""
    return replace(situation, offer=situation.offer & kept, remaining=situation.remaining & kept)
