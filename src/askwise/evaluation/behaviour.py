"""What a policy did: its bills, its reasons to stop, what it bought and when, and its rounds.

`weights` has one entry for each case, with a mean of 1.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.catalog.items import Catalog
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import Scorer, estimates
from askwise.evaluation.report.wording import answer
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.step import STOPS
from askwise.policy.thresholds import decide

# The first steps of the commonest paths as a tree, for programs that read a report's figures.

_LEVELS = 4
_BRANCHES = 3
_LEAST_SHARE = 0.05
_EXCEPTIONS = 0.3
"""A condition may let in this many cases of other branches, as a share of the smaller side."""
_STOP = -1


def common_paths(cases: HeldOut, outcome: Outcome, policy: Policy) -> Record:
    """The `free` items, and the nodes that come `next`.

    Each node has the `share` of all cases that reach it, and a `kind`: "item", "stop" or "other".
    """
    tree = _PathTree(cases, outcome, policy)
    free = [policy.catalog.names[item] for item in tree.free_items]
    return {"free": free, "next": tree.branches(np.arange(len(cases)), 0)}


class _PathTree:
    def __init__(self, cases: HeldOut, outcome: Outcome, policy: Policy) -> None:
        self.cases = cases
        self.outcome = outcome
        self.policy = policy
        path = np.pad(outcome.path, ((0, 0), (0, _LEVELS)), constant_values=_STOP)
        is_free = np.isin(path, np.flatnonzero(policy.catalog.given_free))
        self.paid = np.take_along_axis(path, np.argsort(is_free, axis=1, kind="stable"), axis=1)
        """(cases, steps): each path with its free items moved past its end."""
        self.free_items = np.unique(path[is_free])

    def branches(self, rows: Ints, level: int) -> list[Record]:
        """Where the cases `rows` go after `level` paid items."""
        if level == _LEVELS:
            return []
        taken = self.paid[rows, level]
        commonest = [item for item, _ in Counter(taken.tolist()).most_common(_BRANCHES)]
        shown = commonest[:1] + [
            item for item in commonest[1:] if self._share(rows[taken == item]) >= _LEAST_SHARE
        ]
        nodes = []
        for item in shown:
            here = rows[taken == item]
            node: Record
            if item == _STOP:
                node = {"kind": "stop", "prediction": self._predicted(here)}
            else:
                name = self.policy.catalog.names[item]
                node = {"kind": "item", "item": name, "next": self.branches(here, level + 1)}
            when = self._condition(rows, taken == item, level)
            nodes.append(node | {"share": self._share(here), "when": when})
        if len(rest := rows[~np.isin(taken, shown)]):
            nodes.append({"kind": "other", "share": self._share(rest), "when": None})
        return nodes

    def _share(self, rows: Ints) -> float:
        return float(self.cases.weights[rows].sum() / len(self.cases))

    def _predicted(self, rows: Ints) -> str:
        """For each target, the range of the predictions or the commonest class."""
        task = self.cases.fitted.task
        texts = []
        for part, block in zip(task.parts, task.split(self.outcome.prediction[rows]), strict=True):
            if task.is_numeric:
                ends = np.quantile(part.decode(part.decide(block)), [0, 1]).tolist()
                texts.append(" to ".join(dict.fromkeys(map(answer, ends))))
            else:
                counts = np.bincount(decide(block, self.policy))
                mostly = "mostly " if counts.max() < len(rows) else ""
                texts.append(f"{mostly}{part.labels[counts.argmax()]}")
        return ", ".join(texts)

    def _condition(self, rows: Ints, taking: Bools, level: int) -> str | None:
        """One or two earlier answers, if they nearly tell the `rows` that take a branch from the rest."""
        if taking.all() or not self.cases.is_table:
            return None
        items = self.policy.catalog.items
        earlier = [*self.paid[rows[0], :level][::-1], *self.free_items]
        spans = [self._span(column, rows, taking) for item in earlier for column in items[item].columns]
        exceptions = ~taking
        texts = []
        for _ in range(min(2, len(spans))):
            inside, text = spans[int(np.argmin([(exceptions & inside).sum() for inside, _ in spans]))]
            exceptions = exceptions & inside
            texts.append(text)
            if exceptions.sum() <= _EXCEPTIONS * min(taking.sum(), (~taking).sum()):
                return "; ".join(texts)
        return None

    def _span(self, column: int, rows: Ints, taking: Bools) -> tuple[Bools, str]:
        """The `rows` whose answer is like those of the cases `taking` the branch, and those answers."""
        schema = self.cases.fitted.schema
        name = schema.names[column]
        cells = self.cases.cells[rows, column]
        given = np.unique(cells[taking & ~np.isnan(cells)])
        if not len(given):
            return np.isnan(cells), f"{name}: {answer(None)}"
        if schema.levels[column] or len(given) == 1:
            listed = ", ".join(answer(schema.spell(column, value)) for value in given)
            return np.isin(cells, given), f"{name}: {listed}"
        ends = " to ".join(answer(schema.spell(column, value)) for value in given[[0, -1]])
        return (given[0] <= cells) & (cells <= given[-1]), f"{name}: {ends}"


# What a policy did: its bills, its reasons to stop, what it bought and when, and its rounds.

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


def by_rounds(cases: HeldOut, scorer: Scorer, policy: Policy, outcome: Outcome) -> list[Record] | None:
    """The operating point under each limit on the number of rounds. None where rounds play no part."""
    if not policy.in_rounds and not policy.catalog.has_delays:
        return None
    rows = []
    for limit in [*sorted({*_ROUND_LIMITS, policy.rounds or 1}), None]:
        is_operating_point = limit == policy.rounds
        limited = outcome if is_operating_point else cases.replay(replace(policy, rounds=limit))
        rows.append(
            {
                "limit": limit,
                "operating_point": is_operating_point,
                "mean_rounds": float(np.average(limited.rounds, weights=cases.weights)),
                "wait": _wait(limited.wait, cases.weights) if policy.catalog.has_delays else None,
            }
            | estimates(scorer(limited.prediction, limited.cost))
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
