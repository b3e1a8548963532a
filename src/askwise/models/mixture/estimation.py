"""Estimates a mixture from training rows, for given hyperparameters.

The rows are encoded, and their empty Gaussian cells are filled by expectation-maximisation. The rows of each
class are clustered, and each cluster's moments are shrunk into a component.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.cluster import vq

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.models.base import MANY_CATEGORIES, Problem
from askwise.models.mixture.components import Components
from askwise.models.mixture.encoding import Encoding, Style

_MOST_FILLING_ROUNDS = 25
_FILLING_SETTLED = 2e-3
"""Filling ends once no covariance moves by more than this."""
_NUMBERS_AT_ONCE = 2_000_000
_MOST_GAUSSIAN = 160
"""A covariance grows with the square of this, so the less relevant columns of a wider table are binned."""
_MOST_COVARIANCE = 2_000_000
"""The most numbers in one covariance for each class."""
FEWEST_ROWS = 8
"""A class gets at most one component for this many of its rows."""
_KMEANS_SETTLED = 0.01
"""k-means ends once its mean distance falls by less than this share of the spread of the points."""
_REFINING_ROUNDS = 4
_NO_COMPONENT = -1e4
"""The log prior that fills the places of a class with too few rows."""


def expected_cells(table: Floats, classes: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Fill `table` with conditional means, under a Gaussian with a mean for each class and one covariance.

    Filled cells vary less than real ones. The second result, (columns, columns), is the covariance that
    they lack, as the mean over rows.
    """
    is_empty = np.isnan(table)
    filled = np.where(is_empty, 0.0, table)
    width = table.shape[1]
    lacking = np.diag(is_empty.mean(axis=0))
    if not is_empty.any():
        return filled, lacking
    shares = weights / weights.sum()
    membership = np.eye(classes.max() + 1)[classes] * shares[:, None]
    covariance = np.zeros((width, width))
    for _ in range(_MOST_FILLING_ROUNDS):
        means = (membership.T @ filled / (membership.sum(axis=0)[:, None] + 1e-12))[classes]
        residuals = filled - means
        previous, covariance = covariance, residuals.T @ (residuals * shares[:, None]) + lacking
        if np.abs(covariance - previous).max() < _FILLING_SETTLED:
            break
        precision = np.linalg.inv(covariance + np.eye(width) * width / (width + len(table)) / 4)
        residuals[is_empty] = 0.0
        lacking = _expectation(residuals, is_empty, precision, shares)
        filled = means + residuals
    return filled, lacking


def _expectation(residuals: Floats, is_empty: Floats, precision: Floats, shares: Floats) -> Floats:
    """Fill the empty `residuals` in place, and return their mean conditional covariance.

    With P the precision, the empty cells e of a row have covariance inv(P_ee) and mean -inv(P_ee) P_eo x_o.
    """
    width = len(precision)
    pulls = residuals @ precision
    counts = is_empty.sum(axis=1)
    total = np.zeros(width * width)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count**2 // _NUMBERS_AT_ONCE):
            columns = is_empty[rows].nonzero()[1].reshape(len(rows), count)
            pairs = columns[:, :, None] * width + columns[:, None, :]
            covariances = np.linalg.inv(precision.take(pairs))
            cells = rows[:, None], columns
            residuals[cells] = -np.einsum("rvw,rw->rv", covariances, pulls[cells])
            total += np.bincount(pairs.ravel(), (covariances * shares[rows, None, None]).ravel(), width**2)
    return total.reshape(width, width)


