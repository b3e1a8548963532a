"""From the option `mean_cost` to the threshold that spends about that much.

`fit` stores the mean bill at each threshold, as it was on real cases. Under other prices, rounds or rules
the bill is found on simulated cases, and corrected by how far those are off under the options of training.
So the model file needs no real row.
"""

import functools
import json
import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise._utils.arrays import Floats, Record
from askwise._utils.lazy import lazy
from askwise.policy.metric_rule import MetricRule
from askwise.policy.option_schema import Kind, options_of
from askwise.policy.options import Policy
from askwise.policy.paths import Paths
from askwise.policy.replay import replay
from askwise.policy.step import Advisor
from askwise.schema.cases import Cases, Schema

_POINTS = 400
_TIE = 1e-4
"""Priorities that are closer than this are one, since their last digits depend on the batch."""
_NEAR = 0.07
"""A threshold is near the aim if its bill is within this share of it."""
_SIMULATED = 600
_FEW_SIMULATED = 200
_LARGEST_CORRECTION = 3.0
_WITHOUT_EFFECT = ("mean_cost", *options_of(Kind.NEUTRAL))


@dataclass(frozen=True)
class CostCurve:
    """The mean bill under a rule, at thresholds that fall from stopping at once to going on to the end."""

    rule: MetricRule
    thresholds: Floats
    costs: Floats

    @classmethod
    def of(cls, paths: Paths, rule: MetricRule, weights: Floats | None = None) -> Self:
        """Each threshold lies halfway between two priorities, where it suits new cases best."""
        priorities = _least_priorities(paths, rule)
        levels = np.unique(priorities[np.isfinite(priorities)])[::-1]
        between = ((levels[1:] + levels[:-1]) / 2)[levels[:-1] - levels[1:] > _TIE]
        thresholds = np.r_[np.finfo(float).max, between, np.finfo(float).min]
        costs = mean_bills(paths, rule, thresholds, weights)
        wanted = np.r_[0, np.geomspace(max(costs[-1], 1e-300) / 1000, max(costs[-1], 1e-300), _POINTS)]
        kept = np.unique(np.r_[np.searchsorted(costs, wanted).clip(max=len(costs) - 1), len(costs) - 1])
        return cls(rule, thresholds[kept], costs[kept])

    def nearest(self, cost: float) -> int:
        return int(np.abs(self.costs - cost).argmin())

    def rule_at(self, point: int) -> MetricRule:
        return replace(self.rule, threshold=float(self.thresholds[point]))

    def to_record(self) -> Record:
        return vars(self) | {"rule": self.rule.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(MetricRule.from_record(record["rule"]), record["thresholds"], record["costs"])


def mean_bills(paths: Paths, rule: MetricRule, thresholds: Floats, weights: Floats | None = None) -> Floats:
    """At each threshold: the sum of the prices of the steps that are still taken."""
    shares = np.full(len(paths), 1 / len(paths)) if weights is None else weights / weights.sum()
    prices = (np.diff(paths.spent, axis=1) * shares[:, None]).ravel()
    demerits = -_least_priorities(paths, rule).ravel()
    order = np.argsort(demerits)
    totals = shares @ paths.spent[:, 0] + np.r_[0, prices[order].cumsum()]
    return np.asarray(totals[np.searchsorted(demerits[order], -thresholds, side="right")])


def _least_priorities(paths: Paths, rule: MetricRule) -> Floats:
    """(cases, states - 1): the highest threshold under which each step is still taken."""
    return np.minimum.accumulate(paths.priority(rule)[:, :-1], axis=1)


def whole_paths(advisor: Advisor, cases: Cases, policy: Policy, rule: MetricRule) -> Paths:
    """The paths as far as `rule` ever lets them go, one item at a time."""
    longest = replace(rule, metric="", is_even=False, threshold=float(np.finfo(float).min))
    return Paths.of(advisor, [cases], replace(policy, rule=longest, rounds=None, per_round=None))


class Aiming:
    """Finds the policy for a `mean_cost` with one model, and remembers what it had to simulate."""

    def __init__(
        self, advisor: Advisor, schema: Schema, rule: MetricRule, measured: CostCurve | None
    ) -> None:
        self._advisor = advisor
        self._schema = schema
        self._rule = rule
        self._measured = measured
        self._as_trained = Policy(advisor.model.layout.catalog)
        self._curve_under = functools.lru_cache(32)(self._simulated_curve)
        self._remembered = functools.lru_cache(256)(self._limits_for)

    def aimed(self, policy: Policy) -> Policy:
        """`policy` with the rule, or else the budget, that spends about its `mean_cost`."""
        assert policy.mean_cost is not None
        return replace(policy, **self._remembered(_conditions(policy), policy.mean_cost))

    def _limits_for(self, conditions: str, aim: float) -> Record:
        """Where no threshold comes near the aim, the next one below it competes with a plain budget."""
        policy = self._policy_of(conditions)
        budget = {"budget": min(policy.budget, aim)}
        if (curve := self.curve(policy)) is None:
            return budget
        can_simulate = self._advisor.simulator is not None

        @functools.cache
        def cost_at(point: int) -> float:
            if not (policy.in_rounds and can_simulate):
                return float(curve.costs[point])
            bill = self._simulated_bill(replace(policy, rule=curve.rule_at(point)))
            return bill * float(self._correction(curve.thresholds)[point])

        last = len(curve.costs) - 1
        above = bisect_left(range(last), aim, key=cost_at)
        below = max(0, above - 1)
        if above == last and cost_at(last) <= aim and math.isinf(curve.rule.longest):
            return {}
        nearest = min(below, above, key=lambda point: abs(cost_at(point) - aim))
        if abs(cost_at(nearest) - aim) <= _NEAR * aim:
            return {"rule": curve.rule_at(nearest)}
        if (
            can_simulate
            and self._simulated_bill(replace(policy, budget=budget["budget"])) < cost_at(below) <= aim
        ):
            return {"rule": curve.rule_at(below)}
        return budget

    def _simulated_bill(self, policy: Policy) -> float:
        return float(replay(self._advisor, [self._cases[:_FEW_SIMULATED]], policy).cost.mean())

    def curve(self, policy: Policy) -> CostCurve | None:
        """Under the other options of `policy`, one item at a time. None if nothing is known of the bills."""
        conditions = _conditions(policy, "rounds", "per_round")
        measured = self._measured
        if measured is not None and conditions == self._conditions_of_training:
            return measured
        if self._advisor.simulator is not None:
            return self._curve_under(conditions)
        if measured is None:
            return None
        unit = policy.catalog.median_price
        return replace(
            measured, rule=replace(self._rule, unit=unit), costs=measured.costs * unit / self._rule.unit
        )

    def _simulated_curve(self, conditions: str) -> CostCurve:
        policy = self._policy_of(conditions)
        rule = replace(self._rule, unit=policy.catalog.median_price)
        curve = CostCurve.of(whole_paths(self._advisor, self._cases, policy, rule), rule)
        corrected = np.minimum(
            curve.costs * self._correction(curve.thresholds), max(policy.budget, curve.costs[-1])
        )
        return replace(curve, costs=np.maximum.accumulate(corrected))

    def _correction(self, thresholds: Floats) -> Floats:
        """The bill of real cases over that of simulated ones, under the options of training."""
        measured = self._measured
        if measured is None:
            return np.ones(len(thresholds))
        points = np.searchsorted(-measured.thresholds, -thresholds).clip(max=len(measured.costs) - 1)
        return self._ratios[points]

    @lazy
    def _ratios(self) -> Floats:
        assert self._measured is not None
        paths = whole_paths(self._advisor, self._cases, self._as_trained, self._rule)
        simulated = mean_bills(paths, self._rule, self._measured.thresholds)
        small = self._rule.unit / 100
        ratios = (self._measured.costs + small) / (simulated + small)
        return ratios.clip(1 / _LARGEST_CORRECTION, _LARGEST_CORRECTION)

    @lazy
    def _cases(self) -> Cases:
        assert self._advisor.simulator is not None
        count = _FEW_SIMULATED if self._advisor.model.is_slow else _SIMULATED
        values = self._advisor.simulator.draw(self._schema.case({}).values, count)[0]
        values = values[np.random.default_rng(0).permutation(count)]
        return Cases(values, np.ones(values.shape, bool))

    @lazy
    def _conditions_of_training(self) -> str:
        return _conditions(self._as_trained)

    def _policy_of(self, conditions: str) -> Policy:
        return Policy.read(json.loads(conditions), self._advisor.model.layout, self._schema)


def _conditions(policy: Policy, *left_out: str) -> str:
    """The options that the bill depends on, as a key."""
    ignored = (*_WITHOUT_EFFECT, *left_out, *(() if policy.has_zones else ["positive"]))
    return json.dumps({name: value for name, value in policy.to_options().items() if name not in ignored})
