"""A log, and what the policy did with each of its cases."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Ints
from askwise._utils.lazy import lazy
from askwise.data.tables import find_column
from askwise.errors import AskwiseError, AskwiseWarning
from askwise.evaluation.held_out import affordable_rows
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.policy.state import is_audited
from askwise.schema.cases import Cases
from askwise.schema.table import TableSchema
from askwise.tasks.labelled import recorded_labels, take


@dataclass(frozen=True)
class Log:
    """A log holds no order. The policy is replayed on it, which retraces each case's path."""

    fitted: Fitted
    policy: Policy
    cases: Cases
    outcome: Outcome
    labelled: Ints
    """The positions of the cases whose outcome is known."""
    truth: Any
    """Their encoded outcomes."""
    given: int
    """How many cases the user gave. Of a long log, `cases` are a random sample."""

    @classmethod
    def read(cls, fitted: Fitted, data: Any, labels: Any, policy: Policy, case_id: Any) -> "Log":
        schema = fitted.schema
        if not isinstance(schema, TableSchema):
            raise AskwiseError("monitor is for models of tables. For images, use evaluate on new cases.")
        table = schema.table(data)
        if not len(table):
            raise AskwiseError("The log holds no cases.")
        rows = np.sort(np.random.default_rng(0).permutation(len(table))[: affordable_rows(fitted)])
        cases = fitted.cases(table.iloc[rows])
        ids = _ids(table, case_id)[rows]
        outcome = replay(
            fitted.advisor,
            [cases],
            policy,
            case_ids=None if case_id is None else ids.tolist(),
            audited=is_audited(ids, policy.audit) if policy.audit else None,
        )
        if labels is None:
            return cls(fitted, policy, cases, outcome, rows[:0], None, len(table))
        with warnings.catch_warnings(action="ignore", category=AskwiseWarning):  # Outcomes often come late.
            recorded, labels = recorded_labels(schema.outcomes(labels), len(table))
        _, labelled, positions = np.intersect1d(rows, recorded, return_indices=True)
        truth = fitted.task.encode(take(labels, positions)) if len(labelled) else None
        return cls(fitted, policy, cases, outcome, labelled, truth, len(table))

    def __len__(self) -> int:
        return len(self.cases)

    @lazy
    def labelled_outcome(self) -> Outcome:
        return Outcome(*(array[self.labelled] for array in vars(self.outcome).values() if array is not None))

    @property
    def holds_unwanted_items(self) -> Bools:
        """(cases,): whether a cell is filled in that the policy would not have bought."""
        revealed = self.policy.catalog.columns_of(self.outcome.bought)
        return np.asarray((self.cases.answered & ~revealed).any(axis=1))


def _ids(table: pd.DataFrame, case_id: Any) -> Any:
    """Without ids from the user, the labels of the rows stand in, as they do in `replay`."""
    if isinstance(case_id, str):
        case_id = table[find_column(table, case_id)]
    ids = np.array(table.index if case_id is None else case_id, dtype=object)
    if ids.shape != (len(table),):
        raise AskwiseError(
            f"There are {len(table):,} cases. Give case_id one id for each, or the name of a column of ids.",
            ("case_id",),
        )
    return ids
