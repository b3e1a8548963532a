"""DIME's predictor and value network."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from askwise.models.base import Layout, Problem

# Sizes and training lengths, from the shape of the problem alone.


@dataclass(frozen=True)
class DimeRecipe:
    knots: int
    width: int
    initial_std: float
    """Of the first layers. With few rows to a column, a larger random start stays as noise."""
    batch: int
    steps: int
    """The most steps of joint training before the validation rows join it."""
    dropout: float
    """It makes predictions too bold, and so gains too large. Many rows to a column need none."""
    rate: float = 2e-3
    promising_tries: int = 2
    """The items tried in each state because their estimated gain is high."""
    random_share: float = 0.25
    """The share of training states whose items are random."""
    transferred_share: float = 0.35
    """The share whose items the policy chose for another row."""
    change_share: float = 0.5
    """The weight of the change in the prediction, against the drop in loss, in the value network's label."""

    @property
    def short_steps(self) -> int:
        """The steps of pretraining, and of the last stage, which trains the value network alone."""
        return self.steps // (4 if self.batch <= 256 else 12)

    @classmethod
    def of(cls, problem: Problem) -> Self:
        rows, columns = problem.values.shape
        is_large = rows > 10_000
        is_wide = len(problem.layout.catalog) > 200
        recipe = cls(
            knots=3 if is_wide else 25 if is_large else 9,
            width=256 if is_large and problem.task.class_count > 5 else 128,
            initial_std=0.1 if rows > 50 * columns else 0.02,
            batch=min(256 if is_large else 128, 4 * len(problem.train)),
            steps=int(2000 * np.clip(len(problem.train) / 3000, 0.4, 2)),
            dropout=0.0 if rows > 500 * columns else 0.3,
        )
        if is_large and is_wide:
            # A long path through many items is unique to its row, and would be learned by heart.
            # Moving paths to other rows prevents that, and costs less capacity than dropout does.
            recipe = replace(recipe, transferred_share=0.6, random_share=0.08, dropout=0.0)
            recipe = replace(recipe, width=384, batch=1024, steps=min(4000, rows // 12), rate=6e-3)
            recipe = replace(recipe, promising_tries=4)
        return replace(recipe, steps=max(20, int(recipe.steps * problem.effort)))


# DIME's predictor and value network.


class Networks(nn.Module):
    """Two networks of two hidden layers each.

    Both take `first`, (cases, 2 * width): their first layers before the bias, side by side. It is a sum
    over the known columns, so a state with one more item costs one addition.
    """

    def __init__(self, layout: Layout, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.is_numeric = layout.task.is_numeric
        self.width = width
        self.bias = nn.Parameter(torch.zeros(2 * width))
        self.predictor = _upper_layers(width, layout.task.width, dropout)
        self.value = _upper_layers(width, len(layout.catalog), dropout)
        nn.init.constant_(self.value.get_parameter("5.bias"), -3.0)  # Gains start small.

    def predict(self, first: Tensor) -> Tensor:
        """(cases, classes) of log-probabilities, or (cases, 2) of the mean and the log standard deviation."""
        output = self.predictor(first[:, : self.width] + self.bias[: self.width]).to(first.dtype)
        return output if self.is_numeric else output.log_softmax(dim=1)

    def gains(self, first: Tensor, predicted: Tensor) -> Tensor:
        """(cases, items): at most the entropy of the prediction for classes, and positive for numbers."""
        output = self.value(first[:, self.width :] + self.bias[self.width :]).to(first.dtype)
        if self.is_numeric:
            return nn.functional.softplus(output)
        entropy = -(predicted.exp() * predicted).sum(dim=1, keepdim=True)
        return output.sigmoid() * entropy.detach()

    def errors(self, predicted: Tensor, target: Tensor) -> Tensor:
        """(cases,): the loss whose drop is the gain, which is the log loss or the squared error."""
        if self.is_numeric:
            return (predicted[:, 0] - target) ** 2
        return -predicted.gather(1, target[:, None])[:, 0]

    def prediction_loss(self, predicted: Tensor, target: Tensor) -> Tensor:
        """The mean error, and for a number the Gaussian log loss of the standard deviation as well."""
        errors = self.errors(predicted, target)
        if not self.is_numeric:
            return errors.mean()
        log_std = predicted[:, 1]
        deviation_loss = log_std + errors.detach() / 2 * (-2 * log_std).exp()
        return (errors + 0.1 * deviation_loss).mean()

    def change(self, before: Tensor, after: Tensor) -> Tensor:
        """(cases,): KL(after ‖ before), or the squared change of the mean."""
        if self.is_numeric:
            return (after[:, 0] - before[:, 0]) ** 2
        return (after.exp() * (after - before)).sum(dim=1)


def _upper_layers(width: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(width, outputs),
    )
