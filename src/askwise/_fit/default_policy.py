"""Chooses on validation rows how a model stops: the rule behind `mean_cost`, and its default value.

Quality is judged by the model as it was before it saw those rows. Bills are those of the final model.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askwise._store.fitted import Stopping
from askwise._utils.arrays import Floats, Ints
from askwise.models.base import Model, Problem, known_in
from askwise.policy.mean_cost import CostCurve, whole_paths
from askwise.policy.metric_rule import LOGITS, MetricRule, logit_of_unusual
from askwise.policy.options import Policy
from askwise.policy.paths import Paths
from askwise.policy.step import Advisor
from askwise.schema.cases import Cases
from askwise.tasks import Task

_MOST_ROWS = 1200
_FEWEST_ROWS = 600
_NUMBERS = 20_000_000
"""Of the rows that are held at once, which bounds the memory for images."""
_MOST_STEPS = 40_000
"""Over all the rows of a wide table, whose steps are slow."""
_NARROW = 64
"""With more items than this, a case stops at a few times the horizon."""
_SETTINGS = 40
_RESAMPLES = 40
_BANDWIDTH = 0.6
_NOISE = (0.003, 0.01)
"""Noise is a standard error, kept between these shares of all that buying everything gains."""


@dataclass(frozen=True)
class _Judged:
    """One model's paths on some rows, and what it predicts from all their columns."""

    paths: Paths
    everything: Floats
    full_bill: float
    target: Any
    weights: Floats

    def quality(self, metric: str, prediction: Floats, resampled: bool = False) -> Floats:
        """More is better. It is measured on the rows as they are, and if `resampled` on bootstrap samples."""
        task = self.paths.task
        weights = self.weights[None]
        if resampled:
            weights = weights * np.random.default_rng(0).poisson(size=(_RESAMPLES, len(self.weights)))
        return task.quality(metric, prediction, task.outputs(self.target), weights + 1e-9)

    def at(self, curve: CostCurve, cost: float) -> Floats:
        """The predictions where the cases stop, for about this mean cost."""
        rule = curve.rule_at(curve.nearest(cost))
        return self.paths.after(self.paths.steps_until(self.paths.priority(rule) < rule.threshold))


def choose_stopping(
    advisor: Advisor, early: Model, problem: Problem, recorded: Any, metric: str, shuffled: Ints
) -> Stopping:
    """`recorded` holds the values with their gaps as they were. `shuffled` is all rows in random order."""
    layout = problem.layout
    is_wide = len(layout.catalog) > _NARROW and not layout.ordered
    longest = (1.5 if advisor.model.is_slow else 3) * layout.horizon if is_wide else math.inf
    rule = MetricRule(metric, longest=longest, unit=layout.catalog.median_price)

    count = float(np.clip(_MOST_ROWS * problem.effort, _FEWEST_ROWS, _MOST_ROWS))
    if is_wide:
        count = min(count, _MOST_STEPS / longest)
    if advisor.model.is_slow:
        count /= 4
    kept = int(min(count, max(50, _NUMBERS / np.prod(recorded.shape[1:]))))
    is_valid = np.isin(shuffled, problem.valid)
    rows = np.r_[shuffled[is_valid], shuffled[~is_valid]][:kept]
    final = _judged(advisor, problem, recorded, rows, rule)
    unseen = _judged(replace(advisor, model=early), problem, recorded, rows[: is_valid.sum()], rule)

    if metric == "auroc":
        rule = _with_density(rule, final, problem.task)
    unseen_curve = _better_curve(rule, unseen)
    curve = CostCurve.of(final.paths, rule, unseen_curve.is_even, final.weights)
    return _cheapest_as_good(curve, final, unseen_curve, unseen)


