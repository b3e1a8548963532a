"""Conditional mutual information from the flow: equations 4 and 6 of Li and Oliva 2020.

Both are I(x; y | x_o) = E KL[P(y | x, x_o) || P(y | x_o)], over draws of x. A class target takes its
classes as hypotheses; a numeric one, equally likely strata.

The flow has two ways to the posterior: Bayes' rule from p(x | y, x_o), and its direct prediction of y.
The first misses much of the gain of an item that only says how to read another. The second does not,
and their errors differ, so the gain is the mean of the two.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.special import ndtri

from askwise.models._generative.normal_scores import NormalScores
from askwise.models.acflow.flow import Flow
from askwise.models.acflow.transforms import Stretch

_CHUNK = 2**16
"""Densities evaluated at once: few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class Direct:
    """The direct prediction of the hypotheses, for each case."""

    flow: Flow
    """In single precision, which is enough once the draws are made, and twice as fast."""
    summary: Tensor
    """(cases, width): the encoder's view of x_o."""
    borders: Tensor | None
    """(hypotheses - 1, cases): the scores between the strata of a numeric target."""

    def __getitem__(self, cases: Tensor) -> "Direct":
        borders = None if self.borders is None else self.borders[:, cases]
        return Direct(self.flow, self.summary[cases], borders)

    def after(self, drawn_cells: Tensor) -> Tensor:
        """(draws, hypotheses, cases): P(y | x, x_o), where `drawn_cells` is the encoder's view of x."""
        summary = self.summary.float() + drawn_cells.float()
        if self.borders is None:
            return self.flow.classify(summary).exp().mT
        target = self.flow.lone(summary, slice(-1, None))
        below = target.cdf(self.borders.float()[:, None, :, None])[..., 0]
        ends = torch.ones_like(below[:1])
        return below.diff(dim=0, prepend=0 * ends, append=ends).movedim(0, 1)


@dataclass(frozen=True)
class Hypotheses:
    """The values that the target may have, for each case."""

    prior: Tensor
    """(hypotheses, cases): P(y | x_o)."""
    summary: Tensor
    """(hypotheses, cases, width): the encoder's view of x_o with that y."""
    direct: Direct | None = None
    """Without it, gains are by Bayes' rule alone."""

    def __getitem__(self, cases: Tensor) -> "Hypotheses":
        return Hypotheses(self.prior[:, cases], self.summary[:, cases], self.direct and self.direct[cases])

    def drawn(self, shares: Tensor) -> Tensor:
        """(draws, cases): y for each draw, by the square root of its probability, so that rare ones occur."""
        odds = self.prior.sqrt()
        cumulative = (odds / odds.sum(0)).cumsum(0)
        return (cumulative[:-1] < shares[:, None, None]).sum(1)


def information(log_density: Tensor, prior: Tensor, drawn: Tensor) -> Tensor:
    """`log_density` is (draws, hypotheses, n), for draws made under the hypotheses in `drawn`, (draws, n).

    Every draw serves every hypothesis, with importance weights that sum to 1 for each. The draws are
    then the outputs of a proper channel, whose information lies between 0 and the entropy of `prior`.
    """
    density = (log_density - log_density.amax(1, keepdim=True)).clamp(min=-30).exp()
    weight = density / (density * _counts(drawn, prior)).sum(1, keepdim=True)
    channel = weight / weight.sum(0)
    marginal = (channel * prior).sum(1, keepdim=True)
    divergence = (channel * (channel / marginal).log()).sum(0)
    return (divergence * prior).sum(0).clamp(min=0)


def predicted_information(posterior: Tensor, prior: Tensor, drawn: Tensor) -> Tensor:
    """As `information`, from the `posterior` that is predicted after each draw, (draws, hypotheses, n)."""
    weight = (prior / _counts(drawn, prior).clamp(min=1)).gather(0, drawn)
    weight = weight / weight.sum(0)
    posterior = posterior.clamp(min=1e-12)
    marginal = (weight[:, None] * posterior).sum(0)
    divergence = (posterior * (posterior / marginal).log()).sum(1)
    return (weight * divergence).sum(0).clamp(min=0)


