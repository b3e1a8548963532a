"""One target's answer at an ending: an estimate for all of its cases, and a score in round points."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise._utils.lazy import lazy
from askwise.export.distillation.features import Feature, rounded, roundest
from askwise.export.distillation.sample import Sample
from askwise.models._protocol import CUT_TOLERANCE, ClassScore, NumberScore, Score, Term, total_of
from askwise.policy.options import Policy
from askwise.policy.thresholds import HIGH, LOW, zones
from askwise.tasks import Task
from askwise.tasks.number import NumberTask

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
_MOST_BANDS = 6
_CANDIDATES = 32
_LEEWAY = 0.002
"""A cut may move past this share of the cases to become a round number."""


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

    rows: Ints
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
            terms.append(
                Term(feature.column, feature.test, points, if_unknown, float(f"{variance**0.5:.2g}") ** 2)
            )
        return tuple(terms)


class Target(ABC):
    """One target, and its columns of the sample's labels."""

    def __init__(self, task: Task, sample: Sample, columns: Ints, policy: Policy) -> None:
        self.task = task
        self.sample = sample
        self.columns = columns
        self.policy = policy
        self.labels = sample.outputs[:, columns]

    @abstractmethod
    def estimate(self, candidates: Candidates) -> Floats:
        """The prediction for these rows as a whole."""

    @abstractmethod
    def score(self, candidates: Candidates, estimate: Floats, penalty: float) -> Scored:
        """The best score of which each part removes `penalty` of loss."""

    @abstractmethod
    def surprisal(self, prediction: Floats, rows: Ints) -> float:
        """The log loss of `prediction` over `rows`, which also grows where it claims too much."""

    def label_scale(self, estimate: Floats) -> float:
        """The factor on labels that puts their squared errors on the scale of the loss."""
        return 1.0

    @property
    @abstractmethod
    def prior_loss(self) -> float:
        """The mean loss for a case of which nothing is known."""

    @property
    @abstractmethod
    def chance_gain(self) -> float:
        """What fitting one parameter to noise takes off the total loss."""


def targets_of(sample: Sample, policy: Policy) -> list[Target]:
    kind = _Number if sample.task.is_numeric else _Classes
    widths = [part.class_count or 1 for part in sample.task.parts]
    blocks = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
    return [kind(part, sample, block, policy) for part, block in zip(sample.task.parts, blocks, strict=True)]


