"""Fits the parts of `auto` in their order, and then weighs them on rows that they have not seen.

Each part comes twice. The early one has not learned from the validation rows, so those can judge it, and the
final one takes its place afterwards.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise._utils.progress import stage
from askwise._utils.threads import one_thread
from askwise.models._nn.training import seeded
from askwise.models.auto.blend import RIVALS, Blend, Trees
from askwise.models.auto.policy_choice import Validated, path_losses, with_best_policy
from askwise.models.auto.recipe import Recipe
from askwise.models.auto.stacking import with_std_corrections, with_teacher_share, without_idle_parts
from askwise.models.auto.states import Rollouts, States, random_budgets
from askwise.models.auto.strategy import Strategy
from askwise.models.auto.teacher import Teacher
from askwise.models.auto.training import Trained, Training
from askwise.models.base import Layout, Problem
from askwise.models.mixture import Mixture

_MOST_ROWS = 200_000
_MOST_VALIDATION_ROWS = 3000
_FEWEST_ROWS_FOR_TREES = 400
_MOST_CLASSES_FOR_TREES = 6
"""A round of boosting grows a tree for each class. With more, trees were measured to add nothing."""
_TREE_STATES = 150_000
_STATES_FOR_A_ROW = 20
_LEAST_MIXTURE_REACH = 40
_WIDEST_FOR_ONE_THREAD = 256
_LEAST_EFFORT_FOR_RIVALS = 0.5
_ENOUGH_HELD_OUT = 150
"""With fewer validation rows, the policy is chosen on further folds too."""
_FURTHER_FOLDS = 2
_EFFORT_OF_A_FOLD = 0.5


class _Parts(NamedTuple):
    final: Blend
    early: Validated
    from_teacher: Floats | None
    """The teacher's out-of-fold outputs for the validation rows."""


def fit_strategy(problem: Problem) -> tuple[Strategy, Strategy]:
    """The final strategy and the early one."""
    problem = problem.without_noise()
    final, first, from_teacher = _fit_parts(problem, _rival_names(problem))
    further = []
    if final.rival is not None:
        name = type(final.rival).__name__.lower()
        further = [_fit_parts(fold, [name]).early for fold in _further_folds(problem)]

    with stage("Choosing the policy"), one_thread():
        chosen = with_best_policy([first, *further])
        problem = chosen.problem
        values, target = chosen.states.values(problem), problem.target[chosen.states.rows]
        early = without_idle_parts(chosen.strategy, values)
        blend = early.blend
        if problem.task.is_numeric:
            blend = with_std_corrections(blend, final.network, values, target, chosen.rows)
            early = replace(early, blend=blend)
        if from_teacher is not None:
            rows = problem.valid
            blend = with_teacher_share(blend, problem.values[rows], from_teacher, problem.target[rows])
    blend = replace(
        blend,
        network=final.network,
        mixture=blend.mixture and final.mixture,
        rival=blend.rival and final.rival,
        teacher=final.teacher,
    )
    return replace(early, blend=blend), early


def _fit_parts(given: Problem, rival_names: list[str]) -> _Parts:
    mixture, early_mixture = Mixture.fit_with_early(given)
    with seeded(given.seed, given.device) as rng:
        problem = _trimmed(given.unweighted(), rng)
        recipe = Recipe.of(problem)
        teacher = from_teacher = None
        if recipe.has_teacher:
            with stage("Learning from all columns"):
                teacher, from_teacher = Teacher.fit(problem, every_row=recipe.teacher_share > 0)
        interest = _interest(problem.layout, teacher)
        with one_thread(recipe.width <= _WIDEST_FOR_ONE_THREAD):
            soft_labels = from_teacher if recipe.teacher_share else None
            trained = Training(problem, recipe, soft_labels, interest, rng).run()

    rivals: Mapping[str, Any] = given.rivals() if rival_names else {}
    pairs = [rivals.get(name) or RIVALS[name].fit_with_early(given) for name in rival_names]
    with stage("Weighing the predictions"), one_thread():
        trees = _TreeFitting(problem, trained, interest, rng).trees()
        rival, early_rival = min(
            pairs, key=lambda pair: path_losses(pair[1], pair[1], problem).mean(), default=(None, None)
        )
        blend = Blend(trained.early, trees, early_mixture, early_rival)
        reach = max(_LEAST_MIXTURE_REACH, 3 * problem.layout.horizon)
        strategy = Strategy(problem.layout, blend, trained.follow_ups, mixture_reach=reach)
        early = Validated.of(strategy, problem, mixture)
    final = Blend(trained.network, trees, mixture, rival, teacher)
    return _Parts(final, early, None if from_teacher is None else from_teacher[problem.valid])


