"""The fitted method, and the order in which its parts are fitted."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.progress import stage
from askwise._utils.threads import one_thread
from askwise.catalog.situation import Situation
from askwise.models.auto.blend import Blend
from askwise.models.auto.planning import Partners, Plans, ranked
from askwise.models.auto.recipe import Recipe
from askwise.models.auto.states import Rollouts
from askwise.models.auto.teacher import Teacher
from askwise.models.auto.trees import States, Trees
from askwise.models.base import Assessment, Layout, Model, Problem, known_in

if TYPE_CHECKING:
    from askwise.models.auto.training import Trained

_MOST_ROWS = 200_000
_MOST_VALID = 3000
_FEWEST_FOR_TREES = 400


@dataclass(frozen=True)
class Auto(Model):
    plans = True
    batch = 512

    layout: Layout
    blend: Blend
    partners: Partners | None

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        # Advice needs no PyTorch, which takes seconds to load.
        from askwise.models._nn.training import seeded
        from askwise.models.auto.training import Training

        with seeded(problem.seed) as rng:
            problem = _trimmed(problem, rng)
            recipe, teacher, taught = Recipe.of(problem), None, None
            if recipe.teacher:
                with stage("Learning from all columns"):
                    teacher, taught = Teacher.fit(problem, every_row=recipe.taught)
            interest = _interest(problem.layout, teacher)
            with one_thread(recipe.width <= 256):
                trained = Training(problem, recipe, taught if recipe.taught else None, interest, rng).run()
            policy = cls(problem.layout, Blend(trained.network), trained.partners)
            with stage("Refining the predictions"):
                blend = _Finishing(problem, recipe, policy, interest, rng).blend(trained)
        if teacher is not None and taught is not None:
            rows = problem.valid
            blend = blend.deferring(problem.values[rows], taught[rows], problem.target[rows])
        return replace(policy, blend=replace(blend, network=trained.network, teacher=teacher))

    def predict(self, values: Floats) -> Floats:
        return self.blend.predict(values)

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        live = len(values) == 1
        forward = self.blend.network.forward(values, planning=not live)
        plans = Plans.of(forward.plans(), self.layout)
        if self.partners is not None:
            plans = self.partners.adjusted(plans, situation, known_in(values), self.layout)
        found = ranked(plans, situation, self.layout.ordered)
        return replace(found, prediction=self.blend.predict(values, forward.mean())) if live else found

    def to_record(self) -> Record:
        return {"blend": self.blend.to_record(), "partners": self.partners and dict(vars(self.partners))}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        partners = record["partners"] and Partners(**record["partners"])
        return cls(layout, Blend.from_record(record["blend"], layout), partners)


def _trimmed(problem: Problem, rng: np.random.Generator) -> Problem:
    """With no more rows than training can visit, and no more validation rows than are needed."""
    valid, most = rng.permutation(problem.valid), int(_MOST_ROWS * max(1.0, problem.effort))
    train, valid = np.r_[problem.train, valid[_MOST_VALID:]], valid[:_MOST_VALID]
    if len(train) <= most:
        return replace(problem, train=train, valid=valid)
    rows = np.r_[valid, rng.permutation(train)[:most]]
    held, rest = np.split(np.arange(len(rows)), [len(valid)])
    return replace(problem, values=problem.values[rows], target=problem.target[rows], train=rest, valid=held)


def _interest(layout: Layout, teacher: Teacher | None) -> Floats:
    """Each item's chance of being tried at random: half by what the teacher relies on, and half even."""
    interest = np.ones(len(layout.catalog))
    if teacher is not None:
        relied = np.sqrt([teacher.importance[list(item.columns)].sum() for item in layout.catalog.items])
        interest += relied / relied.mean()
    return interest / interest.sum()


@dataclass(frozen=True)
class _Finishing:
    """What is fitted on the states of the finished policy."""

    problem: Problem
    recipe: Recipe
    policy: Auto
    interest: Floats
    rng: np.random.Generator

    def blend(self, trained: "Trained") -> Blend:
        """Around the early network, for which the validation rows are still new."""
        problem, trees = self.problem, None
        rows, known = valid = self._states(problem.valid, min(12_000, 20 * len(problem.valid)), mixed=False)
        if self.recipe.taught and problem.layout.classes <= 2 and len(problem.target) >= _FEWEST_FOR_TREES:
            most = 150_000 * min(problem.effort, 3) * min(1.0, 200 / problem.values.shape[1])
            train = self._states(problem.train, max(500, int(min(most, 20 * len(problem.train)))), mixed=True)
            trees = Trees.fit(problem, trained.target[:, -1], train, valid)
        states = np.where(known, problem.values[rows], np.nan)
        return Blend(trained.early, trees).tuned(
            states, problem.target[rows], len(problem.valid), trained.network
        )

    def _states(self, rows: Ints, count: int, mixed: bool) -> States:
        layout, rng = self.problem.layout, self.rng
        walkers = rng.permutation(rows)[: max(100, min(4000, count // 4))]
        paths = Rollouts.taken(layout, self.problem.values, walkers, self.policy.assess, rng, 0.1)
        if mixed:
            moved = max(0.5, 1 - 2 * len(walkers) / len(rows))
            rows, bought = paths.mixed(
                count, rows, replace(self.recipe, moved=moved, stray=0.0), self.interest, rng
            )
        else:
            rows, bought = paths.states(count, rng)
        return rows, layout.catalog.columns_of(bought)
