"""What the flow learns from: equation 9 of Li and Oliva 2020, and the likelihood of random query sets."""

import numpy as np
import torch
from torch import Tensor

from askwise.models._generative.conditioning import Conditioning
from askwise.models._generative.normal_scores import Cells
from askwise.models._nn.training import random_items
from askwise.models.acflow.flow import Flow

_RIVALS = 10
"""With more classes than this, each row is told apart from a random few."""


def loss(
    flow: Flow, cells: Cells, target: Tensor, masks: Conditioning, codes: Tensor, log_prior: Tensor
) -> Tensor:
    """The sum of three negative log-likelihoods, each on fresh random masks.

    - Lone columns: p(x_i | x_o) or p(x_i | y, x_o), for every column that is not known, at once.
    - The target: p(y | x_o). A class comes by Bayes' rule from p(x_o | y), as in equation 5.
    - Sets: p(x_u | x_o), which panels and joint samples need.

    `codes` are the scores of the classes; a numeric target has none.
    """
    count, classes = len(target), len(codes)
    z = cells.dequantised(masks.rng)
    known = masks.with_target(count, 0.75 if classes else 0.5) & cells.known
    if classes:  # Bayes' rule needs sets given the class alone
        known[: count // 4, :-1], known[: count // 4, -1] = False, True
    summary, hidden = flow.encoder(cells.middle, known), cells.known & ~known
    lone = flow.lone(summary).log_prob(z) * hidden
    total = 4 * _per_cell(lone[:, :-1], hidden[:, :-1])
    total = total + (0.2 if classes else 2) * _per_cell(lone[:, -1], hidden[:, -1])

    few = count // 2
    queried = masks.with_target(few, 0.5) & hidden[:few]
    if not classes:
        if not masks.has_panels and masks.rng.random() < 0.5:  # the dearest term, and advice does not need it
            return -total
        return -total - _per_cell(flow.log_prob(z[:few], flow.query(summary[:few], queried)), queried)

    # Sets and classes share one pass through the flow, whose cost on a small batch is mostly overhead.
    contest = _contest(target[: 2 * count // max(3, min(classes, _RIVALS))], classes, masks.rng)
    rows, rivals = contest.shape
    seen = masks.with_target(rows, 0.0) & cells.known[:rows]
    query = flow.query(
        torch.cat([summary[:few], flow.encoder.of_target(codes)[contest.flatten()]]),
        torch.cat([queried, seen.repeat_interleave(rivals, 0)]),
    )
    joint = flow.log_prob(torch.cat([z[:few], cells.middle[:rows].repeat_interleave(rivals, 0)]), query)
    log_posterior = (joint[few:].view(rows, rivals) + log_prior[contest]).log_softmax(1)
    return -total - _per_cell(joint[:few], queried) - 2 * log_posterior[:, 0].mean()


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


def _per_cell(log_likelihood: Tensor, scored: Tensor) -> Tensor:
    return log_likelihood.sum() / scored.sum().clamp(min=1)


def _contest(target: Tensor, classes: int, rng: np.random.Generator) -> Tensor:
    """(rows, rivals): each row's own class, then others."""
    others = rng.random((len(target), classes - 1)).argsort(axis=1)[:, : _RIVALS - 1] + 1
    return (target[:, None] + torch.tensor(np.c_[np.zeros(len(target), int), others])) % classes
