"""Fits an ensemble: follow a first mixture's policy on held-out rows, tune along its paths, and repeat."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import get_args

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.catalog.items import Catalog
from askwise.models._rollouts import roll_out
from askwise.models.base import Model, Problem
from askwise.models.mixture.encoding import Style
from askwise.models.mixture.ensemble import Ensemble
from askwise.models.mixture.estimation import Hyperparameters
from askwise.models.mixture.tuning import Search, Split

_HELD_ROWS = 700
_FOLDS = 5
_LONGEST_PATH = 24
"""In columns."""
_COARSE = ["size", "diagonal", "tempering"]
_FINE = ["focus", "pooling", "smoothing", "size", "diagonal", "tempering"]
_SECOND_MIXTURE_MARGIN = 0.003
"""A second mixture doubles the time of a step, so it must lower the loss by this share."""
_Z90 = 1.6449

Choice = dict[Hyperparameters, float]
"""The mixtures of an ensemble, with their shares."""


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
    trials = []
    for start in starts:
        follow({start: 1.0})
        if len(starts) > 1:
            start = search.improved(start, _COARSE)
        trials.append((search.loss(start), start, search.paths))
    _, best, paths = min(trials, key=lambda trial: trial[0])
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
