"""What a policy did: its bills, its reasons to stop, what it bought and when, and its rounds.

`weights` has one entry for each case, with a mean of 1.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from askwise._utils.arrays import Floats, Record
from askwise.catalog.items import Catalog
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import Scorer, estimates
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.stops import STOPS

STEPS_SHOWN = 10
_BILL_BINS = 24
_ROUND_LIMITS = (1, 2, 3, 4)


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
