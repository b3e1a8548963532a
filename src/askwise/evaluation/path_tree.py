"""The first levels of a policy as a tree, read from the paths that the cases took."""

from collections import Counter

import numpy as np

from askwise._core.results import in_units
from askwise._utils.arrays import Bools, Ints, Record
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.report.wording import answer
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.step import decide

_LEVELS = 4
_BRANCHES = 3
_LEAST_SHARE = 0.05
_STRAYS = 0.3
_STOP = -1


class PathTree:
    """Each node has the `share` of all cases that reach it, and a `kind`: "item", "stop" or "other"."""

    def __init__(self, cases: HeldOut, outcome: Outcome, policy: Policy) -> None:
        self.cases, self.outcome, self.policy = cases, outcome, policy
        path = np.pad(outcome.path, ((0, 0), (0, _LEVELS)), constant_values=_STOP)
        self.free = np.isin(path, np.flatnonzero(policy.catalog.given_free))
        self.paid = np.take_along_axis(path, np.argsort(self.free, axis=1, kind="stable"), axis=1)
        self.free_items = np.unique(path[self.free])

    def to_dict(self) -> Record:
        free = [self.policy.catalog.names[item] for item in self.free_items]
        return {"free": free, "next": self._branches(np.arange(len(self.paid)), 0)}

    def _branches(self, rows: Ints, level: int) -> list[Record]:
        if level == _LEVELS:
            return []
        taken, total = self.paid[rows, level], len(self.paid)
        usual = Counter(taken.tolist()).most_common(_BRANCHES)
        shown = [item for n, (item, count) in enumerate(usual) if not n or count >= _LEAST_SHARE * total]
        nodes = []
        for item in shown:
            here = rows[taken == item]
            node = self._stop(here) if item == _STOP else self._item(item, here, level)
            when = self._condition(rows, taken == item, level)
            nodes.append(node | {"share": len(here) / total, "when": when})
        if rest := int((~np.isin(taken, shown)).sum()):
            nodes.append({"kind": "other", "share": rest / total, "when": None})
        return nodes

    def _item(self, item: int, rows: Ints, level: int) -> Record:
        name = self.policy.catalog.names[item]
        return {"kind": "item", "item": name, "next": self._branches(rows, level + 1)}

    def _stop(self, rows: Ints) -> Record:
        target, prediction = self.cases.fitted.target, self.outcome.prediction[rows]
        if target.classes is None:
            ends = np.quantile(in_units(prediction, target)[0], [0, 1]).tolist()
            return {"kind": "stop", "prediction": " to ".join(dict.fromkeys(map(answer, ends)))}
        (said, _), *others = Counter(decide(prediction, self.policy).tolist()).most_common()
        return {"kind": "stop", "prediction": "mostly " * bool(others) + str(target.labels[said])}

    def _condition(self, rows: Ints, taking: Bools, level: int) -> str | None:
        """One or two earlier answers, if they nearly tell the `rows` taking a branch from the rest."""
        if taking.all() or not self.cases.is_table:
            return None
        items = self.policy.catalog.items
        earlier = [*self.paid[rows[0], :level][::-1], *self.free_items]
        spans = [self._span(column, rows, taking) for item in earlier for column in items[item].columns]
        strays, parts = ~taking, list[str]()
        for _ in range(min(2, len(spans))):
            inside, text = spans[int(np.argmin([(strays & inside).sum() for inside, _ in spans]))]
            strays, parts = strays & inside, [*parts, text]
            if strays.sum() <= _STRAYS * min(taking.sum(), (~taking).sum()):
                return "; ".join(parts)
        return None

    def _span(self, column: int, rows: Ints, taking: Bools) -> tuple[Bools, str]:
        """The `rows` whose answer is like those of the cases `taking` the branch, and those answers."""
        schema, cells = self.cases.fitted.schema, self.cases.cells[rows, column]
        given = np.unique(cells[taking & ~np.isnan(cells)])
        if not len(given):
            return np.isnan(cells), f"{schema.names[column]}: {answer(None)}"
        if schema.levels[column] or len(given) == 1:
            inside, shown, joint = np.isin(cells, given), given, ", "
        else:
            inside, shown, joint = (given[0] <= cells) & (cells <= given[-1]), given[[0, -1]], " to "
        spelt = joint.join(answer(schema.spell(column, value)) for value in shown)
        return inside, f"{schema.names[column]}: {spelt}"
