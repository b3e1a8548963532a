"""The paths that a policy took, as a small tree.

The tree is read from the replayed cases, so every item in it was really bought. It shows no one person: a
branch needs `FEWEST_PEOPLE`, and so does each side of the condition that describes it.
"""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.evaluation.held_out import FEWEST_PEOPLE, HeldOut
from askwise.evaluation.metrics import zones_of
from askwise.evaluation.report.wording import answer, names
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.stops import CHECK
from askwise.policy.thresholds import ZONES, decide

_FORKS = 6
"""The tree has at most this many forks. Items that all the cases of a branch buy need none."""
_BRANCHES = 3
_LEAST_SHARE = 0.02
_LONGEST_PATH = 40
_RECENT_ITEMS = 3
"""A branch is explained by the answer to one of this many items before it."""
_EXCEPTIONS = 0.3
"""A condition may be wrong for this many cases, as a share of the smaller side of the fork."""
_ITEMS_NAMED = 4
_STOP = -1


def common_paths(cases: HeldOut, outcome: Outcome, policy: Policy) -> Record:
    """The `free` items, and the nodes that come `next`. Audited cases do not follow the policy.

    A node has the `share` of the cases that reach it, the answer that leads there (`when`), and a `kind`:

    - "item": these cases buy the `item`, and go on to the nodes `next`.
    - "stop": they stop, with a `prediction` and a mean `cost`.
    - "other": they go on in ways that are not drawn. It has their commonest `later` items, and their `cost`.
    """
    path = np.pad(outcome.path, ((0, 0), (0, 1)), constant_values=_STOP)
    is_free = np.isin(path, np.flatnonzero(policy.catalog.opening))
    paid = np.take_along_axis(np.where(is_free, _STOP, path), np.argsort(is_free, axis=1, kind="stable"), 1)
    free = np.unique(path[is_free])
    tree = _PathTree(cases, outcome, policy, paid, free)
    return {"free": [policy.catalog.names[item] for item in free], "next": tree.nodes()}


