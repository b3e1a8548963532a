"""The short linear score that an ending may hold, one for each target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Floats, Record
from askwise.catalog.conditions import Clause
from askwise.tasks import Task

CUT_TOLERANCE = 1e-9
"""A total this little below a cut has reached it. On paper 0.7 + 0.1 is 0.8, and in floats it is less."""


@dataclass(frozen=True)
class Term:
    """`points` for each unit of the column, or with a `test`, `points` if the test holds."""

    column: int
    test: Clause | None
    points: float
    if_unknown: float
    """The points for a case whose value is not known: about their mean."""
    variance: float = 0.0
    """For a numeric target, what not knowing the value adds to the variance of the answer."""

    def of(self, values: Floats) -> Floats:
        cells = values[:, self.column]
        units = cells if self.test is None else self.test.holds(values)
        return np.where(np.isnan(cells), self.if_unknown, self.points * units)

    def to_record(self) -> Record:
        return vars(self) | {"test": self.test and self.test.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> "Term":
        parts: Record = {"test": record["test"] and Clause.from_record(record["test"])}
        return cls(**record | parts)


@dataclass(frozen=True)
class Score(ABC):
    terms: tuple[Term, ...]

    @abstractmethod
    def predict(self, values: Floats, task: Task) -> Floats:
        """(cases, width): the block of a prediction that belongs to the single `task`."""

    def to_record(self) -> Record:
        return vars(self) | {"terms": [term.to_record() for term in self.terms]}

    @staticmethod
    def from_record(record: Record) -> "Score":
        kind = ClassScore if "bands" in record else NumberScore
        parts: Record = {"terms": tuple(map(Term.from_record, record["terms"]))}
        return kind(**record | parts)


@dataclass(frozen=True)
class ClassScore(Score):
    """The total falls into a band, and each band has its probabilities."""

    cuts: Floats
    """(bands - 1,), rising: the least total of each band after the first."""
    bands: Floats
    """(bands, classes)."""

    def predict(self, values: Floats, task: Task) -> Floats:
        total = total_of(self.terms, values)
        return self.bands[np.searchsorted(self.cuts - CUT_TOLERANCE, total, side="right")]


@dataclass(frozen=True)
class NumberScore(Score):
    """The answer is `constant` plus the total, kept between `low` and `high`. All are in the user's units."""

    constant: float
    low: float
    high: float
    std: float

    def predict(self, values: Floats, task: Task) -> Floats:
        mean = (self.constant + total_of(self.terms, values)).clip(self.low, self.high)
        variance = np.full(len(values), self.std**2)
        for term in self.terms:
            variance += term.variance * np.isnan(values[:, term.column])
        return np.c_[mean - task.mean, np.sqrt(variance)] / task.scale


def total_of(terms: tuple[Term, ...], values: Floats) -> Floats:
    """(cases,). The terms are added in their order, as in every exported form."""
    return sum((term.of(values) for term in terms), np.zeros(len(values)))
