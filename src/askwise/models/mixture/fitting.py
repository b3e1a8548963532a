"""Fits an ensemble, by the held-out loss along the paths that its own policy takes.

A first mixture's policy is followed on held-out rows. The hyperparameters are tuned along those paths, and
then the paths of the tuned mixture are followed and it is tuned again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, get_args

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.catalog.items import Catalog
from askwise.models._rollouts import roll_out
from askwise.models.base import Model, Problem
from askwise.models.mixture.components import Components
from askwise.models.mixture.contexts import column_relevance, find_contexts
from askwise.models.mixture.encoding import Style
from askwise.models.mixture.ensemble import Ensemble
from askwise.models.mixture.estimation import FEWEST_ROWS, EncodedRows, Hyperparameters, Moments, components
from askwise.models.mixture.traits import Traits

_HELD_ROWS = 700
_FOLDS = 5
_LONGEST_PATH = 24
"""In columns."""
_FEWEST_COLUMNS_FOR_TRAITS = 8
_TRAITS = 5
_HOPELESS = 1.15
"""That many traits are tried only if a single one has less than this multiple of the best loss."""
_COARSE = ["size", "diagonal", "tempering"]
_FINE = ["focus", "pooling", "smoothing", "size", "diagonal", "tempering"]
_SECOND_MIXTURE_MARGIN = 0.003
"""A second mixture doubles the time of a step, so it must lower the loss by this share."""
_Z90 = 1.6449
_LADDERS: dict[str, tuple[Any, ...]] = {
    "size": (1, 2, 4, 7, 12, 20, 32, 50, 80, 128),
    "focus": (0.0, 1.0, 2.0),
    "pooling": (1.0, 5.0, 20.0, 100.0, 1000.0),
    "diagonal": (0.0, 0.005, 0.03, 0.1, 0.3, 0.6, 1.0),
    "smoothing": (1.0, 4.0, 15.0, 50.0),
    "tempering": (0.0, 0.1, 0.2, 0.35, 0.5),
}
"""The values that each hyperparameter may take. The search moves one rung at a time while the loss falls."""
_CLEAR_MARGIN = 0.005
"""A mixture with more components is slower, so it must lower the loss by this share."""
_MOST_WORK = 1800
"""The most components times columns in one member, over the root of the classes. It bounds a step's time."""
_LOSS_FLOOR = 2e-3
"""Added to a probability before its logarithm is taken, so that one mislabelled row cannot decide."""

Choice = dict[Hyperparameters, float]
"""The mixtures of an ensemble, with their shares."""


@dataclass(frozen=True)
class Split:
    train: Ints
    held: Ints


