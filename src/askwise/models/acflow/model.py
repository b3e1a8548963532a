"""The flow as a method: what it predicts, and the gain of each item."""

import numpy as np
import torch
from torch import Tensor

from askwise._utils.arrays import Bools, Floats, Record
from askwise._utils.lazy import lazy
from askwise.models._generative.conditioning import Conditioning
from askwise.models._generative.draws import quasi_uniform
from askwise.models._generative.normal_scores import Cells
from askwise.models._generative.scored import WIDE
from askwise.models._generative.set_encoder import SetEncoder
from askwise.models.acflow import gains, objective
from askwise.models.acflow.distribution import FlowDistribution
from askwise.models.acflow.flow import Flow
from askwise.models.base import Problem, known_in


class ACFlow(FlowDistribution):
    description = "Fitting the flow"

    def _build(self, encoder: SetEncoder) -> Flow:
        components = 5 if len(self.layout.levels) <= WIDE else 0
        return Flow(encoder, self.settings["width"] // 2, components, self.settings["dropout"])

    def _loss(self, net: Flow, cells: Cells, target: Tensor, masks: Conditioning) -> Tensor:
        return objective.loss(net, cells, target, masks, self.codes.float(), self.log_prior.float())

    @lazy
    def _noise(self) -> Tensor:
        """For each draw, a share that picks y and two for each column. Every candidate uses the same."""
        return quasi_uniform(
            self.settings["samples"], 1 + 2 * max(map(len, self._columns)), self.settings["seed"]
        )

    def _target_cdf(self, summary: Tensor) -> Tensor:
        return self.net.lone(summary, slice(-1, None)).cdf(self.grid.edges[:, None, None])[..., 0].T

    def predict(self, values: Floats) -> Floats:
        z, known = self._state(values)
        if self.layout.classes:
            return self.log_posterior(z, known).exp().numpy()
        return self.grid.moments(self._target_cdf(self.net.encoder(z, known))).numpy()

    def _hypotheses(self, values: Floats) -> gains.Hypotheses:
        z, known = self._state(values)
        summary = self.net.encoder(z, known)
        if self.layout.classes:
            prior, targets = self.log_posterior(z, known).exp().T, self.codes[:, None]
        else:
            count = int(np.clip(self.settings["samples"] // 2, 2, 64))
            strata = self.grid.strata(self._target_cdf(summary), count)
            targets = self.scores.snapped(strata.T[..., None], torch.tensor([-1]))[..., 0]
            prior = torch.full_like(targets, 1 / count)
        return gains.Hypotheses(prior, summary + self.net.encoder.of_target(targets))

    def gains(self, values: Floats, offer: Bools) -> Floats:
        found = np.zeros(offer.shape)
        target, unknown = self._hypotheses(values), torch.tensor(~known_in(values))
        single = np.array([len(columns) == 1 for columns in self._columns])
        wanted = torch.tensor(self.layout.catalog.columns_of(offer & single)) & unknown
        if wanted.any():
            by_column = gains.of_columns(self.net, self.scores, target, wanted, self._noise).numpy()
            found[:, single] = by_column[:, [int(own) for own in self._columns if len(own) == 1]]
        for item in np.flatnonzero(offer.any(0) & ~single):
            columns = self._columns[item]
            rows = np.flatnonzero(offer[:, item] & unknown[:, columns].any(1).numpy())
            if len(rows):
                part = gains.Hypotheses(target.prior[:, rows], target.summary[:, rows])
                queried = unknown[rows][:, columns]
                found[rows, item] = gains.of_panel(self.net, self.scores, part, queried, columns, self._noise)
        return found


class LoneFlow(ACFlow):
    """A flow that serves only for independence tests. Those need lone columns alone, which train fast."""

    follows_policy = False

    @classmethod
    def _settings(cls, problem: Problem) -> Record:
        usual = super()._settings(problem)
        return usual | {"steps": usual["steps"] * 2 // 5, "rows": 256, "hats": min(usual["hats"], 6)}

    def _loss(self, net: Flow, cells: Cells, target: Tensor, masks: Conditioning) -> Tensor:
        return objective.lone_loss(net, cells, masks)
