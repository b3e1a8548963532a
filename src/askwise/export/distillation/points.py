"""From chosen features to one target's score in round points."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise._utils.lazy import lazy
from askwise.export.distillation.bands import best_cuts
from askwise.export.distillation.features import Feature
from askwise.export.distillation.rounding import rounded
from askwise.export.distillation.stepwise import backward
from askwise.models._protocol import ClassScore, NumberScore, Score, Term
from askwise.models._protocol.scores import CUT_TOLERANCE, total_of
from askwise.tasks import Task

RIDGE = 2.0
"""In cases, so that a score of few cases is shrunk more."""
LEAST_CASES = 3
"""The fewest cases in a band, or on one side of a split."""
_POINTS = 10.0
"""The standard deviation of a score for classes."""
_PRECISION = 0.03
"""Rounding a term may move a typical case's score by this share of what it has to tell apart."""
_PRIOR_CASES = 5
"""In a standard deviation, the error that the model expects counts as this many real cases."""
_LEAST_STD = 1e-4
"""In the target's own deviations. Even an exact score is rounded."""


class NumberLabels(NamedTuple):
    """One numeric target's columns of a `Sample`, for the rows of a leaf."""

    mean: Floats
    noise: Floats
    surprise: Floats


class Scored(NamedTuple):
    score: Score
    loss: float
    parts: int
    """The terms and cuts that a reader has to follow."""
    residual: Floats
    """(rows, outputs)."""


@dataclass(frozen=True)
class Candidates:
    """The rows of one leaf, and the features that its scores may use."""

    values: Floats
    weights: Floats
    """(rows,), adding up to 1."""
    size: float
    """The number of real cases that the rows stand for."""
    features: list[Feature]
    mean: Floats
    """(features,), in their own units."""
    centred: Floats
    """(rows, features): each less its mean, and 0 where it is not known."""

    @lazy
    def gram(self) -> Floats:
        """(features, features): their covariance."""
        return self.covariance(self.centred)

    def ridged(self, unexplained: float = 1.0) -> Floats:
        """`gram` with a ridge, in proportion to the share of the label that is `unexplained`."""
        ridge = RIDGE * unexplained / self.size + 1e-9
        return self.gram + np.diag(ridge * self.gram.diagonal())

    def covariance(self, labels: Floats) -> Floats:
        return (self.centred.T * self.weights) @ labels

    def terms(self, kept: Ints, slopes: Floats, tolerance: float, variances: Floats) -> tuple[Term, ...]:
        """Each is rounded as far as moves a typical case's total by `tolerance`."""
        spreads = np.sqrt(self.gram.diagonal()[kept])
        terms = []
        for number, slope, spread, variance in zip(kept, slopes, spreads, variances, strict=True):
            feature = self.features[number]
            points = rounded(slope, min(tolerance / spread, abs(slope) / 4))
            if_unknown = rounded(points * self.mean[number], tolerance)
            terms.append(Term(feature.column, feature.test, points, if_unknown, float(f"{variance:.3g}")))
        return tuple(terms)


def class_score(candidates: Candidates, outputs: Floats, estimate: Floats, penalty: float) -> Scored:
    """The score is the leading linear discriminant of the classes, cut into bands."""
    masses = candidates.weights[:, None] * outputs
    terms = _discriminant(candidates, outputs * entropy_scale(estimate), penalty)
    total = total_of(terms, candidates.values)
    least_share = min(0.5, LEAST_CASES / candidates.size)
    cuts = best_cuts(total, masses, penalty, least_share) if terms else np.zeros(0)

    band = np.searchsorted(cuts - CUT_TOLERANCE, total, side="right")
    in_band = (band == np.arange(len(cuts) + 1)[:, None]) @ masses  # (bands, classes)
    share = in_band.sum(axis=1, keepdims=True)
    loss = special.entr(in_band).sum() - special.entr(share).sum()
    # A band counts the leaf's own estimate as one more case.
    bands = (in_band * candidates.size + estimate) / (share * candidates.size + 1)
    score = ClassScore(terms if len(cuts) else (), cuts, bands)
    return Scored(score, float(loss), len(score.terms) + len(cuts), outputs - bands[band])


