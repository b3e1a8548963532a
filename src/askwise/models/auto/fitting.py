"""Fits the parts in order: the mixture, the teacher, the network and the trees, and then their blend."""

from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise._utils.progress import stage
from askwise._utils.threads import one_thread
from askwise.models._nn.training import seeded
from askwise.models.auto.blend import Blend, Trees
from askwise.models.auto.gain_choice import best_trial
from askwise.models.auto.model import Auto
from askwise.models.auto.recipe import Recipe
from askwise.models.auto.stacking import with_std_corrections, with_teacher_share
from askwise.models.auto.states import Rollouts, States, random_budgets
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
_WIDEST_FOR_ONE_THREAD = 256


def fit_auto(problem: Problem) -> Auto:
    mixture, early_mixture = Mixture.fit_with_early(problem)
    with seeded(problem.seed, problem.device) as rng:
        problem = _trimmed(problem.unweighted(), rng)
        recipe = Recipe.of(problem)
        teacher = from_teacher = None
        if recipe.has_teacher:
            with stage("Learning from all columns"):
                teacher, from_teacher = Teacher.fit(problem, every_row=recipe.teacher_share > 0)
        interest = _interest(problem.layout, teacher)
        with one_thread(recipe.width <= _WIDEST_FOR_ONE_THREAD):
            soft_labels = from_teacher if recipe.teacher_share else None
            trained = Training(problem, recipe, soft_labels, interest, rng).run()

    with stage("Weighing the predictions"), one_thread():
        trees = _TreeFitting(problem, trained, interest, rng).trees()
        # The early parts have not seen the validation rows, so those can judge them.
        trial = best_trial(
            Auto(problem.layout, Blend(trained.early, trees, early_mixture), trained.partners), problem
        )
        blend = trial.model.blend
        if problem.task.is_numeric:
            states = trial.states
            values = states.values(problem)
            blend = with_std_corrections(
                blend, trained.network, values, problem.target[states.rows], trial.rows
            )
        if from_teacher is not None:
            rows = problem.valid
            blend = with_teacher_share(blend, problem.values[rows], from_teacher[rows], problem.target[rows])
    blend = replace(blend, network=trained.network, mixture=blend.mixture and mixture, teacher=teacher)
    return replace(trial.model, blend=blend)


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
        policy = Auto(layout, Blend(self.trained.network), self.trained.partners)
        followed = self.rng.permutation(rows)[: int(np.clip(count // 4, 100, 4000))]
        budgets = random_budgets(layout, len(followed), self.rng)
        paths = Rollouts.taken(layout, self.problem.values, followed, policy.assess, self.rng, 0.1, budgets)
        moved_share = max(0.5, 1 - 2 * len(followed) / len(rows))
        rows, bought = paths.varied_states(count, rows, moved_share, 0.0, self.interest, self.rng)
        return States(rows, layout.catalog.columns_of(bought))