class _Classes(Target):
    @lazy
    def _prior(self) -> Floats:
        return self.sample.weights @ self.labels

    @property
    def prior_loss(self) -> float:
        return float(self._loss(self._prior))

    @property
    def chance_gain(self) -> float:
        return 1.0

    def estimate(self, candidates: Candidates) -> Floats:
        """The prior counts as one more case."""
        means = candidates.weights @ self.labels[candidates.rows]
        return (candidates.size * means + self._prior) / (candidates.size + 1)

    def label_scale(self, estimate: Floats) -> float:
        """It makes the variance of the class indicators equal their loss, so that gains are in nats."""
        variance = 1 - (estimate**2).sum()
        return float(np.sqrt(self._loss(estimate) / max(variance, 1e-12)))

    def score(self, candidates: Candidates, estimate: Floats, penalty: float) -> Scored:
        """The leading linear discriminant of the classes, cut into bands."""
        labels = self.labels[candidates.rows]
        masses = candidates.weights[:, None] * labels
        terms = _discriminant(candidates, labels * self.label_scale(estimate), penalty)
        total = total_of(terms, candidates.values)
        least_share = min(0.5, LEAST_CASES / candidates.size)
        cuts = _best_cuts(total, masses, self._loss, penalty, least_share) if terms else np.zeros(0)

        band = np.searchsorted(cuts - CUT_TOLERANCE, total, side="right")
        in_band = (band == np.arange(len(cuts) + 1)[:, None]) @ masses  # (bands, classes)
        share = in_band.sum(axis=1, keepdims=True)
        # A band counts the leaf's own estimate as one more case.
        bands = (in_band * candidates.size + estimate) / (share * candidates.size + 1)
        score = ClassScore(terms if len(cuts) else (), cuts, bands)
        return Scored(
            score, float(self._loss(in_band).sum()), len(score.terms) + len(cuts), labels - bands[band]
        )

    def surprisal(self, prediction: Floats, rows: Ints) -> float:
        """It is infinite if the cases that it puts in a zone do not, as a whole, belong there."""
        masses = self.sample.weights[rows, None] * self.labels[rows]
        for zone in (LOW, HIGH) if self.policy.has_zones else ():
            inside = masses[zones(prediction, self.policy) == zone].sum(axis=0)
            if inside.any() and zones(inside / inside.sum(), self.policy) != zone:
                return np.inf
        return float(-(masses * np.log(prediction + 1e-12)).sum())

    def _loss(self, masses: Floats) -> Floats:
        """(...): the loss of one answer for cases with these `masses` of each class, (..., classes).

        It is their entropy. With zones, it adds the cheapest of three decisions: to leave the cases
        undecided, at one nat each, to rule them out or to rule them in. Mistakes are priced so that the
        last two begin to pay at their thresholds. A calibrated threshold for a class counts likewise.
        """
        policy = self.policy
        share = masses.sum(axis=-1)
        entropy = special.entr(masses).sum(axis=-1) - special.entr(share)
        if policy.cutoffs.flagged is not None:
            missed = masses[..., policy.cutoffs.flagged] / max(policy.cutoffs.flag_at, 1e-9)
            return entropy + np.minimum(share, missed)
        if not policy.has_zones:
            return entropy
        positive = masses[..., policy.positive_class]
        cheapest = share
        if policy.rule_out:
            cheapest = np.minimum(cheapest, positive / policy.rule_out)
        if policy.rule_in is not None and policy.rule_in < 1:
            cheapest = np.minimum(cheapest, (share - positive) / (1 - policy.rule_in))
        return entropy + cheapest


