"""Trains the predictor on the states that its own policy reaches, and the planner beside it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.progress import track
from askwise.catalog.situation import Situation
from askwise.models._nn.knots import Knots
from askwise.models._nn.training import Trainer, mixed_precision, summed
from askwise.models._planning import ranked
from askwise.models.auto.backups import Backups, TargetNetwork, TrainingBatch
from askwise.models.auto.learner import TORCH, Learner
from askwise.models.auto.network import Forward, Network
from askwise.models.auto.recipe import Recipe
from askwise.models.auto.states import Rollouts, random_budgets
from askwise.models.auto.strategy import FollowUps
from askwise.models.base import Assessment, Problem

_STEPS_BETWEEN_ROLLOUTS = 60
_FIRST_EXPLORATION = 2.0
_TEACHER_CHECKED_AT = 0.3
"""The share of training after which the network is compared with the teacher."""
_VALIDATION_HELD_UNTIL = 0.7
"""The share of training after which validation rows are learned from too."""
_MOST_VOTERS = 12
_DROPOUT_BATCHES = 8
"""Dropout masks are drawn once for this many batches, since drawing them costs as much as a layer."""


@dataclass(frozen=True)
class Trained:
    network: Network
    early: Network
    """As it was before it saw the validation rows."""
    follow_ups: FollowUps | None
    soft_labels: Floats
    """(rows, outputs): the predictor's last training target."""


