"""From chosen features to one target's score in round points."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise.export.distillation.bands import best_cuts
from askwise.export.distillation.features import Feature
from askwise.export.distillation.rounding import rounded
from askwise.export.distillation.stepwise import backward
from askwise.models._protocol import ClassScore, NumberScore, Score, Term
from askwise.models._protocol.scores import CUT_TOLERANCE, total_of
from askwise.tasks import Task

_POINTS = 10.0
"""The standard deviation of a score for classes."""
_PRECISION = 0.03
"""Rounding a term may move a typical case's score by this share of what it has to tell apart."""
_LEAST_STD = 1e-4
"""In the target's own deviations. Even an exact score is rounded."""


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
    gram: Floats
    """(features, features): their covariance, with a ridge."""

    def covariance(self, labels: Floats) -> Floats:
        return (self.centred.T * self.weights) @ labels

    def terms(self, kept: Ints, slopes: Floats, tolerance: float, variances: Floats) -> tuple[Term, ...]:
        spreads = np.sqrt(self.gram.diagonal()[kept])
        terms = []
        for number, slope, spread, variance in zip(kept, slopes, spreads, variances, strict=True):
            column, test = self.features[number]
            points = rounded(slope, min(tolerance / spread, abs(slope) / 4))
            if_unknown = rounded(points * self.mean[number], tolerance)
            terms.append(Term(column, test, points, if_unknown, float(variance)))
        return tuple(terms)


def class_score(candidates: Candidates, outputs: Floats, estimate: Floats, penalty: float) -> Scored:
    """The score is the leading linear discriminant of the classes, cut into bands."""
    weights = candidates.weights
    masses = weights[:, None] * outputs
    terms: tuple[Term, ...] = ()
    cuts = np.zeros(0)
    if candidates.features:
        covariance = candidates.covariance(outputs) * entropy_scale(estimate)
        explained = covariance.T @ np.linalg.solve(candidates.gram, covariance)
        contrast = np.linalg.eigh(explained).eigenvectors[:, -1]
        # The score rises towards the later of the two classes that it parts most.
        contrast *= 1 if contrast.argmax() > contrast.argmin() else -1
        kept, slopes = backward(candidates.gram, covariance @ contrast, penalty)
        if len(kept):
            spread = np.sqrt(slopes @ candidates.gram[np.ix_(kept, kept)] @ slopes)
            terms = candidates.terms(
                kept, slopes * _POINTS / spread, _PRECISION * _POINTS, np.zeros(len(kept))
            )
    total = total_of(terms, candidates.values)
    if terms:
        cuts = best_cuts(total, masses, penalty, least_share=min(0.5, 3 / candidates.size))

    band = np.searchsorted(cuts - CUT_TOLERANCE, total, side="right")
    in_band = (band == np.arange(len(cuts) + 1)[:, None]) @ masses
    share = in_band.sum(axis=1, keepdims=True)
    loss = special.entr(in_band).sum() - special.entr(share).sum()
    # A band counts the leaf's own estimate as one more case.
    bands = (in_band * candidates.size + estimate) / (share * candidates.size + 1)
    score = ClassScore(terms if len(cuts) else (), cuts, bands)
    return Scored(score, float(loss), len(score.terms) + len(cuts), outputs - bands[band])


def number_score(candidates: Candidates, outputs: Floats, noise: float, task: Task, penalty: float) -> Scored:
    """The score is the least-squares fit itself, in the target's units."""
    weights = candidates.weights
    label = outputs[:, 0]
    covariance = candidates.covariance(label)
    kept, slopes = backward(candidates.gram, covariance, penalty)
    shares = slopes * covariance[kept]
    variance = weights @ (label - weights @ label) ** 2 - shares.sum() + noise
    tolerance = _PRECISION * task.scale * np.sqrt(max(variance, _LEAST_STD**2))
    terms = candidates.terms(kept, slopes * task.scale, tolerance, shares.clip(0) * task.scale**2)

    in_units = task.decode(label)
    total = total_of(terms, candidates.values)
    constant = rounded(weights @ (in_units - total), tolerance / 2)
    low = not_below_floor(rounded(in_units.min(), tolerance), task)
    high = max(low, rounded(in_units.max(), tolerance))
    residual = (in_units - (constant + total).clip(low, high)) / task.scale
    loss = float(weights @ residual**2 + noise)

    # Akaike's final prediction error allows for the terms having been fitted to these rows.
    optimism = 1 + 2 * (len(terms) + 1) / max(candidates.size, len(terms) + 1)
    std = task.scale * max(np.sqrt(loss * optimism), _LEAST_STD)
    score = NumberScore(terms, constant, low, high, rounded(std, std / 200))
    return Scored(score, loss, len(terms), residual[:, None])


def entropy_scale(probabilities: Floats) -> float:
    """The factor on class indicators that makes their variance equal their entropy, so gains are in nats."""
    variance = 1 - (probabilities**2).sum()
    return float(np.sqrt(special.entr(probabilities).sum() / max(variance, 1e-12)))


def not_below_floor(number: float, task: Task) -> float:
    floor = getattr(task, "floor", None)
    return number if floor is None else max(number, floor)
