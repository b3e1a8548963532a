"""Chooses a mixture's hyperparameters by the held-out loss along the paths that its own policy takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.models._mixture.clustering import FEWEST_ROWS
from askwise.models._mixture.components import Components
from askwise.models._mixture.contexts import find_contexts
from askwise.models._mixture.encoding import Style
from askwise.models._mixture.ensemble import batches_of
from askwise.models._mixture.estimation import Hyperparameters, Moments, components
from askwise.models._mixture.relevance import column_relevance
from askwise.models._mixture.rows import EncodedRows
from askwise.models.base import Problem

_LADDERS: dict[str, tuple[Any, ...]] = {
    "size": (1, 2, 4, 7, 12, 20, 32, 50, 80, 128),
    "focus": (0.0, 1.0, 2.0),
    "pooling": (1.0, 5.0, 20.0, 100.0, 1000.0),
    "diagonal": (0.0, 0.005, 0.03, 0.1, 0.3, 0.6, 1.0),
    "smoothing": (1.0, 4.0, 15.0, 50.0),
    "tempering": (0.0, 0.1, 0.2, 0.35, 0.5),
}
"""The values that each hyperparameter may take. The search moves one rung at a time while the loss falls."""
_CLEAR_MARGIN = 0.005
"""A mixture with more components is slower, so it must lower the loss by this share."""
_MOST_WORK = 1800
"""The most components times columns in one member, over the root of the classes. It bounds a step's time."""
_LOSS_FLOOR = 2e-3
"""Added to a probability before its logarithm is taken, so that one mislabelled row cannot decide."""


@dataclass(frozen=True)
class Split:
    train: Ints
    held: Ints


