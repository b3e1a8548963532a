"""A policy beside its rivals, where the cases allow a fair comparison."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Ints, Record
from askwise.evaluation import saving
from askwise.evaluation.curves import RIVALS, RULES, Curves, Point, first_items, useful_items
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.incomplete import unrecorded_in_training
from askwise.evaluation.metrics import Scorer
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome

FEW_CASES = 20
"""Below this, a bootstrap interval says too little to claim a saving by."""
_HANDICAP = 0.1
"""How much more often than is usual the rivals' items may go unrecorded."""
_USUAL_GAPS = 0.15
"""Stands in where a model does not know how many gaps its training rows had."""
_SELDOM = 0.4
"""Items that go unrecorded more often than this are seldom recorded."""


@dataclass(frozen=True)
class Comparison:
    curves: Curves
    points: list[Point]
    policy: Policy
    """At the operating point."""
    outcome: Outcome
    ours: Point
    saving: Record
    """`saving["cases"]` is "all", "audited", or None if no comparison can be made."""

    @classmethod
    def of(cls, cases: HeldOut, scorer: Scorer, policy: Policy, pick: bool) -> "Comparison":
        """With `pick`, the operating point is the cheapest setting that matches the rivals.

        A policy's own logs hold what the policy asked for and little else, so that any rival looks both cheap
        and poor on them. Only audited cases, which bought everything, can then compare the two.
        """
        whole = cls._on(cases, scorer, policy, pick)
        if whole._is_fair():
            return whole
        audited = whole.outcome.audited
        if audited.sum() >= FEW_CASES:
            part = cls._on(cases.subset(audited), scorer.of(audited), replace(policy, audit=None), pick)
            if part._is_fair():
                policy = replace(part.policy, audit=policy.audit)
                facts = part.saving | {"cases": "audited"}
                return replace(part, policy=policy, outcome=cases.replay(policy), saving=facts)
        return whole._without_rivals(pick)

    def _without_rivals(self, pick: bool) -> "Comparison":
        """With `pick`, the operating point is the cheapest setting that is near the model's own best."""
        points = _on_curves(self.points, (*RULES, "everything"))
        kept = {name: self.saving[name] for name in ("rows", "independent", "rival_unrecorded")}
        facts = dict.fromkeys(self.saving) | kept | {"rivals": {}, "beats_every_rival": False}
        if not pick:
            return replace(self, points=points, saving=facts)
        own = _on_curves(points, RULES)
        ours, _ = saving.pick(own, own, self.curves.scorer.names[0])
        policy = replace(self.curves.policy, **ours.options)
        return Comparison(self.curves, points, policy, self.curves.cases.replay(policy), ours, facts)

    @classmethod
    def _on(cls, cases: HeldOut, scorer: Scorer, policy: Policy, pick: bool) -> "Comparison":
        metric = scorer.names[0]
        curves = Curves(cases, scorer, policy)
        points = curves.points()
        rivals = _on_curves(points, RIVALS) or _on_curves(points, ["static"]) or points[-1:]
        if pick:
            reach = curves.cap.get("budget", math.inf)
            within_reach = [point for point in rivals if point.cost <= reach]
            ours, facts = saving.pick(_on_curves(points, RULES), within_reach, metric)
            policy = replace(policy, **ours.options)
            outcome = cases.replay(policy)
        else:
            outcome = cases.replay(policy)
            ours = Point("given", None, scorer(outcome.prediction, outcome.cost))
            facts = saving.compare(ours, rivals, metric)
        unrecorded = _unrecorded(cases, _rival_items(cases, policy, outcome))
        facts |= {
            "cases": "all",
            "rows": len(cases),
            "independent": cases.independent,
            "rival_unrecorded": unrecorded,
        }
        return cls(curves, points, policy, outcome, ours, facts)

    def _is_fair(self) -> bool:
        """Whether the rivals' items were recorded often enough. One sign of a policy's logs is not enough.

        The signs are that those items are seldom there, less often than the policy's own, and less often
        than in training.
        """
        cases = self.curves.cases
        if not cases.is_table:
            return True
        paid = ~self.policy.catalog.given_free
        missed = self.outcome.missed[:, paid].sum()
        own = missed / max(missed + self.outcome.bought[:, paid].sum(), 1)
        in_training = unrecorded_in_training(cases.fitted)[_rival_items(cases, self.policy, self.outcome)]
        usual = np.nan_to_num(in_training, nan=_USUAL_GAPS).sum() / max(len(in_training), 1)
        limits = np.array([_SELDOM, 2 * own + _HANDICAP, usual + _HANDICAP])
        return bool((self.saving["rival_unrecorded"] > limits).sum() < 2)

    def cheaper_setting(self) -> Point | None:
        """Another setting of the model that is as good as the operating point for clearly less."""
        others = [*_on_curves(self.points, RULES), self.curves.below(self.ours.cost)]
        return saving.outdone_by(self.ours, others, self.curves.scorer.names[0])

    def panel(self) -> Record | None:
        """The order of the fixed panel, and the `items` of the one that is as good as the operating point."""
        fitted = self.curves.fitted
        if "panel" not in self.saving["rivals"]:
            return None
        catalog = self.policy.catalog
        order = fitted.baselines["panel"].static_order
        sets = (first_items(order, size, catalog) for size in range(len(order) + 1))
        chosen = next(items for items in sets if items.sum() >= self.saving["rivals"]["panel"]["items"])
        return {
            "items": [catalog.names[item] for item in order if chosen[item]],
            "order": [catalog.names[item] for item in useful_items(order, catalog)],
        }


def _on_curves(points: list[Point], curves: Sequence[str]) -> list[Point]:
    return [point for point in points if point.curve in curves]


def _rival_items(cases: HeldOut, policy: Policy, outcome: Outcome) -> Ints:
    """The paid items that a rival is likely to use: the panel's first, twice as many as the policy's."""
    fitted = cases.fitted
    is_paid = ~policy.catalog.given_free
    order = useful_items(fitted.baselines.get("panel", fitted.advisor).static_order, policy.catalog)
    count = max(fitted.layout.horizon, round(2 * outcome.bought[:, is_paid].sum(axis=1).mean()))
    return order[is_paid[order]][:count]


def _unrecorded(cases: HeldOut, items: Ints) -> float:
    """How often `items` were not recorded, where their conditions allowed them."""
    allowed = cases.allowed[:, items]
    unrecorded = allowed & ~cases.fitted.layout.catalog.touched(cases.answered)[:, items]
    return float(unrecorded.sum() / max(allowed.sum(), 1))