class Search:
    """Fits mixtures for one class target, or for all numeric ones, and remembers what they share."""

    def __init__(self, problem: Problem, splits: list[Split], members: int) -> None:
        self.problem = problem
        self.splits = splits
        self.members = members
        self.relevance = column_relevance(problem)
        self.contexts = find_contexts(problem, self.relevance)
        self.paths: list[Ints] = []
        """For each split (held rows, steps): the columns in the order bought, then -1."""
        self._rows: dict[Style, tuple[EncodedRows, Floats]] = {}
        self._moments: dict[tuple[Any, ...], list[Moments]] = {}
        self._traits: dict[tuple[Any, ...], Traits] = {}
        self._outputs: dict[Hyperparameters, Floats] = {}

    def follow(self, paths: list[Ints]) -> None:
        """Measure losses along these `paths` from now on."""
        self.paths = paths
        self._outputs.clear()

    def rows(self, style: Style) -> tuple[EncodedRows, Floats]:
        """The rows in this style, and their points for clustering."""
        if style not in self._rows:
            data = EncodedRows.of(self.problem, style, self.relevance)
            self._rows[style] = data, data.points()
        return self._rows[style]

    def fitted(self, chosen: Hyperparameters, split: int | None, members: int | None = None) -> Components:
        """The mixture on the training rows of one split, or on all rows."""
        data, points = self.rows(chosen.style)
        rows = np.arange(len(points)) if split is None else self.splits[split].train
        if chosen.traits:
            key = chosen.traits, chosen.focus, split
            if key not in self._traits:
                self._traits[key] = Traits.fit(data, rows, chosen, np.random.default_rng(self.problem.seed))
            return self._traits[key].components(data, chosen)
        by_context = [rows]
        if chosen.by_context:
            by_context = [rows[self.contexts[rows] == context] for context in np.unique(self.contexts)]
        members = 1 if chosen.size == 1 else members or self.members
        clustering = chosen.style, chosen.by_context, chosen.size, chosen.focus, split
        moments = self._moments.setdefault(clustering, [])
        while len(moments) < members:
            rng = np.random.default_rng([self.problem.seed, len(moments)])
            moments.append(Moments.of(data, by_context, points, chosen, rng))
        return components(data, moments[:members], chosen)

    def outputs(self, chosen: Hyperparameters) -> Floats:
        """(states, outputs): the held-out probabilities or means, after each step of each path."""
        if chosen not in self._outputs:
            parts = [
                self.fitted(chosen, number).moments_along(self.problem.values[split.held], paths)[paths >= 0]
                for number, (split, paths) in enumerate(zip(self.splits, self.paths, strict=True))
            ]
            outputs = self.problem.task.outputs(self.problem.target[:1]).shape[1]
            self._outputs[chosen] = np.concatenate(parts)[:, :outputs]
        return self._outputs[chosen]

    def loss_of(self, outputs: Floats) -> float:
        """The mean log loss, or the mean over steps of the root mean squared error."""
        problem = self.problem
        rows, steps = [], []
        for split, paths in zip(self.splits, self.paths, strict=True):
            case, step = np.nonzero(paths >= 0)
            rows += split.held[case].tolist()
            steps += step.tolist()
        if not rows:
            return 0.0
        weights = np.ones(len(rows)) if problem.weights is None else problem.weights[rows]
        truth = problem.task.outputs(problem.target[rows])
        if not problem.task.is_numeric:
            return float(np.average(-np.log((outputs * truth).sum(axis=1) + _LOSS_FLOOR), weights=weights))
        squares = (outputs - truth) ** 2 @ problem.task.weights
        by_step = np.bincount(steps, weights)
        return float(np.sqrt(np.bincount(steps, weights * squares) * by_step).sum() / by_step.sum())

    def loss(self, chosen: Hyperparameters) -> float:
        return self.loss_of(self.outputs(chosen))

    def improved(self, chosen: Hyperparameters, names: list[str]) -> Hyperparameters:
        """One pass of coordinate search over the hyperparameters `names`."""
        for name in names:
            if self._matters(name, chosen):
                chosen = self._moved_along(name, chosen)
        self._forget_other_clusters(chosen)
        return chosen

    def within_limits(self, chosen: Hyperparameters) -> Hyperparameters:
        """`chosen`, with no more components than the rows and the time of a step allow."""
        return replace(chosen, size=min(chosen.size, self._ladder("size", chosen)[-1]))

    def _matters(self, name: str, chosen: Hyperparameters) -> bool:
        encoding = self.rows(chosen.style)[0].encoding
        if name == "size":
            return not chosen.traits
        if name == "focus":
            return chosen.size > 1 or chosen.traits > 0
        if name == "smoothing":
            return len(encoding.binned) > 0
        if name in ("pooling", "diagonal"):
            return len(encoding.gaussian) > 0
        return True

    def _ladder(self, name: str, chosen: Hyperparameters) -> list[Any]:
        if name != "size":
            return list(_LADDERS[name])
        data = self.rows(chosen.style)[0]
        contexts = self.contexts.max() + 1 if chosen.by_context else 1
        by_rows = np.bincount(data.classes).max() / FEWEST_ROWS
        # The bins of a column take far less time than a Gaussian column does.
        columns = data.scores.shape[1] + data.indicators.shape[1] / 40 + 4
        by_time = _MOST_WORK * (self.problem.effort / data.class_count) ** 0.5 / columns
        return [size for size in _LADDERS[name] if size <= max(1, min(by_rows, by_time) / contexts)]

    def _moved_along(self, name: str, start: Hyperparameters) -> Hyperparameters:
        """Climb the ladder while the loss falls. If the first rung up is no better, go down."""
        ladder = self._ladder(name, start)
        position = ladder.index(getattr(start, name))
        upward_margin = _CLEAR_MARGIN if name == "size" else 0.0
        best = start
        for rungs, margin in ((ladder[position + 1 :], upward_margin), (ladder[:position][::-1], 0.0)):
            for value in rungs:
                moved = replace(best, **{name: value})
                if self.loss(moved) >= self.loss(best) * (1 - margin):
                    break
                best = moved
            if best != start:
                break
        return best

    def _forget_other_clusters(self, kept: Hyperparameters) -> None:
        """Each holds a covariance for every component, which adds up to too much memory."""
        for style, by_context, size, focus, split in list(self._moments):
            if style == kept.style and (by_context, size, focus) != (kept.by_context, kept.size, kept.focus):
                del self._moments[style, by_context, size, focus, split]