@dataclass(frozen=True)
class _PathTree:
    cases: HeldOut
    outcome: Outcome
    policy: Policy
    paid: Ints
    """(cases, steps): each path without its free items, and then `_STOP`."""
    free: Ints

    def nodes(self) -> list[Record]:
        """The first nodes. The branch with the most cases is drawn further first, while forks are left."""
        first: list[Record] = []
        everyone = np.flatnonzero(~self.outcome.audited)
        open_ends = [(-1.0, everyone[0], everyone, 0, first)] if len(everyone) else []
        forks = 0
        while open_ends:
            _, _, rows, step, nodes = heapq.heappop(open_ends)
            taken = self.paid[rows, step]
            is_fork = bool(np.ptp(taken))
            is_drawn = step < _LONGEST_PATH and (forks < _FORKS or not is_fork)
            items = self._commonest(rows, taken) if is_drawn else []
            forks += is_fork and bool(items)
            for item in items:
                here = rows[taken == item]
                node = self._stop(here) if item == _STOP else self._item(item)
                node |= {"share": self._share(here), "when": self._condition(rows, taken == item, step)}
                nodes.append(node)
                if item != _STOP:
                    heapq.heappush(open_ends, (-node["share"], here[0], here, step + 1, node["next"]))
            if len(rest := rows[~np.isin(taken, items)]):
                nodes.append(self._other(rest, step))
        return first

    def _commonest(self, rows: Ints, taken: Ints) -> list[int]:
        shares = {item: self._share(rows[taken == item]) for item in np.unique(taken).tolist()}
        return [
            item
            for item in sorted(shares, key=shares.__getitem__, reverse=True)[:_BRANCHES]
            if shares[item] >= _LEAST_SHARE and self.cases.people(rows[taken == item]) >= FEWEST_PEOPLE
        ]

    def _share(self, rows: Ints) -> float:
        weights = self.cases.weights
        return float(weights[rows].sum() / weights[~self.outcome.audited].sum())

    def _cost(self, rows: Ints) -> float:
        return float(np.average(self.outcome.cost[rows], weights=self.cases.weights[rows]))

    def _item(self, item: int) -> Record:
        return {"kind": "item", "item": self.policy.catalog.names[item], "next": []}

    def _stop(self, rows: Ints) -> Record:
        return {"kind": "stop", "prediction": self._predicted(rows), "cost": self._cost(rows)}

    def _other(self, rows: Ints, step: int) -> Record:
        later = self.paid[rows, step:]
        case, place = np.nonzero(later != _STOP)
        weights = self.cases.weights[rows]
        shares = np.bincount(later[case, place], weights[case]) / weights.sum()
        commonest = np.argsort(-shares, kind="stable")[: min(_ITEMS_NAMED, np.count_nonzero(shares))]
        return {
            "kind": "other",
            "later": {self.policy.catalog.names[item]: float(shares[item]) for item in commonest},
            "cost": self._cost(rows),
            "share": self._share(rows),
            "when": None,
        }

    def _predicted(self, rows: Ints) -> str:
        """The commonest zone. Or for each target, the commonest class or the usual range of the numbers."""
        task = self.cases.fitted.task
        prediction = self.outcome.prediction[rows]
        if self.policy.has_zones:
            zone = zones_of(prediction, self.policy, self.outcome.stop[rows] == CHECK)
            return _commonest_of(zone, [*(f"zone {name}" for name in ZONES), "no zone, until checked"])
        decided = task.split_target(decide(prediction, self.policy, task))
        texts = []
        for part, own in zip(task.parts, decided, strict=True):
            if part.labels:
                texts.append(_commonest_of(own, part.labels))
            else:
                low, high = map(answer, part.decode(np.quantile(own, [0.1, 0.9]).round(6)).tolist())
                texts.append(low if low == high else f"mostly {low} to {high}")
        return answer(task.by_target(texts))

    def _condition(self, rows: Ints, taking: Bools, step: int) -> str | None:
        """The earlier answer that best tells the `rows` that take a branch from the rest, if one does."""
        if taking.all() or not self.cases.is_table:
            return None
        items = self.policy.catalog.items
        earlier = [*self.paid[rows[0], :step][::-1][:_RECENT_ITEMS], *self.free]
        best = None
        fewest_wrong = math.floor(_EXCEPTIONS * min(taking.sum(), (~taking).sum())) + 1
        for column in (column for item in earlier for column in items[item].columns):
            inside, text = self._answers_of(column, self.cases.cells[rows, column], taking)
            wrong = (inside != taking).sum()
            people = min(self.cases.people(rows[inside]), self.cases.people(rows[~inside]))
            if wrong < fewest_wrong and people >= FEWEST_PEOPLE:
                best = f"mostly when {text}" if wrong else f"when {text}"
                fewest_wrong = wrong
        return best

    def _answers_of(self, column: int, cells: Floats, taking: Bools) -> tuple[Bools, str]:
        """The `cells` that hold the answers which lead into a branch, and those answers in words."""
        schema = self.cases.fitted.schema
        name = schema.names[column]
        is_known = ~np.isnan(cells)
        if not is_known[taking].any():
            return ~is_known, f"{name} is not known"

        def spelt(value: float) -> str:
            spelling = schema.spell(column, value)
            return f"{spelling:.10g}" if isinstance(spelling, float) else str(spelling)

        values, position = np.unique(cells[is_known], return_inverse=True)
        lead = np.bincount(position, np.where(taking[is_known], 1, -1))
        if schema.levels[column] or len(values) <= 2:
            chosen = values[(lead > 0) & (np.bincount(position) >= FEWEST_PEOPLE)]
            listed = names([spelt(value) for value in chosen], len(chosen), "or")
            return np.isin(cells, chosen), f"{name} is {listed}"

        # The stretch of values in which the branch leads by most.
        before = np.r_[0, lead.cumsum()]
        end = int((before - np.minimum.accumulate(before))[1:].argmax()) + 1
        start = int(before[:end].argmin())
        low = -np.inf if start == 0 else _cut(values[start - 1], values[start])
        high = np.inf if end == len(values) else _cut(values[end - 1], values[end])
        if np.isinf(low):
            words = "known" if np.isinf(high) else f"below {spelt(high)}"
        else:
            words = f"{spelt(low)} or more" + ("" if np.isinf(high) else f" but below {spelt(high)}")
        return (low <= cells) & (cells < high), f"{name} is {words}"


def _commonest_of(numbers: Ints, labels: list[object]) -> str:
    counts = np.bincount(numbers)
    return f"{'mostly ' if counts.max() < len(numbers) else ''}{labels[counts.argmax()]}"


def _cut(below: float, above: float) -> float:
    """The number with the fewest digits that is more than `below`, and at most `above`."""
    most_digits = 1 - math.floor(math.log10(above - below))
    for digits in range(most_digits - 3, most_digits + 1):
        rounded = round(above, digits)
        rounded = rounded if rounded <= above else round(rounded - 10.0**-digits, digits)
        if rounded > below:
            return float(rounded) + 0.0
    return float(above)