def _discriminant(candidates: Candidates, labels: Floats, penalty: float) -> tuple[Term, ...]:
    if not candidates.features:
        return ()
    gram = candidates.ridged()
    covariance = candidates.covariance(labels)
    explained = covariance.T @ np.linalg.solve(gram, covariance)
    contrast = np.linalg.eigh(explained).eigenvectors[:, -1]
    # The score rises towards the later of the two classes that it parts most.
    contrast *= 1 if contrast.argmax() > contrast.argmin() else -1
    kept, slopes = backward(gram, covariance @ contrast, penalty)
    if not len(kept):
        return ()
    if len(kept) == 1:
        # One point for each unit puts the cuts in the column's own units.
        spread = np.sqrt(gram[kept[0], kept[0]])
        return candidates.terms(kept, np.ones(1), _PRECISION * spread, np.zeros(1))
    spread = np.sqrt(slopes @ gram[np.ix_(kept, kept)] @ slopes)
    return candidates.terms(kept, slopes * _POINTS / spread, _PRECISION * _POINTS, np.zeros(len(kept)))


def number_score(candidates: Candidates, labels: NumberLabels, task: Task, penalty: float) -> Scored:
    """The score is the ridge regression itself, in the target's units."""
    weights = candidates.weights
    label = labels.mean
    noise = weights @ labels.noise
    variance = weights @ (label - weights @ label) ** 2 + noise
    covariance = candidates.covariance(label)
    explained = covariance @ np.linalg.solve(candidates.ridged(0.0), covariance)
    unexplained = max(0.0, float(1 - explained / (variance + 1e-12)))
    kept, slopes = backward(candidates.ridged(unexplained), covariance, penalty)
    explained_by_term = slopes * covariance[kept]
    tolerance = _PRECISION * task.scale * np.sqrt(max(variance - explained_by_term.sum(), _LEAST_STD**2))
    terms = candidates.terms(kept, slopes * task.scale, tolerance, explained_by_term.clip(0) * task.scale**2)

    in_units = task.decode(label)
    total = total_of(terms, candidates.values)
    constant = rounded(weights @ (in_units - total), tolerance / 2)
    low = not_below_floor(rounded(in_units.min(), tolerance), task)
    high = max(low, rounded(in_units.max(), tolerance))
    residual = (in_units - (constant + total).clip(low, high)) / task.scale
    loss = float(weights @ residual**2 + noise)
    std = deviation(candidates, labels, residual, len(terms), task)
    score = NumberScore(terms, constant, low, high, std)
    return Scored(score, loss, len(terms), residual[:, None])


def deviation(
    candidates: Candidates, labels: NumberLabels, residual: Floats, terms: int, task: Task
) -> float:
    """The round standard deviation of an answer that leaves this `residual`, in the target's units.

    It is the error on the real outcomes, shrunk towards the error that the model expects. Akaike's final
    prediction error allows for the constant and the terms having been fitted to these cases.
    """
    weights = candidates.weights
    expected = weights @ (residual**2 + labels.noise)
    is_real = ~np.isnan(labels.surprise)
    observed = weights[is_real] @ (residual + labels.surprise)[is_real] ** 2
    prior_weight = _PRIOR_CASES / candidates.size
    variance = (observed + prior_weight * expected) / (weights[is_real].sum() + prior_weight)
    optimism = 1 + 2 * (terms + 1) / max(candidates.size, terms + 1)
    std = task.scale * max(np.sqrt(variance * optimism), _LEAST_STD)
    return rounded(std, std / 200)


def entropy_scale(probabilities: Floats) -> float:
    """The factor on class indicators that makes their variance equal their entropy, so gains are in nats."""
    variance = 1 - (probabilities**2).sum()
    return float(np.sqrt(special.entr(probabilities).sum() / max(variance, 1e-12)))


def not_below_floor(number: float, task: Task) -> float:
    floor = getattr(task, "floor", None)
    return number if floor is None else max(number, floor)