def _counts(drawn: Tensor, prior: Tensor) -> Tensor:
    """(hypotheses, n): how many draws were made under each hypothesis."""
    return torch.zeros_like(prior).scatter_add_(0, drawn, prior.new_ones(drawn.shape))


def of_columns(flow: Flow, scores: NormalScores, target: Hypotheses, wanted: Tensor, noise: Tensor) -> Tensor:
    """(cases, columns): the gain of each `wanted` column by itself.

    `noise` is (draws, 3 or more), uniform: it picks y, the mixture's component, and the place in that.
    """
    columns = wanted.any(0).nonzero()[:, 0]
    cases, places = wanted[:, columns].nonzero().T
    # Cases and columns are joined in one axis of pairs, so that only the wanted pairs are computed.
    flows = flow.lone(target.summary, columns).map(lambda part: part.float().movedim(1, -2).flatten(-2))
    pairs = cases * len(columns) + places
    drawn = target.drawn(noise[:, 0])
    prior = target.prior.float()
    pick = noise[:, 1:2].float()
    normal = ndtri(noise[:, 2:3]).float()

    def of_pairs(chunk: Tensor) -> Tensor:
        pair = pairs[chunk]
        case = cases[chunk]
        column = columns[places[chunk]]
        hypothesis = drawn[:, case]
        lone = flows.map(lambda part: part[..., pair])
        z = lone.map(lambda part: _under(hypothesis, part)).sample(pick, normal)
        z = scores.snapped(z, column)
        if lone.stretch is not None:  # All hypotheses share the bins, so each draw's bin is found once.
            lone = replace(lone, stretch=Stretch(lone.stretch.before[:1], lone.stretch.after))
        by_bayes_rule = information(lone.log_prob(z[:, None]), prior[:, case], hypothesis)
        if target.direct is None:
            return by_bayes_rule
        half = slice(len(z) // 2)  # The first half of the draws is evenly spread too.
        posterior = target.direct[case].after(target.direct.flow.encoder.of_cells(z[half], column))
        return (by_bayes_rule + predicted_information(posterior, prior[:, case], hypothesis[half])) / 2

    chunks = torch.arange(len(pairs)).split(max(1, _CHUNK // (len(noise) * len(prior))))
    gains = torch.zeros(wanted.shape)
    gains[cases, columns[places]] = torch.cat([of_pairs(chunk) for chunk in chunks])
    return gains


def _under(hypothesis: Tensor, part: Tensor) -> Tensor:
    """`part`, (hypotheses, ..., pairs), under the `hypothesis` of each draw: (draws, ..., pairs)."""
    index = hypothesis if part.ndim == 2 else hypothesis[:, None].expand(-1, part.shape[1], -1)
    return part.gather(0, index)


def of_panel(
    flow: Flow, scores: NormalScores, target: Hypotheses, queried: Tensor, columns: Tensor, noise: Tensor
) -> Tensor:
    """(cases,): the gain of those of `columns` that `queried`, (cases, columns), marks, taken together.

    `noise` is as in `of_columns`, with a component and a place for each column.
    """
    drawn = target.drawn(noise[:, 0])
    end = 2 * len(columns) + 1
    pick = noise[:, None, 1:end:2]
    normal = ndtri(noise[:, None, 2:end:2])
    cases_at_once = max(1, _CHUNK // 16 // (len(noise) * len(target.prior)))
    gains = []
    for case in torch.arange(len(queried)).split(cases_at_once):
        hypothesis = drawn[:, case]
        as_drawn = flow.query(target.summary[hypothesis, case], queried[case], columns)
        z = flow.sample(pick, normal.expand(-1, len(case), -1), as_drawn)
        z = scores.snapped(z, columns)
        part = target[case]
        under_each = flow.query(part.summary, queried[case], columns)
        gain = information(flow.log_prob(z[:, None], under_each), part.prior, hypothesis)
        if part.direct is not None:
            posterior = part.direct.after(flow.encoder(z, queried[case].expand_as(z), columns))
            gain = (gain + predicted_information(posterior, part.prior, hypothesis)) / 2
        gains.append(gain)
    return torch.cat(gains)