@dataclass(frozen=True)
class FittedEnsemble:
    final: Ensemble
    early: Ensemble
    """Fitted without the validation rows."""


def fit_ensemble(problem: Problem, as_model: Callable[[Ensemble], Model]) -> FittedEnsemble:
    """For one class target, or for all numeric ones. `as_model` gives the policy that an ensemble follows."""
    search = Search(problem, _splits(problem), members=2 if problem.effort >= 0.5 else 1)

    def follow(choice: Choice) -> None:
        paths = []
        for number, split in enumerate(search.splits):
            model = as_model(_ensemble(search, choice, number, members=1))
            paths.append(_column_paths(model, problem.values[split.held]))
        search.follow(paths)

    start = _start(search, follow)
    styles = get_args(Style) if problem.effort >= 0.2 else ("normal", "binned")
    candidates = [
        search.improved(search.within_limits(replace(start, style=style)), _COARSE) for style in styles
    ]
    if problem.effort >= 0.2:
        if problem.values.shape[1] >= _FEWEST_COLUMNS_FOR_TRAITS:
            graded = Hyperparameters("binned", smoothing=15.0, traits=1)
            is_near = search.loss(graded) < _HOPELESS * min(map(search.loss, candidates))
            candidates += [search.improved(replace(graded, traits=_TRAITS), _COARSE)] if is_near else []
        follow(_best_choice(search, candidates))
        leading = _best_choice(search, candidates, margin=-1.0)
        candidates = [search.improved(chosen, _FINE) for chosen in leading]
    choice = _best_choice(search, candidates)

    members = int(np.clip(round(4 * problem.effort), 1, 8))
    std_factor = _std_factor(search, choice) if problem.task.is_numeric else 1.0
    final = replace(_ensemble(search, choice, None, members), std_factor=std_factor)
    early = replace(_ensemble(search, choice, 0, members), std_factor=std_factor)
    return FittedEnsemble(final, early)


def _splits(problem: Problem) -> list[Split]:
    """The validation rows, and where they are few, further folds of the training rows."""
    rng = np.random.default_rng(problem.seed)
    wanted = int(_HELD_ROWS * np.clip(problem.effort, 0.2, 3.0))
    splits = [Split(problem.train, rng.permutation(problem.valid)[:wanted])]
    fold = problem.folds(_FOLDS, rng, problem.train)
    for number in range(fold.max() + 1 if problem.effort >= 0.2 else 0):
        if sum(len(split.held) for split in splits) > 0.6 * wanted:
            break
        held = problem.train[fold == number]
        splits.append(Split(np.setdiff1d(np.arange(len(problem.target)), held), held))
    return splits


