"""Measures of quality, on the cases as they are and on bootstrap resamples of them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.errors import AskwiseError, listing
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.stops import CHECK
from askwise.policy.thresholds import HIGH, LOW, ZONES, decide, zones
from askwise.tasks import Task
from askwise.tasks.classes import has_rare_class
from askwise.tasks.labelled import LabelledCases

RESAMPLES = 500
LEVEL = 0.95
_EXACT = 1e-6
"""A standardised error below this is only the rounding of an exact score."""
NO_ZONE = len(ZONES)
"""Stands for the zone of a case that ends with `check`."""
ZONE_METRICS = ["decided", "positives_low", "negatives_high"]

Scores = dict[str, Floats]
"""For the cost and each metric, (1 + RESAMPLES,): on the cases themselves, then on each resample."""


@dataclass(frozen=True)
class Metric:
    label: str
    sign: int
    """1 if more is better, and -1 if less is."""
    style: str | None = None
    """A format, or None for an amount."""


METRICS = {
    "accuracy": Metric("accuracy", 1, ".1%"),
    "auroc": Metric("AUROC", 1, ".3f"),
    "sensitivity": Metric("sensitivity", 1, ".1%"),
    "false_alarms": Metric("false alarms", -1, ".1%"),
    "ppv": Metric("positive predictive value", 1, ".1%"),
    "npv": Metric("negative predictive value", 1, ".1%"),
    "decided": Metric("share decided", 1, ".1%"),
    "positives_low": Metric("positives ruled out", -1, ".1%"),
    "negatives_high": Metric("negatives ruled in", -1, ".1%"),
    "agreement": Metric("agreement with the approved model", 1, ".1%"),
    "approved_rmse": Metric("RMSE from the approved model", -1),
    "mistakes": Metric("cost of mistakes", -1),
    "total": Metric("tests and mistakes", -1),
    "rmse": Metric("RMSE", -1),
    "mae": Metric("MAE", -1),
    "relative_rmse": Metric("RMSE over SD", -1),
}
_ONE_SIDED = ("sensitivity", "false_alarms", "positives_low", "negatives_high")
"""Giving every case the same answer would win by these."""


@dataclass(frozen=True)
class Scorer:
    """Scores every policy on the same resamples, so that their differences are paired."""

    truth: Any
    task: Task
    policy: Policy
    """It turns a prediction into a class and a zone."""
    weights: Floats
    """(cases, 1 + RESAMPLES): each case's weight as it is given, and then in each resample."""
    names: list[str]
    """The metrics. The first is the one that policies are compared by."""
    positives: list[int]
    """The classes that sensitivity and false alarms are about."""
    has_rare_class: bool = False
    stakes: Floats | None = None
    """(cases,): by what each case's `error_costs` are multiplied."""
    approved: Floats | None = None
    """(cases,): the answers of an approved model, or NaN where it gives none."""
    decisions: Any = None
    """The classes that were named, where that was not by the rule of `policy`."""

    @classmethod
    def on(
        cls,
        cases: LabelledCases,
        task: Task,
        policy: Policy,
        metric: str | None,
        resamples: int = RESAMPLES,
        usual: str | None = None,
    ) -> "Scorer":
        """Without `metric`, the model's `usual` one leads, unless the policy or the cases rule that out."""
        own = _metrics_of(task.parts[0])
        names = own[-1:] if task.is_several else own[:2]
        scorer = cls(cases.target, task, policy, _resamples(cases, resamples), names, positives=[])
        if task.labels:
            scorer = scorer._with_class_metrics(needs_auroc=(metric or usual) == "auroc")
        has_own_aim = policy.has_zones or policy.error_costs is not None or policy.cutoffs.flagged is not None
        if metric is None and usual in scorer.names and not has_own_aim:
            metric = usual
        return scorer if metric is None else scorer._compared_by(metric)

    def _with_class_metrics(self, needs_auroc: bool) -> "Scorer":
        classes = self.task.class_count
        totals = np.bincount(self.truth, self.weights[:, 0], classes)
        present = totals[totals > 0]
        is_rare = has_rare_class(totals.astype(float))
        flagged = self.policy.cutoffs.flagged
        named = self.policy.positive_class if flagged is None else flagged
        names = ["accuracy"]
        positives = []
        if len(present) > 1 and (classes == 2 or is_rare or named is not None):
            usual = int(totals.argmax()) if is_rare else 0
            positives = [number for number in range(classes) if number != usual] if named is None else [named]
            by_class = ["auroc", "sensitivity", "false_alarms"]
            names = [*by_class, "accuracy"] if is_rare or flagged is not None else ["accuracy", *by_class]
        elif len(present) > 1 and needs_auroc:
            names = ["accuracy", "auroc"]
        if self.policy.has_zones and len(present) > 1:
            names = [*ZONE_METRICS, *names]
        if self.policy.error_costs is not None:
            names = ["mistakes", "total", *names]
        return replace(self, names=names, positives=positives, has_rare_class=is_rare)

    def _compared_by(self, metric: str) -> "Scorer":
        if metric not in self.names:
            hint = f"Choose from {listing(self.names)}."
            raise AskwiseError(f"There is no metric {metric!r:.40} for these cases. {hint}", ("metric",))
        if metric in _ONE_SIDED:
            raise AskwiseError(
                f"Policies cannot be compared by {metric} alone, since giving every case the same answer "
                "would win. Use 'auroc', or give error_costs.",
                ("metric",),
            )
        return replace(self, names=sorted(self.names, key=lambda name: name != metric))

    def of(self, rows: Bools, factors: Floats | None = None) -> "Scorer":
        """For some of the cases, with each one's weight multiplied by its factor."""
        weights = self.weights[rows] if factors is None else self.weights[rows] * factors[:, None]
        arrays = {name: getattr(self, name) for name in ("truth", "stakes", "approved")}
        parts: Record = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, weights=weights, **parts)

    def with_approved(self, answers: Floats, has_outcomes: bool, metric: str | None) -> "Scorer":
        """Agreement leads, unless the policy has its own aim. Without outcomes, no true quality is shown."""
        name = "agreement" if self.task.labels else "approved_rmse"
        own_aims = [other for other in self.names if other in ("mistakes", "total", *ZONE_METRICS)]
        true_quality = [other for other in self.names if other not in own_aims and has_outcomes]
        scorer = replace(self, approved=answers, names=[*own_aims, name, *true_quality])
        return scorer if metric is None else scorer._compared_by(metric)

    def by_target(self) -> list["Scorer"]:
        """For each target, a scorer of its own block of the prediction."""
        pairs = zip(self.task.parts, self.task.split_target(self.truth), strict=True)
        return [
            replace(self, task=part, truth=truth, names=_metrics_of(part), decisions=None)
            for part, truth in pairs
        ]

    def of_outcome(self, outcome: Outcome) -> Scores:
        return self(outcome.prediction, outcome.cost, outcome.stop == CHECK)

    def __call__(self, prediction: Floats, cost: Floats, held_up: Bools | bool = False) -> Scores:
        """NaN where a metric has no cases to go by. Cases that are `held_up` by a far value have no zone."""
        if self.task.is_several:
            pairs = zip(self.by_target(), self.task.split(prediction), strict=True)
            each = [scorer(block, cost) for scorer, block in pairs]
            mean = np.average([scores[self.names[0]] for scores in each], axis=0, weights=self.task.weights)
            return {"cost": each[0]["cost"], self.names[0]: mean}
        scores = (
            self._of_classes(prediction, cost, held_up)
            if self.task.labels
            else self._of_numbers(prediction, cost)
        )
        scores["cost"] = scores["cost"].round(10)
        return {name: scores[name] for name in ("cost", *self.names)}

    def quality(self, scores: Scores) -> Floats:
        """The first metric, with the sign that makes more of it better."""
        return METRICS[self.names[0]].sign * scores[self.names[0]]

    def mean(self, values: Floats | Bools, among: Bools | None = None) -> Floats:
        """(1 + RESAMPLES,): the weighted mean over all cases, or over those `among`."""
        return self._means({"": (values, among)})[""]

    def _means(self, measures: dict[str, tuple[Any, Bools | None]]) -> Scores:
        """Several at once, since the time goes into reading the weights. Each has its values and `among`."""
        rows = np.ones((len(measures), 2, len(self.weights)))
        for row, (values, among) in zip(rows, measures.values(), strict=True):
            row[0] = values
            if among is not None:
                row *= among
        totals, counts = (
            (rows.reshape(2 * len(rows), -1) @ self.weights).reshape(len(rows), 2, -1).swapaxes(0, 1)
        )
        with np.errstate(invalid="ignore"):
            return dict(zip(measures, totals / counts, strict=True))

    def _of_numbers(self, prediction: Floats, cost: Floats) -> Scores:
        error = np.abs(self.task.decide(prediction) - self.truth)
        error[error < _EXACT] = 0
        scores = self._means(
            {"cost": (cost, None), "mse": (error**2, None), "mae": (error * self.task.scale, None)}
        )
        if self.approved is not None:
            distance = np.nan_to_num(self.task.decide(prediction) - self.approved).round(6)
            scores["approved_rmse"] = self.task.scale * np.sqrt(
                self.mean(distance**2, ~np.isnan(self.approved))
            )
        rmse = np.sqrt(scores["mse"])
        return scores | {"relative_rmse": rmse, "rmse": rmse * self.task.scale}

    def _of_classes(self, proba: Floats, cost: Floats, held_up: Bools | bool) -> Scores:
        policy = self.policy
        predicted = decide(proba, policy, self.task) if self.decisions is None else self.decisions
        measures: dict[str, tuple[Any, Bools | None]] = {
            "cost": (cost, None),
            "accuracy": (predicted == self.truth, None),
        }
        if policy.error_costs is not None:
            mistakes = policy.error_costs[self.truth, predicted] * (1 if self.stakes is None else self.stakes)
            measures |= {"mistakes": (mistakes, None), "total": (cost + mistakes, None)}
        if self.approved is not None:
            measures["agreement"] = predicted == self.approved, ~np.isnan(self.approved)
        if self.positives:
            counts_as_positive = np.bincount(self.positives, minlength=self.task.class_count) > 0
            is_positive = counts_as_positive[self.truth]
            flagged = counts_as_positive[predicted]
            measures |= {"sensitivity": (flagged, is_positive), "false_alarms": (flagged, ~is_positive)}
        if policy.has_zones:
            zone = zones_of(proba, policy, held_up)
            is_positive = self.truth == policy.positive_class
            measures["decided"] = (zone == LOW) | (zone == HIGH), None
            measures["positives_low"] = zone == LOW, is_positive
            measures["negatives_high"] = zone == HIGH, ~is_positive
        scores = self._means(measures)
        if "auroc" in self.names:
            ranked = self.positives if self.task.class_count == 2 else np.unique(self.truth)
            with np.errstate(invalid="ignore", divide="ignore"):
                areas = np.array([auroc(proba[:, n], self.truth == n, self.weights) for n in ranked])
                scores["auroc"] = np.nansum(areas, axis=0) / np.isfinite(areas).sum(axis=0)
        return scores


