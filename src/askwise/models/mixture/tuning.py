"""Chooses a mixture's hyperparameters by the held-out loss along the paths that its own policy takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.models.base import Problem
from askwise.models.mixture.components import Components
from askwise.models.mixture.encoding import Style
from askwise.models.mixture.ensemble import batches_of
from askwise.models.mixture.estimation import FEWEST_ROWS, EncodedRows, Hyperparameters, Moments, components

# How much each column has to do with the target.

_MOST_ROWS = 3000
_MOST_CELLS = 600_000


def column_relevance(problem: Problem) -> Floats:
    """(columns,), with a mean of about 1: the importances in a small forest of randomised trees."""
    from sklearn.ensemble import ExtraTreesRegressor

    count, width = problem.values.shape
    rng = np.random.default_rng(problem.seed)
    rows = rng.permutation(count)[: int(np.clip(_MOST_CELLS / width, 300, _MOST_ROWS))]
    ranks = stats.rankdata(problem.values[rows], axis=0, nan_policy="omit")
    is_known = ~np.isnan(ranks)
    shares = np.where(is_known, ranks / (is_known.sum(axis=0) + 1), 0.5)
    outputs = problem.task.outputs(problem.target[rows])
    if outputs.shape[1] > 16:
        outputs = outputs @ rng.normal(size=(outputs.shape[1], 16))
    trees = int(np.clip(20 * problem.effort**0.5, 5, 20))
    forest = ExtraTreesRegressor(
        trees, max_features=0.3, min_samples_leaf=5, random_state=problem.seed % 2**32
    )
    forest.fit(shares, outputs[:, 0] if outputs.shape[1] == 1 else outputs)
    importance = np.mean([tree.feature_importances_ for tree in forest.estimators_], axis=0)
    return importance * width + 0.01


# Finds contexts: groups of rows in which different columns tell about the target.
#
# A column that names the context may tell nothing alone, so neither clustering nor a greedy policy notices
# it. A small tree looks for such columns directly. It splits the rows wherever the other columns, taken one
# at a time, tell more about the target within the two sides than across them. Its leaves are the contexts.

_MOST_CONTEXTS = 12
_MOST_CONTEXT_ROWS = 4000
_MOST_FEATURES = 300
_MOST_SPLITS = 1500
_MOST_CATEGORIES = 12
_FEWEST_ROWS = 25
"""On each side of a split, and at least four for each class."""
_CLEAR_RISE = 0.15
"""A split must raise the evidence of its rows by this share."""


def find_contexts(problem: Problem, relevance: Floats) -> Ints:
    """(rows,): each row's context, numbered from 0. The tree is grown on the training rows."""
    features, column_of_feature = _features(problem, relevance)
    is_left, column_of_split = _splits(problem, relevance)
    outputs = problem.task.outputs(problem.target)
    is_other_column = column_of_split[:, None] != column_of_feature
    sample = np.random.default_rng(problem.seed).permutation(problem.train)[:_MOST_CONTEXT_ROWS]
    contexts = np.zeros(len(outputs), int)

    def best_split(context: int) -> tuple[float, int]:
        rows = sample[contexts[sample] == context]
        return _best_split(features[rows], outputs[rows], is_left[rows], is_other_column)

    proposals = [best_split(0)] if is_left.size and features.size else []
    while proposals and len(proposals) < _MOST_CONTEXTS:
        context = int(np.argmax([rise for rise, _ in proposals]))
        rise, split = proposals[context]
        if rise <= 0:
            break
        new_context = len(proposals)
        contexts[(contexts == context) & is_left[:, split]] = new_context
        proposals[context] = best_split(context)
        proposals.append(best_split(new_context))
    return contexts


def _best_split(
    features: Floats, outputs: Floats, is_left: Bools, is_other_column: Bools
) -> tuple[float, int]:
    """How much more evidence than chance the best split of these rows adds, and that split."""
    count, width = outputs.shape
    sizes = is_left.sum(axis=0)
    allowed = np.flatnonzero(np.minimum(sizes, count - sizes) >= max(_FEWEST_ROWS, 4 * width))
    if not len(allowed):
        return 0.0, 0
    everything = np.ones((count, 1), bool)
    whole = _sums(everything, features, outputs)
    left = _sums(is_left[:, allowed], features, outputs)
    right = [total - part for total, part in zip(whole, left, strict=True)]
    before = is_other_column[allowed] @ _evidence(*whole)[0]
    after = ((_evidence(*left) + _evidence(*right)) * is_other_column[allowed]).sum(axis=1)
    rises = after - (1 + _CLEAR_RISE) * before - 2 * np.log(is_other_column.size)
    return float(rises.max()), int(allowed[rises.argmax()])


