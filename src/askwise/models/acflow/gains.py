"""Conditional mutual information from the flow: equations 4 and 6 of Li and Oliva 2020.

Both are I(x; y | x_o) = E KL[P(y | x, x_o) || P(y | x_o)], where Bayes' rule gives the posterior from
p(x | y, x_o). A class target takes its classes as hypotheses; a numeric one, equally likely strata.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.special import ndtri

from askwise.models._generative.normal_scores import NormalScores
from askwise.models.acflow.flow import Flow

_CHUNK = 2**16
"""Densities evaluated at once: few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class Hypotheses:
    """The values that the target may have, for each case."""

    prior: Tensor
    """(hypotheses, cases): P(y | x_o)."""
    summary: Tensor
    """(hypotheses, cases, width): the encoder's view of x_o with that y."""

    def drawn(self, shares: Tensor) -> Tensor:
        """(draws, cases): y for each draw. The root spares a few draws for the unlikely ones."""
        odds = self.prior.sqrt()
        return ((odds / odds.sum(0)).cumsum(0)[:-1] < shares[:, None, None]).sum(1)


def information(log_density: Tensor, prior: Tensor, drawn: Tensor) -> Tensor:
    """`log_density` is (draws, hypotheses, n), for draws made under the hypotheses in `drawn`, (draws, n).

    Every draw serves every hypothesis, with importance weights that sum to 1 for each. The draws are
    then the outputs of a proper channel, whose information lies between 0 and the entropy of `prior`.
    """
    density = (log_density - log_density.amax(1, keepdim=True)).clamp(min=-30).exp()
    counts = torch.zeros_like(prior).scatter_add_(0, drawn, prior.new_ones(drawn.shape))
    weight = density / (density * counts).sum(1, keepdim=True)
    channel = weight / weight.sum(0)
    marginal = (channel * prior).sum(1, keepdim=True)
    return ((channel * (channel / marginal).log()).sum(0) * prior).sum(0).clamp(min=0)


def of_columns(flow: Flow, scores: NormalScores, target: Hypotheses, wanted: Tensor, noise: Tensor) -> Tensor:
    """(cases, columns): the gain of each `wanted` column by itself."""
    columns = wanted.any(0).nonzero()[:, 0]
    cases, places = wanted[:, columns].nonzero().T
    every = flow.lone(target.summary, columns).map(lambda part: part.float().movedim(1, -2).flatten(-2))
    drawn, prior = target.drawn(noise[:, 0]), target.prior.float()
    pick, normal = noise[:, 1:2].float(), ndtri(noise[:, 2:3]).float()
    gains = torch.zeros(wanted.shape)
    for chunk in torch.arange(len(cases)).split(max(1, _CHUNK // (len(noise) * len(prior)))):
        case, place = cases[chunk], places[chunk]
        flat, under = case * len(columns) + place, drawn[:, case]
        lone = every.map(lambda part: part[..., flat])  # noqa: B023
        z = lone.map(lambda part: _taken(part, under)).sample(pick, normal)  # noqa: B023
        z = scores.snapped(z, columns[place])
        gains[case, columns[place]] = information(lone.log_prob(z[:, None]), prior[:, case], under)
    return gains


def _taken(part: Tensor, under: Tensor) -> Tensor:
    """(hypotheses, ..., n) to (draws, ..., n)."""
    return part.gather(0, under if part.ndim == 2 else under[:, None].expand(-1, part.shape[1], -1))


def of_panel(
    flow: Flow, scores: NormalScores, target: Hypotheses, queried: Tensor, columns: Tensor, noise: Tensor
) -> Tensor:
    """(cases,): the gain of those of `columns` that `queried`, (cases, columns), marks, taken together."""
    drawn, count = target.drawn(noise[:, 0]), len(columns)
    pick, normal = noise[:, None, 1 : 2 * count + 1 : 2], ndtri(noise[:, None, 2 : 2 * count + 1 : 2])
    gains = []
    for case in torch.arange(len(queried)).split(max(1, _CHUNK // 16 // (len(noise) * len(target.prior)))):
        under, mask = drawn[:, case], queried[case]
        sampler = flow.query(target.summary[under, case], mask, columns)
        z = flow.sample(pick, normal.expand(-1, len(case), -1), sampler)
        z = scores.snapped(z, columns)
        log_density = flow.log_prob(z[:, None], flow.query(target.summary[:, case], mask, columns))
        gains.append(information(log_density, target.prior[:, case], under))
    return torch.cat(gains)
