"""The work of a run, in batches that can be replayed anywhere and in any order."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from askwise._output.results import outcome_columns, reasons_column
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Ints
from askwise.policy.options import Policy
from askwise.policy.replay import replay
from askwise.policy.table_checks import far_counts, refuse_lacking, refuse_recoded
from askwise.schema.cases import Cases
from askwise.schema.encoding import Unseen

ERROR = "error"
"""The column that says why a row was skipped."""


@dataclass(frozen=True)
class Batch:
    cases: Cases
    first_row: int
    """Counted over the whole input, since it seeds the rows."""
    kept: dict[str, pa.Array]
    unseen: Unseen = field(default_factory=dict)
    case_ids: list[Any] | None = None
    errors: pa.Array | None = None
    """If bad rows are skipped: each row's reason, or null."""


@dataclass(frozen=True)
class Result:
    table: pa.Table
    unseen: Unseen
    far_counts: Ints
    """See `table_checks.far_counts`."""


@dataclass(frozen=True)
class ReplayJob:
    fitted: Fitted
    policy: Policy
    explains: bool = False

    def __call__(self, batch: Batch) -> Result:
        outcome = replay(
            self.fitted.advisor, [batch.cases], self.policy, batch.first_row, case_ids=batch.case_ids
        )
        refuse_recoded(batch.cases, self.policy)
        refuse_lacking(batch.cases.lacking, self.policy, outcome)
        columns = outcome_columns(outcome, self.fitted, self.policy)
        if self.explains:
            columns["reasons"] = reasons_column(batch.cases, outcome, self.fitted, self.policy)
        if batch.errors is not None:
            is_good = batch.errors.is_null()
            columns = {name: pc.if_else(is_good, pa.array(cells), None) for name, cells in columns.items()}
            columns[ERROR] = batch.errors
        kept = {f"input_{name}" if name in columns else name: cells for name, cells in batch.kept.items()}
        return Result(pa.table(kept | columns), batch.unseen, far_counts(batch.cases, self.policy))
