"""`panel`: one fixed order of items, with a boosted model for each length of it.

Under a budget it is a fixed panel, and stopped on confidence it is a cascade. The order comes from forward
selection by held-out loss for each unit of cost. For a number the trees start from a linear fit, since alone
they would need hundreds of rounds to learn a sum.
"""

import math
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any, NamedTuple, Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise._utils.progress import track
from askwise._utils.threads import in_threads
from askwise.catalog.items import Catalog
from askwise.catalog.situation import SLACK, Situation
from askwise.models import _boosting
from askwise.models.base import Assessment, Layout, Model, Problem, known_in
from askwise.tasks import Task

_MANY_CLASSES = 5
_MOST_ROWS = 60_000
_FOLDS = 5
_COSTLY_EFFORT = 0.4
_ENOUGH_HELD_OUT = 400
"""Unless effort is very low, tuning uses as many folds as it takes to hold out this many rows."""
_ROWS_PER_BIN = 40
_FEW_COLUMNS = 3
_MANY_COLUMNS = 100
_ROWS_PER_COLUMN = 20
"""With fewer rows a linear fit would follow their noise, and make the trees' held-out loss look too small."""
_OUTLYING = 0.005
"""The share of values at each end that are drawn in, so that an outlier has no leverage."""
_SMALL = 4000
_MOST_DIRECTIONS = 6
_LACK_PENALTY = 0.3
"""A case uses the stage whose columns, of those it knows, are worth most, less this share of the rest."""
_STAGES_AT_ONCE = 8
_FEW_ROWS = 1000


@dataclass(frozen=True)
class LinearStart:
    """intercept + sum of slope * (clip(value, low, high) - mean), where an empty cell adds nothing.

    Arrays are (columns,). A column of categories has no slope.
    """

    intercept: float
    slope: Floats
    mean: Floats
    low: Floats
    high: Floats

    def predict(self, values: Floats) -> Floats:
        centred = np.nan_to_num(values.clip(self.low, self.high) - self.mean)
        return self.intercept + (centred * self.slope).sum(axis=1)


def linear_start(
    task: Task, values: Floats, target: Any, levels: Ints, weights: Floats | None
) -> LinearStart | None:
    """A ridge regression, or None for classes and where rows are few."""
    count, width = values.shape
    if not task.is_numeric or count < _ROWS_PER_COLUMN * width:
        return None
    weights = np.ones(count) if weights is None else weights / weights.mean()
    usable = (levels <= 2) & ~np.isnan(values).all(axis=0)
    numbers = np.where(usable, values, 0.0)
    low, high = np.nanquantile(numbers, [_OUTLYING, 1 - _OUTLYING], axis=0)
    clipped = numbers.clip(low, high)
    mean = weights @ np.nan_to_num(clipped) / (weights @ ~np.isnan(clipped))
    centred = np.nan_to_num(clipped - mean) * (high > low)
    scale = np.where(high > low, centred.std(axis=0), 1.0)

    standardised = centred / scale
    weighted = standardised.T * weights
    intercept = float(np.average(target, weights=weights))
    slope = np.linalg.solve(weighted @ standardised + np.eye(width), weighted @ (target - intercept))
    return LinearStart(intercept, slope / scale, mean, low, high)


@dataclass(frozen=True)
class StagePredictor:
    forest: _boosting.Forest
    start: LinearStart | None
    """If there is one, the trees predict its residual."""
    loss: float
    """On held-out rows."""

    def outputs(self, values: Floats, task: Task) -> Floats:
        """(cases, classes) of probabilities, or (cases, 1) of means."""
        outputs = self.forest.outputs(values, task.class_count)
        return outputs if self.start is None else outputs + self.start.predict(values)[:, None]

    def to_record(self) -> Record:
        start = None if self.start is None else vars(self.start)
        return {"booster": self.forest.packed, "start": start, "loss": self.loss}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        start = None if record["start"] is None else LinearStart(**record["start"])
        return cls(_boosting.Forest(record["booster"]), start, float(record["loss"]))


