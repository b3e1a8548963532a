"""The labelled cases that a report is made from, and the models that did not see them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from askwise._fit.training import refit
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise._utils.progress import track
from askwise.errors import AskwiseError
from askwise.guarantees.sweep import Trajectories
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.policy.state import is_audited
from askwise.policy.step import Advisor
from askwise.schema.cases import Cases
from askwise.schema.images import NUMBERS_IN_MEMORY, ImageSchema
from askwise.tasks.labelled import LabelledCases, take

# A model with the cases that it has not seen: a test set, or one fold of a cross-validation.


@dataclass(frozen=True)
class Fold:
    """A model, and cases that it was not fitted on."""

    fitted: Fitted
    source: Any
    """`Cases`, or images that are too many to keep in memory."""

    def __len__(self) -> int:
        return len(self.source)

    def advisor(self, baseline: str | None) -> Advisor:
        """One of the model's baselines, or with None the model itself."""
        return self.fitted.advisor if baseline is None else self.fitted.baselines[baseline]

    def batches(self, baseline: str | None = None) -> Iterable[Cases]:
        size = self.advisor(baseline).model.batch
        if isinstance(self.source, Cases):
            return (self.source[start : start + size] for start in range(0, len(self), size))
        return self.fitted.schema.batches(self.source, size)


def cross_validation(fitted: Fitted, cases: LabelledCases, rows: Ints, count: int) -> tuple[list[Fold], Ints]:
    """For each fold, a model with the same settings fitted on all other rows. Then `rows` in that order."""
    if isinstance(fitted.schema, ImageSchema) or fitted.advisor.model.is_protocol:
        raise AskwiseError(
            "cv is for models that were fitted on a table, not for images or an exported protocol. "
            "Give cases that the model has not seen, and leave cv out.",
            ("cv",),
        )
    units = "cases" if cases.groups is None else "groups"
    available = cases.independent_count
    if available < 2 * count:
        raise AskwiseError(
            f"{count} folds need at least {2 * count} {units}, and there are {available}.", ("cv",)
        )
    table = fitted.cases(cases.data)
    fold_of = fitted.task.folds(cases.target, count, np.random.default_rng(0), cases.groups)
    folds = []
    order = []
    for number in track(np.unique(fold_of[rows]), "Fitting each fold"):
        train = np.flatnonzero(fold_of != number)
        test = rows[fold_of[rows] == number]
        model = refit(fitted, replace(cases, data=table)[train])
        folds.append(Fold(model, table[test]))
        order.append(test)
    return folds, np.concatenate(order)


# The labelled cases that a report is made from, and the models that did not see them.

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
    """Each case's position among the labelled cases that were given."""
    labelled: LabelledCases
    """Their outcomes, weights and groups. The folds hold their data."""
    given: int
    """How many cases the user gave. If sweeps over them all would take long, these are a random sample."""
    ids: Any
    """(cases,): the ids that decide the audit. Without ids from the user, the labels of the rows."""
    has_own_ids: bool

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        cases: LabelledCases,
        most: int | None,
        cv: int | None,
        ids: Any,
    ) -> "HeldOut":
        _check_count("rows", most, least=1)
        _check_count("cv", cv, least=2)
        data = cases.data
        rows: Ints = np.sort(
            np.random.default_rng(0).permutation(len(cases))[: most or affordable_rows(fitted)]
        )
        if cv is None:
            folds = [Fold(fitted, _source(fitted, data if len(rows) == len(cases) else take(data, rows)))]
        else:
            folds, rows = cross_validation(fitted, cases, rows, cv)
        labels_of_rows = data.index if isinstance(data, pd.DataFrame) else range(len(cases))
        all_ids = np.array(list(labels_of_rows if ids is None else ids), dtype=object)
        return cls(
            fitted, folds, rows, replace(cases, data=None)[rows], len(cases), all_ids[rows], ids is not None
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def truth(self) -> Any:
        return self.labelled.target

    @property
    def independent(self) -> int:
        """The number of groups, or without groups that of the cases."""
        return self.labelled.independent_count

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
            labelled=self.labelled[rows],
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
        return self.labelled.relative_weights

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
