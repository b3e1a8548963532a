"""The first steps of the commonest paths as a tree, for programs that read a report's figures."""

from collections import Counter

import numpy as np

from askwise._utils.arrays import Bools, Ints, Record
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.report.wording import answer
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.thresholds import decide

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
