"""What the policy would cost and achieve if history had recorded all that it asks for."""

import numpy as np

from askwise.arrays import Bools, Floats, Record
from askwise.data.catalog import Catalog
from askwise.evaluation.behaviour import bought_in
from askwise.evaluation.metrics import Scorer, estimates
from askwise.policy.replay import Outcome

ASSUMPTION = (
    "Whether a cell was recorded has nothing to do with the case's values or outcome (cells may be "
    "missing together), and every set of items that the policy asks for was recorded for some cases."
)
_ENOUGH_CASES = 30
_ENOUGH_COVER = 0.8


def incomplete_history(outcome: Outcome, answered: Bools, catalog: Catalog, scorer: Scorer) -> Record | None:
    """None if every case had all that it wanted.

    A case whose path was recorded in full is weighted by one over the share of all cases that have those
    cells (Horvitz and Thompson 1952). The weights' mean estimates the share of cases whose path is
    represented at all, so it falls short of 1 when a wanted item was hardly ever recorded.
    """
    bought = bought_in(outcome, catalog)
    columns = catalog.columns_of(bought)
    whole = ~outcome.missed.any(axis=1) & ~(columns & ~answered).any(axis=1)
    if whole.all():
        return None
    facts = {
        "cases_affected": float(1 - whole.mean()),
        "requests_missed": float(outcome.missed.sum() / (outcome.missed.sum() + bought.sum())),
        "complete_cases": int(whole.sum()),
        "assumption": ASSUMPTION,
    }
    if not whole.any():
        return facts | {"effective_cases": 0.0, "represented": 0.0, "reliable": False, "weighted": None}
    weights = 1 / _share_recorded(columns[whole], answered)
    effective, represented = weights.sum() ** 2 / (weights**2).sum(), weights.sum() / len(whole)
    return facts | {
        "effective_cases": float(effective),
        "represented": float(min(represented, 1)),
        "reliable": bool(effective >= _ENOUGH_CASES and represented >= _ENOUGH_COVER),
        "weighted": estimates(scorer.of(whole, weights)(outcome.prediction[whole], outcome.cost[whole])),
    }


def _share_recorded(needed: Bools, answered: Bools) -> Floats:
    """For each row of `needed`, the share of the rows of `answered` that have all its columns."""
    gappy = ~answered.all(axis=0)
    sets, which = np.unique(needed[:, gappy], axis=0, return_inverse=True)
    gaps, counts = np.unique(~answered[:, gappy], axis=0, return_counts=True)
    lacking = gaps.T.astype(np.float32)
    found = [(sets[n : n + 256] @ lacking == 0) @ counts for n in range(0, len(sets), 256)]
    return np.concatenate(found)[which.ravel()] / len(answered)
