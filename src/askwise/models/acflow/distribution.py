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
from askwise.models._generative.draws import quasi_uniform
from askwise.models._generative.interface import Conditionals, Generative
from askwise.models._generative.normal_scores import Cells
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
        """(cases, classes): equation 5, the softmax over y of log p(x_o | y) + log P(y)."""
        columns = known[:, :-1].any(0).nonzero()[:, 0]
        if not len(columns):
            return self.log_prior.repeat(len(z), 1)
        query = self.net.query(self.net.encoder.of_target(self.codes), known[:, None, columns], columns)
        return (self.net.log_prob(z[:, None, columns], query) + self.log_prior).log_softmax(1)

    def _class_chances(self, given: Floats) -> Floats:
        """(cases, classes): P(y | given), which is certain where y is given."""
        cells, label = self.scores.cells(given), given[:, -1:]
        inferred = self.log_posterior(cells.middle, cells.known).exp().numpy()
        return np.where(np.isnan(label), inferred, label == np.arange(self.layout.classes))

    def log_density(self, table: Floats, given: Floats, target_scale: float = 1.0) -> Floats:
        if not self.layout.classes:
            target = self.scores.cells(table)[:, -1]
            continuous = (target.known & ~target.discrete).numpy()
            return self._log_density(table, given) - continuous * np.log(target_scale)
        label = table[:, -1:]
        chances = self._class_chances(given) * (np.isnan(label) | (label == np.arange(self.layout.classes)))
        terms = np.zeros(chances.shape)
        for number in np.flatnonzero(chances.any(axis=0)).tolist():
            rows = chances[:, number] > 0
            terms[rows, number] = self._log_density(_with(table[rows], np.nan), _with(given[rows], number))
        return logsumexp(terms, b=chances, axis=1)

    def _log_density(self, table: Floats, given: Floats) -> Floats:
        cells, known = self.scores.cells(table), self.scores.cells(given)
        summary = self.net.encoder(known.middle, known.known)
        found = torch.where(cells.known, _log_likelihood(self.net.lone(summary), cells), 0.0).sum(1)
        if (several := cells.known.sum(1) > 1).any():
            found[several] = self._joint_log_likelihood(summary[several], cells[several])
        return (found + self.scores.log_slope(table).sum(1)).numpy()

    def _joint_log_likelihood(self, summary: Tensor, cells: Cells) -> Tensor:
        """Discrete cells are integrated over their intervals, by importance sampling."""
        columns = cells.known.any(0).nonzero()[:, 0]
        cells, count = cells[:, columns], _DEQUANTISATIONS if cells.discrete.any() else 1
        z = cells.at(quasi_uniform(_DEQUANTISATIONS, len(self.levels), 0)[:count, None, columns])
        log_proposal = torch.distributions.Normal(0, 1).log_prob(z) - cells.mass.log()
        log_density = self.net.log_prob(z, self.net.query(summary, cells.known, columns))
        log_weight = log_density - torch.where(cells.discrete, log_proposal, 0.0).sum(-1)
        return log_weight.logsumexp(0) - np.log(count)

    def sample(self, given: Floats, wanted: Bools, count: int, seed: int) -> Floats:
        rng = np.random.default_rng(seed)
        table = self._with_classes(given, rng.random((len(given), count))).reshape(-1, given.shape[1])
        queried = np.isnan(table) & wanted.repeat(count, axis=0)
        if len(columns := np.flatnonzero(queried.any(axis=0))):
            cells, chosen = self.scores.cells(table), torch.tensor(columns)
            query = self.net.query(
                self.net.encoder(cells.middle, cells.known), torch.tensor(queried[:, columns]), chosen
            )
            pick, normal = (
                torch.tensor(draw(query.mask.shape)) for draw in (rng.random, rng.standard_normal)
            )
            drawn = self.scores.values(self.net.sample(pick, normal, query), chosen).numpy()
            table[:, columns] = np.where(queried[:, columns], drawn, table[:, columns])
        return table.reshape(len(given), count, -1)

    def marginals(self, given: Floats, count: int) -> Floats:
        noise = quasi_uniform(count, 3, self.settings["seed"])
        table = self._with_classes(given, np.tile(noise[:, 0], (len(given), 1)))
        if len(columns := np.flatnonzero(np.isnan(table).any(axis=(0, 1)))):
            cells = self.scores.cells(_with(given, np.nan) if self.layout.classes else given)
            chosen, case = torch.tensor(columns), np.arange(len(given))[:, None]
            summary = self.net.encoder(cells.middle, cells.known)[:, None]
            if self.layout.classes:
                summary = summary + self.net.encoder.of_target(self.codes)
            under = np.nan_to_num(table[..., -1]).astype(int) * bool(self.layout.classes)
            lone = self.net.lone(summary, chosen).map(lambda part: part[case, under])
            z = lone.sample(noise[:, 1:2], ndtri(noise[:, 2:3]))
            drawn = self.scores.values(z.flatten(0, 1), chosen).numpy().reshape(z.shape)
            table[..., columns] = np.where(np.isnan(table[..., columns]), drawn, table[..., columns])
        return table

    def _with_classes(self, given: Floats, shares: Floats) -> Floats:
        """(cases, draws, columns + 1): copies of `given`, a class target drawn in each."""
        table = given[:, None].repeat(shares.shape[1], axis=1)
        if self.layout.classes:
            passed = self._class_chances(given).cumsum(axis=1)[:, None, :-1] <= shares[..., None]
            table[..., -1] = passed.sum(axis=2)
        return table

    def conditionals(self, table: Floats) -> Conditionals:
        cells, flow = self.scores.cells(table).float(), copy.deepcopy(self.net).float()
        middle, recorded = cells.middle, cells.known

        def log_likelihood(column: int, given: frozenset[int]) -> Floats:
            others, own = torch.tensor(sorted(given), dtype=torch.long), slice(column, column + 1)
            lone = flow.lone(flow.encoder(middle[:, others], recorded[:, others], others), own)
            return torch.where(recorded[:, own], _log_likelihood(lone, cells[:, own]), torch.nan)[
                :, 0
            ].numpy()

        return log_likelihood


def _log_likelihood(lone: Lone, cells: Cells) -> Tensor:
    """The density of a continuous cell's score, and the probability of a discrete cell's interval."""
    density = lone.log_prob(cells.low.nan_to_num(0.0))
    if not cells.discrete.any():
        return density
    low, high = cells.ends
    return torch.where(cells.discrete, (lone.cdf(high) - lone.cdf(low)).clamp(min=1e-9).log(), density)


def _with(table: Floats, target: float) -> Floats:
    return np.c_[table[:, :-1], np.full(len(table), target)]


def _digest(target: Any) -> int:
    return zlib.crc32(np.asarray(target, np.float32).tobytes())
