"""The tests that are worth trying at a leaf."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.conditions import Clause
from askwise.export.distillation.features import split_gain
from askwise.export.distillation.leaves import Leaf, Leaves
from askwise.export.distillation.points import LEAST_CASES
from askwise.export.distillation.rounding import round_neighbours

_COLUMNS_TRIED = (2, 1, 1, 1)
"""How many columns each kind of label proposes."""
_MOST_LABELS = 12
_ROUNDING_LOSS = 0.005
"""The share of a split's gain that a rounder threshold may cost."""


def proposals(leaf: Leaf, leaves: Leaves) -> list[Clause]:
    """The splits that best predict the outcome, the leaf's residual, its slopes, and the model's choices.

    The last two find an item that tells nothing itself, but says which other items matter.
    """
    sample = leaves.sample
    rows = leaf.rows
    weights = sample.weights[rows]
    scale = leaves.output_scale(leaf.node.estimate)
    labels = [
        sample.outputs[rows] * scale,
        leaf.residual * scale,
        _slope_gradients(leaf, sample.values[rows], leaf.residual * scale),
        _choices(sample.choices, rows),
    ]
    gains = leaves.features.bins.gains(rows, weights, labels)

    prices = leaves.prices.given(leaf.route.had) + leaves.purchases.catalog.typical_cost
    tests: list[Clause] = []
    for label, gain, count in zip(labels, gains, _COLUMNS_TRIED, strict=True):
        tests += islice(_tests_by_merit(leaf, leaves, label, gain / prices), count)
    return list(dict.fromkeys(tests))


def _tests_by_merit(leaf: Leaf, leaves: Leaves, label: Floats, merit: Floats) -> Iterator[Clause]:
    """The best test for `label` of each column that can be had, in the order of the columns' `merit`."""
    sample = leaves.sample
    features = leaves.features
    least_weight = LEAST_CASES / sample.size
    weighted = sample.weights[leaf.rows, None] * np.c_[np.ones(len(label)), label]
    for position in np.argsort(-merit, kind="stable")[: np.count_nonzero(merit > 1e-12)]:
        column = int(features.columns[position])
        if leaves.purchases.for_columns(leaf.route, (), [column]) is None:
            continue
        cells = sample.values[leaf.rows, column]
        known = ~np.isnan(cells)
        if features.bins.is_category[position]:
            test = _best_categories(column, cells[known], weighted[known], least_weight)
        else:
            test = _best_threshold(
                column, features.types[column], cells[known], weighted[known], least_weight
            )
        if test is not None:
            yield test


def _slope_gradients(leaf: Leaf, values: Floats, residual: Floats) -> Floats:
    """(rows, terms): the main direction of the residual, times each standardised term of the scores.

    Where its mean differs between the two sides of a split, so does the best slope for that term.
    """
    terms = [term for score in leaf.node.scores for term in score.terms][:_MOST_LABELS]
    if not terms:
        return np.zeros((len(values), 1))
    points = np.stack([term.of(values) for term in terms], axis=1)
    standardised = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-12)
    direction = np.linalg.eigh(residual.T @ residual).eigenvectors[:, -1:]
    return residual @ direction * standardised


def _choices(choices: Bools, rows: Ints) -> Floats:
    """(rows, a few items): those on which the model's purchases differ most. A row not replayed has 0."""
    replayed = rows < len(choices)
    bought = choices[rows[replayed]]
    share = bought.sum(axis=0) / max(len(bought), 1)
    varied = np.argsort(np.abs(share - 0.5), kind="stable")[:_MOST_LABELS]
    label = np.zeros((len(rows), len(varied)))
    label[replayed] = bought[:, varied] - share[varied]
    return label


def _gains_below(weighted: Floats, least_weight: float) -> Floats:
    """(rows + 1,): the gain from parting the first so many rows from the rest.

    `weighted` holds each row's weight, then its labels times that weight.
    """
    below = np.r_[np.zeros((1, weighted.shape[1])), weighted.cumsum(axis=0)]
    gain = split_gain(below, below[-1]).sum(axis=1)
    return gain * (np.minimum(below[:, 0], below[-1, 0] - below[:, 0]) >= least_weight)


def _best_threshold(
    column: int, column_type: str, cells: Floats, weighted: Floats, least_weight: float
) -> Clause | None:
    order = np.argsort(cells, kind="stable")
    cells = cells[order]
    gain = _gains_below(weighted[order], least_weight)
    gain[1:-1] *= cells[1:] > cells[:-1]
    best = gain.argmax()
    if gain[best] <= 0:
        return None
    for threshold in round_neighbours((cells[best - 1] + cells[best]) / 2, column_type):
        failing = {">=": cells.searchsorted(threshold, "left"), ">": cells.searchsorted(threshold, "right")}
        for operator, count in failing.items():
            if gain[count] >= (1 - _ROUNDING_LOSS) * gain[best]:
                return Clause(column, operator, (threshold,))
    return Clause(column, ">=", (float(cells[best]),))


def _best_categories(column: int, cells: Floats, weighted: Floats, least_weight: float) -> Clause | None:
    """Order the categories along the main direction of their mean labels, and cut that order in two."""
    categories, inverse = np.unique(cells, return_inverse=True)
    sums = np.zeros((len(categories), weighted.shape[1]))
    np.add.at(sums, inverse, weighted)
    weight = sums[:, :1]
    deviation = sums[:, 1:] / weight - sums[:, 1:].sum(axis=0) / weight.sum()
    direction = np.linalg.svd(deviation * np.sqrt(weight), full_matrices=False).Vh[0]
    order = np.argsort(deviation @ direction, kind="stable")
    gain = _gains_below(sums[order], least_weight)
    best = gain.argmax()
    if gain[best] <= 0:
        return None
    sides = [sorted(side.tolist()) for side in np.split(categories[order], [best])]
    # Of two categories the later one is named, so that a test reads "yes" and not "no".
    shorter = min(sides, key=lambda side: (len(side), -side[-1]))
    return Clause(column, "in", tuple(shorter))
