"""What a policy saves over the cheapest rival that is as good.

Every figure is an array over the cases as they are and their resamples. The rival is chosen again in each
resample, so that the interval includes the noise of choosing.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from askwise._utils.arrays import Floats, Ints, Record
from askwise.evaluation.curves import Point
from askwise.evaluation.metrics import LEVEL, METRICS, estimate, estimates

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


def pick(ours: Sequence[Point], rivals: Sequence[Point], metric: str) -> tuple[Point, Record]:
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