class Search:
    """Fits mixtures for one class target, or for all numeric ones, and remembers what they share."""

    def __init__(self, problem: Problem, splits: list[Split], members: int) -> None:
        self.problem = problem
        self.splits = splits
        self.members = members
        self.relevance = column_relevance(problem)
        self.contexts = find_contexts(problem, self.relevance)
        self.paths: list[Ints] = []
        """For each split (held rows, steps): the columns in the order bought, then -1."""
        self._rows: dict[Style, tuple[EncodedRows, Floats]] = {}
        self._moments: dict[tuple[Any, ...], list[Moments]] = {}
        self._outputs: dict[Hyperparameters, Floats] = {}

    def follow(self, paths: list[Ints]) -> None:
        """Measure losses along these `paths` from now on."""
        self.paths = paths
        self._outputs.clear()

    def rows(self, style: Style) -> tuple[EncodedRows, Floats]:
        """The rows in this style, and their points for clustering."""
        if style not in self._rows:
            data = EncodedRows.of(self.problem, style, self.relevance)
            self._rows[style] = data, data.points()
        return self._rows[style]

    def fitted(self, chosen: Hyperparameters, split: int | None, members: int | None = None) -> Components:
        """The mixture on the training rows of one split, or on all rows."""
        data, points = self.rows(chosen.style)
        rows = np.arange(len(points)) if split is None else self.splits[split].train
        by_context = [rows]
        if chosen.by_context:
            by_context = [rows[self.contexts[rows] == context] for context in np.unique(self.contexts)]
        members = 1 if chosen.size == 1 else members or self.members
        clustering = chosen.style, chosen.by_context, chosen.size, chosen.focus, split
        moments = self._moments.setdefault(clustering, [])
        while len(moments) < members:
            rng = np.random.default_rng([self.problem.seed, len(moments)])
            moments.append(Moments.of(data, by_context, points, chosen, rng))
        return components(data, moments[:members], chosen)

    def outputs(self, chosen: Hyperparameters) -> Floats:
        """(states, outputs): the held-out probabilities or means, after each step of each path."""
        if chosen not in self._outputs:
            parts = [
                _outputs_along(self.fitted(chosen, number), self.problem.values[split.held], paths)
                for number, (split, paths) in enumerate(zip(self.splits, self.paths, strict=True))
            ]
            self._outputs[chosen] = np.concatenate(parts)
        return self._outputs[chosen]

    def loss_of(self, outputs: Floats) -> float:
        """The mean log loss, or the mean over steps of the root mean squared error."""
        problem = self.problem
        rows, steps = [], []
        for split, paths in zip(self.splits, self.paths, strict=True):
            case, step = np.nonzero(paths >= 0)
            rows += split.held[case].tolist()
            steps += step.tolist()
        if not rows:
            return 0.0
        weights = np.ones(len(rows)) if problem.weights is None else problem.weights[rows]
        truth = problem.task.outputs(problem.target[rows])
        if not problem.task.is_numeric:
            return float(np.average(-np.log((outputs * truth).sum(axis=1) + _LOSS_FLOOR), weights=weights))
        squares = (outputs - truth) ** 2 @ problem.task.weights
        by_step = np.bincount(steps, weights)
        return float(np.sqrt(np.bincount(steps, weights * squares) * by_step).sum() / by_step.sum())

    def loss(self, chosen: Hyperparameters) -> float:
        return self.loss_of(self.outputs(chosen))

    def improved(self, chosen: Hyperparameters, names: list[str]) -> Hyperparameters:
        """One pass of coordinate search over the hyperparameters `names`."""
        for name in names:
            if self._matters(name, chosen):
                chosen = self._moved_along(name, chosen)
        self._forget_other_clusters(chosen)
        return chosen

    def within_limits(self, chosen: Hyperparameters) -> Hyperparameters:
        """`chosen`, with no more components than the rows and the time of a step allow."""
        return replace(chosen, size=min(chosen.size, self._ladder("size", chosen)[-1]))

    def _matters(self, name: str, chosen: Hyperparameters) -> bool:
        encoding = self.rows(chosen.style)[0].encoding
        if name == "focus":
            return chosen.size > 1
        if name == "smoothing":
            return len(encoding.binned) > 0
        if name in ("pooling", "diagonal"):
            return len(encoding.gaussian) > 0
        return True

    def _ladder(self, name: str, chosen: Hyperparameters) -> list[Any]:
        if name != "size":
            return list(_LADDERS[name])
        data = self.rows(chosen.style)[0]
        contexts = self.contexts.max() + 1 if chosen.by_context else 1
        by_rows = np.bincount(data.classes).max() / FEWEST_ROWS
        # The bins of a column take far less time than a Gaussian column does.
        columns = data.scores.shape[1] + data.indicators.shape[1] / 40 + 4
        by_time = _MOST_WORK * (self.problem.effort / data.class_count) ** 0.5 / columns
        return [size for size in _LADDERS[name] if size <= max(1, min(by_rows, by_time) / contexts)]

    def _moved_along(self, name: str, start: Hyperparameters) -> Hyperparameters:
        """Climb the ladder while the loss falls. If the first rung up is no better, go down."""
        ladder = self._ladder(name, start)
        position = ladder.index(getattr(start, name))
        upward_margin = _CLEAR_MARGIN if name == "size" else 0.0
        best = start
        for rungs, margin in ((ladder[position + 1 :], upward_margin), (ladder[:position][::-1], 0.0)):
            for value in rungs:
                moved = replace(best, **{name: value})
                if self.loss(moved) >= self.loss(best) * (1 - margin):
                    break
                best = moved
            if best != start:
                break
        return best

    def _forget_other_clusters(self, kept: Hyperparameters) -> None:
        """Each holds a covariance for every component, which adds up to too much memory."""
        for style, by_context, size, focus, split in list(self._moments):
            if style == kept.style and (by_context, size, focus) != (kept.by_context, kept.size, kept.focus):
                del self._moments[style, by_context, size, focus, split]


def _outputs_along(mixture: Components, values: Floats, paths: Ints) -> Floats:
    parts = []
    steps = paths.shape[1]
    for rows in batches_of(len(values), mixture.log_priors.size * steps * steps // 4):
        evidence, means = mixture.along(values[rows], paths[rows])
        case, step = np.nonzero(paths[rows] >= 0)
        weights = mixture.posterior(evidence[step, case], step + 1)
        if len(mixture.targets):
            parts.append(np.einsum("stk,sk->st", means[step, case], weights))
        else:
            parts.append(mixture.by_class(weights).sum(axis=2))
    return np.concatenate(parts)
