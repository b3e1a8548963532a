"""Predicts with the trees that LightGBM grew.

One call to LightGBM costs some 100 µs before it reaches the first tree, which was a quarter of a live step.
So its text form is read into arrays, and a compiled loop walks them.
"""

import re
from typing import NamedTuple

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.models._numba import compiled

_IS_CATEGORY = 1
_GAPS_GO_LEFT = 2
_HAS_GAPS = 8
"""Bits of a split's `decision_type`. A split that saw no gaps in training reads one as 0."""


class Nodes(NamedTuple):
    """The splits of all trees. A child or a root below 0 is the leaf `~child`."""

    roots: Ints
    columns: Ints
    kinds: Ints
    thresholds: Floats
    """For a split on categories, the number of its set."""
    children: Ints
    """(splits, 2): left and right."""
    leaves: Floats
    set_starts: Ints
    set_words: Ints
    """For each set of categories that go left, its bits in words of 32."""


def read_nodes(text: str) -> Nodes:
    def joined(name: str, kind: type = np.int64) -> np.ndarray:
        return np.array(" ".join(re.findall(rf"\n{name}=(.*)", text)).split(), kind)

    leaves, sets = joined("num_leaves"), joined("num_cat")
    splits = leaves - 1
    first_leaf, first_split, first_set = (counts.cumsum() - counts for counts in (leaves, splits, sets))
    children = np.c_[joined("left_child"), joined("right_child")]
    children += np.where(
        children < 0, -first_leaf.repeat(splits)[:, None], first_split.repeat(splits)[:, None]
    )
    kinds = joined("decision_type")
    thresholds = joined("threshold", float) + (kinds & _IS_CATEGORY) * first_set.repeat(splits)
    # Each tree's boundaries start from 0 again, so the lengths of the sets are their rises.
    lengths = np.diff(joined("cat_boundaries"))
    return Nodes(
        np.where(splits > 0, first_split, ~first_leaf),
        joined("split_feature"),
        kinds,
        thresholds,
        np.ascontiguousarray(children),
        joined("leaf_value", float),
        np.r_[0, lengths[lengths > 0].cumsum()],
        joined("cat_threshold"),
    )


@compiled
def margins(nodes: Nodes, values: Floats, outputs: int) -> Floats:
    """(cases, outputs): the sum of the leaves. The trees take turns among the outputs."""
    roots, columns, kinds, thresholds, children, leaves, set_starts, set_words = nodes
    sums = np.zeros((len(values), outputs))
    for tree in range(len(roots)):
        output = tree % outputs
        for case in range(len(values)):
            node = roots[tree]
            while node >= 0:
                value, kind = values[case, columns[node]], kinds[node]
                is_gap = np.isnan(value)
                if kind & _IS_CATEGORY:
                    number, category = int(thresholds[node]), 0 if is_gap else int(value)
                    word = set_starts[number] + category // 32
                    is_listed = not is_gap and word < set_starts[number + 1]
                    goes_left = is_listed and (set_words[word] >> category % 32) & 1 == 1
                else:
                    gap_goes_left = kind & _GAPS_GO_LEFT > 0 if kind & _HAS_GAPS else thresholds[node] >= 0
                    goes_left = (value <= thresholds[node]) | (is_gap & gap_goes_left)
                node = children[node, 1 - goes_left]
            sums[case, output] += leaves[~node]
    return sums
