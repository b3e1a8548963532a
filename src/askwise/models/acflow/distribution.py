"""The flow as a distribution over the table: densities and draws of any cells given any others."""

import copy
import zlib
from typing import Any

import numpy as np
import torch
from scipy.special import logsumexp
from torch import Tensor
from torch.special import ndtri

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.models._generative.interface import Conditionals, Generative
from askwise.models._generative.normal_scores import Cells, quasi_uniform
from askwise.models._generative.scored import ScoredModel
from askwise.models.acflow.flow import Flow, Lone
from askwise.models.base import Problem

_DEQUANTISATIONS = 64


class FlowDistribution(ScoredModel[Flow], Generative):
    """A class target that is not given is summed out, weighted by Bayes' rule."""

    @classmethod
    def _settings(cls, problem: Problem) -> Record:
        return super()._settings(problem) | {"held_out": problem.valid, "digest": _digest(problem.target)}

    def held_out(self, target: Any) -> Ints | None:
        return self.settings["held_out"] if _digest(target) == self.settings["digest"] else None

    @lazy
    def log_prior(self) -> Tensor:
        return torch.tensor(self.settings["prior"], dtype=torch.float64).log()

    def log_posterior(self, z: Tensor, known: Tensor) -> Tensor:
        """(cases, classes): log P(y | x_o), as a weighted mean of the flow's two answers.

        One is by Bayes' rule, and the other is its direct estimate. Validation rows set the weight.
        """
        share = self.settings["direct_share"]
        evidence = known.clone()
        evidence[:, -1] = False
        logits = z.new_zeros(len(z), len(self.codes))
        if share > 0:
            logits = logits + share * self.net.classify(self.net.encoder(z, evidence))
        if share < 1:
            logits = logits + (1 - share) * self._by_bayes_rule(z, evidence)
        return torch.where(evidence.any(1, keepdim=True), logits.log_softmax(1), self.log_prior)

    def _by_bayes_rule(self, z: Tensor, known: Tensor) -> Tensor:
        """(cases, classes): equation 5, the softmax over y of log p(x_o | y) + log P(y)."""
        columns = known.any(0).nonzero()[:, 0]
        if not len(columns):
            return self.log_prior.repeat(len(z), 1)
        query = self.net.query(self.net.encoder.of_target(self.codes), known[:, None, columns], columns)
        return (self.net.log_prob(z[:, None, columns], query) + self.log_prior).log_softmax(1)

    def _class_probabilities(self, given: Floats) -> Floats:
        """(cases, classes): P(y | given), which is certain where y is given."""
        cells = self.scores.cells(given)
        label = given[:, -1:]
        inferred = self.log_posterior(cells.middle, cells.known).exp().numpy()
        return np.where(np.isnan(label), inferred, label == np.arange(len(self.codes)))

    def log_density(self, table: Floats, given: Floats, target_scale: float = 1.0) -> Floats:
        if self.layout.task.is_numeric:
            target = self.scores.cells(table)[:, -1]
            continuous = (target.known & ~target.discrete).numpy()
            return self._log_density(table, given) - continuous * np.log(target_scale)
        label = table[:, -1:]
        is_possible = np.isnan(label) | (label == np.arange(len(self.codes)))
        weights = self._class_probabilities(given) * is_possible
        terms = np.zeros(weights.shape)
        for number in np.flatnonzero(weights.any(axis=0)).tolist():
            rows = weights[:, number] > 0
            scored = _with_target(table[rows], np.nan)
            terms[rows, number] = self._log_density(scored, _with_target(given[rows], number))
        return logsumexp(terms, b=weights, axis=1)

    def _summary(self, given: Floats) -> Tensor:
        cells = self.scores.cells(given)
        return self.net.encoder(cells.middle, cells.known)

    def _log_density(self, table: Floats, given: Floats) -> Floats:
        cells = self.scores.cells(table)
        summary = self._summary(given)
        found = torch.where(cells.known, _log_likelihood(self.net.lone(summary), cells), 0.0).sum(1)
        several = cells.known.sum(1) > 1
        if several.any():
            found[several] = self._joint_log_likelihood(summary[several], cells[several])
        return (found + self.scores.log_slope(table).sum(1)).numpy()

    def _joint_log_likelihood(self, summary: Tensor, cells: Cells) -> Tensor:
        """Discrete cells are integrated over their intervals, by importance sampling."""
        columns = cells.known.any(0).nonzero()[:, 0]
        cells = cells[:, columns]
        count = _DEQUANTISATIONS if cells.discrete.any() else 1
        z = cells.at(quasi_uniform(_DEQUANTISATIONS, len(self.levels), 0)[:count, None, columns])
        log_proposal = torch.distributions.Normal(0, 1).log_prob(z) - cells.mass.log()
        log_density = self.net.log_prob(z, self.net.query(summary, cells.known, columns))
        log_weight = log_density - torch.where(cells.discrete, log_proposal, 0.0).sum(-1)
        return log_weight.logsumexp(0) - np.log(count)

    def sample(self, given: Floats, wanted: Bools, count: int, seed: int) -> Floats:
        rng = np.random.default_rng(seed)
        table = self._with_classes(given, rng.random((len(given), count))).reshape(-1, given.shape[1])
        queried = np.isnan(table) & wanted.repeat(count, axis=0)
        columns = np.flatnonzero(queried.any(axis=0))
        if len(columns):
            chosen = torch.tensor(columns)
            query = self.net.query(self._summary(table), torch.tensor(queried[:, columns]), chosen)
            pick = torch.tensor(rng.random(query.mask.shape))
            normal = torch.tensor(rng.standard_normal(query.mask.shape))
            drawn = self.scores.values(self.net.sample(pick, normal, query), chosen).numpy()
            table[:, columns] = np.where(queried[:, columns], drawn, table[:, columns])
        return table.reshape(len(given), count, -1)

    def marginals(self, given: Floats, count: int) -> Floats:
        noise = quasi_uniform(count, 3, self.settings["seed"])
        table = self._with_classes(given, np.tile(noise[:, 0], (len(given), 1)))
        columns = np.flatnonzero(np.isnan(table).any(axis=(0, 1)))
        if not len(columns):
            return table
        # A summary for each case and class, and the class of each draw. A number is like a single class.
        if self.layout.task.is_numeric:
            summary = self._summary(given)[:, None]
            classes = np.zeros(table.shape[:2], int)
        else:
            summary = self._summary(_with_target(given, np.nan))[:, None] + self.net.encoder.of_target(
                self.codes
            )
            classes = table[..., -1].astype(int)
        chosen = torch.tensor(columns)
        cases = np.arange(len(given))[:, None]
        lone = self.net.lone(summary, chosen).map(lambda part: part[cases, classes])
        z = lone.sample(noise[:, 1:2], ndtri(noise[:, 2:3]))
        drawn = self.scores.values(z.flatten(0, 1), chosen).numpy().reshape(z.shape)
        table[..., columns] = np.where(np.isnan(table[..., columns]), drawn, table[..., columns])
        return table

    def _with_classes(self, given: Floats, shares: Floats) -> Floats:
        """(cases, draws, columns + 1): copies of `given`, a class target drawn in each."""
        table = given[:, None].repeat(shares.shape[1], axis=1)
        if not self.layout.task.is_numeric:
            cumulative = self._class_probabilities(given).cumsum(axis=1)
            table[..., -1] = (cumulative[:, None, :-1] <= shares[..., None]).sum(axis=2)
        return table

    def conditionals(self, table: Floats) -> Conditionals:
        cells = self.scores.cells(table).single()
        flow = copy.deepcopy(self.net).float()

        def log_likelihood(column: int, given: frozenset[int]) -> Floats:
            others = torch.tensor(sorted(given), dtype=torch.long)
            summary = flow.encoder(cells.middle[:, others], ~cells.low[:, others].isnan(), others)
            own = slice(column, column + 1)
            found = _log_likelihood(flow.lone(summary, own), cells[:, own])
            return torch.where(cells[:, own].known, found, torch.nan)[:, 0].numpy()

        return log_likelihood


def _log_likelihood(lone: Lone, cells: Cells) -> Tensor:
    """The density of a continuous cell's score, and the probability of a discrete cell's interval."""
    density = lone.log_prob(cells.low.nan_to_num(0.0))
    if not cells.discrete.any():
        return density
    low, high = cells.ends
    mass = lone.cdf(high) - lone.cdf(low)
    return torch.where(cells.discrete, mass.clamp(min=1e-9).log(), density)


def _with_target(table: Floats, target: float) -> Floats:
    return np.c_[table[:, :-1], np.full(len(table), target)]


def _digest(target: Any) -> int:
    return zlib.crc32(np.asarray(target, np.float32).tobytes())
