"""What the policy would cost and achieve if history had recorded all that it asks for."""

import numpy as np
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeRegressor

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.catalog.items import Catalog
from askwise.evaluation.behaviour import bought_in
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import Scorer, estimates
from askwise.policy.replay import Outcome

ASSUMPTION = (
    "Whether a cell was recorded depends at most on the outcome and on columns that are never empty, and not "
    "on its own value. Whatever the policy asks for was recorded for some cases like the one in hand."
)
_COLUMNS = 32
_STRATA = 8
_STRATUM_ROWS = 100
_ENOUGH_CASES = 30
_ENOUGH_COVER = 0.9


def incomplete_history(outcome: Outcome, cases: HeldOut, catalog: Catalog, scorer: Scorer) -> Record | None:
    """None if every case had all that it wanted.

    A case whose path was recorded in full is weighted by one over the share of like cases that have those
    cells (Horvitz and Thompson 1952). The weights' mean estimates the share of cases whose path is
    represented at all, so it falls short of 1 when a wanted item was hardly ever recorded.
    """
    bought, answered = bought_in(outcome, catalog), cases.answered
    columns = catalog.columns_of(bought)
    whole = np.asarray(~outcome.missed.any(axis=1) & ~(columns & ~answered).any(axis=1))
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
    stratum, chance = _strata(cases), np.ones(len(whole))
    for number in np.unique(stratum[whole]):
        like = stratum == number
        chance[like & whole] = _share_recorded(columns[like & whole], answered[like])
    weights = 1 / chance[whole]
    effective, represented = weights.sum() ** 2 / (weights**2).sum(), weights.sum() / len(whole)
    return facts | {
        "effective_cases": float(effective),
        "represented": float(min(represented, 1)),
        "reliable": bool(effective >= _ENOUGH_CASES and represented >= _ENOUGH_COVER),
        "weighted": estimates(scorer.of(whole, weights)(outcome.prediction[whole], outcome.cost[whole])),
    }


def _strata(cases: HeldOut) -> Ints:
    """The leaves of a tree that predicts which cells are empty from the outcome and the full columns."""
    empty = ~cases.answered
    full = cases.cells[:, ~np.isnan(cases.cells).any(axis=0)]
    tree = DecisionTreeRegressor(max_leaf_nodes=_STRATA, min_samples_leaf=_STRATUM_ROWS, random_state=0)
    known = rankdata(np.c_[full, cases.truth], axis=0)
    gappiest = np.argsort(-empty.var(axis=0), kind="stable")[:_COLUMNS]
    return np.asarray(tree.fit(known, empty[:, gappiest]).apply(known))


def _share_recorded(needed: Bools, answered: Bools) -> Floats:
    """For each row of `needed`, the share of the rows of `answered` that have all its columns."""
    gappy = ~answered.all(axis=0)
    sets, which = np.unique(needed[:, gappy], axis=0, return_inverse=True)
    gaps, counts = np.unique(~answered[:, gappy], axis=0, return_counts=True)
    lacking = gaps.T.astype(np.float32)
    found = [(sets[n : n + 256] @ lacking == 0) @ counts for n in range(0, len(sets), 256)]
    return np.concatenate(found)[which.ravel()] / len(answered)
