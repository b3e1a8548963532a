"""What a policy did: its bills, its reasons to stop, what it bought and when, and how sure it was."""

import numpy as np
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.catalog.items import Catalog
from askwise.policy.replay import Outcome
from askwise.policy.step import STOPS

STEPS_SHOWN = 10
_BILL_BINS = 24
_RELIABILITY_BINS = 10


def bought_in(outcome: Outcome, catalog: Catalog) -> Bools:
    """(cases, items)."""
    bought = np.zeros((len(outcome.path), len(catalog) + 1), bool)
    np.put_along_axis(bought, outcome.path, True, axis=1)
    return bought[:, :-1]


def bills(outcome: Outcome) -> Record:
    cost = outcome.cost
    marks = {"min": 0, "median": 0.5, "p90": 0.9, "max": 1}
    values, counts = np.unique(cost, return_counts=True)
    if len(values) > _BILL_BINS:
        counts, edges = np.histogram(cost, _BILL_BINS)
        values = (edges[1:] + edges[:-1]) / 2
    return {name: float(np.quantile(cost, at, method="inverted_cdf")) for name, at in marks.items()} | {
        "mean_items": float((outcome.path >= 0).sum(axis=1).mean()),
        "spread": [
            {"cost": float(v), "share": n / len(cost)} for v, n in zip(values, counts.tolist(), strict=True)
        ],
    }


def stops(outcome: Outcome) -> dict[str, float]:
    shares = np.bincount(outcome.stop, minlength=len(STOPS)) / len(outcome.stop)
    return dict(zip(STOPS, shares.tolist(), strict=True))


def items(outcome: Outcome, catalog: Catalog) -> list[Record]:
    """Each item and fee, the most bought first. The last entry of `by_step` holds all later steps too."""
    count, steps = outcome.path.shape
    case, step = np.nonzero(outcome.path >= 0)
    by_step = np.zeros((len(catalog), min(steps, STEPS_SHOWN)))
    np.add.at(by_step, (outcome.path[case, step], np.minimum(step, STEPS_SHOWN - 1)), 1)
    total_steps = np.bincount(outcome.path[case, step], step + 1, len(catalog))
    bought, missed = bought_in(outcome, catalog), outcome.missed.mean(axis=0)
    times, paid = bought.sum(axis=0), catalog.fees_paid(bought).mean(axis=0)
    rows: list[Record] = [
        {
            "item": item.name,
            "price": float(item.cost),
            "fee": False,
            "bought": float(times[n] / count),
            "not_recorded": float(missed[n]),
            "mean_step": float(total_steps[n] / times[n]) if times[n] else None,
            "by_step": (by_step[n] / count).tolist(),
        }
        for n, item in enumerate(catalog.items)
    ]
    rows += [
        {"item": fee.name, "price": float(fee.cost), "fee": True, "bought": float(share)}
        | {"not_recorded": 0.0, "mean_step": None, "by_step": []}
        for fee, share in zip(catalog.fees, paid, strict=True)
    ]
    return sorted(rows, key=lambda row: (-row["bought"], row["mean_step"] or np.inf))


def reliability(prediction: Floats, truth: Ints | Floats, classes: int, positives: list[int]) -> Record:
    """What was promised beside what happened, with Wilson's 95% interval for the latter.

    For a number, the promise is the level of a central normal interval. For classes it is the probability
    of the `positives`, or if there are none, that of the likeliest class.
    """
    if not classes:
        error, levels = np.abs(truth - prediction[:, 0]), np.r_[1:10, 9.5] / 10
        inside = [error <= special.ndtri((1 + level) / 2) * prediction[:, 1] for level in levels]
        return {"of": "interval", "bins": list(map(_bin, levels, inside))}
    if positives:
        promised, happened = prediction[:, positives].sum(axis=1), np.isin(truth, positives)
    else:
        promised, happened = prediction.max(axis=1), prediction.argmax(axis=1) == truth
    count = _RELIABILITY_BINS if len(truth) >= 500 else _RELIABILITY_BINS // 2
    which = np.minimum((promised * count).astype(int), count - 1)
    bins = [_bin(promised[which == n].mean(), happened[which == n]) for n in np.unique(which)]
    return {"of": "positive" if positives else "top", "bins": bins}


def _bin(promised: float, happened: Bools) -> Record:
    count, share, z = len(happened), float(happened.mean()), 1.96
    centre = (share * count + z**2 / 2) / (count + z**2)
    reach = z * (share * (1 - share) * count + z**2 / 4) ** 0.5 / (count + z**2)
    ends = {"low": max(0.0, min(share, centre - reach)), "high": min(1.0, max(share, centre + reach))}
    return {"promised": float(promised), "happened": share, "cases": count} | ends