def _sums(sides: Bools, features: Floats, outputs: Floats) -> list[Floats]:
    """For each of the `sides`, (rows, sides), the sums from which `_evidence` follows."""
    inside = sides.T.astype(np.float32)
    products = np.empty((len(inside), outputs.shape[1], features.shape[1]))
    for number, output in enumerate(outputs.T.astype(np.float32)):
        rows = np.flatnonzero(output)
        products[:, number] = inside[:, rows] @ (features[rows] * output[rows, None])
    count = inside.sum(axis=1, keepdims=True)
    return [count, inside @ features, inside @ features**2, inside @ outputs, inside @ outputs**2, products]


def _evidence(
    count: Floats, x_sum: Floats, x_squares: Floats, y_sum: Floats, y_squares: Floats, products: Floats
) -> Floats:
    """(sides, features): the log-likelihood ratio, -n/2 log(1 - R²), of a feature depending on the outputs.

    Each is lowered by what chance alone gives, so that only real dependence is left.
    """
    width = y_sum.shape[1]
    covariances = products - y_sum[:, :, None] * (x_sum / count)[:, None]
    is_classes = width > 1 and np.allclose(y_sum, y_squares)
    y_spread = y_sum if is_classes else y_squares - y_sum**2 / count
    explained = (covariances**2 / (y_spread[:, :, None] + 1e-6)).sum(axis=1)
    r_squared = explained / (x_squares - x_sum**2 / count + 0.01 * count)
    ratio = -count / 2 * np.log1p(-r_squared.clip(0, 0.9))
    by_chance = stats.chi2.isf(0.01, width - is_classes) / 2
    return np.maximum(ratio - by_chance, 0.0)


def _features(problem: Problem, relevance: Floats) -> tuple[Floats, Ints]:
    """(rows, features) with mean 0 and variance 1, and the column of each.

    A number gives its ranks, and a category an indicator for each of its commonest values.
    """
    features, owners = [], []
    for column in np.argsort(-relevance, kind="stable")[:_MOST_FEATURES]:
        cells = problem.values[:, column]
        if problem.layout.levels[column]:
            added = [cells == category for category in _commonest(cells)]
        else:
            added = [
                np.nan_to_num(stats.rankdata(cells, nan_policy="omit"), nan=np.isfinite(cells).sum() / 2)
            ]
        features += added
        owners += [column] * len(added)
    table = np.array(features[:_MOST_FEATURES], np.float32).reshape(-1, len(problem.values)).T
    return (table - table.mean(axis=0)) / (table.std(axis=0) + 1e-6), np.array(owners[:_MOST_FEATURES], int)


def _splits(problem: Problem, relevance: Floats) -> tuple[Bools, Ints]:
    """(rows, splits): whether each row goes left, and the column of each split."""
    values = problem.values
    thresholds = int(np.clip(_MOST_SPLITS // values.shape[1], 3, 15))
    splits, owners = [], []
    for column in np.argsort(-relevance, kind="stable")[: _MOST_SPLITS // thresholds]:
        cells = values[:, column]
        if problem.layout.levels[column]:
            added = [cells == category for category in _commonest(cells)]
        else:
            added = [cells > threshold for threshold in _thresholds(cells[~np.isnan(cells)], thresholds)]
        splits += added
        owners += [column] * len(added)
    return np.array(splits, bool).reshape(-1, len(values)).T, np.array(owners, int)


def _commonest(cells: Floats) -> Floats:
    categories, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    most = 1 if len(categories) == 2 else _MOST_CATEGORIES
    return categories[np.argsort(-counts, kind="stable")[:most]]


def _thresholds(seen: Floats, count: int) -> Floats:
    """Evenly spaced quantiles, and the middle of the range, which parts two clumps of any sizes."""
    if not len(seen):
        return seen
    quantiles = np.quantile(seen, np.arange(1, count) / count, method="lower")
    return np.unique(np.r_[quantiles, np.quantile(seen, [0.01, 0.99]).mean()])


# Chooses a mixture's hyperparameters by the held-out loss along the paths that its own policy takes.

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
