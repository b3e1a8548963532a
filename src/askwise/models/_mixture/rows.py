"""The training rows, in the form from which a mixture is estimated."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from askwise._utils.arrays import Floats, Ints
from askwise.models._mixture.empty_cells import expected_cells
from askwise.models._mixture.encoding import Encoding, Style
from askwise.models.base import Problem

_MOST_GAUSSIAN = 160
"""A covariance grows with the square of this, so the less relevant columns of a wider table are binned."""
_MOST_COVARIANCE = 2_000_000
"""The most numbers in one covariance for each class."""


@dataclass(frozen=True)
class EncodedRows:
    encoding: Encoding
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
        return cls(encoding, class_count, classes, weights, scores, lacking, indicators, of_features)

    def points(self) -> Floats:
        """(rows, variables + bins): points whose distances say which rows are alike."""
        encoding = self.encoding
        indicators = self.indicators.toarray()
        if len(encoding.binned):
            # A number is coded by the bins that it has reached, so that near bins are alike.
            running = indicators.cumsum(axis=1)
            before_column = (running - indicators)[:, encoding.first_bin[:-1].repeat(encoding.bins)]
            is_category = encoding.is_category.repeat(encoding.bins)
            is_known = encoding.column_totals(indicators)
            indicators = np.where(is_category, indicators, running - before_column)
            means = indicators.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
            indicators = (indicators - means) * is_known
            indicators /= np.sqrt(encoding.column_totals((indicators**2).mean(axis=0)) + 0.05)
        return np.c_[self.scores, indicators].astype(np.float32)
