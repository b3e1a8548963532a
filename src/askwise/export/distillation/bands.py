"""Cut a score into the bands that best tell the classes apart."""

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise.export.distillation.rounding import roundest

_MOST_BANDS = 6
_CANDIDATES = 32
_LEEWAY = 0.002
"""A cut may move past this share of the cases to become a round number."""


def best_cuts(total: Floats, masses: Floats, penalty: float, least_share: float) -> Floats:
    """The cuts with the least entropy plus `penalty` for each, by dynamic programming.

    `total` is (rows,), and `masses` is (rows, classes), adding up to 1. Each band holds `least_share`.
    """
    order = np.argsort(total, kind="stable")
    total = total[order]
    masses = masses[order][:, masses.sum(axis=0) > 1e-4]
    below = np.r_[np.zeros((1, masses.shape[1])), masses.cumsum(axis=0)]
    edges = _candidate_edges(total, below)

    between = (below[edges][None] - below[edges][:, None]).clip(0)  # (first edge, last edge, classes)
    share = between.sum(axis=2)
    entropy = special.entr(between).sum(axis=2) - special.entr(share)
    band_cost = np.where(share >= least_share, entropy + penalty, np.inf)
    return np.unique([_round_cut(total, row) for row in edges[_cheapest_edges(band_cost)]])


def _candidate_edges(total: Floats, below: Floats) -> Ints:
    """The rows at which a band may start, then the number of rows. They lie closer where classes are rare.

    `below` is (rows + 1, classes): the mass of each class before each row.
    """
    usual = below[:, below[-1].argmax()]
    rare = below.sum(axis=1) - usual
    progress = usual / usual[-1] + rare / max(rare[-1], 1e-12)
    rows = np.searchsorted(progress, np.arange(1, _CANDIDATES) / _CANDIDATES * progress[-1])
    first_of_equals = np.searchsorted(total, total[rows.clip(max=len(total) - 1)] - 1e-7)
    return np.unique(np.r_[0, first_of_equals, len(total)])


def _cheapest_edges(band_cost: Floats) -> list[int]:
    """The inner edges of the cheapest bands. `band_cost` is (first edge, last edge)."""
    cost_up_to = band_cost[0]
    best_starts = []
    for _ in range(_MOST_BANDS - 1):
        with_another = cost_up_to[:, None] + band_cost
        if not with_another[:, -1].min() < cost_up_to[-1]:
            break
        best_starts.append(with_another.argmin(axis=0))
        cost_up_to = with_another.min(axis=0)
    edges = [-1]
    for start_before in reversed(best_starts):
        edges.append(start_before[edges[-1]])
    return edges[1:]


def _round_cut(total: Floats, row: int) -> float:
    """A round total at which about the rows from `row` on begin."""
    leeway = int(_LEEWAY * len(total))
    last_below = total[max(row - 1 - leeway, 0)]
    first_above = total[min(row + leeway, len(total) - 1)]
    return roundest(last_below + 1e-8, first_above + 1e-10)
