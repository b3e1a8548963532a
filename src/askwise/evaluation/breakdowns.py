"""One replay, broken down: first what the policy bought and paid, and then what its predictions were worth.

`weights` has one entry for each case, with a mean of 1.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.text import amount
from askwise.catalog.items import Catalog
from askwise.data import spelling
from askwise.evaluation.held_out import FEWEST_PEOPLE, HeldOut
from askwise.evaluation.metrics import NO_ZONE, Scorer, estimate, estimates, zones_of
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.stops import CHECK, STOPS
from askwise.policy.thresholds import ZONES, decide

STEPS_SHOWN = 10
_BILL_BINS = 24
_ROUND_LIMITS = (1, 2, 3, 4)
_INTERVAL_LEVELS = np.r_[1:10, 9.5] / 10
_MOST_CLASSES = 30
"""With more classes than this, there is no confusion matrix."""
_MOST_GROUPS = 12
_OTHERS = "(all others)"


def bills(outcome: Outcome, weights: Floats) -> Record:
    cost = outcome.cost
    values, which = np.unique(cost, return_inverse=True)
    totals = np.bincount(which, weights)
    if len(values) > _BILL_BINS:
        totals, edges = np.histogram(cost, _BILL_BINS, weights=weights)
        values = (edges[1:] + edges[:-1]) / 2
    spread = zip(values.tolist(), (totals / len(cost)).tolist(), strict=True)
    return _quantiles(cost, weights) | {
        "mean_items": float(np.average((outcome.path >= 0).sum(axis=1), weights=weights)),
        "spread": [{"cost": value, "share": share} for value, share in spread],
    }


def _quantiles(values: Floats, weights: Floats) -> Record:
    levels = {"min": 0, "median": 0.5, "p90": 0.9, "max": 1}
    quantiles = np.quantile(values, list(levels.values()), method="inverted_cdf", weights=weights)
    return dict(zip(levels, quantiles.astype(float).tolist(), strict=True))


def stops(outcome: Outcome, weights: Floats) -> dict[str, float]:
    shares = np.bincount(outcome.stop, weights, len(STOPS)) / len(weights)
    return dict(zip(STOPS, shares.tolist(), strict=True))


def items(outcome: Outcome, catalog: Catalog, weights: Floats) -> list[Record]:
    """Each item and fee, the most bought first. The last entry of `by_step` holds all later steps too."""
    shares = weights / len(weights)
    case, step = np.nonzero(outcome.path >= 0)
    item = outcome.path[case, step]
    by_step = np.zeros((len(catalog), min(outcome.path.shape[1], STEPS_SHOWN)))
    np.add.at(by_step, (item, np.minimum(step, STEPS_SHOWN - 1)), shares[case])
    total_step = np.bincount(item, shares[case] * (step + 1), len(catalog))
    bought = np.average(outcome.bought, axis=0, weights=weights)
    missed = np.average(outcome.missed, axis=0, weights=weights)
    rows: list[Record] = [
        {
            "item": entry.name,
            "price": float(entry.cost),
            "fee": False,
            "bought": float(bought[number]),
            "not_recorded": float(missed[number]),
            "mean_step": float(total_step[number] / bought[number]) if bought[number] else None,
            "by_step": by_step[number].tolist(),
        }
        for number, entry in enumerate(catalog.items)
    ]
    times_paid = weights @ outcome.fees / weights.sum()
    rows += [
        {
            "item": fee.name,
            "price": float(fee.cost),
            "fee": True,
            "bought": float(times),
            "not_recorded": 0.0,
            "mean_step": None,
            "by_step": [],
        }
        for fee, times in zip(catalog.fees, times_paid, strict=True)
    ]
    return sorted(rows, key=lambda row: (-row["bought"], row["mean_step"] or np.inf))


def by_rounds(
    cases: HeldOut, scorer: Scorer, options: Mapping[str, Any], outcome: Outcome
) -> list[Record] | None:
    """The operating point under each limit on the number of rounds. None where rounds play no part."""
    policy = scorer.policy
    if not policy.in_rounds and not policy.catalog.has_delays:
        return None
    rows = []
    for limit in [*sorted({*_ROUND_LIMITS, policy.rounds or 1}), None]:
        is_operating_point = limit == policy.rounds
        other = replace(policy, rounds=limit)
        if policy.mean_cost is not None:  # Its threshold depends on the rounds.
            other = cases.fitted.quiet_policy({**options, "rounds": limit})
        limited = outcome if is_operating_point else cases.replay(other)
        rows.append(
            {
                "limit": limit,
                "operating_point": is_operating_point,
                "mean_rounds": float(np.average(limited.rounds, weights=cases.weights)),
                "wait": _wait(limited.wait, cases.weights) if policy.catalog.has_delays else None,
            }
            | estimates(scorer.of_outcome(limited))
        )
    return rows


def _wait(wait: Floats, weights: Floats) -> Record:
    return {"mean": float(np.average(wait, weights=weights))} | _quantiles(wait, weights)


def audit(cases: HeldOut, policy: Policy, outcome: Outcome) -> Record | None:
    """`cost` is what the audit adds to the mean cost of a case."""
    if not policy.audit:
        return None
    extra = outcome.cost - cases.replay(replace(policy, audit=None)).cost
    return {
        "share": float(np.average(outcome.audited, weights=cases.weights)),
        "cases": int(outcome.audited.sum()),
        "cost": float(np.average(extra, weights=cases.weights)),
    }


# The predictions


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
    if not task.class_count:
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
    for rows in _merged(which, groups):
        mean_promised = np.average(promised[rows], weights=weights[rows])
        bins.append(_bin(mean_promised, happened[rows], weights[rows], groups[rows]))
    return {"of": "positive" if scorer.positives else "top", "bins": bins}


def _merged(which: Ints, people: Ints) -> list[Bools]:
    """The members of each bin. One of too few people joins the next, or if it is the last, the one before."""
    bins: list[Bools] = []
    waiting = np.zeros(len(which), bool)
    for number in np.unique(which):
        waiting = waiting | (which == number)
        if len(np.unique(people[waiting])) >= FEWEST_PEOPLE:
            bins.append(waiting)
            waiting = np.zeros(len(which), bool)
    return [*bins[:-1], bins[-1] | waiting] if bins else [waiting]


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
    np.add.at(counts, (cases.truth, decide(prediction, scorer.policy, scorer.task)), cases.weights)
    return {
        "classes": task.labels,
        "counts": (counts if cases.labelled.weights is not None else counts.astype(int)).tolist(),
    }


def predictive_values(scorer: Scorer, prediction: Floats) -> Record | None:
    """`ppv`, the share of flagged cases that are positive, and `npv`, the share of the rest that are not."""
    if not scorer.positives:
        return None
    is_positive = np.isin(scorer.truth, scorer.positives)
    flagged = np.isin(decide(prediction, scorer.policy, scorer.task), scorer.positives)
    return estimates(
        {"ppv": scorer.mean(is_positive, among=flagged), "npv": scorer.mean(~is_positive, among=~flagged)}
    )


def by_zone(scorer: Scorer, outcome: Outcome) -> list[Record] | None:
    """For each zone: its `share` of the cases, the `risk` observed in it, and whom it takes in.

    Cases that end with `check` have no zone, and get a row of their own.
    """
    policy = scorer.policy
    if not policy.has_zones:
        return None
    zone = zones_of(outcome.prediction, policy, outcome.stop == CHECK)
    is_positive = scorer.truth == policy.positive_class
    rows = []
    for number, name in enumerate([*ZONES, "check"] if NO_ZONE in zone else ZONES):
        inside = zone == number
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


def by_group(cases: HeldOut, scorer: Scorer, outcome: Outcome, cells: pd.Series) -> Record:
    """`cells` has each case's value of the column that makes the subgroups."""
    subgroups = _pooled(_subgroups(cells), cases)
    rows = [
        {"group": name, "cases": int(members.sum())}
        | estimates(scorer.of(members).of_outcome(outcome[members]))
        for name, members in subgroups.items()
    ]
    return {"by": "group" if cells.name is None else str(cells.name), "rows": rows}