class Training:
    def __init__(
        self,
        problem: Problem,
        recipe: Recipe,
        from_teacher: Floats | None,
        interest: Floats,
        rng: np.random.Generator,
    ) -> None:
        """`from_teacher` has the teacher's outputs by row, and `interest` each item's chance of a try."""
        self.problem = problem
        self.layout = problem.layout
        self.recipe = recipe
        self.from_teacher = from_teacher
        self.interest = interest
        self.rng = rng
        self.rows = problem.train
        self.knots = Knots.fit(problem.values, self.layout.levels, recipe.knots)
        self.places = self.knots.places(problem.values)
        self.recorded = self.layout.catalog.touched(~np.isnan(self.places))

        task = problem.task
        labels = task.outputs(problem.target)
        self.labels = self._tensor(labels)
        self.soft_labels = self.labels
        if from_teacher is not None:
            self.soft_labels = self.labels.lerp(self._tensor(from_teacher), recipe.teacher_share)

        prior = np.zeros(task.width) if task.is_numeric else np.log(labels.mean(axis=0) + 1e-6)
        votes = _votes(problem, self.knots)
        learner = Learner(self.layout, self.knots, self.places, recipe, prior, votes).to(problem.device)
        self.trainer = Trainer(learner, recipe.steps, recipe.learning_rate, recipe.weight_decay)
        self.target_network = TargetNetwork(self.trainer, self.layout)
        self.backups = Backups(self.target_network, recipe, interest, rng)
        is_kept = torch.rand(recipe.members, _DROPOUT_BATCHES * recipe.batch, recipe.width) >= recipe.dropout
        self.dropout_masks = is_kept.to(problem.device) / (1 - recipe.dropout)

    def run(self) -> Trained:
        steps = self.recipe.steps
        _keep_freed_memory()
        for step in track(range(steps), "Learning what to ask"):
            if step == int(_TEACHER_CHECKED_AT * steps) and self._beats_teacher():
                self.soft_labels = self.labels
            if step == int(_VALIDATION_HELD_UNTIL * steps):
                early = self._frozen()
                self.rows = np.arange(len(self.places))
            with mixed_precision(self.problem.device, self.recipe.width):
                turn = step % _STEPS_BETWEEN_ROLLOUTS
                if turn == 0:
                    rows, bought = self._states(self.recipe.exploration if step else _FIRST_EXPLORATION)
                chosen = slice(turn, None, _STEPS_BETWEEN_ROLLOUTS)
                loss = self._loss(rows[chosen], bought[chosen], with_planner=step % 2 == 1)
            self.trainer.step(loss)
        return Trained(self._frozen(), early, self.backups.follow_ups(), self.soft_labels.cpu().numpy())

    def _tensor(self, array: Floats) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.problem.device)

    def _frozen(self) -> Network:
        return Network(self.layout, self.knots, self.trainer.averaged.to_record())

    def _beats_teacher(self) -> bool:
        """Whether the network is clearly better on validation rows, so that the teacher missed something."""
        problem = self.problem
        rows = problem.valid
        if self.from_teacher is None or len(rows) < 30:
            return False
        own_loss = problem.task.loss(self._frozen().mean(problem.values[rows]), problem.target[rows])
        teacher_loss = problem.task.loss(self.from_teacher[rows], problem.target[rows])
        lead = teacher_loss - own_loss
        standard_error = lead.std() / len(rows) ** 0.5
        return bool(lead.mean() > 3 * standard_error + 0.02 * teacher_loss.mean())

    def _states(self, exploration: float) -> tuple[Ints, Bools]:
        """The rows and the items bought, for the steps up to the next rollouts."""
        recipe = self.recipe
        layout = self.layout
        rng = self.rng
        table = self.target_network.table()
        first_member = table[:, : table.shape[1] - (recipe.members - 1) * recipe.width].contiguous()

        def assess(places: Floats, situation: Situation) -> Assessment:
            first = summed(first_member, self.knots.bags_of_places(places))
            return ranked(self.target_network.plans(first), situation, layout.ordered)

        count = recipe.batch * _STEPS_BETWEEN_ROLLOUTS
        rows = rng.choice(self.rows, max(recipe.batch, count // (layout.horizon + 4)))
        # Without plans, a budget would only cut paths short.
        budgets = random_budgets(layout, len(rows), rng) if recipe.plan_length > 1 else np.inf
        paths = Rollouts.taken(layout, self.places, rows, assess, rng, exploration, budgets)
        return paths.varied_states(
            count, self.rows, recipe.moved_share, recipe.random_share, self.interest, rng
        )

    def _loss(self, rows: Ints, bought: Bools, with_planner: bool) -> Tensor:
        learner = self.trainer.net
        recorded = self.recorded[rows]
        batch = TrainingBatch.of(
            self.knots, self.layout.catalog, self.places, rows, bought & recorded, recorded
        )
        start = self.rng.integers((_DROPOUT_BATCHES - 1) * self.recipe.batch)
        mask = self.dropout_masks[:, start : start + len(rows)]
        forward = Forward(learner.weights(), summed(learner.table(), batch.bags), self.layout, TORCH, mask)
        loss = self._prediction_loss(forward.outputs.float(), rows)
        return loss + self.backups.loss(forward, batch) if with_planner else loss

    def _prediction_loss(self, outputs: Tensor, rows: Ints) -> Tensor:
        """Cross-entropy, or squared error with a small Gaussian likelihood term that trains the variance."""
        weights = self.trainer.net.loss_weights
        if not self.layout.task.is_numeric:
            return -(outputs * self.soft_labels[rows] * weights).sum(dim=2).mean()
        mean = outputs[:, :, ::2]
        log_variance = outputs[:, :, 1::2]
        # Root mean squared error gains most where it is already small.
        emphasis = (log_variance.detach().mean(dim=0).exp() + 0.01) ** -0.5
        squares = (mean - self.soft_labels[rows]) ** 2 * emphasis / emphasis.mean()
        real_squares = (mean.detach().mean(dim=0) - self.labels[rows]) ** 2 + 1e-4
        likelihood = log_variance + real_squares * (-log_variance).exp()
        return ((squares + 0.05 * likelihood) * weights).sum(dim=2).mean()


def _votes(problem: Problem, knots: Knots) -> Floats:
    """(table rows, voters, classes): 1 where a row's category names a class. A voter is a column that does.

    Between two classes a column's own weights say as much, so there are no voters then.
    """
    named = {column: classes for column, classes in problem.named_classes.items() if knots.levels[column]}

    def agreement(column: int) -> float:
        is_known = ~np.isnan(problem.values[:, column])
        return np.mean(
            named[column][problem.values[is_known, column].astype(int)] == problem.target[is_known]
        )

    voters = sorted(named, key=agreement)[-_MOST_VOTERS:] if problem.task.class_count > 2 else []
    votes = np.zeros((knots.rows, len(voters), problem.task.class_count), np.float32)
    for voter, column in enumerate(voters):
        categories = np.flatnonzero(named[column] >= 0)
        votes[knots.starts[column] + categories, voter, named[column][categories]] = 1.0
    return votes


def _keep_freed_memory() -> None:
    """glibc keeps freed blocks up to the size of the largest so far, and returns the others to the system.

    Without this, every step pays for a thousand fresh pages, which takes a fifth of its time.
    """
    np.empty(30_000_000, np.uint8)