def _metrics_of(target: Task) -> list[str]:
    """Those of a single target. The last can be averaged over several."""
    return ["accuracy"] if target.labels else ["rmse", "mae", "relative_rmse"]


def zones_of(proba: Floats, policy: Policy, held_up: Bools | bool) -> Ints:
    """Positions in `ZONES`, or `NO_ZONE`."""
    return np.where(held_up, NO_ZONE, zones(proba, policy))


def auroc(score: Floats, positive: Bools, weights: Floats) -> Floats:
    """P(a positive scores above a negative), ties counting half, for each column of `weights`."""
    if 2 * positive.sum() < len(positive):
        return auroc(-score, ~positive, weights)  # The same area, from a shorter running sum.
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(score[negatives])]
    below = np.zeros((len(negatives) + 1, weights.shape[1]))
    np.cumsum(weights[negatives], axis=0, out=below[1:])
    # For each number of negatives, the weight of the positives that beat that many. A tie counts half twice.
    positives = np.flatnonzero(positive)
    beaten = [np.searchsorted(score[negatives], score[positives], side) for side in ("left", "right")]
    starts = np.r_[0, np.cumsum(2 * positive)]
    halves = (np.full(starts[-1], 0.5), np.column_stack(beaten).ravel(), starts)
    beating = sparse.csc_array(halves, shape=(len(below), len(score))) @ weights
    return np.einsum("nr,nr->r", beating, below) / (beating.sum(axis=0) * below[-1])


def _resamples(cases: LabelledCases, resamples: int) -> Floats:
    """(cases, 1 + resamples): each case's weight, times how often it or its whole group is drawn."""
    group = np.arange(len(cases)) if cases.groups is None else np.unique(cases.groups, return_inverse=True)[1]
    groups = group.max() + 1
    rng = np.random.default_rng(0)
    draws = np.ones((len(cases), 1 + resamples))
    for column in draws.T[1:]:
        column[:] = np.bincount(rng.integers(groups, size=groups), minlength=groups)[group]
    return draws if cases.weights is None else draws * cases.weights[:, None]


def estimate(name: str, values: Floats) -> Record:
    """`name`, and the ends of its percentile interval as `name_low` and `name_high`. None if unknown."""
    resampled = np.sort(values[1:][~np.isnan(values[1:])]).tolist() or [math.nan]
    tail = round((1 - LEVEL) / 2 * (len(resampled) - 1))
    figures = {name: float(values[0]), f"{name}_low": resampled[tail], f"{name}_high": resampled[-1 - tail]}
    return {key: value if math.isfinite(value) else None for key, value in figures.items()}


def estimates(scores: Scores) -> Record:
    return {key: value for name, values in scores.items() for key, value in estimate(name, values).items()}
