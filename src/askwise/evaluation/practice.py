"""The policy beside what is done today: the tests that the rows show were ordered, or an earlier model.

Rows that show what was ordered also lack what was not. So this is also the place for what the policy would
cost and achieve if they had recorded all that it asks for.
"""

from dataclasses import replace

import numpy as np
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeRegressor

from askwise._live.billing import cheapest_cover
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.catalog.items import Catalog
from askwise.errors import AskwiseError, listing
from askwise.evaluation.curves import score_of
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import Scorer, Scores, estimate, estimates, zones_of
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.stops import CHECK
from askwise.policy.thresholds import decide
from askwise.schema.table import TableSchema
from askwise.tasks import Task

MANY_GAPS = 0.05
"""A replay is uncertain once this share of the cases asks for something that was not recorded."""
MOVED = 0.1
"""A predicted number has changed if it moves by this many standard deviations of the target."""
_NEARLY_ALL = 0.99
"""Rows that hold this share of the full bill show no choice of tests."""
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


def todays_practice(cases: HeldOut, scorer: Scorer, outcome: Outcome) -> Record:
    """The bill of what the rows hold, the quality of a prediction from it, and what the policy changes.

    The policy's share of an item counts the cases that asked for it, whether or not it was recorded.
    """
    policy = scorer.policy
    catalog = policy.catalog
    ordered = _ordered(catalog, cases.answered)
    theirs = score_of(
        cases, scorer, cases.answered, cases.predict(None, cases.answered, policy), catalog.bill(ordered)
    )
    asked = outcome.bought | outcome.missed
    today, wanted = (np.average(items, axis=0, weights=cases.weights) for items in (ordered, asked))
    unbilled = catalog.bill(asked) - catalog.bill(outcome.bought)
    full_bill = np.average(catalog.bill(cases.allowed), weights=cases.weights)
    return {
        **_beside(scorer.of_outcome(outcome), theirs),
        "buys_everything": bool(theirs["cost"][0] >= _NEARLY_ALL * full_bill),
        "uncertain": bool(np.average(outcome.incomplete, weights=cases.weights) > MANY_GAPS),
        "unbilled": float(np.average(unbilled, weights=cases.weights)),
        "items": [
            {"item": catalog.names[item], "today": float(today[item]), "policy": float(wanted[item])}
            for item in np.argsort(-np.abs(wanted - today) * catalog.costs, kind="stable")
        ],
    }


def _ordered(catalog: Catalog, answered: Bools) -> Bools:
    """(cases, items): the cheapest items that reveal each case's recorded cells."""
    ordered = catalog.touched(answered)
    if not catalog.has_overlaps:
        return ordered
    overlaps = catalog.touched(np.array([[len(items) > 1 for items in catalog.sources]]))
    patterns, pattern_of = np.unique(answered & catalog.columns_of(overlaps), axis=0, return_inverse=True)
    covers = np.zeros((len(patterns), len(catalog)), bool)
    for cover, pattern in zip(covers, patterns, strict=True):
        cover[cheapest_cover(catalog, np.flatnonzero(pattern), [], np.zeros(len(catalog), bool))] = True
    return (ordered & ~overlaps) | covers[pattern_of.ravel()]


def _beside(ours: Scores, theirs: Scores) -> Record:
    """Their figures, and the policy's less theirs. Both have the same resamples, so intervals are paired."""
    saving = theirs["cost"] - ours["cost"]
    return {
        **estimates(theirs),
        "policy": estimates(ours),
        "difference": estimates({name: ours[name] - theirs[name] for name in ours}),
        **estimate("saving", saving),
        **estimate("saving_per_1000", 1000 * saving),
    }


# An earlier model


def check_comparable(fitted: Fitted, old: Fitted) -> None:
    def kinds(task: Task) -> list[list[str]]:
        return [[str(label) for label in part.labels] for part in task.parts]

    def described(task: Task) -> str:
        return f"{task.name!r} ({listing(task.labels)})" if task.labels else repr(task.name)

    has_same_names = len(old.task.parts) == 1 or old.task.name == fitted.task.name
    if kinds(old.task) != kinds(fitted.task) or not has_same_names:
        raise AskwiseError(
            f"This model predicts {described(fitted.task)}, and the one to compare with predicts "
            f"{described(old.task)}. Give against a model of the same target.",
            ("against",),
        )


def against(
    cases: HeldOut, scorer: Scorer, outcome: Outcome, old_cases: HeldOut, old_policy: Policy
) -> Record:
    """The old model's figures on the same cases, and the decisions that change."""
    task = scorer.task
    policy = scorer.policy
    old = old_cases.checked_replay(old_policy)
    old = replace(old, prediction=_in_scale_of(task, old.prediction, old_cases.fitted.task))
    # It names a class by its own rule, while mistakes have today's prices and zones today's thresholds.
    named = decide(old.prediction, old_policy, task)
    zoned = old_policy if old_policy.has_zones else policy
    old_scorer = replace(scorer, policy=replace(zoned, error_costs=policy.error_costs), decisions=named)

    def error(decisions: Floats) -> Floats:
        """Of each case: its number of wrong classes, or the distance of its numbers from the truth."""
        distance = np.abs(decisions - cases.truth).reshape(len(cases), -1)
        return np.asarray((distance > 0 if task.class_count else distance).sum(axis=1))

    ours = decide(outcome.prediction, policy, task)
    changed = (np.abs(ours - named) > MOVED).reshape(len(cases), -1).any(axis=1)
    gain = error(named) - error(ours)
    zones_changed = None
    if policy.has_zones:
        new_zone = zones_of(outcome.prediction, policy, outcome.stop == CHECK)
        zones_changed = int((new_zone != zones_of(old.prediction, zoned, old.stop == CHECK)).sum())
    return {
        "model": old_cases.fitted.id,
        "method": old_cases.fitted.settings["method"],
        **_beside(scorer.of_outcome(outcome), old_scorer(old.prediction, old.cost, old.stop == CHECK)),
        "changed": int(changed.sum()),
        "changed_for_the_better": int((changed & (gain > 0)).sum()),
        "changed_for_the_worse": int((changed & (gain < 0)).sum()),
        "zones_changed": zones_changed,
        "uncertain": bool(np.average(outcome.incomplete | old.incomplete, weights=cases.weights) > MANY_GAPS),
    }


def _in_scale_of(task: Task, prediction: Floats, source: Task) -> Floats:
    """Each model standardises a number by its own training rows."""
    blocks = []
    for part, (own, block) in zip(task.parts, source.blocks(prediction), strict=True):
        shift = np.array([own.mean - part.mean, 0.0])
        blocks.append(block if part.labels else (block * own.scale + shift) / part.scale)
    return np.concatenate(blocks, axis=1)


# Incomplete history


def incomplete_history(cases: HeldOut, scorer: Scorer, outcome: Outcome) -> Record | None:
    """None if every case had all that it wanted.

    A case whose path was recorded in full is weighted by one over the share of similar cases that have those
    cells (Horvitz and Thompson 1952). The mean of these weights estimates the share of cases whose path is
    represented at all, so it falls short of 1 when a wanted item was hardly ever recorded.
    """
    bought = outcome.bought
    columns = scorer.policy.catalog.columns_of(bought) & cases.answered
    complete = ~outcome.incomplete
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
    scores = scorer.of(complete, factors).of_outcome(outcome[complete])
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
