"""What the predictions were worth: calibration, the confusion matrix, predictive values and risk zones."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.text import amount
from askwise.data import spelling
from askwise.data.tables import find_column
from askwise.errors import AskwiseError
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import Scorer, estimate, estimates
from askwise.policy.replay import Outcome
from askwise.policy.thresholds import ZONES, decide, zones
from askwise.schema.table import as_frame

# Cost and quality by subgroup.

_MOST_GROUPS = 12


def column_of(by: Any, data: Any, is_table: bool, argument: str) -> pd.Series:
    """`by` is a column's name, or one value for each case."""
    if np.ndim(by):
        return pd.Series(by)
    if not is_table:
        raise AskwiseError(f"Images have no columns. From Python, give {argument}= one value for each image.")
    frame = as_frame(data)
    return frame[find_column(frame, by)]


def by_group(cells: pd.Series, outcome: Outcome, scorer: Scorer) -> Record:
    codes, names = _groups(cells)
    rows = [
        {"group": name, "cases": int(members.sum())}
        | estimates(scorer.of(members)(outcome.prediction[members], outcome.cost[members]))
        for code, name in enumerate(names)
        if (members := codes == code).any()
    ]
    return {"by": "group" if cells.name is None else str(cells.name), "rows": rows}


def _groups(cells: pd.Series) -> tuple[Ints, list[str]]:
    """Each case's subgroup, and the names of the subgroups. The last is for empty cells."""
    text = cells.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    empty = text.map(spelling.fold).isin(spelling.BLANKS).to_numpy()
    numbers = pd.to_numeric(text[~empty], errors="coerce").to_numpy(float)
    filled, names = _by_number(numbers) if np.isfinite(numbers).all() else _by_name(text[~empty])
    codes = np.full(len(cells), len(names))
    codes[~empty] = filled
    return codes, [*names, "(empty)"]


def _by_number(numbers: Floats) -> tuple[Ints, list[str]]:
    """Many different numbers go by quartile."""
    keys: Floats | Ints = numbers
    if len(np.unique(numbers)) > _MOST_GROUPS:
        keys = np.searchsorted(np.quantile(numbers, [0.25, 0.5, 0.75]), numbers)
    distinct, codes = np.unique(keys, return_inverse=True)
    return codes, [_span(numbers[keys == key]) for key in distinct]


def _by_name(text: pd.Series) -> tuple[Ints, list[str]]:
    """Of many names, the rarer are pooled."""
    commonest = text.value_counts().index
    names = sorted(commonest if len(commonest) <= _MOST_GROUPS else commonest[: _MOST_GROUPS - 1])
    codes = pd.Index(names).get_indexer(text)
    return np.where(codes < 0, len(names), codes), [*names, "(all others)"]


def _span(numbers: Floats) -> str:
    low = numbers.min()
    high = numbers.max()
    return f"{low:.10g}" if low == high else f"{amount(low)} to {amount(high)}"


# What the predictions were worth: calibration, the confusion matrix, predictive values and risk zones.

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
        np.arange(len(cases)) if cases.labelled.groups is None else cases.labelled.groups, len(blocks)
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
        "counts": (counts if cases.labelled.weights is not None else counts.astype(int)).tolist(),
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
