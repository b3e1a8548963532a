"""`dime`: a predictor, and a value network that learns the drop in its loss (Gadgil et al. 2024).

At the optimum the value of item i is I(y; x_i | x_S), or with squared loss the expected drop in variance.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.threads import one_thread
from askwise.catalog.situation import Situation
from askwise.models._nn.knot_layer import KnotLayer, summed
from askwise.models._nn.knots import Bags, Knots
from askwise.models._nn.training import Trainer, random_items, seeded, weights_of, with_weights
from askwise.models._rollouts import after, prefixes, roll_out
from askwise.models.base import GreedyModel, Layout, Problem

_DROPOUT = 0.3
_EXPLORATION = 0.05
_TRIED = 3
"""Items tried in each state: the one that the rollout took, and others at random."""
_REFRESH = 100


class Networks(nn.Module):
    """Two networks of two hidden layers each. Their first layers are the two halves of `table`."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.classes, self.width = layout.classes, width
        self.bias = nn.Parameter(torch.zeros(2 * width))
        self.predictor, self.value = (
            _upper(width, size) for size in (layout.classes or 2, len(layout.catalog))
        )
        nn.init.constant_(self.value[-1].bias, -3.0)  # type: ignore[arg-type]

    def predict(self, first: Tensor) -> Tensor:
        """Log-probabilities, or the mean and the logarithm of the standard deviation."""
        output = self.predictor(first[:, : self.width] + self.bias[: self.width])
        return output.log_softmax(dim=1) if self.classes else output

    def gains(self, first: Tensor, predicted: Tensor) -> Tensor:
        """Bounded by the entropy of the prediction for classes, and positive for numbers."""
        output = self.value(first[:, self.width :] + self.bias[self.width :])
        if not self.classes:
            return nn.functional.softplus(output)
        return output.sigmoid() * -(predicted.exp() * predicted).sum(dim=1, keepdim=True).detach()

    def losses(self, predicted: Tensor, target: Tensor) -> Tensor:
        return (
            -predicted.gather(1, target[:, None])[:, 0] if self.classes else (predicted[:, 0] - target) ** 2
        )


def _upper(width: int, outputs: int) -> nn.Sequential:
    hidden = [nn.ReLU(), nn.Dropout(_DROPOUT), nn.Linear(width, width), nn.ReLU(), nn.Dropout(_DROPOUT)]
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


