"""Whether rows that should be new are ones that the model was fitted on."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import special

from askwise._core.fitted import Fitted
from askwise.schema.cases import fingerprints_of

_SAMPLED = 2000
_DOUBT = 1e-4


def share_trained_on(fitted: Fitted, parts: Iterable[Any]) -> float:
    """About what share of the cases was in training; 0 unless more of them match than chance explains.

    `parts` holds their values, a batch at a time.

    A fresh case matches by chance about as often as a training row has a twin (Good and Turing), and at
    most as often as two fresh cases match, times the number of fingerprints.
    """
    prints = np.concatenate([fingerprints_of(values) for values in parts])
    known, rows = fitted.fingerprints, len(prints)
    sampled = min(fitted.settings["rows"], _SAMPLED)
    matches = int(np.isin(prints, known).sum())
    if not matches:
        return 0.0
    counts = np.unique(prints, return_counts=True)[1].astype(float)
    by_twins = 2 * _mean_at_most(sampled - len(known)) / sampled
    by_pairs = sampled * 2 * _mean_at_most((counts * (counts - 1)).sum() / 2) / max(rows * (rows - 1), 1)
    if special.bdtrc(matches - 1, rows, min(by_twins, by_pairs, 1.0)) > _DOUBT:
        return 0.0
    return float(min(1.0, matches / rows * fitted.settings["rows"] / sampled))


def _mean_at_most(count: float) -> float:
    """An upper bound on the mean of a Poisson count."""
    return float(special.gammainccinv(count + 1, 0.01))
