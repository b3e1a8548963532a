"""DIME's training: the predictor on random states, then both networks on the policy's own states."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import Situation
from askwise.models._nn.knots import Bags, Knots
from askwise.models._nn.training import (
    KnotLayer,
    RowSampler,
    Trainer,
    on_device,
    random_items,
    summed,
    target_on_device,
)
from askwise.models._rollouts import after, prefixes, roll_out
from askwise.models.base import Layout, Problem
from askwise.models.dime.networks import DimeRecipe, Networks

_EXPLORATION = 0.05
"""The share of the steps of a training rollout that buy at random."""
_ROLLOUT_EVERY = 100
"""Steps between rollouts."""
_MOST_ROLLOUT_ROWS = 2048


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
