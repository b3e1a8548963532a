"""The labelled cases that a report is made from, and the models that did not see them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from askwise._core.fitted import Fitted
from askwise._core.outcomes import take
from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.errors import AskwiseError
from askwise.evaluation.folds import Fold, cross_validation
from askwise.guarantees import Design
from askwise.guarantees.sweep import Trajectories
from askwise.policy.case_ids import is_audited
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.policy.step import Advisor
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


@dataclass(frozen=True)
class HeldOut:
    """The cases of one fold, or of each fold of a cross-validation in turn."""

    fitted: Fitted
    """The model that the report is about."""
    folds: list[Fold]
    rows: Ints
    """Each case's position in the user's table."""
    truth: Any
    design: Design
    given: int
    """How many cases the user gave. If sweeps over them all would take long, these are a random sample."""
    ids: Any
    """(cases,): the ids that decide the audit. Without ids from the user, the labels of the rows."""
    has_own_ids: bool

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        data: Any,
        labels: Any,
        design: Design,
        most: int | None,
        cv: int | None,
        ids: Any,
    ) -> "HeldOut":
        _check_count("rows", most, least=1)
        _check_count("cv", cv, least=2)
        if not len(labels):
            raise AskwiseError(f"No case has its {fitted.task.name!r} filled in, so none can be scored.")
        truth = fitted.task.encode(labels)
        counted = np.arange(len(truth)) if design.weights is None else np.flatnonzero(design.weights)
        if not len(counted):
            raise AskwiseError("Every case that has a target has a weight of zero, so none can be scored.")
        rows = np.sort(np.random.default_rng(0).permutation(counted)[: most or affordable_rows(fitted)])
        if cv is None:
            folds = [Fold(fitted, _source(fitted, data if len(rows) == len(truth) else take(data, rows)))]
        else:
            folds, rows = cross_validation(fitted, data, truth, design, rows, cv)
        labels_of_rows = data.index if isinstance(data, pd.DataFrame) else range(len(truth))
        all_ids = np.array(list(labels_of_rows if ids is None else ids), dtype=object)
        return cls(
            fitted, folds, rows, truth[rows], design[rows], len(counted), all_ids[rows], ids is not None
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def independent(self) -> int:
        """The number of groups, or without groups that of the cases."""
        return len(self if self.design.groups is None else np.unique(self.design.groups))

    def subset(self, kept: Bools) -> "HeldOut":
        folds = [
            Fold(fold.fitted, fold.source[np.flatnonzero(kept[span])])
            for fold, span in self._spans()
            if kept[span].any()
        ]
        rows = np.flatnonzero(kept)
        return replace(
            self,
            folds=folds,
            rows=self.rows[rows],
            truth=self.truth[rows],
            design=self.design[rows],
            ids=self.ids[rows],
        )

    def _spans(self) -> Iterator[tuple[Fold, slice]]:
        """Each fold, and where its cases lie among all."""
        start = 0
        for fold in self.folds:
            yield fold, slice(start, start + len(fold))
            start += len(fold)

    @property
    def is_table(self) -> bool:
        return not isinstance(self.fitted.schema, ImageSchema)

    @lazy
    def weights(self) -> Floats:
        """(cases,), with a mean of 1."""
        weights = self.design.weights
        return np.ones(len(self)) if weights is None else weights / weights.mean()

    def batches(self) -> Iterable[Cases]:
        return (batch for fold in self.folds for batch in fold.batches())

    @lazy
    def answered(self) -> Bools:
        """(cases, columns): the cells that are not empty."""
        return np.concatenate([batch.answered for batch in self.batches()])

    @lazy
    def cells(self) -> Floats:
        """(cases, columns) of a table. Images have no such columns."""
        if not self.is_table:
            return np.zeros((len(self), 0))
        return np.concatenate([batch.values for batch in self.batches()])

    @lazy
    def allowed(self) -> Bools:
        """(cases, items): the items that have no `only_if`, or one that holds."""
        catalog = self.fitted.layout.catalog
        if not catalog.conditions:
            return np.ones((len(self), len(catalog)), bool)
        return catalog.conditions.hold(self.cells)

    def replay(self, policy: Policy, baseline: str | None = None) -> Outcome:
        parts = [
            replay(fold.advisor(baseline), fold.batches(baseline), policy, **self._identities(span, policy))
            for fold, span in self._spans()
        ]
        return Outcome.joined(parts)

    def paths(self, policy: Policy, baseline: str | None = None) -> Trajectories:
        parts = [
            Trajectories.of(
                fold.advisor(baseline), fold.batches(baseline), policy, **self._identities(span, policy)
            )
            for fold, span in self._spans()
        ]
        return Trajectories.joined(parts)

    def one_case(self, number: int, policy: Policy) -> tuple[Cases, Trajectories]:
        """A case, and the path that `replay` gave it."""
        fold, span = next((fold, span) for fold, span in self._spans() if number < span.stop)
        position = number - span.start
        (case,) = Fold(fold.fitted, fold.source[position : position + 1]).batches()
        identity = self._identities(slice(number, number + 1), policy)
        return case, Trajectories.of(fold.fitted.advisor, [case], policy, **identity)

    def _identities(self, span: slice, policy: Policy) -> Record:
        """The arguments of `replay` that give these cases their seeds and their place in the audit."""
        ids = self.ids[span]
        return {
            "first_row": span.start,
            "case_ids": ids if self.has_own_ids else None,
            "audited": is_audited(ids, policy.audit) if policy.audit else None,
        }

    def by_fold(self, baseline: str | None, row_of: Callable[[Advisor], Bools]) -> Bools:
        """(cases, ...): for each case, what `row_of` gives for the advisor of its fold."""
        rows = [row_of(fold.advisor(baseline)) for fold in self.folds]
        return np.repeat(rows, [len(fold) for fold in self.folds], axis=0)

    def predict(self, baseline: str | None, columns: Bools) -> Floats:
        """The predictions from `columns`, (cases, columns), and nothing else."""
        predictions = []
        start = 0
        for fold in self.folds:
            model = fold.advisor(baseline).model
            for batch in fold.batches(baseline):
                values = batch.values.copy()
                values[~columns[start : start + len(batch)]] = np.nan
                predictions.append(self.fitted.task.constrain(model.predict(values), values))
                start += len(batch)
        return np.concatenate(predictions, dtype=float)


def _check_count(name: str, value: Any, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise AskwiseError(f"{name} must be a whole number, {least} or more, not {value!r:.40}.", (name,))


def _source(fitted: Fitted, data: Any) -> Any:
    schema = fitted.schema
    if (
        isinstance(schema, ImageSchema)
        and len(data) * len(schema.names) * schema.grid.numbers > NUMBERS_IN_MEMORY
    ):
        return data
    return fitted.cases(data)


def affordable_rows(fitted: Fitted) -> int:
    """Limits the number of items scored in one replay, and the memory that its paths take."""
    depth = depth_of(fitted)
    scores = 100_000 if fitted.advisor.model.is_slow else 150_000_000
    by_time = scores // (len(fitted.layout.catalog) * depth)
    by_memory = NUMBERS_IN_MEMORY // 4 // (depth * fitted.task.width)
    return max(_FEWEST_ROWS, min(_MOST_ROWS, by_time, by_memory))
