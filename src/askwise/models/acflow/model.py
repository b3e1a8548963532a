"""The flow as a method: what it predicts, and the gain of each item."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from askwise._utils.arrays import Bools, Floats, Record
from askwise._utils.lazy import lazy
from askwise.models._generative.conditioning import Conditioning
from askwise.models._generative.normal_scores import Cells
from askwise.models._generative.quadrature import quasi_uniform
from askwise.models._generative.scored import WIDE
from askwise.models._generative.set_encoder import SetEncoder
from askwise.models._nn.sampling import on_device
from askwise.models.acflow import information, objective
from askwise.models.acflow.distribution import FlowDistribution
from askwise.models.acflow.flow import Flow
from askwise.models.base import Problem, known_in


class ACFlow(FlowDistribution):
    description = "Fitting the flow"

    @classmethod
    def _settings(cls, problem: Problem) -> Record:
        """Beside the shared settings:

        - `most_bins` and `even_bins` are those of `NormalScores.cuts`.
        - `direct_share` is the weight of the direct estimate of a class, against Bayes' rule.
        - `joint_share` is the share of a batch that trains the densities. All of it trains that estimate.
        - `direct_gains` lets the direct estimate share in the gains. It takes a pass for each draw of each
          column, which is too many on a wide table.
        """
        columns = len(problem.layout.levels)
        most_bins = int(np.clip(2048 // columns, 2, 32))
        settings = super()._settings(problem) | {
            "most_bins": most_bins,
            "even_bins": int(np.clip(len(problem.train) // 500, 1, most_bins)),
            "direct_share": 0.5,
            "joint_share": 1.0,
            "direct_gains": columns <= WIDE,
        }
        if columns > WIDE and not problem.task.is_numeric:
            # Couplings over a Gaussian are too crude for Bayes' rule, which would take most of the time.
            settings |= {"direct_share": 1.0, "joint_share": 0.25, "rows": 4 * settings["rows"]}
        return settings

    def _build(self, encoder: SetEncoder) -> Flow:
        return Flow(
            encoder,
            hidden=self.settings["width"] // 2,
            components=5 if len(self.layout.levels) <= WIDE else 0,
            dropout=self.settings["dropout"],
            edges=self._edges(),
            classes=len(self.codes) if "direct_share" in self.settings else 0,
        )

    def _edges(self) -> Tensor | None:
        """(bins + 1, columns + 1): the bins of `Categorical`, or None where the flow needs no such layer."""
        if "most_bins" not in self.settings:  # A model of format 1.
            return None
        cuts = self.scores.cuts(self.settings["most_bins"], self.settings["even_bins"])
        if not self.layout.task.is_numeric:
            cuts[-1] = cuts[-1][:0]  # A class does not come from its own column.
        inner = pad_sequence([torch.tensor(each) for each in cuts], padding_value=1.0)
        if not len(inner):
            return None
        return torch.cat([torch.zeros_like(inner[:1]), inner, torch.ones_like(inner[:1])])

    @property
    def _uses_bayes_rule(self) -> bool:
        return not self.layout.task.is_numeric and self.settings["direct_share"] < 1

    def _loss(self, net: Flow, cells: Cells, target: Tensor, masks: Conditioning) -> Tensor:
        if self.layout.task.is_numeric:
            return objective.density_loss(net, cells, masks, has_classes=False)
        count = int(len(target) * self.settings["joint_share"])
        direct_loss = objective.direct_loss(net, cells, target, masks)
        if not self._uses_bayes_rule:
            return direct_loss + objective.density_loss(net, cells[:count], masks, has_classes=True)
        codes = on_device(self.codes.float().numpy(), masks.device)
        log_prior = on_device(self.log_prior.float().numpy(), masks.device)
        return direct_loss + objective.bayes_loss(net, cells[:count], target[:count], masks, codes, log_prior)

    def _tune(self, values: Floats, target: Floats) -> None:
        """Weigh the direct estimate against Bayes' rule, by the log loss."""
        if not self._uses_bayes_rule:
            return
        z, known = self._state(values)
        direct = self.net.classify(self.net.encoder(z, known))
        batches = zip(z.split(self.batch), known.split(self.batch), strict=True)
        by_bayes_rule = torch.cat([self._by_bayes_rule(*batch) for batch in batches])

        def log_loss(share: float) -> float:
            return float(cross_entropy(by_bayes_rule.lerp(direct, share), torch.tensor(target)))

        self.settings["direct_share"] = min((0.0, 0.25, 0.5, 0.75, 1.0), key=log_loss)

    def _adopt(self, net: Flow) -> None:
        super()._adopt(net)
        has_direct_gains = self.settings.get("direct_gains")  # Models of format 1 have no such setting.
        self._direct_net = copy.deepcopy(self.net).float() if has_direct_gains else None

    @lazy
    def _noise(self) -> Tensor:
        """For each draw, a share that picks y and two for each column. Every candidate uses the same."""
        largest_item = max(map(len, self._columns))
        return quasi_uniform(self.settings["samples"], 1 + 2 * largest_item, self.settings["seed"])

    def _target_cdf(self, summary: Tensor) -> Tensor:
        """(cases, edges): the distribution function of a numeric target."""
        flow = self.net.lone(summary, slice(-1, None))
        return flow.cdf(self.grid.edges[:, None, None])[..., 0].T

    def predict(self, values: Floats) -> Floats:
        z, known = self._state(values)
        if self.layout.task.is_numeric:
            return self.grid.moments(self._target_cdf(self.net.encoder(z, known))).numpy()
        return self.log_posterior(z, known).exp().numpy()

    def _hypotheses(self, values: Floats) -> information.Hypotheses:
        z, known = self._state(values)
        summary = self.net.encoder(z, known)
        if self.layout.task.is_numeric:
            count = int(np.clip(self.settings["samples"] // 2, 2, 64))
            cdf = self._target_cdf(summary)
            strata = self.grid.strata(cdf, count)
            targets = self.scores.snapped(strata.T[..., None], torch.tensor([-1]))[..., 0]
            prior = torch.full_like(targets, 1 / count)
            borders = self.grid.borders(cdf, count).T
        else:
            targets = self.codes[:, None]
            prior = self.log_posterior(z, known).exp().T
            borders = None
        direct = None if self._direct_net is None else information.Direct(self._direct_net, summary, borders)
        return information.Hypotheses(prior, summary + self.net.encoder.of_target(targets), direct)

    def gains(self, values: Floats, offer: Bools) -> Floats:
        found = np.zeros(offer.shape)
        target = self._hypotheses(values)
        unknown = torch.tensor(~known_in(values))
        single = np.array([len(columns) == 1 for columns in self._columns])
        wanted = torch.tensor(self.layout.catalog.columns_of(offer & single)) & unknown
        if wanted.any():
            by_column = information.of_columns(self.net, self.scores, target, wanted, self._noise).numpy()
            found[:, single] = by_column[:, [int(own) for own in self._columns if len(own) == 1]]
        for item in np.flatnonzero(offer.any(0) & ~single):
            columns = self._columns[item]
            rows = np.flatnonzero(offer[:, item] & unknown[:, columns].any(1).numpy())
            if len(rows):
                part = target[torch.tensor(rows)]
                queried = unknown[rows][:, columns]
                found[rows, item] = information.of_panel(
                    self.net, self.scores, part, queried, columns, self._noise
                )
        return found


class LoneFlow(ACFlow):
    """A flow that serves only for independence tests. Those need lone columns alone, which train fast."""

    follows_policy = False

    @classmethod
    def _settings(cls, problem: Problem) -> Record:
        usual = super()._settings(problem)
        steps = usual["steps"] * 2 // 5
        return usual | {"steps": steps, "rows": 256, "hats": min(usual["hats"], 6), "most_bins": 1}

    def _loss(self, net: Flow, cells: Cells, target: Tensor, masks: Conditioning) -> Tensor:
        return objective.lone_loss(net, cells, masks)

    @property
    def _uses_bayes_rule(self) -> bool:
        return False
