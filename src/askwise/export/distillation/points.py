"""From chosen features to one target's score in round points."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise._utils.lazy import lazy
from askwise.export.distillation.features import Feature, rounded, roundest
from askwise.models._protocol import CUT_TOLERANCE, ClassScore, NumberScore, Score, Term, total_of
from askwise.tasks import Task

# Cut a score into the bands that best tell the classes apart.

_MOST_BANDS = 6
_CANDIDATES = 32
_LEEWAY = 0.002
"""A cut may move past this share of the cases to become a round number."""


def best_cuts(total: Floats, masses: Floats, penalty: float, least_share: float) -> Floats:
    """The cuts with the least entropy plus `penalty` for each, by dynamic programming.

    `total` is (rows,), and `masses` is (rows, classes), adding up to 1. Each band holds `least_share`.
    """
    order = np.argsort(total, kind="stable")
    total = total[order]
    masses = masses[order][:, masses.sum(axis=0) > 1e-4]
    below = np.r_[np.zeros((1, masses.shape[1])), masses.cumsum(axis=0)]
    edges = _candidate_edges(total, below)

    between = (below[edges][None] - below[edges][:, None]).clip(0)  # (first edge, last edge, classes)
    share = between.sum(axis=2)
    entropy = special.entr(between).sum(axis=2) - special.entr(share)
    band_cost = np.where(share >= least_share, entropy + penalty, np.inf)
    return np.unique([_round_cut(total, row) for row in edges[_cheapest_edges(band_cost)]])


def _candidate_edges(total: Floats, below: Floats) -> Ints:
    """The rows at which a band may start, then the number of rows. They lie closer where classes are rare.

    `below` is (rows + 1, classes): the mass of each class before each row.
    """
    usual = below[:, below[-1].argmax()]
    rare = below.sum(axis=1) - usual
    progress = usual / usual[-1] + rare / max(rare[-1], 1e-12)
    rows = np.searchsorted(progress, np.arange(1, _CANDIDATES) / _CANDIDATES * progress[-1])
    first_of_equals = np.searchsorted(total, total[rows.clip(max=len(total) - 1)] - 1e-7)
    return np.unique(np.r_[0, first_of_equals, len(total)])


def _cheapest_edges(band_cost: Floats) -> list[int]:
    """The inner edges of the cheapest bands. `band_cost` is (first edge, last edge)."""
    cost_up_to = band_cost[0]
    best_starts = []
    for _ in range(_MOST_BANDS - 1):
        with_another = cost_up_to[:, None] + band_cost
        if not with_another[:, -1].min() < cost_up_to[-1]:
            break
        best_starts.append(with_another.argmin(axis=0))
        cost_up_to = with_another.min(axis=0)
    edges = [-1]
    for start_before in reversed(best_starts):
        edges.append(start_before[edges[-1]])
    return edges[1:]


def _round_cut(total: Floats, row: int) -> float:
    """A round total at which about the rows from `row` on begin."""
    leeway = int(_LEEWAY * len(total))
    last_below = total[max(row - 1 - leeway, 0)]
    first_above = total[min(row + leeway, len(total) - 1)]
    return roundest(last_below + 1e-8, first_above + 1e-10)


# Least squares that takes in or lets go one feature at a time.


class ForwardSelection:
    """Forward selection, by a Cholesky factor that grows a row at a time.

    `features` is (rows, features) and `labels` is (rows, labels). Both are centred, and scaled by the root
    of weights that add up to 1. The `ridge` is a share of each feature's variance.
    """

    def __init__(self, features: Floats, labels: Floats, ridge: float, most: int) -> None:
        self.features = features
        self.chosen: list[int] = []
        variance = np.einsum("ij,ij->j", features, features).astype(float)
        self._floor = ridge * variance + 1e-6
        self._variance = variance + self._floor
        self._covariance = (features.T @ labels.astype(features.dtype)).astype(float)
        self._factor = np.zeros((most, features.shape[1]))

    def gains(self) -> Floats:
        """(features,): the drop in squared error from taking in each, beside those that are chosen."""
        return (self._covariance**2).sum(axis=1) / self._variance

    def take(self, feature: int) -> None:
        root = np.sqrt(self._variance[feature])
        covariance = self.features[:, feature] @ self.features
        row = (covariance - self._factor[:, feature] @ self._factor) / root
        self._covariance -= np.outer(row, self._covariance[feature] / root)
        self._covariance[feature] = 0.0
        self._variance = np.maximum(self._variance - row**2, self._floor)
        self._factor[len(self.chosen)] = row
        self.chosen.append(feature)


def backward(gram: Floats, covariance: Floats, least_gain: float) -> tuple[Ints, Floats]:
    """Drop features until each that is left removes `least_gain` of squared error. Give those, and slopes."""
    kept = np.arange(len(covariance))
    while len(kept):
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
        slopes = inverse @ covariance[kept]
        gains = slopes**2 / inverse.diagonal()
        if gains.min() >= least_gain:
            return kept, slopes
        kept = np.delete(kept, gains.argmin())
    return kept, np.zeros(0)


# From chosen features to one target's score in round points.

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
