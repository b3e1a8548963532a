"""How much each column has to do with the target."""

import numpy as np
from scipy import stats

from askwise._utils.arrays import Floats
from askwise.models.base import Problem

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
