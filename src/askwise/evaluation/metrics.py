"""Measures of quality, on the cases as they are and on bootstrap resamples of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from askwise._utils.arrays import Bools, Floats, Record
from askwise.errors import AskwiseError, listing
from askwise.policy.options import Policy
from askwise.policy.thresholds import decide
from askwise.tasks import Task
from askwise.tasks.labelled import LabelledCases

RESAMPLES = 500
LEVEL = 0.95
_RARE = 0.4
"""A class is rare below this part of an equal share: 20% of the cases, where there are two classes."""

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
    "mistakes": Metric("cost of mistakes", -1),
    "rmse": Metric("RMSE", -1),
    "mae": Metric("MAE", -1),
    "relative_rmse": Metric("RMSE over SD", -1),
}


@dataclass(frozen=True)
class Scorer:
    """Scores every policy on the same resamples, so that their differences are paired."""

    truth: Any
    task: Task
    policy: Policy
    weights: Floats
    """(cases, 1 + RESAMPLES): each case's weight as it is given, and then in each resample."""
    names: list[str]
    """The metrics. The first is the one that policies are compared by."""
    positives: list[int]
    """The classes that sensitivity and false alarms are about."""
    has_rare_class: bool = False

    @classmethod
    def on(
        cls,
        cases: LabelledCases,
        task: Task,
        policy: Policy,
        metric: str | None,
        resamples: int = RESAMPLES,
    ) -> "Scorer":
        if task.is_numeric:
            names = ["relative_rmse"] if task.is_several else ["rmse", "mae"]
        else:
            names = ["accuracy"]
        scorer = cls(cases.target, task, policy, _resamples(cases, resamples), names, positives=[])
        if not task.is_numeric and not task.is_several:
            scorer = scorer._with_class_metrics()
        return scorer if metric is None else scorer._compared_by(metric)

    def _with_class_metrics(self) -> "Scorer":
        classes = self.task.class_count
        totals = np.bincount(self.truth, self.weights[:, 0], classes)
        present = totals[totals > 0]
        has_majority = 2 * present.max() > present.sum()
        is_rare = bool(has_majority and present.min() < _RARE * present.mean())
        flagged = self.policy.cutoffs.flagged
        named = self.policy.positive_class if flagged is None else flagged
        names = ["accuracy"]
        positives = []
        if len(present) > 1 and (classes == 2 or is_rare or named is not None):
            usual = int(totals.argmax()) if is_rare else 0
            positives = [number for number in range(classes) if number != usual] if named is None else [named]
            by_class = ["auroc", "sensitivity", "false_alarms"]
            names = [*by_class, "accuracy"] if is_rare or flagged is not None else ["accuracy", *by_class]
        if self.policy.error_costs is not None:
            names = ["mistakes", *names]
        return replace(self, names=names, positives=positives, has_rare_class=is_rare)

    def _compared_by(self, metric: str) -> "Scorer":
        if metric not in self.names:
            hint = f"Choose from {listing(self.names)}."
            raise AskwiseError(f"There is no metric {metric!r:.40} for these cases. {hint}", ("metric",))
        if metric in ("sensitivity", "false_alarms"):
            raise AskwiseError(
                f"Policies cannot be compared by {metric} alone, since giving every case the same answer "
                "would win. Use 'auroc', or give error_costs.",
                ("metric",),
            )
        return replace(self, names=sorted(self.names, key=lambda name: name != metric))

    def of(self, rows: Bools, factors: Floats | None = None) -> "Scorer":
        """For some of the cases, with each one's weight multiplied by its factor."""
        weights = self.weights[rows] if factors is None else self.weights[rows] * factors[:, None]
        return replace(self, truth=self.truth[rows], weights=weights)

    def by_target(self) -> list["Scorer"]:
        """For each target, a scorer of its own block of the prediction."""
        names = ["rmse", "mae", "relative_rmse"] if self.task.is_numeric else ["accuracy"]
        pairs = zip(self.task.parts, self.task.split_target(self.truth), strict=True)
        return [replace(self, task=part, truth=truth, names=names) for part, truth in pairs]

    def __call__(self, prediction: Floats, cost: Floats) -> Scores:
        """NaN where a metric has no cases to go by."""
        with np.errstate(invalid="ignore", divide="ignore"):
            quality = self._quality(prediction)
        return {"cost": self.mean(cost).round(10)} | {name: quality[name] for name in self.names}

    def mean(self, values: Floats | Bools, among: Bools | None = None) -> Floats:
        """(1 + RESAMPLES,): the weighted mean over all cases, or over those `among`."""
        among = np.ones(len(values), bool) if among is None else among
        total, count = np.vstack([values * among, among], dtype=float) @ self.weights
        return np.divide(total, count, out=np.full(len(total), np.nan), where=count > 0)

    def _quality(self, prediction: Floats) -> Scores:
        if self.task.is_several:
            pairs = zip(self.by_target(), self.task.split(prediction), strict=True)
            name = self.names[0]
            each = [scorer._quality(block)[name] for scorer, block in pairs]
            return {name: np.average(each, axis=0, weights=self.task.weights)}
        return self._of_numbers(prediction) if self.task.is_numeric else self._of_classes(prediction)

    def _of_numbers(self, prediction: Floats) -> Scores:
        error = self.task.decide(prediction) - self.truth
        rmse = np.sqrt(self.mean(error**2))
        return {
            "relative_rmse": rmse,
            "rmse": rmse * self.task.scale,
            "mae": self.mean(np.abs(error)) * self.task.scale,
        }

    def _of_classes(self, proba: Floats) -> Scores:
        predicted = decide(proba, self.policy)
        scores = {"accuracy": self.mean(predicted == self.truth)}
        if self.policy.error_costs is not None:
            scores["mistakes"] = self.mean(self.policy.error_costs[self.truth, predicted])
        if self.positives:
            is_positive = np.isin(self.truth, self.positives)
            flagged = np.isin(predicted, self.positives)
            scores["sensitivity"] = self.mean(flagged, among=is_positive)
            scores["false_alarms"] = self.mean(flagged, among=~is_positive)
            ranked = self.positives if self.task.class_count == 2 else np.unique(self.truth)
            areas = np.array([auroc(proba[:, n], self.truth == n, self.weights) for n in ranked])
            scores["auroc"] = np.nansum(areas, axis=0) / np.isfinite(areas).sum(axis=0)
        return scores


