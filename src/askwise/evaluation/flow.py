"""The first levels of a policy as a tree, read from the paths that the cases took."""

from collections import Counter

import numpy as np

from askwise.arrays import Bools, Floats, Ints, Record
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.wording import answer
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.step import decide
from askwise.results import in_units

_LEVELS = 4
_BRANCHES = 3
_LEAST_SHARE = 0.05
_STRAYS = 0.2
_STOP = -1


class Flow:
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
            return {
                "kind": "stop",
                "prediction": f"about {answer(np.median(in_units(prediction, target)[0]))}",
            }
        (said, _), *others = Counter(decide(prediction, self.policy).tolist()).most_common()
        return {"kind": "stop", "prediction": "mostly " * bool(others) + str(target.labels[said])}

    def _condition(self, rows: Ints, taking: Bools, level: int) -> str | None:
        """The earlier answer that best tells the `rows` taking a branch from the rest, if one nearly does."""
        if taking.all() or not self.cases.is_table:
            return None
        items = self.policy.catalog.items
        earlier = [*self.paid[rows[0], :level][::-1], *self.free_items]
        columns = [column for item in earlier for column in items[item].columns]
        found = [self._span(column, self.cases.cells[rows, column], taking) for column in columns]
        strays, text = min(found, key=lambda pair: pair[0], default=(1.0, None))
        return text if strays <= _STRAYS else None

    def _span(self, column: int, cells: Floats, taking: Bools) -> tuple[float, str | None]:
        """The answers of the cases `taking` the branch, and the share of the others that gave them too."""
        schema, given = self.cases.fitted.schema, np.unique(cells[taking & ~np.isnan(cells)])
        if not len(given):
            return 1.0, None
        if schema.levels[column] or len(given) == 1:
            inside, shown, joint = np.isin(cells, given), given, ", "
        else:
            inside, shown, joint = (given[0] <= cells) & (cells <= given[-1]), given[[0, -1]], " to "
        spelt = joint.join(answer(schema.spell(column, value)) for value in shown)
        return float(inside[~taking].mean()), f"{schema.names[column]}: {spelt}"