def _rival_names(problem: Problem) -> list[str]:
    """The rivals cannot keep to time order, and would take too long on pixels or for several targets."""
    is_plain = not (problem.layout.ordered or problem.task.is_several or "image" in problem.options)
    return list(RIVALS) if is_plain and problem.effort >= _LEAST_EFFORT_FOR_RIVALS else []


def _further_folds(problem: Problem) -> Iterator[Problem]:
    """For a small table, the problem with other rows held out."""
    fold = problem.folds(5, np.random.default_rng(problem.seed), problem.train)
    held_out = len(problem.valid)
    for number in range(min(_FURTHER_FOLDS, fold.max())):
        if held_out >= _ENOUGH_HELD_OUT:
            return
        valid = problem.train[fold == number]
        train = np.setdiff1d(np.arange(len(problem.target)), valid)
        held_out += len(valid)
        yield replace(
            problem, train=train, valid=valid, effort=_EFFORT_OF_A_FOLD * problem.effort, rivals=dict
        )


def _trimmed(problem: Problem, rng: np.random.Generator) -> Problem:
    """With no more rows than training can visit, and no more validation rows than are needed."""
    valid = rng.permutation(problem.valid)
    spare = valid[_MOST_VALIDATION_ROWS:]
    valid = valid[:_MOST_VALIDATION_ROWS]
    if problem.groups is not None:
        spare = spare[~np.isin(problem.groups[spare], problem.groups[valid])]
    train = np.r_[problem.train, spare]
    problem = replace(problem, train=train, valid=valid)
    most = int(_MOST_ROWS * max(1.0, problem.effort))
    return problem if len(train) <= most else problem.subset(np.r_[valid, rng.permutation(train)[:most]])


def _interest(layout: Layout, teacher: Teacher | None) -> Floats:
    """Each item's chance of being tried at random: half by what the teacher relies on, and half even."""
    interest = np.ones(len(layout.catalog))
    if teacher is not None:
        relied_on = np.sqrt([teacher.importance[list(item.columns)].sum() for item in layout.catalog.items])
        interest += relied_on / relied_on.mean()
    return interest / interest.sum()


@dataclass(frozen=True)
class _TreeFitting:
    """Grows the trees on the states that the trained network's policy reaches."""

    problem: Problem
    trained: Trained
    interest: Floats
    rng: np.random.Generator

    def trees(self) -> Trees | None:
        problem = self.problem
        task = problem.task
        rows, columns = problem.values.shape
        if task.is_several or task.class_count > _MOST_CLASSES_FOR_TREES or rows < _FEWEST_ROWS_FOR_TREES:
            return None
        most = _TREE_STATES * min(problem.effort, 3) * min(1.0, 200 / columns) / max(1, task.class_count / 2)
        train = self._states(problem.train, max(500, int(min(most, _STATES_FOR_A_ROW * len(problem.train)))))
        valid = self._states(problem.valid, min(12_000, _STATES_FOR_A_ROW * len(problem.valid)))
        return Trees.fit(problem, self.trained.soft_labels, train, valid)

    def _states(self, rows: Ints, count: int) -> States:
        """The policy is followed on some of the `rows`, and its states are moved to the others."""
        layout = self.problem.layout
        policy = Strategy(layout, Blend(self.trained.network), self.trained.follow_ups)
        followed = self.rng.permutation(rows)[: int(np.clip(count // 4, 100, 4000))]
        budgets = random_budgets(layout, len(followed), self.rng)
        paths = Rollouts.taken(layout, self.problem.values, followed, policy.assess, self.rng, 0.1, budgets)
        moved_share = max(0.5, 1 - 2 * len(followed) / len(rows))
        rows, bought = paths.varied_states(count, rows, moved_share, 0.0, self.interest, self.rng)
        return States(rows, layout.catalog.columns_of(bought))
