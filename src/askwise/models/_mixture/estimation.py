"""From clusters of rows to a mixture's components, with shrinkage."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.models._mixture.clustering import cluster
from askwise.models._mixture.components import Components
from askwise.models._mixture.encoding import Style
from askwise.models._mixture.rows import EncodedRows

_NO_COMPONENT = -1e4
"""The log prior that fills the places of a class with too few rows."""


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
                clusters = cluster(data, of_class, points, chosen.size, chosen.focus, rng)
                scores = data.scores[of_class]
                bins.append((data.indicators[of_class].T @ clusters.weights).T)
                for of_component in clusters.weights.T:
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
    """(components, bins). Each component leans on its class, and each class on the whole table."""
    counts = moments.bins.astype(float)
    if not len(data.encoding.binned):
        return counts

    def normalised(counts: Floats) -> Floats:
        return counts / data.encoding.column_totals(counts)

    by_class = counts.reshape(data.class_count, -1, counts.shape[1])
    overall = normalised(counts.sum(axis=0) + 0.05)
    of_class = normalised(by_class.sum(axis=1, keepdims=True) + chosen.smoothing * overall)
    return normalised(by_class + chosen.smoothing * of_class).reshape(counts.shape)