def _judged(advisor: Advisor, problem: Problem, recorded: Any, rows: Ints, rule: MetricRule) -> _Judged:
    rows = np.sort(rows)
    values = recorded[rows]
    cases = Cases(values, known_in(values))
    catalog = problem.layout.catalog
    paths = whole_paths(advisor, cases, Policy(catalog), rule)
    weights = np.ones(len(rows)) if problem.weights is None else problem.weights[rows]
    everything = paths.prediction[:, -1]
    bills = paths.spent[:, -1]
    if math.isfinite(rule.longest):
        batches = np.array_split(values, math.ceil(len(rows) / advisor.model.batch))
        everything = np.concatenate(
            [problem.task.constrain(advisor.model.predict(each), each) for each in batches]
        )
        bills = catalog.bill(catalog.touched(cases.answered))
    return _Judged(
        paths, everything, float(np.average(bills, weights=weights)), problem.target[rows], weights
    )


def _with_density(rule: MetricRule, judged: _Judged, task: Task) -> MetricRule:
    """A smooth density of the logits in the later half of the paths, with heavy tails."""
    usual_class = int(task.prior(judged.target, judged.weights).argmax())
    states = judged.paths.prediction.shape[1]
    logits = logit_of_unusual(judged.paths.prediction[:, [states // 4, states // 2, -1]], usual_class)
    kernel = (1 + ((LOGITS[:, None, None] - logits.clip(LOGITS[0], LOGITS[-1])) / _BANDWIDTH) ** 2 / 3) ** -2
    density = kernel.mean(axis=2) @ judged.weights
    return replace(rule, usual_class=usual_class, density=density / density.max())


def _better_curve(rule: MetricRule, unseen: _Judged) -> CostCurve:
    """The even one, if it beats stopping for the metric by a standard error, over the range of costs."""
    curves = [CostCurve.of(unseen.paths, rule, is_even, unseen.weights) for is_even in (False, True)]
    leads = []
    for cost in _costs(curves[0])[:: _SETTINGS // 10]:
        by_metric, even = (unseen.quality(rule.metric, unseen.at(curve, cost), True) for curve in curves)
        leads.append(even - by_metric)
    lead = np.mean(leads, axis=0)
    return curves[1] if lead.mean() > lead.std() else curves[0]


def _costs(curve: CostCurve) -> Floats:
    """Mean costs over the whole curve, which lie closer together at its cheap end."""
    return curve.costs[0] + (curve.costs[-1] - curve.costs[0]) * np.linspace(0, 1, _SETTINGS + 1)[1:] ** 2


def _cheapest_as_good(curve: CostCurve, final: _Judged, unseen_curve: CostCurve, unseen: _Judged) -> Stopping:
    """The cheapest setting from which on the loss against buying everything is within the noise.

    Few validation rows could hide a real loss by luck. So the loss that they show is weighed with the loss
    that the model itself expects, which takes its prediction from everything for the truth.
    """
    metric = curve.rule.metric
    task = final.paths.task
    best = unseen.quality(metric, unseen.everything, resampled=True)

    def believed(prediction: Floats) -> float:
        return task.quality(
            metric, prediction, task.expected_outputs(final.everything), final.weights[None], final.everything
        )[0]

    believed_best = believed(final.everything)
    all_gain = max(believed_best - believed(final.paths.prediction[:, 0]), 1e-12)
    noise = float(np.clip(best.std(), *np.multiply(_NOISE, all_gain)))

    chosen = None
    for cost in _costs(curve)[::-1]:
        seen_loss = best - unseen.quality(metric, unseen.at(unseen_curve, cost), resampled=True)
        expected_loss = believed_best - believed(final.at(curve, cost))
        doubt = seen_loss.var() + (all_gain / len(unseen.weights)) ** 2
        trust = noise**2 / (noise**2 + doubt)
        if trust * seen_loss.mean() + (1 - trust) * expected_loss > noise:
            break
        chosen = float(f"{curve.costs[curve.nearest(cost)]:.3g}")

    def shown(prediction: Floats) -> float:
        return task.shown(metric, float(unseen.quality(metric, prediction)[0]))

    expected = {
        "cost": final.full_bill if chosen is None else chosen,
        "quality": shown(unseen.everything if chosen is None else unseen.at(unseen_curve, chosen)),
        "cost_of_everything": final.full_bill,
        "quality_of_everything": shown(unseen.everything),
        "rows": len(unseen.weights),
    }
    return Stopping(curve, chosen, expected)
