"""DIME's predictor (Gadgil, Covert and Lee 2024), and what it knows of classes and numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from askwise._utils.arrays import Bools, Ints
from askwise.models._nn.sampling import on_device
from askwise.models._nn.training import mixed_precision
from askwise.models.vit.backbone import Backbone

FEATURE_SCALE = 4.0
"""Scales the features, so that the last layer learns faster than the backbone at the same rate."""


@dataclass(frozen=True)
class Encoded:
    """What the predictor made of a batch of states."""

    outputs: Tensor
    """(cases, classes) of logits, or for a numeric target (cases, 2) of mean and log variance."""
    summary: Tensor
    """(cases, width): the class token, less its mean in training."""
    tokens: Tensor
    """(cases, slots, width), likewise."""
    places: Tensor
    """(cases, slots): the patch in each slot."""
    present: Tensor
    """(cases, slots): the slots that are not padding."""

    def __getitem__(self, cases: Ints) -> Self:
        index = on_device(cases, self.outputs.device)
        return type(self)(**{name: part[index] for name, part in vars(self).items()})

    def detach(self) -> Self:
        return type(self)(**{name: part.detach() for name, part in vars(self).items()})


def slots(known: Bools) -> tuple[Ints, Bools]:
    """Each case's known patches in the order of the image, then padding; and which slots are not padding."""
    most = known.sum(axis=1).max(initial=0)
    places = np.argsort(~known, axis=1, kind="stable")[:, :most]
    return places, np.take_along_axis(known, places, axis=1)


class Predictor(nn.Module):
    """A linear layer on the class token and the mean of the patch tokens."""

    centre: Tensor
    spread: Tensor
    """With `centre`, the mean and standard deviation of the features in training."""
    calibration: Tensor
    blank: Tensor
    """The outputs for a case of which nothing is known. They are counted, and need no network."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.classes = classes
        features = 2 * backbone.shape.width
        self.last = nn.Linear(features, classes or 2)
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.register_buffer("calibration", torch.zeros(2))
        self.register_buffer("blank", torch.zeros(classes or 2))

    def forward(self, patches: Tensor, places: Tensor, present: Tensor) -> Encoded:
        """The arguments are those of `Backbone.forward`."""
        summary, tokens = self.backbone(patches, places, present)
        return self._encoding(summary, tokens, places, present)

    def in_mixed_precision(self, patches: Tensor, places: Tensor, present: Tensor) -> Encoded:
        """As `forward`, for training: the backbone runs in bfloat16 where that is faster."""
        with mixed_precision(str(patches.device), self.backbone.shape.width):
            summary, tokens = self.backbone(patches, places, present)
        return self._encoding(summary.float(), tokens.float(), places, present)

    def _encoding(self, summary: Tensor, tokens: Tensor, places: Tensor, present: Tensor) -> Encoded:
        outputs = self.decide(self.features(summary, tokens, present))
        outputs = self.tempered(outputs, present.sum(dim=1), self.calibration)
        mean_summary, mean_token = self.centre.chunk(2)
        return Encoded(outputs, summary - mean_summary, tokens - mean_token, places, present)

    def features(self, summary: Tensor, tokens: Tensor, present: Tensor) -> Tensor:
        """(cases, 2 * width): the class token, then the mean of the patch tokens."""
        count = present.sum(dim=1, keepdim=True).clamp(min=1)
        mean = (tokens * present[..., None]).sum(dim=1) / count
        return torch.cat([summary, mean], dim=1)

    def decide(self, features: Tensor) -> Tensor:
        return self.last(FEATURE_SCALE * (features - self.centre) / self.spread)

    def tempered(self, outputs: Tensor, count: Tensor, calibration: Tensor) -> Tensor:
        """Sharpened by exp(a + b log(1 + patches)), where `calibration` is (a, b)."""
        sharpness = calibration[0] + calibration[1] * count.log1p()
        if self.classes:
            return outputs * sharpness.exp()[:, None]
        return torch.stack([outputs[:, 0], outputs[:, 1] - sharpness], dim=1)

    def prediction(self, outputs: Tensor) -> Tensor:
        if self.classes:
            return outputs.softmax(dim=1)
        return torch.stack([outputs[:, 0], self.uncertainty(outputs).sqrt()], dim=1)

    def uncertainty(self, outputs: Tensor) -> Tensor:
        """The entropy, or the variance: all that further patches could gain."""
        if self.classes:
            return -(outputs.softmax(dim=1) * outputs.log_softmax(dim=1)).sum(dim=1)
        return outputs[:, 1].clamp(-12, 4).exp()

    def error(self, outputs: Tensor, target: Tensor) -> Tensor:
        """The loss whose drop is the gain: log loss, or squared error."""
        if self.classes:
            return functional.cross_entropy(outputs, target, reduction="none")
        return (outputs[:, 0] - target).square()

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        """The error, and for a numeric target the Gaussian log loss of the variance as well."""
        error = self.error(outputs, target)
        if self.classes:
            return error
        variance = self.uncertainty(outputs)
        return error + (error.detach() / variance + variance.log()) / 4

    def gained(self, before: Tensor, after: Tensor, target: Tensor) -> Tensor:
        """The mean of DIME's drop in loss and of KL(after ‖ before), or the squared change of a number.

        For a calibrated predictor both have the gain as their expectation. The second is less noisy,
        and the first tells a change for the better from a mere change.
        """
        if self.classes:
            log_ratio = after.log_softmax(dim=1) - before.log_softmax(dim=1)
            change = (after.softmax(dim=1) * log_ratio).sum(dim=1)
        else:
            change = (after[:, 0] - before[:, 0]).square()
        drop = self.error(before, target) - self.error(after, target)
        return (change + drop) / 2
