"""The labelled cases that a report is made from, and the models that did not see them."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from askwise._fit.training import refit
from askwise._store.fitted import Fitted
from askwise._store.overlap import hashes_of_rows
from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise._utils.progress import track
from askwise.errors import AskwiseError, AskwiseWarning
from askwise.policy.options import Policy
from askwise.policy.paths import Paths
from askwise.policy.replay import Outcome, replay
from askwise.policy.state import is_audited
from askwise.policy.step import Advisor
from askwise.policy.stops import CHECK
from askwise.policy.table_checks import checked_batches, refuse_lacking
from askwise.schema.cases import Cases
from askwise.schema.images import NUMBERS_IN_MEMORY, ImageSchema
from askwise.tasks.labelled import LabelledCases, take

FEWEST_PEOPLE = 5
"""A report is made to be passed around, so it describes no smaller set of people than this."""
_MOST_ROWS = 20_000
_FEWEST_ROWS = 300
_NARROW = 64
"""With more items than this, sweeps go no further than the horizon."""


@dataclass(frozen=True)
class Fold:
    """A model, and cases that it was not fitted on."""

    fitted: Fitted
    source: Any
    """`Cases`, or images that are too many to keep in memory."""

    def __len__(self) -> int:
        return len(self.source)

    def advisor(self, baseline: str | None) -> Advisor:
        """One of the model's baselines, or with None itself. Each ends with an approved model's answer."""
        own = self.fitted.advisor
        return own if baseline is None else replace(self.fitted.baselines[baseline], approved=own.approved)

    def batches(self, baseline: str | None = None) -> Iterable[Cases]:
        size = self.advisor(baseline).model.batch
        if isinstance(self.source, Cases):
            return [self.source[start : start + size] for start in range(0, len(self), size)]
        return self.fitted.schema.batches(self.source, size)


def _cross_validation(
    fitted: Fitted, cases: LabelledCases, policy: Policy, rows: Ints, count: int
) -> tuple[list[Fold], Ints]:
    """For each fold, a model with the same settings fitted on all other rows. Then `rows` in that order."""
    if isinstance(fitted.schema, ImageSchema) or fitted.advisor.model.is_protocol or fitted.advisor.approved:
        raise AskwiseError(
            "cv is for models that were fitted on a table's outcomes, not for images, an exported protocol "
            "or an approved model. Give cases that the model has not seen, and leave cv out.",
            ("cv",),
        )
    units = "cases" if cases.groups is None else "groups"
    available = cases.independent_count
    if available < 2 * count:
        raise AskwiseError(
            f"{count} folds need at least {2 * count} {units}, and there are {available}.", ("cv",)
        )
    table = fitted.cases(cases.data, policy)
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


def _depth(fitted: Fitted) -> int:
    """About how many items the sweeps let a case buy."""
    items = len(fitted.layout.catalog)
    return fitted.layout.horizon if items > _NARROW or fitted.advisor.model.is_slow else items


class Ending(NamedTuple):
    """The part of an `Outcome` that a point of a curve needs."""

    prediction: Floats
    cost: Floats
    held_up: Bools
    """The cases that end with `check`. It is worked out only where there are zones."""
    incomplete: Bools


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
    ids: Any
    """(cases,): the ids that decide the audit. Without ids from the user, the labels of the rows."""
    has_own_ids: bool = False
    trained_on: int = 0
    """How many cases were left out, because a model was fitted on them or on their neighbours."""

    _records: dict[tuple[str | None, float], list[Paths]] = field(default_factory=dict, init=False)
    """The paths of each fold that have been recorded, by baseline and budget."""

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        cases: LabelledCases,
        policy: Policy,
        most: int | None,
        cv: int | None,
        ids: Any,
        against: Fitted | None,
    ) -> "HeldOut":
        """If sweeps over all the cases would take long, these are a random sample."""
        _check_count("rows", most, least=1)
        _check_count("cv", cv, least=2)
        data = cases.data
        most = most or affordable_rows(fitted)
        # Training rows are recognised only in numbers, so more may be read than are used.
        read = sample_of(np.arange(len(cases)), max(most, affordable_rows(fitted)))
        table = data if len(read) == len(cases) else take(data, read)
        is_new = np.ones(len(read), bool)
        if against is not None:
            is_new &= _new_rows(Fold(against, _source(against, table, None)), "The model to compare with", "")
        if cv is None:
            fold = Fold(fitted, _source(fitted, table, policy))
            is_new &= _new_rows(fold, "This model", " Or cross-validate with cv=5 (--cv 5).")
            kept = sample_of(np.flatnonzero(is_new), most)
            folds = [fold if len(kept) == len(read) else Fold(fitted, take(fold.source, kept))]
            rows = read[kept]
        else:
            folds, rows = _cross_validation(fitted, cases, policy, sample_of(read[is_new], most), cv)
        labels_of_rows = data.index if isinstance(data, pd.DataFrame) else range(len(cases))
        all_ids = np.array(list(labels_of_rows if ids is None else ids), dtype=object)
        labelled = replace(cases, data=None)[rows]
        return cls(fitted, folds, rows, labelled, all_ids[rows], ids is not None, int((~is_new).sum()))

    @classmethod
    def unlabelled(cls, fitted: Fitted, cases: Cases) -> "HeldOut":
        rows = np.arange(len(cases))
        return cls(fitted, [Fold(fitted, cases)], rows, LabelledCases(None, None, rows), rows)

    def for_model(self, other: Fitted, data: Any, policy: Policy) -> "HeldOut":
        """The same cases as another model reads them. `data` is what the user gave."""
        with warnings.catch_warnings(action="ignore", category=AskwiseWarning):  # It has been read before.
            return replace(
                self, fitted=other, folds=[Fold(other, _source(other, take(data, self.rows), policy))]
            )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def truth(self) -> Any:
        return self.labelled.target

    def people(self, rows: Ints | Bools | slice = slice(None)) -> int:
        """The number of groups among these cases, or without groups that of the cases."""
        groups = self.labelled.groups
        return len(self.rows[rows] if groups is None else np.unique(groups[rows]))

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

    def stakes(self, policy: Policy) -> Floats:
        """(cases,): by what each case's `error_costs` are multiplied."""
        if isinstance(policy.stake, str):
            return np.concatenate([fold.source.stakes for fold in self.folds])
        return np.full(len(self), 1.0 if policy.stake is None else policy.stake)

    @lazy
    def approved_answers(self) -> Floats | None:
        """(cases,): an approved model's from all columns, encoded as outcomes. NaN where it has none."""
        approved = self.fitted.advisor.approved
        if approved is None:
            return None
        answers = np.full(len(self), np.nan)
        if (rows := approved.can_answer(self.cells)).any():
            answers[rows] = self.fitted.task.decide(approved.predict(self.cells[rows]))
        return answers

    @property
    def has_outcomes(self) -> bool:
        """If not, the answers of an approved model stand in for them."""
        answers = self.approved_answers
        return answers is None or not np.allclose(answers, self.truth, atol=1e-6)

    def budget_cap(self, policy: Policy) -> float:
        """The budget that keeps the sweeps of a wide table or a slow method short. Otherwise infinity."""
        catalog = policy.catalog
        cap = float(f"{_depth(self.fitted) * catalog.typical_cost:.2g}")
        is_capped = _depth(self.fitted) < len(catalog) and cap < catalog.bill(~policy.closed)[0]
        return cap if is_capped else math.inf

    def checked_replay(self, policy: Policy) -> Outcome:
        """As `replay`, unless the table has a column that is mostly far, or lacks one that is asked for."""
        if not self.is_table:
            return self.replay(policy)
        for _ in checked_batches(self.batches(), policy):
            pass
        outcome = self.replay(policy)
        refuse_lacking(self.folds[0].source.lacking, policy, outcome)
        return outcome

    def record(self, policy: Policy, budget: float, baseline: str | None = None) -> list[Paths] | None:
        """The paths under `budget` and no other rule, made once. None if `policy` cannot be read off them."""
        if policy.in_rounds or policy.error_costs is not None:
            return None
        if (baseline, budget) not in self._records:
            self._records[baseline, budget] = self.paths(
                replace(policy.without_rules(), budget=budget), baseline
            )
        return self._records[baseline, budget]

    def paths(self, policy: Policy, baseline: str | None = None) -> list[Paths]:
        """Those of each fold."""
        return [
            Paths.of(fold.advisor(baseline), fold.batches(baseline), policy, **self._identities(span, policy))
            for fold, span in self._spans()
        ]

    def replay(self, policy: Policy, baseline: str | None = None) -> Outcome:
        """As much as can be is read off paths that have been recorded."""
        budgets = [budget for name, budget in self._records if name == baseline and budget >= policy.budget]
        record = self._records[baseline, min(budgets)] if budgets else None
        parts = []
        for number, (fold, span) in enumerate(self._spans()):
            run = replay if record is None else record[number].outcome
            parts.append(
                run(fold.advisor(baseline), fold.batches(baseline), policy, **self._identities(span, policy))
            )
        return Outcome.joined(parts)

    def ending(self, policy: Policy, baseline: str | None, record: list[Paths] | None) -> Ending:
        """Where `record` covers the policy, this takes only a few array operations."""
        if record is None or not record[0].covers(policy):
            outcome = self.replay(policy, baseline)
            return Ending(outcome.prediction, outcome.cost, outcome.stop == CHECK, outcome.incomplete)
        parts = []
        for paths, (_, span) in zip(record, self._spans(), strict=True):
            ends = paths.ends(policy)
            held_up = np.zeros(len(paths), bool)
            if policy.has_zones and self.is_table:
                is_far = policy.catalog.touched(policy.far(self.cells[span]))
                is_taken = np.arange(paths.item.shape[1]) < ends[:, None]
                held_up |= (np.take_along_axis(is_far, paths.item, axis=1) & is_taken).any(axis=1)
            incomplete = paths.incomplete[np.arange(len(paths)), ends]
            parts.append((paths.after(ends), paths.bills(ends), held_up, incomplete))
        return Ending(*map(np.concatenate, zip(*parts, strict=True)))

    def recorded_prediction(self, baseline: str | None, items: Bools) -> Floats | None:
        """That from `items`, (cases, items), if a rival's record has each case with just those."""
        record = next(
            (paths for (name, _), paths in self._records.items() if name and name == baseline), None
        )
        if record is None:
            return None
        predictions = []
        for paths, (_, span) in zip(record, self._spans(), strict=True):
            recorded = paths.policy.catalog.touched(self.answered[span])
            is_bought = np.take_along_axis(recorded, paths.item, axis=1) & (paths.item >= 0)
            is_wanted = np.take_along_axis(items[span], paths.item, axis=1)
            ends = ((is_bought & ~is_wanted) | (paths.item < 0)).argmax(axis=1)
            counts = (is_bought & (np.arange(is_bought.shape[1]) < ends[:, None])).sum(axis=1)
            if (counts != items[span].sum(axis=1)).any():
                return None
            predictions.append(paths.after(ends))
        return np.concatenate(predictions)

    def one_case(self, number: int) -> tuple[Cases, Advisor]:
        """A case, and the model of its fold."""
        fold, span = next((fold, span) for fold, span in self._spans() if number < span.stop)
        position = number - span.start
        (case,) = Fold(fold.fitted, fold.source[position : position + 1]).batches()
        return case, fold.fitted.advisor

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

    def predict(self, baseline: str | None, columns: Bools, policy: Policy) -> Floats:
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
        prediction = np.concatenate(predictions, dtype=float)
        if (approved := self.fitted.advisor.approved) is not None:
            values = np.where(columns, self.cells, np.nan)
            is_final = (columns >= self.answered).all(axis=1) & approved.can_answer(values)
            if is_final.any():
                prediction[is_final] = approved.predict(values[is_final])
                if policy.error_costs is not None:  # As in the step, its decision is then certain.
                    prediction[is_final] = self.fitted.task.outputs(prediction[is_final].argmax(axis=1))
        return prediction