def auroc(score: Floats, positive: Bools, weights: Floats) -> Floats:
    """P(a positive scores above a negative), ties counting half, for each column of `weights`."""
    if 2 * positive.sum() > len(positive):
        return auroc(-score, ~positive, weights)  # The same area, from fewer bins.
    edges = np.unique(score[positive])
    negatives = np.flatnonzero(~positive)
    # Odd bins hold the scores that equal a positive's, and even bins those in between.
    bins = np.searchsorted(edges, score, "left") + np.searchsorted(edges, score, "right")
    shape = (2 * len(edges) + 1, len(score))
    in_bin = sparse.csr_array((np.ones(len(negatives)), (bins[negatives], negatives)), shape=shape)
    negative_weight = in_bin @ weights  # (bins, columns of weights)
    below = negative_weight.cumsum(axis=0) - negative_weight / 2
    pairs_won = (weights[positive] * below[bins[positive]]).sum(axis=0)
    return pairs_won / (weights[positive].sum(axis=0) * negative_weight.sum(axis=0))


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
    resampled = values[1:][~np.isnan(values[1:])]
    tail = (1 - LEVEL) / 2
    ends = np.quantile(resampled, [tail, 1 - tail], method="nearest") if len(resampled) else (np.nan, np.nan)
    figures = {name: values[0], f"{name}_low": ends[0], f"{name}_high": ends[1]}
    return {key: float(value) if np.isfinite(value) else None for key, value in figures.items()}


def estimates(scores: Scores) -> Record:
    return {key: value for name, values in scores.items() for key, value in estimate(name, values).items()}
