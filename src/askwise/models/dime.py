"""`dime`: a predictor, and a value network that learns the drop in its loss (Gadgil et al. 2024).

At the optimum the value of item i is I(y; x_i | x_S), or with squared loss the expected drop in variance.
The predictor trains on random states first, and then both networks train on the policy's own states.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.threads import one_thread
from askwise.catalog.situation import Situation
from askwise.models._nn.knots import Bags, Knots
from askwise.models._nn.training import (
    KnotLayer,
    RowSampler,
    Trainer,
    on_device,
    random_items,
    seeded,
    summed,
    target_on_device,
    weights_of,
    with_weights,
)
from askwise.models._rollouts import after, prefixes, roll_out
from askwise.models.base import GreedyModel, Layout, Problem

_EXPLORATION = 0.05
"""The share of the steps of a training rollout that buy at random."""
_ROLLOUT_EVERY = 100
"""Steps between rollouts."""
_MOST_ROLLOUT_ROWS = 2048


@dataclass(frozen=True)
class DimeRecipe:
    knots: int
    width: int
    initial_std: float
    """Of the first layers. With few rows to a column, a larger random start stays as noise."""
    batch: int
    steps: int
    """The most steps of joint training before the validation rows join it."""
    dropout: float
    """It makes predictions too bold, and so gains too large. Many rows to a column need none."""
    rate: float = 2e-3
    promising_tries: int = 2
    """The items tried in each state because their estimated gain is high."""
    random_share: float = 0.25
    """The share of training states whose items are random."""
    transferred_share: float = 0.35
    """The share whose items the policy chose for another row."""
    change_share: float = 0.5
    """The weight of the change in the prediction, against the drop in loss, in the value network's label."""

    @property
    def short_steps(self) -> int:
        """The steps of pretraining, and of the last stage, which trains the value network alone."""
        return self.steps // (4 if self.batch <= 256 else 12)

    @classmethod
    def of(cls, problem: Problem) -> Self:
        rows, columns = problem.values.shape
        is_large = rows > 10_000
        is_wide = len(problem.layout.catalog) > 200
        recipe = cls(
            knots=3 if is_wide else 25 if is_large else 9,
            width=256 if is_large and problem.task.class_count > 5 else 128,
            initial_std=0.1 if rows > 50 * columns else 0.02,
            batch=min(256 if is_large else 128, 4 * len(problem.train)),
            steps=int(2000 * np.clip(len(problem.train) / 3000, 0.4, 2)),
            dropout=0.0 if rows > 500 * columns else 0.3,
        )
        if is_large and is_wide:
            # A long path through many items is unique to its row, and would be learned by heart.
            # Moving paths to other rows prevents that, and costs less capacity than dropout does.
            recipe = replace(recipe, transferred_share=0.6, random_share=0.08, dropout=0.0)
            recipe = replace(recipe, width=384, batch=1024, steps=min(4000, rows // 12), rate=6e-3)
            recipe = replace(recipe, promising_tries=4)
        return replace(recipe, steps=max(20, int(recipe.steps * problem.effort)))


class Networks(nn.Module):
    """Two networks of two hidden layers each.

    Both take `first`, (cases, 2 * width): their first layers before the bias, side by side. It is a sum
    over the known columns, so a state with one more item costs one addition.
    """

    def __init__(self, layout: Layout, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.is_numeric = layout.task.is_numeric
        self.width = width
        self.bias = nn.Parameter(torch.zeros(2 * width))
        self.predictor = _upper_layers(width, layout.task.width, dropout)
        self.value = _upper_layers(width, len(layout.catalog), dropout)
        nn.init.constant_(self.value.get_parameter("5.bias"), -3.0)  # Gains start small.

    def predict(self, first: Tensor) -> Tensor:
        """(cases, classes) of log-probabilities, or (cases, 2) of the mean and the log standard deviation."""
        output = self.predictor(first[:, : self.width] + self.bias[: self.width]).to(first.dtype)
        return output if self.is_numeric else output.log_softmax(dim=1)

    def gains(self, first: Tensor, predicted: Tensor) -> Tensor:
        """(cases, items): at most the entropy of the prediction for classes, and positive for numbers."""
        output = self.value(first[:, self.width :] + self.bias[self.width :]).to(first.dtype)
        if self.is_numeric:
            return nn.functional.softplus(output)
        entropy = -(predicted.exp() * predicted).sum(dim=1, keepdim=True)
        return output.sigmoid() * entropy.detach()

    def errors(self, predicted: Tensor, target: Tensor) -> Tensor:
        """(cases,): the loss whose drop is the gain, which is the log loss or the squared error."""
        if self.is_numeric:
            return (predicted[:, 0] - target) ** 2
        return -predicted.gather(1, target[:, None])[:, 0]

    def prediction_loss(self, predicted: Tensor, target: Tensor) -> Tensor:
        """The mean error, and for a number the Gaussian log loss of the standard deviation as well."""
        errors = self.errors(predicted, target)
        if not self.is_numeric:
            return errors.mean()
        log_std = predicted[:, 1]
        deviation_loss = log_std + errors.detach() / 2 * (-2 * log_std).exp()
        return (errors + 0.1 * deviation_loss).mean()

    def change(self, before: Tensor, after: Tensor) -> Tensor:
        """(cases,): KL(after ‖ before), or the squared change of the mean."""
        if self.is_numeric:
            return (after[:, 0] - before[:, 0]) ** 2
        return (after.exp() * (after - before)).sum(dim=1)


def _upper_layers(width: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(width, outputs),
    )


class TrainableNetworks(nn.Module):
    """The networks, with their first layers in the form in which those are trained."""

    def __init__(self, layout: Layout, knots: Knots, places: Floats, recipe: DimeRecipe) -> None:
        super().__init__()
        self.first = KnotLayer(knots, places, 2 * recipe.width, recipe.initial_std)
        self.networks = Networks(layout, recipe.width, recipe.dropout)


class JointTraining:
    """A state is a training row and the items that it has bought, (cases, items)."""

    def __init__(self, problem: Problem, recipe: DimeRecipe, rng: np.random.Generator) -> None:
        self.problem = problem
        self.recipe = recipe
        self.rng = rng
        self.layout = problem.layout
        self.catalog = problem.layout.catalog
        self.rows = RowSampler(problem.train, problem.weights)
        self.validation_rows = RowSampler(problem.valid, problem.weights).spread(2000, rng)
        self.knots = Knots.fit(problem.values, self.layout.levels, recipe.knots)
        self.places = self.knots.places(problem.values)
        self.recorded = self.catalog.touched(~np.isnan(self.places))
        self.target = target_on_device(problem)

    def run(self) -> TrainableNetworks:
        recipe = self.recipe
        learner = TrainableNetworks(self.layout, self.knots, self.places, recipe).to(self.problem.device)
        self._stage(learner, self._pretraining_loss, "Pretraining", recipe.short_steps, 3e-3)
        validate = self._validation_loss if len(self.validation_rows) else None
        self._stage(learner, self._joint_loss, "Learning what to ask", recipe.steps, recipe.rate, validate)

        # Validation has said how long training helps. Its rows may hold the only case of some kind.
        self.rows = RowSampler(np.arange(len(self.places)), self.problem.weights)
        steps = self.trainer.best_step // 2
        self._stage(learner, self._joint_loss, "Learning from all rows", steps, recipe.rate)

        # The predictor is often at its best early, before the value network has caught up with it.
        # Dropout would bias the gains, since it is off in use.
        for layer in learner.networks.value:
            if isinstance(layer, nn.Dropout):
                layer.p = 0.0
        self._stage(learner, self._value_loss, "Refining the gains", recipe.short_steps, 2e-3, decay=0.0)
        return learner.requires_grad_(False)

    def _stage(
        self,
        learner: TrainableNetworks,
        loss: Callable[[TrainableNetworks], Tensor],
        description: str,
        steps: int,
        rate: float,
        validate: Callable[[TrainableNetworks], float] | None = None,
        decay: float = 0.1,
    ) -> None:
        """Train over one cycle of the learning rate, and leave the best averaged weights in `learner`."""
        self.trainer = Trainer(learner, max(10, steps), rate, decay)
        best = self.trainer.run(loss, description, validate, checks=8, patience=2)
        learner.load_state_dict(best.state_dict())

    # Losses

    def _pretraining_loss(self, learner: TrainableNetworks) -> Tensor:
        rows = self.rows.draw(self.recipe.batch, self.rng)
        first = summed(learner.first.table(), self._bags(rows, self._random_states(len(rows))))
        return learner.networks.prediction_loss(
            learner.networks.predict(first), self.target[self._tensor(rows)]
        )

    def _joint_loss(self, learner: TrainableNetworks) -> Tensor:
        prediction_loss, value_loss = self._losses(learner)
        return prediction_loss + value_loss

    def _value_loss(self, learner: TrainableNetworks) -> Tensor:
        return self._losses(learner)[1]

    def _losses(self, learner: TrainableNetworks) -> tuple[Tensor, Tensor]:
        """The predictor's loss, and the value network's: the mean of (v_i - Δ_i)² / v_i over the items tried.

        The noise in Δ grows with the gain, so the division lets small gains be ranked as well as large
        ones. No gradient passes through it, so the loss is still least where v_i is the mean of Δ_i.
        """
        networks = learner.networks
        rows, bought, tried = self._states()
        bags = self._bags(rows, bought)
        first = summed(learner.first.table(), bags)
        predicted = networks.predict(first)
        gains = networks.gains(first, predicted)

        offer = self.recorded[rows] & ~bought
        tried = np.c_[tried, self._promising(gains.detach(), offer)]
        gains = gains.gather(1, self._tensor(tried))
        labels = self._labels(rows, bought, bags, tried)
        is_on_offer = self._tensor(np.take_along_axis(offer, tried, axis=1))
        weights = is_on_offer / (10 * gains.detach() + 0.01)
        value_loss = ((gains - labels) ** 2 * weights).mean()
        return networks.prediction_loss(predicted, self.target[self._tensor(rows)]), value_loss

    def _promising(self, gains: Tensor, offer: Bools) -> Ints:
        """(cases, tries): items on offer, drawn without replacement by the square of their gain."""
        chances = gains.square() * self._tensor(offer)
        keys = chances / torch.empty_like(chances).exponential_().clamp(min=1e-9)
        return keys.topk(min(self.recipe.promising_tries, len(self.catalog))).indices.cpu().numpy()

    @torch.no_grad()
    def _labels(self, rows: Ints, bought: Bools, bags: Bags, tried: Ints) -> Tensor:
        """(cases, tries): Δ, what each item tried brings under the averaged predictor.

        It mixes the drop in loss with the change in the prediction. For a calibrated predictor both have
        the gain as their mean. The change is far less noisy, and the drop tells good changes from bad.
        """
        networks = self.trainer.averaged.networks
        table = self.trainer.averaged.first.table()[:, : networks.width].contiguous()
        cases, tries = tried.shape
        first = summed(table, bags)

        attempt, column = self.catalog.cells(tried.ravel())
        is_new = ~self.catalog.columns_of(bought)[attempt // tries, column]
        added = summed(table, self._bags_of_cells(rows.repeat(tries), attempt[is_new], column[is_new]))

        before = networks.predict(first).repeat_interleave(tries, dim=0)
        then = networks.predict(first.repeat_interleave(tries, dim=0) + added)
        target = self.target[self._tensor(rows.repeat(tries))]
        drops = networks.errors(before, target) - networks.errors(then, target)
        return drops.lerp(networks.change(before, then), self.recipe.change_share).view(cases, tries)

    def _validation_loss(self, learner: TrainableNetworks) -> float:
        """The sum, over the steps of the policy's own paths, of the mean loss."""
        rows = self.validation_rows
        paths = self._roll_out(learner, rows, exploration=0.0)
        table = learner.first.table()
        total = 0.0
        for step in range(1, self.layout.horizon + 1):
            bought = after(self.catalog, paths, np.full(len(rows), step))
            predicted = learner.networks.predict(summed(table, self._bags(rows, bought)))
            total += float(learner.networks.errors(predicted, self.target[self._tensor(rows)]).mean())
        return total

    # States

    def _states(self) -> tuple[Ints, Bools, Ints]:
        """A batch of rows, what each has bought, and (cases, 2): the rollout's next item and a random one."""
        recipe, rng, horizon = self.recipe, self.rng, self.layout.horizon
        if self.trainer.taken % _ROLLOUT_EVERY == 0:
            count = min(4 * recipe.batch, recipe.batch * recipe.steps // 8, _MOST_ROLLOUT_ROWS)
            self.path_rows = self.rows.draw(count, rng)
            self.paths = self._roll_out(self.trainer.averaged, self.path_rows, _EXPLORATION)

        drawn = rng.integers(len(self.paths), size=recipe.batch)
        steps = rng.integers(horizon + 1, size=recipe.batch)
        rows = self.path_rows[drawn]
        bought = after(self.catalog, self.paths[drawn], steps)

        at_random = math.ceil(recipe.random_share * recipe.batch)
        bought[:at_random] = self._random_states(at_random)
        redrawn = at_random + int(recipe.transferred_share * recipe.batch)
        rows[:redrawn] = self.rows.draw(redrawn, rng)

        tried = rng.integers(len(self.catalog), size=(recipe.batch, 2))
        following = self.paths[drawn, np.minimum(steps, horizon - 1)]
        tried[:, 0] = np.where(following >= 0, following, tried[:, 0])
        return rows, bought, tried

    def _random_states(self, count: int) -> Bools:
        bought = random_items(self.rng, count, len(self.catalog), self.layout.horizon)
        if self.layout.ordered:
            bought[::2] = prefixes(self.rng, self.catalog, count)[::2]
        return bought

    @torch.no_grad()
    def _roll_out(self, learner: TrainableNetworks, rows: Ints, exploration: float) -> Ints:
        """(rows, horizon): ε-greedy paths, where `exploration` is ε."""
        table = learner.first.table()
        networks = learner.networks

        def scores(places: Floats, situation: Situation, cases: Ints) -> Floats:
            first = summed(table, self.knots.bags_of_places(places))
            gains = networks.gains(first, networks.predict(first)).cpu().numpy()
            explores = self.rng.random((len(cases), 1)) < exploration
            return np.where(explores, self.rng.random(gains.shape), situation.per_cost(gains))

        return roll_out(self.layout, self.places[rows], scores)

    def _bags(self, rows: Ints, bought: Bools) -> Bags:
        case, column = np.nonzero(self.catalog.columns_of(bought))
        return self._bags_of_cells(rows, case, column)

    def _bags_of_cells(self, rows: Ints, case: Ints, column: Ints) -> Bags:
        """The encoding of the listed cells of `rows`, but for those that are empty."""
        place = self.places[rows[case], column]
        filled = ~np.isnan(place)
        return self.knots.bags(case[filled], column[filled], place[filled], len(rows))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return on_device(array, self.problem.device)


@dataclass(frozen=True)
class Dime(GreedyModel):
    layout: Layout
    knots: Knots
    table: Tensor
    """(knots, 2 * width): what each knot of each column adds to the first layers."""
    networks: Networks
    """In double precision, so that a case's answer does not depend on its batch."""

    takes_weights = True

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        with seeded(problem.seed, problem.device) as rng, one_thread():
            training = JointTraining(problem.without_noise(), DimeRecipe.of(problem), rng)
            learner = training.run()
        record = {
            "grid": training.knots.grid,
            "table": learner.first.table().cpu().numpy(),
            "weights": weights_of(learner.networks),
        }
        return cls.from_record(record, problem.layout)

    @torch.no_grad()
    def predict(self, values: Floats) -> Floats:
        predicted = self.networks.predict(self._first_layers(values)).numpy()
        if self.layout.task.is_numeric:
            return np.c_[predicted[:, 0], np.exp(predicted[:, 1])]
        return np.exp(predicted)

    @torch.no_grad()
    def gains(self, values: Floats, offer: Bools) -> Floats:
        first = self._first_layers(values)
        return self.networks.gains(first, self.networks.predict(first)).numpy()

    def _first_layers(self, values: Floats) -> Tensor:
        return summed(self.table, self.knots.bags_of_values(values))

    def to_record(self) -> Record:
        weights = {name: array.astype(np.float32) for name, array in weights_of(self.networks).items()}
        return {"grid": self.knots.grid, "table": self.table.float().numpy(), "weights": weights}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        table = torch.tensor(record["table"], dtype=torch.float64)
        with seeded(0):
            networks = with_weights(Networks(layout, width=table.shape[1] // 2), record["weights"])
        return cls(layout, Knots.of(record["grid"], layout.levels), table, networks.double())


METHOD = Dime
