"""The panel as a model. Under a budget it is a fixed panel, and stopped on confidence it is a cascade."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise._utils.progress import track
from askwise._utils.threads import in_threads
from askwise.catalog.situation import Situation
from askwise.models.base import Assessment, Layout, Model, Problem, known_in
from askwise.models.panel.selection import select, selected_length
from askwise.models.panel.stage import MANY_CLASSES, StagePredictor, fit_predictors

_LACK_PENALTY = 0.3
"""A case uses the stage whose columns, of those it knows, are worth most, less this share of the rest."""
_STAGES_AT_ONCE = 8
_FEW_ROWS = 1000


@dataclass(frozen=True)
class Panel(Model):
    """A stage is one length of the order, with the predictors that read its columns."""

    is_fixed = True
    takes_ordered = False
    takes_weights = True
    uses_device = False
    takes_several = True

    layout: Layout
    order: Ints
    gains: Floats
    """(items,): the drop in held-out loss that each item brought."""
    columns: Bools
    """(stages, columns): what each stage reads. The first reads nothing."""
    prior: Floats
    """(width,): the prediction of the first stage."""
    predictors: list[list[StagePredictor]]
    """For each later stage, one for each target."""

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        return cls.fit_with_early(problem)[0]

    @classmethod
    def fit_with_early(cls, problem: Problem) -> tuple[Self, Self]:
        """The order is selected on the training rows. A small table has none to spare, so there the final
        panel selects again on all rows."""
        problem = problem.without_noise()
        final, early = cls._in_order(problem, *select(problem.subset(problem.train)))
        if len(problem.target) < _FEW_ROWS and problem.effort >= 1:
            final, _ = cls._in_order(problem, *select(problem))
        return final, early

    @classmethod
    def _in_order(cls, problem: Problem, order: Ints, gains: Floats) -> tuple[Self, Self]:
        position = np.argsort(order)
        lengths = np.array([0, *_stage_lengths(problem)])
        columns = problem.layout.catalog.columns_of(position < lengths[:, None])
        pairs = []
        batches = np.array_split(columns[1:], math.ceil(len(columns[1:]) / _STAGES_AT_ONCE))
        for batch in track(batches, "Fitting the fixed panel"):
            pairs += in_threads(lambda reads: fit_predictors(problem, reads), batch)
        prior = problem.task.prior(problem.target, problem.weights)
        final, early = ([[pair[side] for pair in stage] for stage in pairs] for side in (0, 1))
        model = cls(problem.layout, order, gains, columns, prior, final)
        return model, replace(model, predictors=early)

    @lazy
    def _worth(self) -> Floats:
        """(columns, stages): a column's share of its item's gain and a little more, where it is read.

        In whole numbers, so that sums are exact and a case's stage does not depend on its batch.
        """
        worth = np.ones(self.columns.shape[1])
        thousandths = 1000 * self.gains / (self.gains.sum() + 1e-12)
        for item, gain in zip(self.layout.catalog.items, thousandths, strict=True):
            worth[list(item.columns)] += gain // len(item.columns)
        return (worth * self.columns).T

    @lazy
    def _variances(self) -> Floats:
        """(stages, targets): the held-out squared error of each numeric target."""
        later = [[predictor.loss for predictor in stage] for stage in self.predictors]
        return np.array([self.prior[1::2] ** 2, *later])

    def _stages(self, values: Floats) -> tuple[Ints, Floats]:
        """Each case's stage, and (cases, stages) of the worth of the columns that it lacks."""
        known_worth = known_in(values) @ self._worth
        lacking_worth = self._worth.sum(axis=0) - known_worth
        return (known_worth - _LACK_PENALTY * lacking_worth).argmax(axis=1), lacking_worth

    def columns_read(self, values: Floats) -> Bools:
        """(cases, columns): those of each case's stage."""
        return self.columns[self._stages(values)[0]]

    def predict(self, values: Floats) -> Floats:
        task = self.layout.task
        stage, lacking_worth = self._stages(values)
        outputs = task.expected_outputs(self.prior)[None].repeat(len(values), axis=0)
        for number in set(stage.tolist()) - {0}:
            cases = stage == number
            reads = values[cases][:, self.columns[number]]
            by_target = zip(self.predictors[number - 1], task.parts, strict=True)
            outputs[cases] = np.concatenate([each.outputs(reads, part) for each, part in by_target], axis=1)
        if not task.is_numeric:
            return outputs

        # A case with gaps is less certain than its stage, and more so than the last stage that it has whole.
        is_whole = lacking_worth == 0
        last_whole = len(self.columns) - 1 - is_whole[:, ::-1].argmax(axis=1)
        variance = (self._variances[stage] + self._variances[np.minimum(last_whole, stage)]) / 2
        return np.stack([outputs, np.sqrt(variance)], axis=-1).reshape(len(values), task.width)

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        shape = situation.offer.shape
        greedy = Assessment.greedy(np.broadcast_to(self.gains, shape), situation)
        position = np.argsort(self.order)
        score = np.broadcast_to(1 / (1 + position), shape)
        return replace(greedy, score=score, reach=(situation.price * situation.offer).max(axis=1))

    def to_record(self) -> Record:
        arrays = {name: getattr(self, name) for name in ("order", "gains", "columns", "prior")}
        predictors = [[predictor.to_record() for predictor in stage] for stage in self.predictors]
        return arrays | {"predictors": predictors}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        predictors = [[StagePredictor.from_record(part) for part in stage] for stage in record["predictors"]]
        return cls(layout, record["order"], record["gains"], record["columns"], record["prior"], predictors)


def _stage_lengths(problem: Problem) -> list[int]:
    """Every length as far as items were selected, then wider and wider steps, then all the items.

    With many classes a stage is slow to fit, so the steps widen from the horizon on.
    """
    catalog = problem.layout.catalog
    items = len(catalog)
    free = int(catalog.given_free.sum())
    selected = free + selected_length(problem)
    is_costly = any(part.class_count > MANY_CLASSES for part in problem.task.parts)
    one_by_one = free + problem.layout.horizon if is_costly else selected
    lengths = list(range(max(1, free), min(items, one_by_one) + 1))
    wide_growth = 1.3 if items <= 32 else 2.0 if items <= 200 else 4.0
    while lengths[-1] < items:
        length = math.ceil(lengths[-1] * (1.2 if lengths[-1] < selected else wide_growth))
        lengths.append(length if length < 0.9 * items else items)
    return lengths
