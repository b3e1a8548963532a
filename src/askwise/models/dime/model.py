"""The `dime` method, as the rest of askwise sees it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from askwise._utils.arrays import Bools, Floats, Record
from askwise._utils.threads import one_thread
from askwise.models._nn.knots import Knots
from askwise.models._nn.training import seeded, summed, weights_of, with_weights
from askwise.models.base import GreedyModel, Layout, Problem
from askwise.models.dime.networks import DimeRecipe, Networks
from askwise.models.dime.training import JointTraining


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
