"""DIME's predictor and value network."""

import torch
from torch import Tensor, nn

from askwise.models.base import Layout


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
