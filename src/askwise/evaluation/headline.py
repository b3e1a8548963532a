"""What a policy saves over the cheapest fixed set of items that is as good."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from askwise._utils.arrays import Floats, Ints, Record
from askwise.evaluation.curves import Point
from askwise.evaluation.metrics import LEVEL, METRICS, estimate, estimates

_TIE = 1e-9
_TRIFLE = 0.001
"""Nobody would pay for this share of a metric, however surely it is measured."""
_WORTH_A_CHANGE = 0.9
"""Another setting is worth naming if it costs less than this share."""


class _Frontier:
    """Arrays are (points, 1 + resamples), and more quality is better."""

    def __init__(self, points: Sequence[Point], metric: str) -> None:
        self.cost = np.array([point.scores["cost"] for point in points])
        self.quality = METRICS[metric].sign * np.array([point.scores[metric] for point in points])
        self.best = self.quality.max(axis=0)

    def cheapest(self, goal: Floats) -> Ints:
        """In each resample, the cheapest point that reaches `goal`, or else the best."""
        enough = self.quality >= np.minimum(goal, self.best) - _TIE
        return np.where(enough, self.cost, np.inf).argmin(axis=0)

    def cost_of(self, goal: Floats) -> Floats:
        cost = self.cost[self.cheapest(goal), np.arange(len(goal))]
        return np.where(np.isnan(goal), np.nan, cost)

    def sensible(self) -> Floats:
        """The quality of the cheapest point within a standard error of the best (Breiman et al. 1984)."""
        best = self.quality[self.quality[:, 0].argmax()]
        margin = max(np.nanstd(best[1:]), _TRIFLE * abs(best[0]))
        return self.quality[self.cheapest(self.best - margin), np.arange(len(best))]


def pick(ours: Sequence[Point], rivals: Sequence[Point], metric: str) -> tuple[Point, Record]:
    """The cheapest of `ours` that matches the rival's quality, and its saving.

    Both sides are picked afresh in each resample, so the interval holds the noise of picking. It does not
    remove the bias, which is why the headline says that the point was picked.
    """
    own, rival = _Frontier(ours, metric), _Frontier(rivals, metric)
    wanted = rival.sensible()
    goal = np.where(own.best >= wanted - _TIE, wanted, own.sensible())
    facts = _saving(own.cost_of(goal), goal, rival, rivals)
    if goal[0] < wanted[0] - _TIE:
        facts["unmatched"] = _described(rivals[rival.cheapest(wanted)[0]])
    return ours[own.cheapest(goal)[0]], facts


def compare(ours: Point, rivals: Sequence[Point], metric: str) -> Record:
    """The saving of a policy that was settled beforehand."""
    goal = METRICS[metric].sign * ours.scores[metric]
    return _saving(ours.scores["cost"], goal, _Frontier(rivals, metric), rivals)


def outdone_by(ours: Point, others: Sequence[Point], metric: str) -> Point | None:
    """The cheapest of `others` that is as good as `ours` for clearly less, in nearly every resample."""
    other, goal = _Frontier(others, metric), METRICS[metric].sign * ours.scores[metric]
    wins = (other.quality >= goal - _TIE) & (other.cost < _WORTH_A_CHANGE * ours.scores["cost"])
    sure = wins[:, 0] & (wins[:, 1:].mean(axis=1) >= LEVEL)
    return min(compress(others, sure), key=lambda point: point.cost, default=None)


def _saving(cost: Floats, goal: Floats, rival: _Frontier, rivals: Sequence[Point]) -> Record:
    theirs = rival.cost_of(goal)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(cost == theirs, 0.0, 1 - cost / theirs)
    return {
        "against": rivals[0].curve,
        "rival": _described(rivals[rival.cheapest(goal)[0]]),
        "beats_every_rival": bool(goal[0] > rival.best[0] + _TIE),
        "unmatched": None,
        **estimate("saving", theirs - cost),
        **estimate("share", share),
    }


def _described(point: Point) -> Record:
    return {"items": point.value} | estimates(point.scores)