class _Number(Target):
    @property
    def prior_loss(self) -> float:
        return 1.0

    @property
    def chance_gain(self) -> float:
        """Two residual variances."""
        return 2 * self.sample.model_uncertainty / len(self.sample.task.parts)

    def estimate(self, candidates: Candidates) -> Floats:
        task = self.task
        label = self.labels[candidates.rows, 0]
        mean = candidates.weights @ label
        std = self._deviation(candidates, label - mean, terms=0)
        answer = self._possible(rounded(float(task.decode(mean)), std / 200))
        return np.array([answer - task.mean, std]) / task.scale

    def score(self, candidates: Candidates, estimate: Floats, penalty: float) -> Scored:
        """The ridge regression itself, in the target's units."""
        task = self.task
        weights = candidates.weights
        label = self.labels[candidates.rows, 0]
        noise = weights @ self._noise(candidates.rows)
        variance = weights @ (label - weights @ label) ** 2 + noise
        covariance = candidates.covariance(label)
        explained = covariance @ np.linalg.solve(candidates.ridged(0.0), covariance)
        unexplained = max(0.0, float(1 - explained / (variance + 1e-12)))
        kept, slopes = _backward(candidates.ridged(unexplained), covariance, penalty)
        explained_by_term = slopes * covariance[kept]
        tolerance = _PRECISION * task.scale * np.sqrt(max(variance - explained_by_term.sum(), _LEAST_STD**2))
        variances = explained_by_term.clip(0) * task.scale**2
        terms = candidates.terms(kept, slopes * task.scale, tolerance, variances)

        in_units = task.decode(label)
        total = total_of(terms, candidates.values)
        constant = rounded(weights @ (in_units - total), tolerance / 2)
        low = self._possible(rounded(in_units.min(), tolerance))
        high = max(low, self._possible(rounded(in_units.max(), tolerance)))
        residual = (in_units - (constant + total).clip(low, high)) / task.scale
        score = NumberScore(terms, constant, low, high, self._deviation(candidates, residual, len(terms)))
        return Scored(score, float(weights @ residual**2 + noise), len(terms), residual[:, None])

    def surprisal(self, prediction: Floats, rows: Ints) -> float:
        mean, std = prediction.T
        squares = (self.labels[rows, 0] - mean) ** 2 + self._noise(rows)
        return float(self.sample.weights[rows] @ (np.log(std) + squares / (2 * std**2)))

    def _noise(self, rows: Ints) -> Floats:
        return self.sample.noise[rows, self.columns[0]]

    def _possible(self, number: float) -> float:
        assert isinstance(self.task, NumberTask)
        return float(np.clip(number, self.task.floor, self.task.ceiling))

    def _deviation(self, candidates: Candidates, residual: Floats, terms: int) -> float:
        """The round standard deviation of an answer that leaves this `residual`, in the target's units.

        It is the error on the real outcomes, shrunk towards the error that the model expects. Akaike's final
        prediction error allows for the constant and the terms having been fitted to these cases.
        """
        weights = candidates.weights
        expected = weights @ (residual**2 + self._noise(candidates.rows))
        surprise = self.sample.surprise[candidates.rows, self.columns[0]]
        is_real = ~np.isnan(surprise)
        observed = weights[is_real] @ (residual + surprise)[is_real] ** 2
        prior_weight = _PRIOR_CASES / candidates.size
        variance = (observed + prior_weight * expected) / (weights[is_real].sum() + prior_weight)
        optimism = 1 + 2 * (terms + 1) / max(candidates.size, terms + 1)
        std = self.task.scale * max(np.sqrt(variance * optimism), _LEAST_STD)
        return rounded(std, std / 200)


def _discriminant(candidates: Candidates, labels: Floats, penalty: float) -> tuple[Term, ...]:
    if not candidates.features:
        return ()
    gram = candidates.ridged()
    covariance = candidates.covariance(labels)
    explained = covariance.T @ np.linalg.solve(gram, covariance)
    contrast = np.linalg.eigh(explained).eigenvectors[:, -1]
    # The score rises towards the later of the two classes that it parts most.
    contrast *= 1 if contrast.argmax() > contrast.argmin() else -1
    kept, slopes = _backward(gram, covariance @ contrast, penalty)
    if not len(kept):
        return ()
    if len(kept) == 1:
        # One point for each unit puts the cuts in the column's own units.
        spread = np.sqrt(gram[kept[0], kept[0]])
        return candidates.terms(kept, np.ones(1), _PRECISION * spread, np.zeros(1))
    spread = np.sqrt(slopes @ gram[np.ix_(kept, kept)] @ slopes)
    return candidates.terms(kept, slopes * _POINTS / spread, _PRECISION * _POINTS, np.zeros(len(kept)))


def _backward(gram: Floats, covariance: Floats, least_gain: float) -> tuple[Ints, Floats]:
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


def _best_cuts(
    total: Floats, masses: Floats, loss: Callable[[Floats], Floats], penalty: float, least_share: float
) -> Floats:
    """The cuts with the least `loss` plus `penalty` for each, by dynamic programming.

    `total` is (rows,), and `masses` is (rows, classes), adding up to 1. Each band holds `least_share`.
    """
    order = np.argsort(total, kind="stable")
    total = total[order]
    masses = masses[order]
    below = np.r_[np.zeros((1, masses.shape[1])), masses.cumsum(axis=0)]
    edges = _candidate_edges(total, below)

    between = (below[edges][None] - below[edges][:, None]).clip(0)  # (first edge, last edge, classes)
    band_cost = np.where(between.sum(axis=2) >= least_share, loss(between) + penalty, np.inf)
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
