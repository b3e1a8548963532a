"""Which columns matter for the target: overall, and within contexts.

A context is a group of rows in which other columns tell about the target than elsewhere. The column that
names it may tell nothing alone, so neither clustering nor a greedy policy notices it. A small tree looks for
such columns directly. It splits the rows wherever the other columns, taken one at a time, tell more about the
target within the two sides than across them. Its leaves are the contexts.
"""

import numpy as np
from scipy import stats

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.models.base import Problem

_MOST_ROWS = 3000
_MOST_CELLS = 600_000
_MOST_CONTEXTS = 12
_MOST_CONTEXT_ROWS = 4000
_MOST_FEATURES = 300
_MOST_SPLITS = 1500
_MOST_CATEGORIES = 12
_FEWEST_ROWS = 25
"""On each side of a split, and at least four for each class."""
_CLEAR_RISE = 0.15
"""A split must raise the evidence of its rows by this share."""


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