def _start(search: Search, follow: Callable[[Choice], None]) -> Hyperparameters:
    """The better of a plain mixture and one with contexts, each on its own paths. The search keeps those."""
    starts = [search.within_limits(Hyperparameters(size=4, focus=1.0, diagonal=0.3))]
    if search.contexts.any():
        starts.append(Hyperparameters("standard", by_context=True, focus=1.0, pooling=5.0, diagonal=0.6))
    results = []
    for start in starts:
        follow({start: 1.0})
        if len(starts) > 1:
            start = search.improved(start, _COARSE)
        results.append((search.loss(start), start, search.paths))
    _, best, paths = min(results, key=lambda result: result[0])
    search.follow(paths)
    return best


def _best_choice(
    search: Search, candidates: list[Hyperparameters], margin: float = _SECOND_MIXTURE_MARGIN
) -> Choice:
    """The best mixture, or the best pair if that lowers the loss by the share `margin`."""

    def loss(choice: Choice) -> float:
        return search.loss_of(
            np.sum([share * search.outputs(each) for each, share in choice.items()], axis=0)
        )

    ranked = sorted(candidates, key=search.loss)
    single = {ranked[0]: 1.0}
    pairs = [
        {better: share, other: 1 - share} for better, other in combinations(ranked, 2) for share in (0.5, 0.7)
    ]
    pair = min(pairs, key=loss)
    return pair if loss(pair) < loss(single) * (1 - margin) else single


def _ensemble(search: Search, choice: Choice, split: int | None, members: int) -> Ensemble:
    task = search.problem.task
    mixtures = [search.fitted(chosen, split, members) for chosen in choice]
    return Ensemble(
        mixtures, np.array(list(choice.values())), task.weights if task.is_numeric else np.zeros(0)
    )


def _column_paths(model: Model, values: Floats) -> Ints:
    """(rows, steps): the columns that the model's policy learns of each row, in order, then -1."""
    layout = model.layout
    items: Ints
    if layout.ordered:
        items = np.tile(np.flatnonzero(~layout.catalog.opening)[: layout.horizon], (len(values), 1))
    else:
        shorter = replace(layout, horizon=min(layout.horizon, _LONGEST_PATH))
        items = roll_out(shorter, values, lambda known, situation, _: model.assess(known, situation).score)
    return _as_columns(layout.catalog, items, values)


def _as_columns(catalog: Catalog, items: Ints, values: Floats) -> Ints:
    """The recorded columns of the free items and then of `items`. At most half of a path is free columns."""
    free = [column for item in np.flatnonzero(catalog.opening) for column in catalog.items[item].columns]
    paths = np.full((len(values), _LONGEST_PATH), -1)
    for path, bought, cells in zip(paths, items, values, strict=True):
        paid = [column for item in bought[bought >= 0] for column in catalog.items[item].columns]
        in_order = dict.fromkeys(free[: _LONGEST_PATH // 2] + paid)
        columns = [column for column in in_order if not np.isnan(cells[column])][:_LONGEST_PATH]
        path[: len(columns)] = columns
    return paths[:, : max(1, (paths >= 0).sum(axis=1).max(initial=0))]


def _std_factor(search: Search, choice: Choice) -> float:
    """The factor by which 90% intervals must widen to cover 90% of the held-out states."""
    problem = search.problem
    ratios = []
    for number, (split, paths) in enumerate(zip(search.splits, search.paths, strict=True)):
        ensemble = _ensemble(search, choice, number, search.members)
        truth = problem.task.outputs(problem.target[split.held])
        for steps in np.unique(np.linspace(1, paths.shape[1], 4).astype(int)):
            is_known = (paths[:, :steps, None] == np.arange(problem.values.shape[1])).any(axis=1)
            prediction = ensemble.predict(np.where(is_known, problem.values[split.held], np.nan))
            ratios.append(np.abs(prediction[:, ::2] - truth) / prediction[:, 1::2])
    return float(np.quantile(np.concatenate(ratios), 0.9) / _Z90 + 1e-6)
