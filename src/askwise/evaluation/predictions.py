"""What the predictions were worth: calibration, the confusion matrix, predictive values and risk zones."""

from typing import Any

import numpy as np
from scipy import special

from askwise._utils.arrays import Bools, Floats, Record
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import Scorer, estimate, estimates
from askwise.policy.replay import Outcome
from askwise.policy.thresholds import ZONES, decide, zones

_INTERVAL_LEVELS = np.r_[1:10, 9.5] / 10
_MOST_CLASSES = 30
"""With more classes than this, there is no confusion matrix."""


def calibration(cases: HeldOut, scorer: Scorer, prediction: Floats) -> Record:
    """What the model predicted (`promised`) beside what `happened`. Several targets are pooled.

    For a number, that is the level of a central normal interval. For classes it is the probability of the
    positive classes, or if there are none, that of the likeliest class.
    """
    task = scorer.task
    blocks = task.split(prediction)
    truth = np.concatenate(task.split_target(cases.truth))
    weights = np.tile(cases.weights, len(blocks))
    groups = np.tile(
        np.arange(len(cases)) if cases.design.groups is None else cases.design.groups, len(blocks)
    )
    if task.is_numeric:
        mean, std = np.concatenate(blocks).T
        inside = [np.abs(truth - mean) <= special.ndtri((1 + level) / 2) * std for level in _INTERVAL_LEVELS]
        bins = [
            _bin(level, hits, weights, groups) for level, hits in zip(_INTERVAL_LEVELS, inside, strict=True)
        ]
        return {"of": "interval", "bins": bins}

    if scorer.positives:
        promised = prediction[:, scorer.positives].sum(axis=1)
        happened = np.isin(truth, scorer.positives)
    else:
        promised = np.concatenate([block.max(axis=1) for block in blocks])
        happened = np.concatenate([block.argmax(axis=1) for block in blocks]) == truth
    count = 10 if len(truth) >= 500 else 5
    which = np.minimum((promised * count).astype(int), count - 1)
    bins = []
    for number in np.unique(which):
        rows = which == number
        mean_promised = np.average(promised[rows], weights=weights[rows])
        bins.append(_bin(mean_promised, happened[rows], weights[rows], groups[rows]))
    return {"of": "positive" if scorer.positives else "top", "bins": bins}


def _bin(promised: float, happened: Bools, weights: Floats, groups: Any) -> Record:
    """With Wilson's 95% interval, at Kish's effective sample size, in which a group counts as one case."""
    share = float(np.average(happened, weights=weights))
    size = weights.sum() ** 2 / (np.bincount(groups, weights) ** 2).sum()
    z = 1.96
    centre = (share * size + z**2 / 2) / (size + z**2)
    half_width = z * np.sqrt(share * (1 - share) * size + z**2 / 4) / (size + z**2)
    return {
        "promised": float(promised),
        "happened": share,
        "cases": len(happened),
        "low": float(np.clip(centre - half_width, 0.0, share)),
        "high": float(np.clip(centre + half_width, share, 1.0)),
    }


def confusion(cases: HeldOut, scorer: Scorer, prediction: Floats) -> Record | None:
    """`counts[true][predicted]`. With weights, a count is a sum of weights that have a mean of 1."""
    task = scorer.task
    if not 0 < len(task.labels) <= _MOST_CLASSES:
        return None
    counts = np.zeros((task.class_count, task.class_count))
    np.add.at(counts, (cases.truth, decide(prediction, scorer.policy)), cases.weights)
    return {
        "classes": task.labels,
        "counts": (counts if cases.design.weights is not None else counts.astype(int)).tolist(),
    }


def predictive_values(scorer: Scorer, prediction: Floats) -> Record | None:
    """`ppv`, the share of flagged cases that are positive, and `npv`, the share of the rest that are not."""
    if not scorer.positives:
        return None
    is_positive = np.isin(scorer.truth, scorer.positives)
    flagged = np.isin(decide(prediction, scorer.policy), scorer.positives)
    return estimates(
        {"ppv": scorer.mean(is_positive, among=flagged), "npv": scorer.mean(~is_positive, among=~flagged)}
    )


def by_zone(scorer: Scorer, outcome: Outcome) -> list[Record] | None:
    """For each zone: its `share` of the cases, the `risk` observed in it, and whom it takes in."""
    policy = scorer.policy
    if not policy.has_zones:
        return None
    zone = zones(outcome.prediction, policy)
    is_positive = scorer.truth == policy.positive_class
    rows = []
    for name in ("low", "undecided", "high"):
        inside = zone == ZONES.index(name)
        rows.append(
            {"zone": name, "cases": int(inside.sum()), "positives": int((inside & is_positive).sum())}
            | estimate("share", scorer.mean(inside))
            | estimate("risk", scorer.mean(is_positive, among=inside))
            | estimate("share_of_positives", scorer.mean(inside, among=is_positive))
            | estimate("share_of_negatives", scorer.mean(inside, among=~is_positive))
            | estimate("cost", scorer.mean(outcome.cost, among=inside))
        )
    return rows


def by_target(scorer: Scorer, outcome: Outcome) -> Record | None:
    if not scorer.task.is_several:
        return None
    scorers = scorer.by_target()
    rows = [
        {"target": own.task.name} | estimates(own(block, outcome.cost))
        for own, block in zip(scorers, scorer.task.split(outcome.prediction), strict=True)
    ]
    return {"metrics": scorers[0].names, "rows": rows}
