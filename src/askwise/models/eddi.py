"""`eddi`: a partial VAE, with gains from its latent posteriors (Ma et al. 2019, arXiv:1809.11142)."""

import copy
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.special import ndtri

from askwise._utils.arrays import Bools, Floats, Record
from askwise.models._generative.normal_scores import Cells, quasi_uniform
from askwise.models._generative.scored import Conditioning, ScoredModel, SetEncoder

_LATENT = 16
_TRAINING_DRAWS = 8
_PREDICTION_DRAWS = 32


class PartialVAE(nn.Module):
    """q(z | any cells) from a set encoder, and columns that are independent given z."""

    def __init__(self, encoder: SetEncoder, classes: int, dropout: float) -> None:
        super().__init__()
        _, columns, width = encoder.linear.shape
        self.encoder = encoder
        self.infer = _perceptron(width, 64, 2 * _LATENT, dropout)
        outputs = 2 * (columns - 1)  # A mean and a deviation for each column but the target.
        self.decode = nn.Sequential(nn.Linear(_LATENT, width), _perceptron(width, width, outputs, 0.0))
        self.decode_target = nn.Sequential(nn.Linear(_LATENT, 48), _perceptron(48, 48, classes or 2, 0.0))

    def posterior(self, summary: Tensor) -> Normal:
        return _normal(self.infer(summary))

    def columns(self, latent: Tensor) -> Normal:
        return _normal(self.decode(latent))


def _perceptron(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.SiLU(), nn.Dropout(dropout), nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs)
    )


def _normal(raw: Tensor) -> Normal:
    mean, log_std = raw.chunk(2, dim=-1)
    return Normal(mean, (3 * torch.tanh(log_std / 3)).exp(), validate_args=False)


def _log_likelihood(normal: Normal, cells: Cells) -> Tensor:
    """The density of a continuous cell, and the probability of a discrete one's whole interval."""
    low, high = cells.ends
    mass = normal.cdf(high) - normal.cdf(low)
    return torch.where(cells.discrete, (mass.clamp(min=0) + 1e-5).log(), normal.log_prob(cells.middle))


class EDDI(ScoredModel[PartialVAE]):
    options: ClassVar[Record] = {"samples": 16}
    description = "Fitting the partial VAE"

    def _build(self, encoder: SetEncoder) -> PartialVAE:
        return PartialVAE(encoder, self.layout.task.class_count, self.settings["dropout"])

    def _adopt(self, net: PartialVAE) -> None:
        super()._adopt(net)
        self._fast = copy.deepcopy(net).cpu().float()
        """Single precision is enough once the draws are made, since the rest is continuous."""

    def _loss(self, net: PartialVAE, cells: Cells, target: Tensor, masks: Conditioning) -> Tensor:
        """The partial ELBO of a random set of cells, and the likelihood of what that set leaves out."""
        count = len(target)
        known = masks.with_target(count, 0.3) & cells.known
        posterior = net.posterior(net.encoder(cells.middle, known))
        latent = posterior.rsample((_TRAINING_DRAWS,))
        raw = net.decode_target(latent)
        if self.layout.task.is_numeric:
            of_target = _log_likelihood(_normal(raw), cells[:, -1:])[..., 0]
        else:
            of_target = raw.log_softmax(-1)[:, torch.arange(count, device=raw.device), target]
        of_columns = _log_likelihood(net.columns(latent[:2]), cells[:, :-1])
        divergence = kl_divergence(posterior, Normal(0.0, 1.0, validate_args=False)).sum(-1)
        reconstruction = (of_columns.mean(0) * known[:, :-1]).sum(-1) + of_target.mean(0) * known[:, -1]
        elbo = reconstruction - divergence
        hidden = (cells.known & ~known)[:, :-1]
        imputed = (of_columns.logsumexp(0) * hidden).sum(-1) / hidden.sum(-1).clamp(min=1)
        predicted = of_target.logsumexp(0) * ~known[:, -1]
        return -(elbo + 2 * imputed + 10 * predicted).mean()

    def _latents(self, summary: Tensor, shares: Tensor) -> Tensor:
        """(draws, cases, latent), from uniform `shares` of shape (draws, latent)."""
        posterior = self.net.posterior(summary)
        return posterior.mean + posterior.stddev * ndtri(shares)[:, None]

    def predict(self, values: Floats) -> Floats:
        shares = quasi_uniform(_PREDICTION_DRAWS, _LATENT, self.settings["seed"])
        summary = self.net.encoder(*self._state(values))
        raw = self.net.decode_target(self._latents(summary, shares))
        if self.layout.task.is_numeric:
            cdf = _normal(raw).cdf(self.grid.edges).mean(0)
            return self.grid.moments(cdf).numpy()
        return raw.softmax(-1).mean(0).numpy()

    def _drawn_targets(self, latent: Tensor, shares: Tensor) -> Tensor:
        """(draws, cases): the scores of targets drawn from p(y | z), with the uniform `shares`."""
        raw = self.net.decode_target(latent)
        if self.layout.task.is_numeric:
            return self.scores.snapped(_normal(raw).icdf(shares), torch.tensor([-1]))[..., 0]
        cumulative = raw.softmax(-1).cumsum(-1)
        return self.codes[(cumulative[..., :-1] < shares).sum(-1)]

    def gains(self, values: Floats, offer: Bools) -> Floats:
        """E KL[q(z | x_i, x_o) || q(z | x_o)] - E KL[q(z | y, x_i, x_o) || q(z | y, x_o)].

        That is what x_i tells about z, less what it would still tell if y were known.
        """
        z, known = self._state(values)
        summary = self.net.encoder(z, known)
        largest_item = max(map(len, self._columns))
        shares = quasi_uniform(self.settings["samples"], _LATENT + 1 + largest_item, self.settings["seed"])
        latent_shares, target_shares, column_shares = shares.split([_LATENT, 1, largest_item], dim=1)
        latent = self._latents(summary, latent_shares)
        columns = self.net.columns(latent)
        noise = ndtri(column_shares[:, None])

        # (2, draws, cases, width): the summary without the target, and with a drawn one.
        target = self.net.encoder.of_target(self._drawn_targets(latent, target_shares[:, None]))
        summaries = torch.stack([summary.expand_as(target), summary + target]).float()
        posteriors = self._fast.infer(summaries)

        found = np.zeros(offer.shape)
        for item in np.flatnonzero(offer.any(0)):
            own = self._columns[item]
            rows: Any = slice(None) if offer[:, item].all() else np.flatnonzero(offer[:, item])
            drawn = columns.loc[..., own] + columns.scale[..., own] * noise[..., : len(own)]
            answers = self.scores.snapped(drawn[:, rows], own).float()
            added = self._fast.encoder(answers, ~known[rows][:, own], own)
            before = _normal(posteriors[:, :, rows])
            after = self._fast.posterior(summaries[:, :, rows] + added)
            alone, with_target = kl_divergence(after, before).sum(-1).mean(1)
            found[rows, item] = (alone - with_target).clamp(min=0).numpy()
        return found


METHOD = EDDI
