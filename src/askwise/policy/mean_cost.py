"""From the option `mean_cost` to the setting of the rule that spends about that much.

`fit` stores the mean bill at each setting, as it was on real cases. Under other prices, rounds or rules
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

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.policy.metric_rule import MetricRule
from askwise.policy.option_schema import Kind, options_of
from askwise.policy.options import Policy
from askwise.policy.paths import Paths
from askwise.policy.replay import replay
from askwise.policy.step import Advisor
from askwise.schema.cases import Cases, Schema

_POINTS = 400
_FLOORS = 24
_ON_TARGET = 0.05
"""Among the floors that come within this share of a bill, the rule's preference decides."""
_TIE = 1e-4
"""Priorities that are closer than this are one, since their last digits depend on the batch."""
_NEAR = 0.07
"""A setting is near the aim if its bill is within this share of it."""
_SIMULATED = 600
_FEW_SIMULATED = 200
_LARGEST_CORRECTION = 3.0
_WITHOUT_EFFECT = ("mean_cost", *options_of(Kind.NEUTRAL))


@dataclass(frozen=True)
class CostCurve:
    """Settings of a rule and their mean bills, which rise from stopping at once to going on to the end."""

    rule: MetricRule
    is_even: bool
    """Whether each bill is reached with the highest floor that can reach it. Otherwise it is the lowest."""
    floors: Floats
    thresholds: Floats
    costs: Floats

    @classmethod
    def of(cls, paths: Paths, rule: MetricRule, is_even: bool, weights: Floats | None = None) -> Self:
        bills = np.unique(np.r_[0.0, paths.spent.ravel()])
        least, most = (bills[1], bills[-1]) if len(bills) > 1 else (1.0, 1.0)
        floors = np.unique(np.r_[0.0, bills[_nearest(bills, np.geomspace(least, most, _FLOORS))]]) / rule.unit
        wanted = np.r_[0.0, np.geomspace(most / 1000, most, _POINTS)]

        settings = []
        for floor in floors[::-1] if is_even else floors:
            floored = replace(rule, floor=floor)
            thresholds = _thresholds(paths, floored)
            costs = _mean_bills(paths, floored, thresholds, weights)
            nearest = _nearest(costs, wanted)
            settings.append([np.full(len(wanted), floor), thresholds[nearest], costs[nearest]])
        by_floor = np.array(settings)
        misses = np.maximum(np.abs(by_floor[:, 2] - wanted), _ON_TARGET * wanted).round(9)
        chosen = by_floor[misses.argmin(axis=0), :, np.arange(len(wanted))]
        distinct = np.unique(chosen[:, 2].round(9), return_index=True)[1]
        return cls(rule, is_even, *chosen[distinct].T.copy())

    def nearest(self, cost: float) -> int:
        return int(np.abs(self.costs - cost).argmin())

    def rule_at(self, point: int) -> MetricRule:
        return replace(self.rule, floor=float(self.floors[point]), threshold=float(self.thresholds[point]))

    def bills_on(self, paths: Paths) -> Floats:
        """The mean bill of other cases at each setting."""
        bills = np.empty(len(self.costs))
        for floor in np.unique(self.floors):
            points = self.floors == floor
            rule = replace(self.rule, floor=floor, unit=paths.policy.catalog.median_price)
            bills[points] = _mean_bills(paths, rule, self.thresholds[points])
        return bills

    def to_record(self) -> Record:
        return vars(self) | {"rule": self.rule.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        parts: Record = {"rule": MetricRule.from_record(record["rule"])}
        return cls(**record | parts)


def _nearest(rising: Floats, wanted: Floats) -> Ints:
    """For each of `wanted`, the position of the nearest of `rising`."""
    return np.searchsorted((rising[1:] + rising[:-1]) / 2, wanted)


def _thresholds(paths: Paths, rule: MetricRule) -> Floats:
    """From the highest down. Each lies halfway between two priorities, where it suits new cases best."""
    priorities = _least_priorities(paths, rule)
    levels = np.unique(priorities[np.isfinite(priorities)])[::-1]
    between = ((levels[1:] + levels[:-1]) / 2)[levels[:-1] - levels[1:] > _TIE]
    return np.r_[np.finfo(float).max, between, np.finfo(float).min]


def _mean_bills(paths: Paths, rule: MetricRule, thresholds: Floats, weights: Floats | None = None) -> Floats:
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
    longest = replace(rule, metric="", threshold=float(np.finfo(float).min))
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
        """Where no setting comes near the aim, the next one below it competes with a plain budget."""
        policy = self._policy_of(conditions)
        budget = {"budget": min(policy.budget, aim)}
        if (curve := self.curve(policy)) is None:
            return budget
        can_simulate = self._advisor.simulator is not None
        corrections = self._corrections(curve) if policy.in_rounds and can_simulate else np.ones(0)

        @functools.cache
        def cost_at(point: int) -> float:
            if not (policy.in_rounds and can_simulate):
                return float(curve.costs[point])
            bill = self._simulated_bill(replace(policy, rule=curve.rule_at(point)))
            return bill * float(corrections[point])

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
        is_even = self._measured is not None and self._measured.is_even
        curve = CostCurve.of(whole_paths(self._advisor, self._cases, policy, rule), rule, is_even)
        corrected = np.minimum(curve.costs * self._corrections(curve), max(policy.budget, curve.costs[-1]))
        return replace(curve, costs=np.maximum.accumulate(corrected))

    def _corrections(self, curve: CostCurve) -> Floats:
        """At each setting, the real cases' bill over the simulated ones', under the options of training."""
        measured = self._measured
        if measured is None:
            return np.ones(len(curve.costs))
        paths = self._paths_as_trained
        simulated = curve.bills_on(paths)
        real = np.interp(simulated, np.sort(measured.bills_on(paths)), measured.costs)
        small = self._rule.unit / 100
        return ((real + small) / (simulated + small)).clip(1 / _LARGEST_CORRECTION, _LARGEST_CORRECTION)

    @lazy
    def _paths_as_trained(self) -> Paths:
        return whole_paths(self._advisor, self._cases, self._as_trained, self._rule)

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
