"""The conditions on which items are offered: comparisons of columns with values, all of which must hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from askwise._utils.arrays import Bools, Floats, Record
from askwise.catalog.incidence import Incidence

INEQUALITIES = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


@dataclass(frozen=True)
class Clause:
    """One comparison. `==` and `!=` are held as `in` and `not in` with one value."""

    column: int
    operator: str
    """One of "in", "not in", "<", "<=", ">" and ">="."""
    values: tuple[float, ...]
    """As the column encodes them. An inequality has one."""

    def holds(self, values: Floats) -> Bools:
        """(cases,): whether it is known to hold. `values` is (cases, columns), NaN where not known."""
        cells = values[:, self.column]
        if self.operator in INEQUALITIES:
            return INEQUALITIES[self.operator](cells, self.values[0])
        is_listed = (cells[:, None] == self.values).any(axis=1)
        return is_listed if self.operator == "in" else ~is_listed & ~np.isnan(cells)

    def to_record(self) -> Record:
        return {"column": self.column, "operator": self.operator, "values": list(self.values)}

    @classmethod
    def from_record(cls, record: Record) -> "Clause":
        return cls(record["column"], record["operator"], tuple(record["values"]))


class Conditions:
    """The clauses of all items, over a batch of cases. Each method gives (cases, items)."""

    def __init__(self, clauses_of: Sequence[Sequence[Clause]]) -> None:
        self.clauses_of = clauses_of
        """For each item, its own clauses and those of its fees."""
        self._clauses = [clause for clauses in clauses_of for clause in clauses]
        self._columns = np.array([clause.column for clause in self._clauses], dtype=int)
        ends = accumulate(map(len, clauses_of), initial=0)
        self._owners = Incidence.of([range(*span) for span in pairwise(ends)], len(self._clauses))

    def __bool__(self) -> bool:
        return bool(self._clauses)

    def hold(self, values: Floats) -> Bools:
        """The items whose condition is known to hold, and those that have none."""
        return ~self._owners.touched(self._unmet(values))

    def refuted(self, values: Floats, answered: Bools) -> Bools:
        """The items with a clause that fails on an `answered` column. An answer of NaN meets no clause."""
        return self._owners.touched(self._unmet(values) & answered[:, self._columns])

    def naming(self, columns: Bools) -> Bools:
        """The items whose condition names one of `columns`."""
        return self._owners.touched(columns[:, self._columns])

    def _unmet(self, values: Floats) -> Bools:
        """(cases, clauses)."""
        unmet = np.empty((len(values), len(self._clauses)), bool)
        for number, clause in enumerate(self._clauses):
            unmet[:, number] = ~clause.holds(values)
        return unmet