def fit_predictors(problem: Problem, columns: Bools) -> list[tuple[StagePredictor, StagePredictor]]:
    """For each target, the predictor from all rows, and the one from before it saw the validation rows.

    The size and number of trees are chosen on those rows, and where they are few on further folds.
    Some rows come a second time with cells hidden, so that an empty cell is read as no evidence.
    """
    task = problem.task
    rng = np.random.default_rng(problem.seed)
    rows = rng.permutation(len(problem.target))[: int(_MOST_ROWS * max(problem.effort, 0.1))]
    count = len(rows)
    repeated = rng.integers(count, size=count // 5 if columns.sum() > 1 else 0)
    source = np.r_[np.arange(count), repeated]

    values = problem.values[np.ix_(rows[source], columns)]
    hidden_share = rng.uniform(0.1, 0.6, (len(repeated), 1))
    values[count:][rng.random(values[count:].shape) < hidden_share] = np.nan
    weights = None if problem.weights is None else problem.weights[rows[source]]
    weights_once = None if weights is None else weights[:count]
    levels = problem.layout.levels[columns]

    fold = 1 + problem.folds(min(_FOLDS, count), rng, rows)
    is_valid = np.isin(rows, problem.valid)
    fold[is_valid & ~is_valid.all()] = 0
    folds_needed = math.ceil(_ENOUGH_HELD_OUT * min(1.0, 5 * problem.effort) * (_FOLDS + 1) / count)
    held_folds = np.unique(fold)[:folds_needed]
    folds = [(np.flatnonzero(fold[source] != held), np.flatnonzero(fold == held)) for held in held_folds]

    def fit(part: Task, target: Any) -> tuple[StagePredictor, StagePredictor]:
        start = linear_start(part, values[:count], target[:count], levels, weights_once)
        residual = target if start is None else target - start.predict(values)
        data = _boosting.dataset(values, residual, levels, weight=weights)
        # Each class has trees of its own, so many classes get coarser and fewer of them.
        is_costly = part.class_count > _MANY_CLASSES
        effort = problem.effort * (_COSTLY_EFFORT if is_costly else 1.0)
        bins = _bin_count(count, columns.sum(), is_costly)
        settings, rounds, loss, of_folds = _boosting.tuned(
            data, folds, part.class_count, problem.seed, effort, max_bin=bins
        )
        # More rows bear more rounds.
        final = _boosting.trained(settings, data, round(rounds * len(source) / len(folds[0][0])))
        forests = _boosting.Forest.of(final), _boosting.Forest.of(of_folds[0])
        return StagePredictor(forests[0], start, loss), StagePredictor(forests[1], start, loss)

    targets = task.split_target(problem.target[rows[source]])
    return [fit(part, target) for part, target in zip(task.parts, targets, strict=True)]


def _bin_count(rows: int, columns: int, is_costly: bool) -> int:
    """Few columns get fine bins. Otherwise the bins take most of the time, and need rows to be of use."""
    if columns <= _FEW_COLUMNS:
        return 255
    most = 31 if columns >= _MANY_COLUMNS else 63 if is_costly else 255
    return int(np.clip(rows / _ROWS_PER_BIN, 31, most))


class QuickResult(NamedTuple):
    loss: float
    """On the held-out rows, summed over the targets by their weights."""
    residual: Floats
    """(held-out rows, outputs)."""


class QuickFits:
    """Small boosted models on a sample of the rows, by which the selection compares items."""

    def __init__(self, problem: Problem) -> None:
        self.layout = problem.layout
        self.seed = problem.seed
        task = problem.task
        rng = np.random.default_rng(problem.seed)
        classes = max(part.class_count for part in task.parts)
        many_classes = classes > _MANY_CLASSES
        scale = min(1.0, problem.effort) ** 0.5

        count = max(500, int(scale * (5000 if many_classes else 10_000)))
        rows = rng.permutation(len(problem.target))[:count]
        self.values = problem.values[rows]
        self.targets = task.split_target(problem.target[rows])
        self.weights = None if problem.weights is None else problem.weights[rows]

        # A case with many classes or targets tells more, so that fewer held-out rows are enough.
        is_small = len(rows) * len(task.parts) < _SMALL
        uses_every_fold = is_small or (classes <= 2 and not task.is_several)
        fold = problem.folds(min(3, len(rows)), rng, rows)
        self.held_folds = [fold == number for number in (np.unique(fold) if uses_every_fold else [0])]
        self.scored = np.flatnonzero(np.any(self.held_folds, axis=0))

        self.rounds = max(5, int(scale * (10 if many_classes else 25)))
        self.settings: Record = {
            "learning_rate": 0.3 if many_classes else 0.2,
            "num_leaves": 6 if len(rows) < _SMALL else 12,
            "min_data_in_leaf": int(np.clip(len(rows) // 15, 2, 20)),
            "max_bin": 63,
        }
        self.every_column = _boosting.dataset(
            self.values[self.scored],
            np.zeros(len(self.scored)),
            self.layout.levels,
            weight=self._weights_of(self.scored),
        )

    def run(self, items: Bools) -> QuickResult:
        """Fit and score models on the columns of `items`."""
        task = self.layout.task
        columns = self.layout.catalog.columns_of(items[None])[0]
        loss = 0.0
        residuals = []
        for part, target, weight in zip(task.parts, self.targets, task.weights, strict=True):
            outputs = self._held_out_outputs(part, target, columns)[self.scored]
            truth = target[self.scored]
            losses = part.robust_loss(outputs, truth)
            loss += weight * np.average(losses, weights=self._weights_of(self.scored))
            residuals.append(np.sqrt(weight) * (part.outputs(truth) - outputs))
        return QuickResult(float(loss), np.hstack(residuals))

    def importance(self, chosen: Bools, residual: Floats) -> Floats:
        """(items,): how much of `residual` each item explains, in a small forest on all columns.

        There is a forest for each of the residual's main directions.
        """
        catalog = self.layout.catalog
        rank = sum(max(1, part.class_count - 1) for part in self.layout.task.parts)
        directions = np.linalg.svd(residual, full_matrices=False).Vh[: min(rank, _MOST_DIRECTIONS)]
        # Sampling at each node finds more, but costs as much as trying every column.
        sampling = "feature_fraction" if catalog.width > _boosting.WIDE else "feature_fraction_bynode"
        forest = self.settings | {"learning_rate": 0.02, "num_leaves": 8, sampling: 0.3}
        settings = _boosting.settings(0, 0, **forest)
        trees = max(10, 40 // len(directions))

        by_column = np.zeros(catalog.width)
        for direction in directions:
            data = self.every_column.set_label(residual @ direction)
            by_column += _boosting.trained(settings, data, trees).feature_importance("gain")
        by_column[catalog.columns_of(chosen[None])[0]] = 0.0
        return np.array([by_column[list(item.columns)].sum() for item in catalog.items])

    def _held_out_outputs(self, part: Task, target: Any, columns: Bools) -> Floats:
        """(rows, outputs): each held-out row's prediction, by a model of the other rows."""
        prior = part.expected_outputs(part.prior(target, self.weights))
        outputs = np.tile(prior, (len(target), 1))
        if not columns.any():
            return outputs
        values = self.values[:, columns]
        levels = self.layout.levels[columns]
        settings = _boosting.settings(part.class_count, self.seed, **self.settings)
        for held in self.held_folds:
            weights = self._weights_of(~held)
            start = linear_start(part, values[~held], target[~held], levels, weights)
            offset = np.zeros(len(values)) if start is None else start.predict(values)
            data = _boosting.dataset(values[~held], (target - offset)[~held], levels, weight=weights)
            booster = _boosting.trained(settings, data, self.rounds)
            outputs[held] = _boosting.outputs(booster, values[held], part.class_count) + offset[held, None]
        return outputs

    def _weights_of(self, rows: Any) -> Floats | None:
        return None if self.weights is None else self.weights[rows]


def selected_length(problem: Problem) -> int:
    """How many steps the selection takes. A cascade asks its hard cases up to twice the horizon."""
    return int(problem.layout.horizon * (1 + min(1.0, problem.effort)))


def select(problem: Problem) -> tuple[Ints, Floats]:
    """Every item in the panel's order, and the drop in loss that each item brought.

    Each step tries a shortlist of promising items, each with its prerequisites. The items that are left
    at the end follow by their promise.
    """
    catalog = problem.layout.catalog
    quick_fits = QuickFits(problem)
    order = _in_turn(catalog, catalog.opening)
    chosen = catalog.opening[None]
    current = quick_fits.run(chosen[0])
    gains = np.zeros(len(catalog))
    promise = np.zeros(len(catalog))

    for step in track(range(selected_length(problem)), "Choosing the fixed panel"):
        remaining = Situation.of(catalog, catalog.columns_of(chosen), chosen).remaining[0]
        if not remaining.any():
            break
        width = _shortlist_length(problem, step)
        importance = quick_fits.importance(chosen[0], current.residual) if remaining.sum() > width else 1.0
        promise = importance / np.maximum(catalog.prices(chosen)[0], SLACK)
        shortlist = [item for item in np.argsort(-promise, kind="stable") if remaining[item]][:width]

        candidates = catalog.with_prerequisites(chosen | (np.arange(len(catalog)) == np.c_[shortlist]))
        results = in_threads(quick_fits.run, candidates)
        drops = current.loss - np.array([result.loss for result in results])
        extra_cost = np.maximum(catalog.bill(candidates) - catalog.bill(chosen), SLACK)
        best = int(np.where(drops > 0, drops / extra_cost, drops).argmax())

        added = _in_turn(catalog, candidates[best] & ~chosen[0])
        gains[shortlist] = drops.clip(0)
        gains[added] = max(0.0, drops[best]) / len(added)
        promise[shortlist] = promise.max() + (drops - drops.min()) / extra_cost
        order += added
        chosen = candidates[best][None]
        current = results[best]

    rest = [item for item in np.argsort(-promise, kind="stable") if not chosen[0, item]]
    return np.array(order + rest, int), gains


def _shortlist_length(problem: Problem, step: int) -> int:
    """The first steps matter to every case and are quick to try. Those past the horizon are neither."""
    at_full_effort = 12 if step < 3 else 8 if step < problem.layout.horizon else 2
    return max(2, int(at_full_effort * min(1.0, problem.effort) ** 0.5))


def _in_turn(catalog: Catalog, items: Bools) -> list[int]:
    """`items`, each after its prerequisites."""
    needs = {int(item): catalog.prerequisites_of[item] for item in np.flatnonzero(items)}
    return [item for item in TopologicalSorter(needs).static_order() if items[item]]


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
    is_costly = any(part.class_count > _MANY_CLASSES for part in problem.task.parts)
    one_by_one = free + problem.layout.horizon if is_costly else selected
    lengths = list(range(max(1, free), min(items, one_by_one) + 1))
    wide_growth = 1.3 if items <= 32 else 2.0 if items <= 200 else 4.0
    while lengths[-1] < items:
        length = math.ceil(lengths[-1] * (1.2 if lengths[-1] < selected else wide_growth))
        lengths.append(length if length < 0.9 * items else items)
    return lengths


METHOD = Panel