@dataclass(frozen=True)
class EncodedRows:
    encoding: Encoding
    is_category: Bools
    class_count: int
    """Numeric targets count as one class."""
    classes: Ints
    weights: Floats
    scores: Floats
    """(rows, variables): the Gaussian columns, then any numeric targets, with empty cells filled."""
    lacking: Floats
    """(variables, variables): the covariance that the filled cells lack."""
    indicators: sparse.csr_array
    """(rows, bins of all columns): 1 at the bin of each known cell."""
    relevance: Floats
    """For each variable and then each bin, with a mean of about 1."""

    @classmethod
    def of(cls, problem: Problem, style: Style, relevance: Floats) -> Self:
        """The problem has one class target, or any number of numeric ones."""
        task = problem.task
        count = len(problem.values)
        class_count = task.class_count or 1
        classes = np.zeros(count, int) if task.is_numeric else problem.target
        targets = task.outputs(problem.target) if task.is_numeric else np.zeros((count, 0))
        weights = np.ones(count) if problem.weights is None else problem.weights

        most_gaussian = min(_MOST_GAUSSIAN, int((_MOST_COVARIANCE / class_count) ** 0.5))
        may_be_gaussian = np.argsort(-relevance, kind="stable")[:most_gaussian]
        bins = int(np.clip(count ** (1 / 3), 4, 24))
        outcome = problem.target.astype(float) if task.width == 2 else None
        encoding = Encoding.fit(problem.values, problem.layout.levels, style, may_be_gaussian, bins, outcome)
        coded = encoding.encode(problem.values)
        scores, lacking = expected_cells(np.c_[coded[:, encoding.gaussian], targets], classes, weights)

        row, column = np.nonzero(~np.isnan(coded) & (encoding.bins > 0))
        cells = row, encoding.first_bin[column] + coded[row, column].astype(int)
        ones = np.ones(len(row), np.float32)
        indicators = sparse.csr_array((ones, cells), shape=(count, encoding.first_bin[-1]))
        of_targets = np.full(targets.shape[1], relevance.max())
        of_features = np.r_[relevance[encoding.gaussian], of_targets, relevance.repeat(encoding.bins)]
        is_category = problem.layout.levels > 0
        return cls(
            encoding, is_category, class_count, classes, weights, scores, lacking, indicators, of_features
        )

    def points(self) -> Floats:
        """(rows, variables + bins): points whose distances say which rows are alike."""
        encoding = self.encoding
        indicators = self.indicators.toarray()
        if len(encoding.binned):
            # A number is coded by the bins that it has reached, so that near bins are alike.
            running = indicators.cumsum(axis=1)
            before_column = (running - indicators)[:, encoding.first_bin[:-1].repeat(encoding.bins)]
            is_category = self.is_category.repeat(encoding.bins)
            is_known = encoding.column_totals(indicators)
            indicators = np.where(is_category, indicators, running - before_column)
            means = indicators.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
            indicators = (indicators - means) * is_known
            indicators /= np.sqrt(encoding.column_totals((indicators**2).mean(axis=0)) + 0.05)
        return np.c_[self.scores, indicators].astype(np.float32)