@dataclass(frozen=True)
class Dime(GreedyModel):
    layout: Layout
    knots: Knots
    table: Tensor
    networks: Networks
    """In double precision, so that a case's answer does not depend on its batch."""

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        with seeded(problem.seed) as rng, one_thread():
            training = _Training(problem, rng)
            learner = training.run()
        record = {"grid": training.knots.grid, "table": learner.first.table().cpu().numpy()}
        return cls.from_record(record | {"weights": weights_of(learner.networks)}, problem.layout)

    @torch.no_grad()
    def predict(self, values: Floats) -> Floats:
        predicted = self.networks.predict(summed(self.table, self.knots.bags_of_values(values))).numpy()
        return np.exp(predicted) if self.layout.classes else np.c_[predicted[:, 0], np.exp(predicted[:, 1])]

    @torch.no_grad()
    def gains(self, values: Floats, offer: Bools) -> Floats:
        first = summed(self.table, self.knots.bags_of_values(values))
        return self.networks.gains(first, self.networks.predict(first)).numpy()

    def to_record(self) -> Record:
        weights = {name: array.astype(np.float32) for name, array in weights_of(self.networks).items()}
        return {"grid": self.knots.grid, "table": self.table.float().numpy(), "weights": weights}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        with seeded(0):
            networks = with_weights(Networks(layout, record["table"].shape[1] // 2), record["weights"])
        table = torch.tensor(record["table"], dtype=torch.float64)
        return cls(layout, Knots(record["grid"], layout.levels), table, networks.double())


class _Learner(nn.Module):
    def __init__(self, layout: Layout, knots: Knots, places: Floats, width: int) -> None:
        super().__init__()
        # With few rows to a column, a random start stays as noise.
        spread = 0.1 if len(places) > 50 * places.shape[1] else 0.02
        self.first, self.networks = KnotLayer(knots, places, 2 * width, spread), Networks(layout, width)


class _Training:
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.layout, self.catalog, self.rng = (
            problem,
            problem.layout,
            problem.layout.catalog,
            rng,
        )
        large, wide = len(problem.target) > 10_000, len(self.catalog) > 200
        self.knots = Knots.fit(problem.values, self.layout.levels, 4 if wide else 25 if large else 9)
        self.places = self.knots.places(problem.values)
        dtype = torch.long if self.layout.classes else torch.float32
        self.target = torch.tensor(problem.target, dtype=dtype, device=problem.device)
        self.width = 256 if large and self.layout.classes > 5 else 128
        self.batch = min(256 if large else 128, 4 * len(problem.train))
        size = np.clip(len(problem.train) / 3000, 0.4, 2) * (3 if large and wide else 1)
        self.steps = max(20, int(2500 * size * problem.effort))

    def run(self) -> _Learner:
        learner = _Learner(self.layout, self.knots, self.places, self.width).to(self.problem.device)
        pretrained = Trainer(learner, max(10, self.steps // 4), 3e-3, 0.1).run(
            self._pretraining_loss, "Pretraining"
        )
        learner.load_state_dict(pretrained.state_dict())
        self.trainer = Trainer(learner, self.steps, 2e-3, 0.1)
        best = self.trainer.run(self._joint_loss, "Learning what to ask", self._validation_loss, 12, 3)
        # The predictor is often at its best early, before the value network has caught up with it.
        learner.load_state_dict(best.state_dict())
        self.trainer = Trainer(learner, max(10, self.steps // 3), 3e-3)
        return self.trainer.run(lambda learner: self._losses(learner)[1], "Refining the gains")

    def _bags(self, rows: Ints, bought: Bools) -> Bags:
        return self.knots.bags_of_places(np.where(self.catalog.columns_of(bought), self.places[rows], np.nan))

    def _random_states(self, count: int) -> Bools:
        bought = random_items(self.rng, count, len(self.catalog), self.layout.horizon)
        if self.layout.ordered:
            bought[::2] = prefixes(self.rng, self.catalog, count)[::2]
        return bought

    def _prediction_loss(self, networks: Networks, predicted: Tensor, rows: Ints) -> Tensor:
        losses = networks.losses(predicted, self.target[rows])
        if self.layout.classes:
            return losses.mean()
        return (losses + 0.1 * (predicted[:, 1] + losses.detach() / 2 * (-2 * predicted[:, 1]).exp())).mean()

    def _pretraining_loss(self, learner: _Learner) -> Tensor:
        rows = self.rng.choice(self.problem.train, self.batch)
        first = summed(learner.first.table(), self._bags(rows, self._random_states(len(rows))))
        return self._prediction_loss(learner.networks, learner.networks.predict(first), rows)

    @torch.no_grad()
    def _paths(self, learner: _Learner, rows: Ints, exploration: float) -> Ints:
        table, networks = learner.first.table(), learner.networks

        def scores(places: Floats, situation: Situation, cases: Ints) -> Floats:
            first = summed(table, self.knots.bags_of_places(places))
            greedy = situation.per_cost(networks.gains(first, networks.predict(first)).cpu().numpy())
            return np.where(
                self.rng.random((len(cases), 1)) < exploration, self.rng.random(greedy.shape), greedy
            )

        return roll_out(self.layout, self.places[rows], scores)

    def _states(self) -> tuple[Ints, Bools, Ints]:
        """Rows, their states and the items to try. A quarter of the states stay random."""
        if self.trainer.taken % _REFRESH == 0:
            self.rows = self.rng.choice(self.problem.train, min(4 * self.batch, self.batch * self.steps // 8))
            self.paths = self._paths(self.trainer.averaged, self.rows, _EXPLORATION)
        drawn = self.rng.integers(len(self.rows), size=self.batch)
        steps = self.rng.integers(self.layout.horizon + 1, size=self.batch)
        bought, rows = after(self.catalog, self.paths[drawn], steps), self.rows[drawn]
        spare = math.ceil(self.batch / 4)
        bought[:spare], rows[:spare] = self._random_states(spare), self.rng.choice(self.problem.train, spare)
        tried = self.rng.integers(len(self.catalog), size=(self.batch, _TRIED))
        taken = self.paths[drawn, np.minimum(steps, self.layout.horizon - 1)]
        tried[:, 0] = np.where(taken >= 0, taken, tried[:, 0])
        return rows, bought, tried

    def _joint_loss(self, learner: _Learner) -> Tensor:
        return torch.add(*self._losses(learner))

    def _losses(self, learner: _Learner) -> tuple[Tensor, Tensor]:
        """Those of the predictor and of the value network."""
        rows, bought, tried = self._states()
        first = summed(learner.first.table(), self._bags(rows, bought))
        predicted = learner.networks.predict(first)
        gains = learner.networks.gains(first, predicted).gather(1, torch.from_numpy(tried).to(first.device))
        drops, usable = self._drops(rows, bought, tried)
        value_loss = ((gains - drops) ** 2 * usable).mean()
        return self._prediction_loss(learner.networks, predicted, rows), value_loss

    @torch.no_grad()
    def _drops(self, rows: Ints, bought: Bools, tried: Ints) -> tuple[Tensor, Tensor]:
        """The averaged predictor's drop in loss from each item tried, and whether it was there to try."""
        judge, cases = self.trainer.averaged, np.arange(len(rows))[:, None]
        states = np.repeat(bought[:, None], _TRIED + 1, axis=1)
        states[cases, np.arange(1, _TRIED + 1), tried] = True
        each = rows.repeat(_TRIED + 1)
        first = summed(judge.first.table(), self._bags(each, states.reshape(len(each), -1)))
        losses = judge.networks.losses(judge.networks.predict(first), self.target[each]).view(len(rows), -1)
        usable = (self.catalog.touched(~np.isnan(self.places[rows])) & ~bought)[cases, tried]
        return losses[:, :1] - losses[:, 1:], torch.from_numpy(usable).to(first.device)

    def _validation_loss(self, learner: _Learner) -> float:
        """The mean loss along the policy's own paths."""
        rows = self.problem.valid[:2000]
        paths, table, total = self._paths(learner, rows, 0.0), learner.first.table(), 0.0
        for step in range(1, self.layout.horizon + 1):
            first = summed(table, self._bags(rows, after(self.catalog, paths, np.full(len(rows), step))))
            total += float(learner.networks.losses(learner.networks.predict(first), self.target[rows]).mean())
        return total


METHOD = Dime
