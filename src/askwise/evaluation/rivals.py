"""A policy beside its rivals, where the cases allow a fair comparison."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from askwise._utils.arrays import Floats, Ints, Record
from askwise.evaluation.curves import RIVALS, RULES, Curves, Point, first_items, useful_items
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.incomplete import unrecorded_in_training
from askwise.evaluation.metrics import LEVEL, METRICS, Scorer, estimate, estimates
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome

# What a policy saves over the cheapest rival that is as good.
#
# Every figure is an array over the cases as they are and their resamples. The rival is chosen again in each
# resample, so that the interval includes the noise of choosing.

_TIE = 1e-9
_NEGLIGIBLE = 0.001
"""A difference of this share of a metric is not worth paying for, however precisely it is measured."""
_CLEARLY_CHEAPER = 0.9
"""Another setting is worth naming if it costs less than this share."""


class _Frontier:
    """`cost` and `quality` are (points, 1 + resamples). More quality is better."""

    def __init__(self, points: Sequence[Point], metric: str) -> None:
        self.points = points
        self.cost = np.array([point.scores["cost"] for point in points])
        self.quality = METRICS[metric].sign * np.array([point.scores[metric] for point in points])
        self.best = self.quality.max(axis=0)

    def cheapest(self, goal: Floats) -> Ints:
        """In each resample, the cheapest point that reaches `goal`, or else the best."""
        enough = self.quality >= np.minimum(goal, self.best) - _TIE
        return np.where(enough, self.cost, np.inf).argmin(axis=0)

    def point_for(self, goal: Floats) -> Point:
        """On the cases as they are."""
        return self.points[self.cheapest(goal)[0]]

    def cost_of(self, goal: Floats) -> Floats:
        cost = self.cost[self.cheapest(goal), np.arange(len(goal))]
        return np.where(np.isnan(goal), np.nan, cost)

    def near_best(self) -> Floats:
        """The quality of the cheapest point within a standard error of the best (Breiman et al. 1984)."""
        best = self.quality[self.quality[:, 0].argmax()]
        margin = max(np.nanstd(best[1:]), _NEGLIGIBLE * abs(best[0]))
        return self.quality[self.cheapest(self.best - margin), np.arange(len(best))]


def cheapest_match(ours: Sequence[Point], rivals: Sequence[Point], metric: str) -> tuple[Point, Record]:
    """The cheapest of `ours` that matches the rivals near their best, and its saving.

    Picking again in each resample does not remove the bias of picking, so the headline says that the point
    was picked.
    """
    own = _Frontier(ours, metric)
    rival = _Frontier(rivals, metric)
    wanted = rival.near_best()
    goal = np.where(own.best >= wanted - _TIE, wanted, own.near_best())
    picked = own.point_for(goal)
    facts = _saving(picked, own.cost_of(goal), goal, rivals, metric)
    if goal[0] < wanted[0] - _TIE:
        facts["unmatched"] = _described(rival.point_for(wanted))
    return picked, facts


def compare(ours: Point, rivals: Sequence[Point], metric: str) -> Record:
    """The saving of a policy that was settled beforehand."""
    goal = METRICS[metric].sign * ours.scores[metric]
    return _saving(ours, ours.scores["cost"], goal, rivals, metric)


def outdone_by(ours: Point, others: Sequence[Point], metric: str) -> Point | None:
    """The cheapest of `others` that is as good as `ours` for clearly less, in nearly every resample."""
    other = _Frontier(others, metric)
    is_as_good = other.quality >= METRICS[metric].sign * ours.scores[metric] - _TIE
    wins = is_as_good & (other.cost < _CLEARLY_CHEAPER * ours.scores["cost"])
    reliably = wins[:, 0] & (wins[:, 1:].mean(axis=1) >= LEVEL)
    return min(compress(others, reliably), key=lambda point: point.cost, default=None)


def _saving(ours: Point, cost: Floats, goal: Floats, rivals: Sequence[Point], metric: str) -> Record:
    """`cost` is ours for the quality `goal`."""
    rival = _Frontier(rivals, metric)
    theirs = rival.cost_of(goal)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(cost == theirs, 0.0, 1 - cost / theirs)
    frontiers = {
        curve: _Frontier([point for point in rivals if point.curve == curve], metric)
        for curve in dict.fromkeys(point.curve for point in rivals)
    }
    by_rival = {
        curve: _described(own.point_for(goal)) | {"as_good": bool(own.best[0] >= goal[0] - _TIE)}
        for curve, own in frontiers.items()
    }
    return {
        "against": rival.point_for(goal).curve,
        "policy": estimates(ours.scores),
        "rival": _described(rival.point_for(goal)),
        "rivals": by_rival,
        "beats_every_rival": bool(goal[0] > rival.best[0] + _TIE),
        "unmatched": None,
        **estimate("saving", theirs - cost),
        **estimate("share", share),
        "split": _split(cost, goal, frontiers, metric),
    }


def _split(cost: Floats, goal: Floats, frontiers: dict[str, _Frontier], metric: str) -> Record | None:
    """The saving over the fixed panel in two parts: from the panel to the cascade, and from there to ours.

    The cascade is the panel stopped early, and one that stops no case early is the panel itself.
    """
    if "cascade" not in frontiers:
        return None
    panel = frontiers["panel"].cost_of(goal)
    either = _Frontier([*frontiers["panel"].points, *frontiers["cascade"].points], metric)
    cascade = np.minimum(either.cost_of(goal), panel)
    return (
        estimate("total", panel - cost)
        | estimate("stopping_early", panel - cascade)
        | estimate("choosing", cascade - cost)
    )


def _described(point: Point) -> Record:
    """`items` is the size of a fixed set, and None for a rival that stops case by case."""
    items = None if point.curve in ("cascade", "tree") else point.value
    facts = {"curve": point.curve, "value": point.value, "items": items, "options": point.options}
    return facts | estimates(point.scores)


# A policy beside its rivals, where the cases allow a fair comparison.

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
        ours, _ = cheapest_match(own, own, self.curves.scorer.names[0])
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
            ours, facts = cheapest_match(_on_curves(points, RULES), within_reach, metric)
            policy = replace(policy, **ours.options)
            outcome = cases.replay(policy)
        else:
            outcome = cases.replay(policy)
            ours = Point("given", None, scorer(outcome.prediction, outcome.cost))
            facts = compare(ours, rivals, metric)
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
        return outdone_by(self.ours, others, self.curves.scorer.names[0])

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
