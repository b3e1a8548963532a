"""What a policy saves over the cheapest simple rival that is as good.

Every figure is an array over the cases as they are and their resamples. The rival is chosen again in each
resample, so that the interval includes the noise of choosing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from askwise._utils.arrays import Floats, Ints, Record
from askwise.evaluation.curves import OWN, RIVALS, Curves, Point, first_items, useful_items
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import LEVEL, METRICS, ZONE_METRICS, Scorer, Scores, estimate, estimates
from askwise.evaluation.practice import unrecorded_in_training
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome

FEW_CASES = 20
"""Below this, a bootstrap interval says too little to claim a saving by."""
_TIE = 1e-9
_CLEARLY_CHEAPER = 0.9
"""Another setting is worth naming if it costs less than this share."""
_HANDICAP = 0.1
"""How much more often than is usual the rivals' items may go unrecorded."""
_USUAL_GAPS = 0.15
"""Stands in where a model does not know how many gaps its training rows had."""
_SELDOM = 0.4
"""Items that go unrecorded more often than this are seldom recorded."""


@dataclass(frozen=True)
class Comparison:
    """The curves, and the policy beside its rivals as far as the cases allow."""

    curves: Curves
    points: list[Point]
    ours: Point
    """The operating point, on the cases of the curves."""
    saving: Record
    """`saving["cases"]` is "all", "audited", or None if no comparison can be made."""

    @classmethod
    def of(cls, cases: HeldOut, scorer: Scorer, options: Record, outcome: Outcome) -> "Comparison":
        """`options` give the scorer's policy, and `outcome` is its replay.

        A policy's own log holds what the policy asked for and little else, so that any rival looks both cheap
        and poor on it. Only audited cases, which bought everything, can then compare the two.
        """
        policy = scorer.policy
        which = "all" if _is_fair(cases, policy, outcome) else None
        if which is None and outcome.audited.sum() >= FEW_CASES:
            audited = cases.subset(outcome.audited)
            unaudited = replace(policy, audit=None)
            replayed = audited.replay(unaudited)
            if _is_fair(audited, unaudited, replayed):
                which = "audited"
                cases, scorer, policy, outcome = audited, scorer.of(outcome.audited), unaudited, replayed
                scorer = replace(scorer, policy=policy)
                options = {name: value for name, value in options.items() if name != "audit"}

        curves = Curves(cases, scorer, options)
        points = curves.points(with_rivals=which is not None)
        incomplete = float(np.average(outcome.incomplete, weights=cases.weights))
        ours = Point("operating_point", None, scorer.of_outcome(outcome), options, incomplete)
        rivals = on_curves(points, RIVALS) or on_curves(points, ["static"]) or points[-1:]
        saving = compare(ours, rivals)
        if which is None:
            saving = dict.fromkeys(saving) | {"rivals": {}, "beats_every_rival": False}
        unrecorded = _unrecorded(cases, _rival_items(cases, policy, outcome))
        about = {"cases": which, "rows": len(cases), "independent": cases.people()}
        return cls(curves, points, ours, saving | about | {"rival_unrecorded": unrecorded})

    def panel(self) -> Record | None:
        """The order of the fixed panel, and the `items` of the one that is as good as the operating point."""
        if "panel" not in self.saving["rivals"]:
            return None
        policy = self.curves.policy
        order = self.curves.fitted.baselines["panel"].static_order
        sets = (first_items(order, size, policy) for size in range(len(order) + 1))
        chosen = next(items for items in sets if items.sum() >= self.saving["rivals"]["panel"]["items"])
        return {
            "items": [policy.catalog.names[item] for item in order if chosen[item]],
            "order": [policy.catalog.names[item] for item in useful_items(order, policy)],
        }

    def cheaper_setting(self) -> Point | None:
        return outdone_by(self.ours, on_curves(self.points, OWN))


def on_curves(points: list[Point], curves: Sequence[str]) -> list[Point]:
    return [point for point in points if point.curve in curves]


# Matching


class _Match:
    """Which of `points` are as good as `ours`. Arrays are (points, 1 + resamples)."""

    def __init__(self, points: Sequence[Point], ours: Point) -> None:
        self.points = points
        self.cost = np.array([point.scores["cost"] for point in points])
        self.shortfall = np.array([_shortfall(point.scores, ours.scores) for point in points])
        self.is_as_good = self.shortfall <= _TIE
        closest = self.shortfall <= self.shortfall.min(axis=0) + _TIE
        self.chosen: Ints = np.where(closest, self.cost, np.inf).argmin(axis=0)
        """In each resample, the cheapest point that is as good, or else the one that comes closest."""

    @property
    def chosen_cost(self) -> Floats:
        cost = self.cost[self.chosen, np.arange(len(self.chosen))]
        return np.where(np.isnan(self.shortfall).any(axis=0), np.nan, cost)

    def described(self) -> Record:
        """The point that is chosen on the cases as they are. Only a fixed set has a number of `items`."""
        point = self.points[self.chosen[0]]
        return {
            "curve": point.curve,
            "value": point.value,
            "items": None if point.options else point.value,
            "options": point.options,
            "as_good": bool(self.is_as_good[self.chosen[0], 0]),
        } | estimates(point.scores)


