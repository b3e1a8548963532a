"""Trains the predictor on the policy's own states, and the planner on what the predictor then learns.

An item's gain is how far it moves the prediction: KL(f(x_{S+i}) ‖ f(x_S)), or the squared change of the mean.
On average that is the drop in loss, but it needs no label and is never negative. What 1, 2... further items
add is learned by Bellman backups: it is the best plan, one item shorter, from the state that the item led to.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.progress import track
from askwise.catalog.situation import SLACK, Situation
from askwise.models._nn.knot_layer import summed
from askwise.models._nn.knots import Knots
from askwise.models._nn.training import Trainer, mixed_precision
from askwise.models._trees import boosting
from askwise.models.auto.learner import TORCH, Learner
from askwise.models.auto.network import Forward, Network
from askwise.models.auto.planning import Partners, Plans, ranked
from askwise.models.auto.recipe import Recipe
from askwise.models.auto.states import Rollouts
from askwise.models.base import Assessment, Problem

_REFRESH = 60
"""Steps between rollouts."""
_DOUBT_AT = 0.3
_HELD_UNTIL = 0.7
"""The share of training after which validation rows are learned from too."""


@dataclass(frozen=True)
class Trained:
    network: Network
    early: Network
    """As it was before it saw the validation rows."""
    partners: Partners | None
    target: Floats
    """What it was last taught: (rows, classes) of probabilities, or (rows, 1)."""


class Training:
    def __init__(
        self,
        problem: Problem,
        recipe: Recipe,
        taught: Floats | None,
        interest: Floats,
        rng: np.random.Generator,
    ) -> None:
        """`taught` is the teacher's answer for each row; `interest`, each item's chance of a random try."""
        self.problem, self.recipe, self.taught, self.interest, self.rng = (
            problem,
            recipe,
            taught,
            interest,
            rng,
        )
        self.layout = layout = problem.layout
        self.catalog, self.rows = layout.catalog, problem.train
        self.knots = Knots.fit(problem.values, layout.levels, recipe.knots)
        self.places = self.knots.places(problem.values)
        self.recorded = self.catalog.touched(~np.isnan(self.places))
        labels = np.eye(layout.classes)[problem.target] if layout.classes else problem.target[:, None]
        self.labels = self._tensor(labels)
        self.target = self.labels if taught is None else self.labels.lerp(self._tensor(taught), recipe.soft)
        prior = np.log(labels.mean(axis=0) + 1e-6) if layout.classes else np.zeros(2)
        learner = Learner(layout, self.knots, self.places, recipe, prior).to(problem.device)
        self.trainer = Trainer(learner, recipe.steps, recipe.rate, recipe.decay)
        self.keep = (torch.rand(recipe.members, 8 * recipe.batch, recipe.width) >= recipe.dropout).to(
            problem.device
        ) / (1 - recipe.dropout)
        self.synergy = np.zeros((len(self.catalog),) * 2) if recipe.depth > 1 else None
        self.next_rates = np.zeros(len(self.catalog))
        self.judged_at = -1

    def run(self) -> Trained:
        recipe, steps = self.recipe, self.recipe.steps
        for step in track(range(steps), "Learning what to ask"):
            if step == int(_DOUBT_AT * steps) and self._outgrown():
                self.target = self.labels
            if step == int(_HELD_UNTIL * steps):
                early, self.rows = self._frozen(), np.arange(len(self.places))
            with mixed_precision(self.problem.device, recipe.width):
                if step % _REFRESH == 0:
                    rows, bought = self._pool(first=step == 0)
                turn = slice(step % _REFRESH, None, _REFRESH)
                loss = self._loss(rows[turn], bought[turn], planning=step % 2 == 1)
            self.trainer.step(loss)
        partners = None if self.synergy is None else Partners.of(self.synergy, self.next_rates)
        return Trained(self._frozen(), early, partners, self.target.cpu().numpy())

    def _tensor(self, array: Floats) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.problem.device)

    def _frozen(self) -> Network:
        return Network(self.layout, self.knots, self.trainer.averaged.to_record())

    def _outgrown(self) -> bool:
        """Whether the network clearly beats the teacher, which has then missed something."""
        rows, classes = self.problem.valid, self.layout.classes
        if self.taught is None or len(rows) < 30:
            return False
        own, taught = (
            boosting.losses(found, self.problem.target[rows], classes)
            for found in (self._frozen().mean(self.problem.values[rows]), self.taught[rows])
        )
        return bool(
            np.mean(taught - own) > 3 * np.std(taught - own) / len(rows) ** 0.5 + 0.02 * taught.mean()
        )

    def _judge(self) -> tuple[Tensor, dict[str, Tensor]]:
        """The table and weights of the averaged network, which moves every fourth step."""
        if self.judged_at != self.trainer.taken // 4:
            averaged, self.judged_at = self.trainer.averaged, self.trainer.taken // 4
            self.judge = averaged.table().float(), averaged.weights()
        return self.judge

    def _plans(self, forward: Forward) -> Plans:
        return Plans.of(forward.plans().detach().float().cpu().numpy(), self.layout)

    def _pool(self, first: bool) -> tuple[Ints, Bools]:
        """The states for the steps up to the next rollout."""
        recipe, (table, weights) = self.recipe, self._judge()
        table = table[:, : table.shape[1] - (recipe.members - 1) * recipe.width].contiguous()

        def assess(places: Floats, situation: Situation) -> Assessment:
            forward = Forward(weights, summed(table, self.knots.bags_of_places(places)), self.layout, TORCH)
            return ranked(self._plans(forward), situation, self.layout.ordered)

        count = recipe.batch * _REFRESH
        rows = self.rng.choice(self.rows, max(recipe.batch, count // (self.layout.horizon + 4)))
        paths = Rollouts.taken(
            self.layout, self.places, rows, assess, self.rng, 2.0 if first else recipe.wander
        )
        return paths.mixed(count, self.rows, recipe, self.interest, self.rng)

    def _loss(self, rows: Ints, bought: Bools, planning: bool) -> Tensor:
        learner, start = self.trainer.net, self.rng.integers(7 * self.recipe.batch)
        bought = bought & self.recorded[rows]
        known = self.catalog.columns_of(bought)
        case, column = np.nonzero(known)
        bags = self._bags(rows, case, column)
        keep = self.keep[:, start : start + len(rows)]
        forward = Forward(learner.weights(), summed(learner.table(), bags), self.layout, TORCH, keep)
        loss = self._prediction_loss(forward.outputs.float(), rows)
        return loss + self._planning_loss(forward, bags, rows, known, bought) if planning else loss

    def _bags(self, rows: Ints, case: Ints, column: Ints) -> tuple[Ints, Ints, Floats]:
        place = self.places[rows[case], column]
        filled = place == place
        return self.knots.bags(case[filled], column[filled], place[filled], len(rows))

    def _prediction_loss(self, outputs: Tensor, rows: Ints) -> Tensor:
        if self.layout.classes:
            return -(outputs * self.target[rows]).sum(dim=2).mean()
        mean, log_error = outputs.unbind(dim=2)
        error = (mean.detach().mean(dim=0) - self.labels[rows, 0]) ** 2
        # Root mean squared error gains most where it is already small.
        weight = (log_error.detach().mean(dim=0).exp() + 0.01) ** -0.5
        squares = (mean - self.target[rows, 0]) ** 2 * weight / weight.mean()
        return (squares + 0.05 * (log_error + (error + 1e-4) * (-log_error).exp())).mean()

    def _planning_loss(
        self, forward: Forward, bags: tuple[Ints, Ints, Floats], rows: Ints, known: Bools, bought: Bools
    ) -> Tensor:
        """The Poisson loss, which is least at the mean and ranks small gains as well as large ones."""
        heads = forward.plans().float()
        closed = ~self.recorded[rows]
        situation = Situation.of(self.catalog, known, bought, closed=closed, ordered=self.layout.ordered)
        plans = Plans.of(heads.detach().cpu().numpy(), self.layout)
        case, item = self._candidates(plans, situation)
        with torch.no_grad():
            target = self._targets(bags, rows, known, situation, plans, case, item)
        found = heads[:, case, item].T
        weight = (found.detach() + 1e-3) ** -0.5
        if not self.catalog.is_flat:
            weight[:, self.recipe.depth :] *= 0.1 * self.catalog.typical_cost**-0.5
        return ((found - target * (found + 1e-20).log()) * weight).sum() / (
            len(rows) * self.recipe.candidates
        )

    def _candidates(self, plans: Plans, situation: Situation) -> tuple[Ints, Ints]:
        """For each state a few items on offer: one by `interest` alone, and the others by a noisy rank."""
        score = ranked(plans, situation, False).score * situation.offer
        count, (cases, items) = min(self.recipe.candidates, score.shape[1]), score.shape
        noise = self.rng.standard_exponential((cases, items), np.float32) + 1e-12
        relative = score / (score.max(axis=1, keepdims=True) + 1e-30)
        keys = (relative + 0.01) / noise if self.layout.ordered else (relative**2 + 1e-4) / noise
        keys[np.arange(cases), self.rng.choice(items, cases, p=self.interest)] = np.inf
        item = np.argpartition(np.where(situation.offer, -keys, 0.0), count - 1, axis=1)[:, :count].ravel()
        case = np.arange(cases).repeat(count)
        offered = situation.offer[case, item]
        return case[offered], item[offered]

    def _targets(
        self,
        bags: tuple[Ints, Ints, Floats],
        rows: Ints,
        known: Bools,
        situation: Situation,
        plans: Plans,
        case: Ints,
        item: Ints,
    ) -> Tensor:
        """(tries, heads): what buying each `item` for its `case` brings, under the averaged network."""
        (table, weights), layout = self._judge(), self.layout
        tried, column = self.catalog.cells(item)
        fresh = ~known[case[tried], column]
        before = summed(table, bags)
        added = summed(table, self._bags(rows[case], tried[fresh], column[fresh]))
        then = Forward(weights, before[case] + added, layout, TORCH)
        old, new = Forward(weights, before, layout, TORCH).mean()[case], then.mean()
        if layout.classes:
            gain = (new * ((new + 1e-7) / (old + 1e-7)).log()).sum(dim=1).clamp(min=0)
        else:
            gain = (new[:, 0] - old[:, 0]) ** 2
        if self.synergy is None:
            return gain[:, None]
        known, bought = known[case], situation.bought[case]
        known[tried, column] = bought[np.arange(len(item)), item] = True
        closed = ~self.recorded[rows[case]]
        following = Situation.of(self.catalog, known, bought, closed=closed, ordered=layout.ordered)
        gains, costs, partner = self._plans(then).best(following, layout.ordered)
        if self.trainer.taken > self.recipe.steps / 2:
            alone = situation.per_cost(plans.gain * situation.offer)[case, partner[0]]
            rate = gains[0] / np.maximum(costs[0], SLACK) * (costs[0] > 0)
            np.add.at(self.synergy, (item, partner[0]), (rate - 1.5 * alone).clip(0))
            np.add.at(self.next_rates, item, rate)
        later = gains[:-1] if self.catalog.is_flat else np.r_[gains[:-1], costs[:-1]]
        return torch.cat([gain[:, None], self._tensor(later.T)], dim=1)
