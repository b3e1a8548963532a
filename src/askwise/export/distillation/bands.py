"""Cut a score into the bands that best tell the classes apart."""

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats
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

    # Candidates lie closer together where the rarer classes are. Each is the first row of a band.
    usual = below[:, below[-1].argmax()]
    rare = below.sum(axis=1) - usual
    progress = usual / usual[-1] + rare / max(rare[-1], 1e-12)
    rows = np.searchsorted(progress, np.arange(1, _CANDIDATES) / _CANDIDATES * progress[-1])
    starts = np.searchsorted(total, total[rows.clip(max=len(total) - 1)] - 1e-7)
    edges = np.unique(np.r_[0, starts, len(total)])

    between = (below[edges][None] - below[edges][:, None]).clip(0)  # (first edge, last edge, classes)
    share = between.sum(axis=2)
    entropy = special.entr(between).sum(axis=2) - special.entr(share)
    cost = np.where(share >= least_share, entropy + penalty, np.inf)

    least = cost[0]
    steps = []
    for _ in range(_MOST_BANDS - 1):
        longer = least[:, None] + cost
        if not longer[:, -1].min() < least[-1]:
            break
        steps.append(longer.argmin(axis=0))
        least = longer.min(axis=0)

    leeway = int(_LEEWAY * len(total))
    cuts = []
    edge = -1
    for previous in reversed(steps):
        edge = previous[edge]
        row = edges[edge]
        cuts.append(
            roundest(total[max(row - 1 - leeway, 0)] + 1e-8, total[min(row + leeway, len(total) - 1)] + 1e-10)
        )
    return np.unique(cuts)
