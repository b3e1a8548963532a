"""Measures of quality, on the cases as they are and on bootstrap resamples of them."""

import copy
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.errors import AskwiseError, listing
from askwise.policy.options import Policy
from askwise.policy.step import decide
from askwise.tasks.target import Target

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
    """1 if more is better."""
    style: str | None = None
    """A format, or None for an amount."""


METRICS = {
    "accuracy": Metric("accuracy", 1, ".1%"),
    "auroc": Metric("AUROC", 1, ".3f"),
    "sensitivity": Metric("sensitivity", 1, ".1%"),
    "false_alarms": Metric("false alarms", -1, ".1%"),
    "mistakes": Metric("cost of mistakes", -1),
    "rmse": Metric("RMSE", -1),
    "mae": Metric("MAE", -1),
}


class Scorer:
    """Scores every policy on the same resamples, so that their differences are paired."""

    def __init__(
        self, truth: Ints | Floats, target: Target, policy: Policy, metric: str | None = None
    ) -> None:
        self.truth, self.target, self.policy = truth, target, policy
        self.weights = _resamples(len(truth))
        self.rare = False
        self.positives: list[int] = []
        """The classes that sensitivity and false alarms are about."""
        self.names = ["rmse", "mae"] if target.classes is None else self._class_metrics(len(target.classes))
        """The first is the one that policies are compared by."""
        if metric is not None:
            if metric not in self.names:
                hint = f"Choose from {listing(self.names)}."
                raise AskwiseError(f"There is no metric {metric!r:.40} for these cases. {hint}", ("metric",))
            if metric in ("sensitivity", "false_alarms"):
                raise AskwiseError(
                    f"Policies cannot be compared by {metric} alone, since one answer for all wins. "
                    "Use 'auroc', or give error_costs.",
                    ("metric",),
                )
            self.names.sort(key=lambda name: name != metric)

    def _class_metrics(self, classes: int) -> list[str]:
        counts = np.bincount(self.truth, minlength=classes)
        seen, flagged = counts[counts > 0], self.policy.cutoffs.flagged
        self.rare = rare = bool(seen.min() < _RARE * seen.mean() and 2 * seen.max() > seen.sum())
        names = ["accuracy"]
        if len(seen) > 1 and (classes == 2 or rare or flagged is not None):
            usual = int(counts.argmax()) if rare else 0
            self.positives = [n for n in range(classes) if n != usual] if flagged is None else [flagged]
            names = ["accuracy", "auroc", "sensitivity", "false_alarms"]
            if rare or flagged is not None:
                names = [*names[1:], "accuracy"]
        return names if self.policy.error_costs is None else ["mistakes", *names]

    def of(self, rows: Bools, weights: Floats | None = None) -> "Scorer":
        """For some of the cases, each with a weight of its own if `weights` are given."""
        part = copy.copy(self)
        part.truth = self.truth[rows]
        part.weights = self.weights[rows] if weights is None else self.weights[rows] * weights[:, None]
        return part

    def __call__(self, prediction: Floats, cost: Floats) -> Scores:
        """NaN where a metric has no cases to go by."""
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = self._of_classes(prediction) if self.target.labels else self._of_numbers(prediction)
            return {"cost": self._mean(cost).round(10)} | {name: scores[name] for name in self.names}

    def _mean(self, values: Floats | Bools) -> Floats:
        total, count = np.vstack([values, np.ones(len(values))], dtype=float) @ self.weights
        return total / count

    def _of_numbers(self, prediction: Floats) -> Scores:
        error = (prediction[:, 0] - self.truth) * self.target.scale
        return {"rmse": np.sqrt(self._mean(error**2)), "mae": self._mean(np.abs(error))}

    def _of_classes(self, proba: Floats) -> Scores:
        said = decide(proba, self.policy)
        scores = {"accuracy": self._mean(said == self.truth)}
        if self.policy.error_costs is not None:
            scores["mistakes"] = self._mean(self.policy.error_costs[self.truth.astype(int), said])
        if self.positives:
            positive, alarm = np.isin(self.truth, self.positives), np.isin(said, self.positives)
            scores["sensitivity"] = self._mean(alarm & positive) / self._mean(positive)
            scores["false_alarms"] = self._mean(alarm & ~positive) / self._mean(~positive)
            ranked = self.positives if len(proba.T) == 2 else np.unique(self.truth)
            areas = np.array([auroc(proba[:, n], self.truth == n, self.weights) for n in ranked])
            scores["auroc"] = np.nansum(areas, axis=0) / np.isfinite(areas).sum(axis=0)
        return scores


def auroc(score: Floats, positive: Bools, weights: Floats) -> Floats:
    """P(a positive scores above a negative), ties counting half, for each column of `weights`."""
    if 2 * positive.sum() > len(positive):
        score, positive = -score, ~positive
    marks, negative = np.unique(score[positive]), np.flatnonzero(~positive)
    # Odd bins hold the scores that equal a positive's, and even bins those in between.
    bins = np.searchsorted(marks, score, "left") + np.searchsorted(marks, score, "right")
    shape = (2 * len(marks) + 1, len(score))
    mass = sparse.csr_array((np.ones(len(negative)), (bins[negative], negative)), shape=shape) @ weights
    below = mass.cumsum(axis=0) - mass / 2
    own = weights[positive]
    return (own * below[bins[positive]]).sum(axis=0) / (own.sum(axis=0) * mass.sum(axis=0))


def _resamples(count: int) -> Floats:
    """(cases, 1 + RESAMPLES): how often each case is drawn. The first column is the cases themselves."""
    rng, weights = np.random.default_rng(0), np.ones((count, 1 + RESAMPLES))
    for column in weights.T[1:]:
        column[:] = np.bincount(rng.integers(count, size=count), minlength=count)
    return weights


def estimate(name: str, values: Floats) -> Record:
    """`name`, and the ends of its percentile interval as `name_low` and `name_high`. None if unknown."""
    drawn, tail = values[1:][~np.isnan(values[1:])], (1 - LEVEL) / 2
    ends = np.quantile(drawn, [tail, 1 - tail], method="nearest") if len(drawn) else (np.nan, np.nan)
    figures = zip((name, f"{name}_low", f"{name}_high"), (values[0], *ends), strict=True)
    return {key: float(value) if np.isfinite(value) else None for key, value in figures}


def estimates(scores: Scores) -> Record:
    return {key: value for name, values in scores.items() for key, value in estimate(name, values).items()}