def _shortfall(theirs: Scores, ours: Scores) -> Floats:
    """By how much `theirs` is worse in the first metric, and with zones in each of the zones' metrics.

    A zone's mistakes are few, so there a difference within one standard error does not count.
    """
    first = next(name for name in ours if name != "cost")
    shortfall = np.zeros(len(ours["cost"]))
    for name in {first, *ZONE_METRICS}.intersection(ours):
        margin = np.nanstd(ours[name][1:]) if name in ZONE_METRICS[1:] else 0.0
        shortfall += np.maximum(METRICS[name].sign * (ours[name] - theirs[name]) - margin, 0)
    return shortfall


def compare(ours: Point, rivals: Sequence[Point]) -> Record:
    best = _Match(rivals, ours)
    rival = best.described()
    cost = ours.scores["cost"]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(cost == best.chosen_cost, 0.0, 1 - cost / best.chosen_cost)
    curves = dict.fromkeys(point.curve for point in rivals)
    return {
        "against": rival["curve"],
        "policy": estimates(ours.scores),
        "rival": rival,
        "rivals": {curve: _Match(on_curves([*rivals], [curve]), ours).described() for curve in curves},
        "beats_every_rival": not rival["as_good"],
        **estimate("saving", best.chosen_cost - cost),
        **estimate("share", share),
        "split": _split(ours, [*rivals]) if "cascade" in curves else None,
    }


def _split(ours: Point, rivals: list[Point]) -> Record:
    """The saving over the fixed panel in two parts: from the panel to the cascade, and from there to ours.

    The cascade is the panel stopped early, and one that stops no case early is the panel itself.
    """
    cost = ours.scores["cost"]
    panel = _Match(on_curves(rivals, ["panel"]), ours).chosen_cost
    cascade = np.minimum(_Match(on_curves(rivals, ["panel", "cascade"]), ours).chosen_cost, panel)
    return (
        estimate("total", panel - cost)
        | estimate("stopping_early", panel - cascade)
        | estimate("choosing", cascade - cost)
    )


def outdone_by(ours: Point, others: Sequence[Point]) -> Point | None:
    """The cheapest of `others` that is as good as `ours` for clearly less, in nearly every resample."""
    match = _Match(others, ours)
    wins = match.is_as_good & (match.cost < _CLEARLY_CHEAPER * ours.scores["cost"])
    reliably = wins[:, 0] & (wins[:, 1:].mean(axis=1) >= LEVEL)
    return min(compress(others, reliably), key=lambda point: point.cost, default=None)


# Whether the cases allow a comparison


def _is_fair(cases: HeldOut, policy: Policy, outcome: Outcome) -> bool:
    """Whether the rivals' items were recorded often enough. One sign of a policy's own log is not enough.

    The signs are that those items are seldom there, less often than the policy's own, and less often
    than in training.
    """
    if not cases.is_table:
        return True
    paid = ~policy.catalog.given_free
    missed = outcome.missed[:, paid].sum()
    own = missed / max(missed + outcome.bought[:, paid].sum(), 1)
    items = _rival_items(cases, policy, outcome)
    usual = np.nan_to_num(unrecorded_in_training(cases.fitted)[items], nan=_USUAL_GAPS).sum() / max(
        len(items), 1
    )
    limits = np.array([_SELDOM, 2 * own + _HANDICAP, usual + _HANDICAP])
    return bool((_unrecorded(cases, items) > limits).sum() < 2)


def _rival_items(cases: HeldOut, policy: Policy, outcome: Outcome) -> Ints:
    """The paid items that a rival is likely to use: the panel's first, twice as many as the policy's."""
    fitted = cases.fitted
    is_paid = ~policy.catalog.given_free
    order = useful_items(fitted.baselines.get("panel", fitted.advisor).static_order, policy)
    count = max(fitted.layout.horizon, round(2 * outcome.bought[:, is_paid].sum(axis=1).mean()))
    return order[is_paid[order]][:count]


def _unrecorded(cases: HeldOut, items: Ints) -> float:
    """How often `items` were not recorded, where their conditions allowed them."""
    allowed = cases.allowed[:, items]
    unrecorded = allowed & ~cases.fitted.layout.catalog.touched(cases.answered)[:, items]
    return float(unrecorded.sum() / max(allowed.sum(), 1))