def _cluster(
    data: EncodedRows, rows: Ints, points: Floats, size: int, focus: float, rng: np.random.Generator
) -> Floats:
    """(rows, size): each row's weight in each component, by k-means on `points` and a few rounds of EM.

    Each feature counts by its relevance to the target, raised to the power `focus`.
    """
    count = int(np.clip(len(rows) // FEWEST_ROWS, 1, size))
    shares = np.zeros((len(rows), size), np.float32)
    if count == 1:
        shares[:, 0] = 1.0
    else:
        emphasis = (data.relevance**focus).astype(np.float32)
        nearest = _kmeans(points[rows] * np.sqrt(emphasis), count, rng)
        shares[:, : nearest.shape[1]] = _refined(data, rows, nearest, np.minimum(emphasis, 1.0))
    return shares * data.weights[rows, None].astype(np.float32)


def _kmeans(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """(points, clusters): 1 for each point's cluster. Empty clusters are dropped, so they may be fewer."""
    spread = float(np.sqrt(points.var(axis=0).sum()))
    start = points[rng.choice(len(points), count, replace=False)]
    centres, _ = vq.kmeans(points, start, thresh=_KMEANS_SETTLED * spread + 1e-6, check_finite=False)
    return np.eye(len(centres), dtype=np.float32)[vq.vq(points, centres, check_finite=False)[0]]


def _refined(data: EncodedRows, rows: Ints, shares: Floats, emphasis: Floats) -> Floats:
    """Expectation-maximisation with independent columns, from the soft assignment `shares`."""
    scores = data.scores[rows].astype(np.float32)
    squares = scores**2
    indicators = data.indicators[rows]
    of_scores, of_bins = np.split(emphasis, [scores.shape[1]])
    usual_variances = scores.var(axis=0)
    usual_bins = indicators.mean(axis=0) + 1e-3
    for _ in range(_REFINING_ROUNDS):
        counts = shares.sum(axis=0)[:, None] + 1e-6
        means = shares.T @ scores / counts
        scatter = np.maximum(shares.T @ squares - counts * means**2, 0)
        variances = (scatter + 2 * usual_variances) / (counts + 2) + 0.01

        evidence = scores @ (of_scores * means / variances).T - squares @ (of_scores / variances).T / 2
        evidence += np.log(counts[:, 0]) - (means**2 / variances + np.log(variances)) @ of_scores / 2
        if len(of_bins):
            tables = (indicators.T @ shares).T + 4 * usual_bins
            tables /= data.encoding.column_totals(tables)
            evidence += indicators @ (of_bins * np.log(tables)).T
        shares = np.exp(np.maximum(evidence - evidence.max(axis=1, keepdims=True), -30))
        shares /= shares.sum(axis=1, keepdims=True)
    return shares


@dataclass(frozen=True)
class Hyperparameters:
    style: Style = "normal"
    by_context: bool = False
    """Whether each context has components of its own. See `contexts.py`."""
    size: int = 1
    """Components for each class and context."""
    focus: float = 0.0
    """Clustering weighs each column by its relevance to the target, raised to this power."""
    pooling: float = 20.0
    """A component's covariance is shrunk towards that of all components, as if by this many rows."""
    diagonal: float = 0.1
    """It is then shrunk by this share towards its own diagonal."""
    smoothing: float = 4.0
    """A component's bin probabilities are shrunk towards those of its class, as if by this many rows."""
    tempering: float = 0.0
    traits: int = 0
    """If above 0, the components are points in a space of this many latent traits. See `traits.py`."""


@dataclass(frozen=True)
class Moments:
    """Weighted sums over each component's rows, for one member. Components are the first axis."""

    counts: Floats
    means: Floats
    scatter: Floats
    bins: Floats

    @classmethod
    def of(
        cls,
        data: EncodedRows,
        by_context: list[Ints],
        points: Floats,
        chosen: Hyperparameters,
        rng: np.random.Generator,
    ) -> Self:
        """Cluster the rows of each class and context. `by_context` holds the rows to learn from."""
        counts, means, scatter, bins = [], [], [], []
        for number in range(data.class_count):
            for rows in by_context:
                of_class = rows[data.classes[rows] == number]
                shares = _cluster(data, of_class, points, chosen.size, chosen.focus, rng)
                scores = data.scores[of_class]
                bins.append((data.indicators[of_class].T @ shares).T)
                for of_component in shares.T:
                    inside = np.flatnonzero(of_component > 1e-3)
                    weights = of_component[inside].astype(float)
                    mean = weights @ scores[inside] / (weights.sum() + 1e-9)
                    residuals = (scores[inside] - mean) * np.sqrt(weights)[:, None]
                    counts.append(weights.sum())
                    means.append(mean)
                    scatter.append(residuals.T @ residuals)
        return cls(np.array(counts), np.array(means), np.array(scatter), np.concatenate(bins))


def components(data: EncodedRows, members: list[Moments], chosen: Hyperparameters) -> Components:
    """The mixture whose members have these moments."""
    classes = data.class_count
    for_each_class = len(members[0].counts) // classes

    def joined(by_member: list[Floats]) -> Floats:
        """(components of a member, ...) for each member, as (..., all components)."""
        shape = by_member[0].shape[1:]
        together = np.stack([each.reshape(classes, for_each_class, *shape) for each in by_member], axis=1)
        flat = together.reshape(classes * len(members) * for_each_class, *shape)
        return np.ascontiguousarray(np.moveaxis(flat, 0, -1), np.float32)

    counts = joined([member.counts for member in members]).reshape(classes, len(members), -1)
    log_priors = np.where(counts > 0, np.log(np.maximum(counts, 1e-9), dtype=float), _NO_COMPONENT)
    return Components(
        data.encoding,
        log_priors,
        means=joined([member.means for member in members]),
        covariances=joined([_covariances(data, member, chosen) for member in members]),
        tables=joined([_tables(data, member, chosen) for member in members]),
        tempering=chosen.tempering,
        contexts=for_each_class // chosen.size,
    )


def _covariances(data: EncodedRows, moments: Moments, chosen: Hyperparameters) -> Floats:
    """(components, variables, variables)."""
    degrees = np.maximum(moments.counts - 1, 0.0)[:, None, None]
    identity = np.eye(len(data.lacking))
    pooled = (moments.scatter.sum(axis=0) + identity / 4) / (degrees.sum() + 0.25)
    own = (moments.scatter + chosen.pooling * pooled) / (degrees + chosen.pooling) + data.lacking
    kept = np.where(identity > 0, 1.0, 1 - chosen.diagonal)
    return own * kept + identity * (1e-4 + 0.05 * chosen.diagonal)


def _tables(data: EncodedRows, moments: Moments, chosen: Hyperparameters) -> Floats:
    """(components, bins). Frequencies are shrunk towards the class's, and those towards the table's."""
    counts = moments.bins.astype(float)
    if not len(data.encoding.binned):
        return counts

    def normalised(counts: Floats) -> Floats:
        return counts / data.encoding.column_totals(counts)

    # Many categories need more rows before their frequencies can be believed.
    bins = data.encoding.bins
    smoothing = chosen.smoothing * np.maximum(1, data.is_category * bins / MANY_CATEGORIES).repeat(bins)
    by_class = counts.reshape(data.class_count, -1, counts.shape[1])
    overall = normalised(counts.sum(axis=0) + 0.05)
    of_class = normalised(by_class.sum(axis=1, keepdims=True) + smoothing * overall)
    return normalised(by_class + smoothing * of_class).reshape(counts.shape)
