"""The flow as a method: what it learns and predicts, and the gain of each item.

It learns from equation 9 of Li and Oliva 2020, and from the likelihood of random query sets. Each call of a
loss draws fresh masks.
"""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, nll_loss
from torch.nn.utils.rnn import pad_sequence

from askwise._utils.arrays import Bools, Floats, Record
from askwise._utils.lazy import lazy
from askwise.models._generative.normal_scores import Cells, quasi_uniform
from askwise.models._generative.scored import WIDE, Conditioning, SetEncoder
from askwise.models._nn.training import on_device, random_items
from askwise.models.acflow import information
from askwise.models.acflow.distribution import FlowDistribution
from askwise.models.acflow.flow import Flow
from askwise.models.base import Problem, known_in

_RIVALS = 10
"""With more classes than this, each row is told apart from a random few."""
_COLUMNS_WEIGHT = 4.0
_TARGET_WEIGHT = 2.0
_CLASS_COLUMN_WEIGHT = 0.2
"""Advice does not read a class from its own column. Only the independence test does."""


def density_loss(flow: Flow, cells: Cells, masks: Conditioning, has_classes: bool) -> Tensor:
    """The negative log-likelihood of lone columns, and of sets, which panels and joint samples need."""
    z = cells.dequantised(masks.rng)
    known = masks.with_target(len(z), 0.75 if has_classes else 0.5) & cells.known
    summary = flow.encoder(cells.middle, known)
    hidden = cells.known & ~known
    of_lone = _of_lone_columns(flow, z, summary, hidden, has_classes)
    # Sets cost the most, and without panels advice does not need them.
    if not masks.has_panels and masks.rng.random() < 0.5:
        return -of_lone
    sets = len(z) // 2
    queried = masks.with_target(sets, 0.5) & hidden[:sets]
    of_sets = flow.log_prob(z[:sets], flow.query(summary[:sets], queried))
    return -of_lone - _per_cell(of_sets, queried)


def bayes_loss(
    flow: Flow, cells: Cells, target: Tensor, masks: Conditioning, codes: Tensor, log_prior: Tensor
) -> Tensor:
    """As `density_loss`, and -log P(y | x_o) by Bayes' rule from p(x_o | y), as in equation 5.

    `codes` are the scores of the classes.
    """
    count = len(target)
    z = cells.dequantised(masks.rng)
    known = masks.with_target(count, 0.75) & cells.known
    known[: count // 4, :-1] = False  # Bayes' rule needs sets given the class alone.
    known[: count // 4, -1] = True
    summary = flow.encoder(cells.middle, known)
    hidden = cells.known & ~known
    of_lone = _of_lone_columns(flow, z, summary, hidden, has_classes=True)

    sets = count // 2
    queried = masks.with_target(sets, 0.5) & hidden[:sets]
    rivals = min(len(codes), _RIVALS)
    rows = 2 * count // max(3, rivals)
    classes = _own_and_rival_classes(target[:rows], len(codes), masks.rng)
    evidence = masks.with_target(rows, 0.0) & cells.known[:rows]
    # Sets and classes share one pass through the flow, whose cost on a small batch is mostly overhead.
    summaries = torch.cat([summary[:sets], flow.encoder.of_target(codes)[classes.flatten()]])
    queries = torch.cat([queried, evidence.repeat_interleave(rivals, 0)])
    scores = torch.cat([z[:sets], cells.middle[:rows].repeat_interleave(rivals, 0)])
    joint = flow.log_prob(scores, flow.query(summaries, queries))
    log_posterior = (joint[sets:].view(rows, rivals) + log_prior[classes]).log_softmax(1)
    return -of_lone - _per_cell(joint[:sets], queried) - _TARGET_WEIGHT * log_posterior[:, 0].mean()


def direct_loss(flow: Flow, cells: Cells, target: Tensor, masks: Conditioning) -> Tensor:
    """-log P(y | x_o), by the direct estimate."""
    known = masks.with_target(len(target), 0.0) & cells.known
    return _TARGET_WEIGHT * nll_loss(flow.classify(flow.encoder(cells.middle, known)), target)


def lone_loss(flow: Flow, cells: Cells, masks: Conditioning) -> Tensor:
    """Lone columns only, with as much weight on sets that lack a few columns as on those that hold a few."""
    count, columns = cells.low.shape
    known = torch.tensor(random_items(masks.rng, count, columns, horizon=min(5, columns - 1), wide=0.0))
    known[: count // 2] = torch.tensor(~random_items(masks.rng, count // 2, columns, horizon=4, wide=0.3))
    known &= cells.known
    hidden = cells.known & ~known
    lone = flow.lone(flow.encoder(cells.middle, known)).log_prob(cells.dequantised(masks.rng))
    weight = hidden * hidden.sum(1, keepdim=True).clamp(min=1).rsqrt()
    return -_per_cell(lone * weight, weight)


def _of_lone_columns(flow: Flow, z: Tensor, summary: Tensor, hidden: Tensor, has_classes: bool) -> Tensor:
    """The mean of log p(x_i | x_o) or log p(x_i | y, x_o) over every `hidden` column, the target included."""
    lone = flow.lone(summary).log_prob(z) * hidden
    of_columns = _per_cell(lone[:, :-1], hidden[:, :-1])
    of_target = _per_cell(lone[:, -1], hidden[:, -1])
    return (
        _COLUMNS_WEIGHT * of_columns + (_CLASS_COLUMN_WEIGHT if has_classes else _TARGET_WEIGHT) * of_target
    )


def _per_cell(log_likelihood: Tensor, scored: Tensor) -> Tensor:
    return log_likelihood.sum() / scored.sum().clamp(min=1)


def _own_and_rival_classes(target: Tensor, classes: int, rng: np.random.Generator) -> Tensor:
    """(rows, rivals): each row's own class, then others at random."""
    shuffled = rng.random((len(target), classes - 1)).argsort(axis=1) + 1
    offsets = np.c_[np.zeros(len(target), int), shuffled[:, : _RIVALS - 1]]
    return (target[:, None] + on_device(offsets, target.device)) % classes


class ACFlow(FlowDistribution):
    description = "Fitting the flow"

    @classmethod
    def _settings(cls, problem: Problem) -> Record:
        """Beside the shared settings:

        - `most_bins` and `even_bins` are those of `NormalScores.cuts`. With no bins, that layer is left out.
        - `has_direct_estimate` gives the flow a head that estimates the class without Bayes' rule.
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
            "has_direct_estimate": True,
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
            classes=len(self.codes) if self.settings["has_direct_estimate"] else 0,
        )

    def _edges(self) -> Tensor | None:
        """(bins + 1, columns + 1): the bins of `Categorical`, or None where the flow needs no such layer."""
        if not self.settings["most_bins"]:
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
            return density_loss(net, cells, masks, has_classes=False)
        count = int(len(target) * self.settings["joint_share"])
        direct = direct_loss(net, cells, target, masks)
        if not self._uses_bayes_rule:
            return direct + density_loss(net, cells[:count], masks, has_classes=True)
        codes = on_device(self.codes.float().numpy(), masks.device)
        log_prior = on_device(self.log_prior.float().numpy(), masks.device)
        return direct + bayes_loss(net, cells[:count], target[:count], masks, codes, log_prior)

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
        self._direct_net = copy.deepcopy(self.net).float() if self.settings["direct_gains"] else None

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
        return lone_loss(net, cells, masks)

    @property
    def _uses_bayes_rule(self) -> bool:
        return False
