"""Divides the rows of each class among that class's components."""

from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.models._mixture.rows import EncodedRows

FEWEST_ROWS = 8
"""A class gets at most one component for this many of its rows."""
_KMEANS_ROUNDS = 6
_EM_ROUNDS = 4


@dataclass(frozen=True)
class Clusters:
    """Of the rows that have one class and one context."""

    rows: Ints
    weights: Floats
    """(rows, components): each row's weight in each component."""


def cluster(
    data: EncodedRows, rows: Ints, points: Floats, size: int, focus: float, rng: np.random.Generator
) -> Clusters:
    """k-means on the `points` of `rows`, and then a few rounds of EM.

    Each feature counts by its relevance to the target, raised to the power `focus`.
    """
    count = int(np.clip(len(rows) // FEWEST_ROWS, 1, size))
    shares = np.zeros((len(rows), size), np.float32)
    if count == 1:
        shares[:, 0] = 1.0
    else:
        emphasis = (data.relevance**focus).astype(np.float32)
        nearest = _kmeans(points[rows] * np.sqrt(emphasis), count, rng)
        shares[:, :count] = _refined(data, rows, nearest, np.minimum(emphasis, 1.0))
    return Clusters(rows, shares * data.weights[rows, None].astype(np.float32))


def _kmeans(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """(points, count): 1 for each point's cluster.

    Tuning clusters hundreds of small groups. A call to scikit-learn costs more than one of them takes here.
    """
    centres = points[rng.choice(len(points), count, replace=False)]
    for _ in range(_KMEANS_ROUNDS):
        closeness = points @ centres.T - (centres**2).sum(axis=1) / 2
        members = np.eye(count, dtype=np.float32)[closeness.argmax(axis=1)]
        centres = members.T @ points / (members.sum(axis=0)[:, None] + 1e-6)
    return members


def _refined(data: EncodedRows, rows: Ints, shares: Floats, emphasis: Floats) -> Floats:
    """Expectation-maximisation with independent columns, from the soft assignment `shares`."""
    scores = data.scores[rows].astype(np.float32)
    squares = scores**2
    indicators = data.indicators[rows]
    of_scores, of_bins = np.split(emphasis, [scores.shape[1]])
    usual_variances = scores.var(axis=0)
    usual_bins = indicators.mean(axis=0) + 1e-3
    for _ in range(_EM_ROUNDS):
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
