"""What the policy would cost and achieve if history had recorded all that it asks for."""

import numpy as np
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeRegressor

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.catalog.items import Catalog
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import Scorer, estimates
from askwise.policy.replay import Outcome
from askwise.schema.table import TableSchema

ASSUMPTION = (
    "Whether a cell was recorded depends at most on the outcome and on columns that are never empty, and not "
    "on its own value. Whatever the policy asks for was recorded for at least some similar cases."
)
_COLUMNS = 32
"""The strata are chosen by the gaps of this many columns."""
_STRATA = 8
_STRATUM_ROWS = 100
_ENOUGH_CASES = 30
_ENOUGH_REPRESENTED = 0.9


def incomplete_history(outcome: Outcome, cases: HeldOut, catalog: Catalog, scorer: Scorer) -> Record | None:
    """None if every case had all that it wanted.

    A case whose path was recorded in full is weighted by one over the share of similar cases that have those
    cells (Horvitz and Thompson 1952). The mean of these weights estimates the share of cases whose path is
    represented at all, so it falls short of 1 when a wanted item was hardly ever recorded.
    """
    bought = outcome.bought
    columns = catalog.columns_of(bought)
    complete = np.asarray(~outcome.missed.any(axis=1) & ~(columns & ~cases.answered).any(axis=1))
    if complete.all():
        return None
    missed = cases.weights @ outcome.missed.sum(axis=1)
    facts = {
        "cases_affected": float(np.average(~complete, weights=cases.weights)),
        "requests_missed": float(missed / (missed + cases.weights @ bought.sum(axis=1))),
        "complete_cases": int(complete.sum()),
        "assumption": ASSUMPTION,
    }
    if not complete.any():
        return facts | {"effective_cases": 0.0, "represented": 0.0, "reliable": False, "weighted": None}

    stratum = _strata(cases)
    chance = np.ones(len(cases))
    for number in np.unique(stratum[complete]):
        similar = stratum == number
        needed = columns[similar & complete]
        chance[similar & complete] = _share_recorded(needed, cases.answered[similar], cases.weights[similar])
    factors = 1 / chance[complete]
    weights = factors * cases.weights[complete]
    effective = weights.sum() ** 2 / (weights**2).sum()
    represented = weights.sum() / len(cases)
    scores = scorer.of(complete, factors)(outcome.prediction[complete], outcome.cost[complete])
    return facts | {
        "effective_cases": float(effective),
        "represented": float(min(represented, 1)),
        "reliable": bool(effective >= _ENOUGH_CASES and represented >= _ENOUGH_REPRESENTED),
        "weighted": estimates(scores),
    }


def unrecorded_in_training(fitted: Fitted) -> Floats:
    """(items,): at most what share of the training rows lacked each item. NaN if the model does not say."""
    assert isinstance(fitted.schema, TableSchema)
    empty = np.array([column.empty for column in fitted.schema.columns], dtype=float)
    return np.array([empty[list(item.columns)].min() for item in fitted.layout.catalog.items])


def _strata(cases: HeldOut) -> Ints:
    """The leaves of a tree that predicts which cells are empty from the outcome and the full columns."""
    empty = ~cases.answered
    full_columns = cases.cells[:, ~np.isnan(cases.cells).any(axis=0)]
    known = rankdata(np.c_[full_columns, cases.truth], axis=0)
    most_varied = np.argsort(-empty.var(axis=0), kind="stable")[:_COLUMNS]
    tree = DecisionTreeRegressor(max_leaf_nodes=_STRATA, min_samples_leaf=_STRATUM_ROWS, random_state=0)
    return np.asarray(tree.fit(known, empty[:, most_varied]).apply(known))


def _share_recorded(needed: Bools, answered: Bools, weights: Floats) -> Floats:
    """For each row of `needed`, the weighted share of the rows of `answered` that have all its columns."""
    has_gaps = ~answered.all(axis=0)
    needs, need_of_row = np.unique(needed[:, has_gaps], axis=0, return_inverse=True)
    gaps, gap_of_row = np.unique(~answered[:, has_gaps], axis=0, return_inverse=True)
    gap_weights = np.bincount(gap_of_row.ravel(), weights)
    lacking = gaps.T.astype(np.float32)  # (columns, patterns of gaps)
    found = [(needs[start : start + 256] @ lacking == 0) @ gap_weights for start in range(0, len(needs), 256)]
    return np.concatenate(found)[need_of_row.ravel()] / weights.sum()
