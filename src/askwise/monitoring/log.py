"""A log in the order of time, and what the policy did with each of its cases."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.data import times
from askwise.data.tables import find_column
from askwise.errors import AskwiseError, AskwiseWarning
from askwise.evaluation.held_out import affordable_rows, sample_of
from askwise.models.mixture import Simulator
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.policy.state import is_audited
from askwise.schema.cases import Cases
from askwise.schema.columns import Date
from askwise.schema.table import TableSchema
from askwise.tasks.labelled import one_for_each, recorded_labels, take


@dataclass(frozen=True)
class Log:
    """A log does not say in which order a case's items came. Replaying the policy retraces that."""

    fitted: Fitted
    policy: Policy
    cases: Cases
    """From the earliest. Of a long log, they are a random sample."""
    unusable: Bools
    """(cases, columns): new categories, and numbers outside a codebook's range. A refusal is neither."""
    rows: Ints
    """Each case's position in what the user gave."""
    given: int
    """How many cases the user gave."""
    days: Floats | None
    """The date of each row that the user gave, in days since 1970. NaN where it is empty."""
    ids: Any
    """Each case's id, which decides the audit. Without ids from the user, the labels of the rows."""
    has_own_ids: bool
    labelled: Ints
    """The positions of the cases whose outcome is known."""
    truth: Any
    """Their encoded outcomes."""

    @classmethod
    def read(
        cls, fitted: Fitted, data: Any, labels: Any, policy: Policy, case_id: Any, date: str | None
    ) -> "Log":
        schema = fitted.schema
        if not isinstance(schema, TableSchema):
            raise AskwiseError("monitor is for models of tables. For images, use evaluate on new cases.")
        table = schema.table(data)
        if not len(table):
            raise AskwiseError("The log holds no cases.")
        days = _days(table, date)
        rows = sample_of(np.arange(len(table)), affordable_rows(fitted))
        if days is not None:
            rows = rows[np.argsort(days[rows], kind="stable")]
        if isinstance(case_id, str):
            case_id = table[find_column(table, case_id)]
        ids = one_for_each(table.index if case_id is None else case_id, len(table), "id").to_numpy(object)

        labelled = rows[:0]
        truth = None
        if labels is not None:
            with warnings.catch_warnings(action="ignore", category=AskwiseWarning):  # Outcomes come late.
                recorded, labels = recorded_labels(schema.outcomes(labels), len(table))
            _, labelled, positions = np.intersect1d(rows, recorded, return_indices=True)
            truth = fitted.task.encode(take(labels, positions)) if len(labelled) else None
        cases = fitted.cases(table.iloc[rows], policy)
        return cls(
            fitted,
            policy,
            cases,
            _unusable(schema, table.iloc[rows], cases),
            rows,
            given=len(table),
            days=days,
            ids=ids[rows],
            has_own_ids=case_id is not None,
            labelled=labelled,
            truth=truth,
        )

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def schema(self) -> TableSchema:
        assert isinstance(self.fitted.schema, TableSchema)
        return self.fitted.schema

    @property
    def simulator(self) -> Simulator:
        assert self.fitted.simulator is not None
        return self.fitted.simulator

    @lazy
    def far(self) -> Bools:
        """(cases, columns): the far values, bought or not."""
        return self.policy.far(self.cases.values)

    def with_values(self, values: Floats) -> "Log":
        return replace(self, cases=replace(self.cases, values=values))

    @lazy
    def outcome(self) -> Outcome:
        return replay(
            self.fitted.advisor,
            [self.cases],
            self.policy,
            case_ids=self.ids.tolist() if self.has_own_ids else None,
            audited=is_audited(self.ids, self.policy.audit) if self.policy.audit else None,
        )

    @lazy
    def turn(self) -> Floats:
        """(cases, columns): when each cell was revealed, or infinity. The items of a round have one turn."""
        outcome = self.outcome
        cases, steps = np.nonzero(outcome.path >= 0)
        which, columns = self.policy.catalog.cells(outcome.path[cases, steps])
        turn = np.full(self.cases.answered.shape, np.inf)
        np.minimum.at(turn, (cases[which], columns), outcome.turn[cases, steps][which])
        return turn

    @lazy
    def is_evidence(self) -> Bools:
        """(cases, columns): the values that the policy bought."""
        return np.isfinite(self.turn) & ~np.isnan(self.cases.values)

    @property
    def holds_unwanted_items(self) -> Bools:
        """(cases,): whether a cell is filled in that the policy would not have bought."""
        return np.asarray((self.cases.answered & np.isinf(self.turn)).any(axis=1))

    @property
    def dates(self) -> list[str] | None:
        """The first and the last."""
        return None if self.days is None else [_spelt(np.nanmin(self.days)), _spelt(np.nanmax(self.days))]

    def identity(self, case: int) -> Record:
        """What a person can find a case by: its row, counted from 1, its id and its date."""
        day = np.nan if self.days is None else self.days[self.rows[case]]
        return {
            "case": int(self.rows[case]) + 1,
            "id": str(self.ids[case]) if self.has_own_ids else None,
            "date": None if np.isnan(day) else _spelt(day),
        }


def _unusable(schema: TableSchema, table: pd.DataFrame, cases: Cases) -> Bools:
    unusable = cases.answered & np.isnan(cases.values)
    for number, (column, position) in enumerate(zip(schema.columns, schema.locate(table), strict=True)):
        if len(rows := np.flatnonzero(unusable[:, number])):
            unusable[rows, number] = [not column.is_declined(cell) for cell in table.iloc[rows, position]]
    return unusable


def _days(table: pd.DataFrame, name: str | None) -> Floats | None:
    """The dates in the column `name`, or else in the first column of dates that rise or fall throughout.

    Dates in no order may be anything, such as birthdays.
    """
    if name is not None:
        days = _as_days(table[find_column(table, name)])
        if days is None:
            raise AskwiseError(f"The column {name!r} holds no dates. Name one that does.", ("date",))
        return days
    for _, cells in table.select_dtypes(exclude=["number", "bool"]).items():
        try:
            days = _as_days(cells)
        except AskwiseError:  # A column that the user did not name must not stop the monitor.
            continue
        if days is not None:
            steps = np.diff(days[~np.isnan(days)])
            if (steps >= 0).all() or (steps <= 0).all():
                return days
    return None


def _as_days(cells: pd.Series) -> Floats | None:
    given = cells.dropna().unique().tolist()
    if not times.are_dates(given):
        return None
    day_first = times.day_order(value for value in given if isinstance(value, str))
    return Date(str(cells.name), day_first=day_first).read_all(cells)[0]


def _spelt(day: Any) -> str:
    return times.from_days(float(np.floor(day)))