def _check_count(name: str, value: Any, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise AskwiseError(f"{name} must be a whole number, {least} or more, not {value!r:.40}.", (name,))


def sample_of(rows: Ints, most: int) -> Ints:
    """At most that many of `rows`, in their order. The sample is the same each time."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _new_rows(fold: Fold, subject: str, remedy: str) -> Bools:
    """The cases that the model was not fitted on, as far as they can be told apart."""
    hashes = hashes_of_rows(batch.values for batch in fold.batches())
    is_new = np.ones(len(fold), bool)
    for sketch in fold.fitted.seen_rows:
        is_new &= sketch.new_rows(hashes)
    if not is_new.any():
        raise AskwiseError(
            f"{subject} was fitted on many of these cases, so it would look better than it is. "
            f"Give only cases that it has not seen.{remedy}"
        )
    return is_new


def _source(fitted: Fitted, data: Any, policy: Policy | None) -> Any:
    schema = fitted.schema
    if (
        isinstance(schema, ImageSchema)
        and len(data) * len(schema.names) * schema.grid.numbers > NUMBERS_IN_MEMORY
    ):
        return data
    return fitted.cases(data, policy)


def affordable_rows(fitted: Fitted) -> int:
    """Limits the number of items scored in one replay, and the memory that its paths take."""
    depth = _depth(fitted)
    scores = 100_000 if fitted.advisor.model.is_slow else 150_000_000
    by_time = scores // (len(fitted.layout.catalog) * depth)
    by_memory = NUMBERS_IN_MEMORY // 4 // (depth * fitted.task.width)
    return max(_FEWEST_ROWS, min(_MOST_ROWS, by_time, by_memory))
