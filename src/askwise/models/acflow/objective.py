"""What the flow learns from: equation 9 of Li and Oliva 2020, and the likelihood of random query sets.

Each call draws fresh masks.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from askwise.models._generative.conditioning import Conditioning
from askwise.models._generative.normal_scores import Cells
from askwise.models._nn.sampling import on_device
from askwise.models._nn.training import random_items
from askwise.models.acflow.flow import Flow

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