def _subgroups(cells: pd.Series) -> dict[str, Bools]:
    """The members of each. Many different numbers go by quartile, and of many names only the commonest."""
    text = cells.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    empty = text.map(spelling.fold).isin(spelling.BLANKS).to_numpy()
    numbers = pd.to_numeric(text.mask(empty), errors="coerce").to_numpy(float)
    distinct = np.unique(numbers[~empty])
    if not np.isfinite(distinct).all():
        names = text[~empty].value_counts().index
        kept = sorted(names if len(names) <= _MOST_GROUPS else names[: _MOST_GROUPS - 1])
        subgroups = {name: (text == name).to_numpy() for name in kept}
    elif len(distinct) <= _MOST_GROUPS:
        subgroups = {f"{number:.10g}": numbers == number for number in distinct}
    else:
        subgroups = _by_quartile(numbers)
    return subgroups | {"(empty)": empty}


def _by_quartile(numbers: Floats) -> dict[str, Bools]:
    """The outer ends stay open, since the least and the greatest value are each one person's."""
    ends = np.unique(np.nanquantile(numbers, [0.25, 0.5, 0.75], method="lower")).tolist()
    subgroups = {f"up to {amount(ends[0])}": numbers <= ends[0]}
    for low, high in pairwise(ends):
        subgroups[f"over {amount(low)}, up to {amount(high)}"] = (low < numbers) & (numbers <= high)
    return subgroups | {f"over {amount(ends[-1])}": numbers > ends[-1]}


def _pooled(subgroups: dict[str, Bools], cases: HeldOut) -> dict[str, Bools]:
    """With those of too few people pooled. If the pool is too small, the next smallest subgroup joins it.

    Leaving a small pool out would not hide it: it is what the other subgroups leave of the total.
    """
    kept = {name: members for name, members in subgroups.items() if cases.people(members) >= FEWEST_PEOPLE}
    rest = ~np.any([np.zeros(len(cases), bool), *kept.values()], axis=0)
    if not rest.any():
        return kept
    if kept and cases.people(rest) < FEWEST_PEOPLE:
        rest |= kept.pop(min(kept, key=lambda name: kept[name].sum()))
    return kept | {_OTHERS: rest}
