"""The labelled cases that a report is made from."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from askwise._core.fitted import Fitted
from askwise._utils.arrays import Bools, Floats
from askwise._utils.lazy import lazy
from askwise.errors import AskwiseError
from askwise.models.base import Model
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.schema.cases import Cases
from askwise.schema.images import NUMBERS_IN_MEMORY, ImageSchema

_MOST_ROWS = 20_000
_FEWEST_ROWS = 300
_NARROW = 64
"""With more items than this, sweeps go no further than the horizon."""


def depth_of(fitted: Fitted) -> int:
    """About how many items the sweeps let a case buy."""
    items = len(fitted.layout.catalog)
    return fitted.layout.horizon if items > _NARROW or fitted.advisor.model.is_slow else items


class HeldOut:
    """All the cases, or if the sweeps over them would take long, a random sample."""

    def __init__(self, fitted: Fitted, data: Any, labels: Any, most: int | None = None) -> None:
        if most is not None and not (isinstance(most, Integral) and most >= 1):
            raise AskwiseError(f"rows must be a whole number, 1 or more, not {most!r}.", ("rows",))
        if not len(labels):
            raise AskwiseError(f"No case has its {fitted.target.name!r} filled in, so none can be scored.")
        self.fitted, self.given = fitted, len(labels)
        drawn = np.random.default_rng(0).permutation(self.given)[: most or _affordable_rows(fitted)]
        self.rows = np.sort(drawn)
        self.truth = fitted.target.encode(labels)[self.rows]
        self._data = data if len(self) == self.given else getattr(data, "iloc", data)[self.rows]
        schema = fitted.schema
        self.is_table = not isinstance(schema, ImageSchema)
        streams = (
            isinstance(schema, ImageSchema)
            and len(self) * len(schema.names) * schema.grid.numbers > NUMBERS_IN_MEMORY
        )
        self._kept = None if streams else list(self._read())

    def __len__(self) -> int:
        return len(self.rows)

    def _read(self) -> Iterable[Cases]:
        return self.fitted.schema.batches(self._data, self.fitted.advisor.model.batch)

    def batches(self) -> Iterable[Cases]:
        return self._kept or self._read()

    def case(self, number: int) -> Cases:
        if self._kept is None:
            return self.fitted.cases(self._data[number : number + 1])
        batch, row = divmod(number, len(self._kept[0]))
        return self._kept[batch][row : row + 1]

    @lazy
    def answered(self) -> Bools:
        return np.concatenate([cases.answered for cases in self.batches()])

    @lazy
    def cells(self) -> Floats:
        """(cases, columns) of a table. Images have no such columns."""
        if not self.is_table:
            return np.zeros((len(self), 0))
        return np.concatenate([cases.values for cases in self.batches()])

    def replay(self, policy: Policy, trace: bool = False) -> Outcome:
        return replay(self.fitted.advisor, self.batches(), policy, trace=trace)

    def predict(self, model: Model, columns: Bools) -> Floats:
        """From `columns`, (cases, columns), and nothing else."""
        parts, first = [], 0
        for cases in self.batches():
            values = cases.values.copy()
            values[~columns[first : first + len(cases)]] = np.nan
            parts.append(model.predict(values))
            first += len(cases)
        return np.concatenate(parts, dtype=float)


def _affordable_rows(fitted: Fitted) -> int:
    """Bounds the items scored in one replay, and the size of its trace."""
    layout, depth = fitted.layout, depth_of(fitted)
    by_time = (100_000 if fitted.advisor.model.is_slow else 150_000_000) // (len(layout.catalog) * depth)
    by_memory = NUMBERS_IN_MEMORY // 4 // (depth * max(layout.classes, 2))
    return max(_FEWEST_ROWS, min(_MOST_ROWS, by_time, by_memory))
