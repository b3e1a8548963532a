"""The teacher's linear model: ridge or logistic regression on all columns."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from askwise._utils.arrays import Floats, Ints

_ABSENT_CLASS = -8.0
"""The margin of a class that a fold does not hold."""


@dataclass(frozen=True)
class LinearModel:
    """Numbers are clipped to their range and standardised. An unknown cell adds nothing."""

    levels: Ints
    scaling: Floats
    """(4, numeric columns): least, greatest, mean and standard deviation."""
    weights: Floats
    """(numeric columns + categories + 1, outputs): the last row is the intercept."""

    @classmethod
    def unfitted(cls, values: Floats, levels: Ints) -> Self:
        """With the scaling of `values`, and no weights yet."""
        seen = np.ma.masked_invalid(values[:, levels == 0].astype(float))
        statistics = seen.min(axis=0), seen.max(axis=0), seen.mean(axis=0), seen.std(axis=0)
        scaling = np.array([statistic.filled(0.0) for statistic in statistics])
        scaling[3] = np.where(scaling[3] > 0, scaling[3], 1.0)
        return cls(levels, scaling, np.zeros(0))

    def design(self, values: Floats) -> Any:
        """(cases, numeric columns + categories). It is sparse if there are categories."""
        low, high, mean, std = self.scaling
        numbers = np.nan_to_num((values[:, self.levels == 0].clip(low, high) - mean) / std)
        sizes = self.levels[self.levels > 0]
        if not len(sizes):
            return numbers
        codes = values[:, self.levels > 0]
        case, column = np.nonzero(~np.isnan(codes))
        cells = case, (sizes.cumsum() - sizes)[column] + codes[case, column].astype(int)
        indicators = sparse.csr_array((np.ones(len(case)), cells), shape=(len(values), sizes.sum()))
        return sparse.hstack([sparse.csr_array(numbers), indicators], format="csr")

    def margins(self, values: Floats) -> Floats:
        return self.design(values) @ self.weights[:-1] + self.weights[-1]

    def importance(self, values: Floats) -> Floats:
        """(columns,): the variance that each adds to the margins."""
        design = sparse.csr_array(self.design(values[:2000]))
        variance = design.power(2).mean(axis=0) - design.mean(axis=0) ** 2
        columns = np.arange(len(self.levels))
        owner = np.r_[columns[self.levels == 0], columns.repeat(self.levels)]
        return np.bincount(owner, variance * (self.weights[:-1] ** 2).sum(axis=1), len(columns)).clip(0)


def fitted_weights(design: Any, target: Any, classes: int, penalty: float) -> Floats:
    """The `weights` of a linear model with an L2 `penalty`. `classes` is 0 for a number."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge

    if not classes:
        ridge = Ridge(penalty, solver="lsqr", tol=1e-6).fit(design, target)
        return np.r_[ridge.coef_, ridge.intercept_][:, None]
    seen = np.unique(target)
    weights = np.zeros((design.shape[1] + 1, classes))
    weights[-1] = np.where(np.isin(np.arange(classes), seen), 0.0, _ABSENT_CLASS)
    if len(seen) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            fitted = LogisticRegression(C=1 / penalty, max_iter=100).fit(design, target)
        weights[:, seen[1:] if len(seen) == 2 else seen] = np.c_[fitted.coef_, fitted.intercept_].T
    return weights
