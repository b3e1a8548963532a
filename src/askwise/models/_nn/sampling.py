"""Training rows in random batches, and their way to the device."""

import numpy as np
import torch
from torch import Tensor

from askwise._utils.arrays import Floats, Ints
from askwise.models.base import Problem


class RowSampler:
    """Draws from `rows`, with replacement and in proportion to their weights.

    A plain mean over such a batch estimates the weighted mean over all of them.
    """

    def __init__(self, rows: Ints, weights: Floats | None) -> None:
        """`weights` has an entry for every row of the table. None means that they are equal."""
        self.rows = rows
        self._ends = None if weights is None else np.cumsum(weights[rows])

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        if self._ends is None:
            return rng.choice(self.rows, count)
        return self.rows[np.searchsorted(self._ends, rng.random(count) * self._ends[-1])]

    def spread(self, most: int, rng: np.random.Generator) -> Ints:
        """Up to `most` rows for a validation mean. Without weights, none comes twice."""
        if self._ends is None or not len(self.rows):
            return rng.permutation(self.rows)[:most]
        count = min(most, 4 * len(self.rows))
        marks = (np.arange(count) + rng.random()) / count
        return self.rows[np.searchsorted(self._ends, marks * self._ends[-1])]


def on_device(array: np.ndarray, device: str | torch.device) -> Tensor:
    """`array` as a tensor there. The copy does not wait for the device to finish its other work."""
    is_cuda = torch.device(device).type == "cuda"
    return torch.from_numpy(np.ascontiguousarray(array)).to(device, non_blocking=is_cuda)


def target_on_device(problem: Problem) -> Tensor:
    """(rows,): the class numbers, or the standardised numbers in single precision."""
    return on_device(
        problem.target.astype(np.float32 if problem.task.is_numeric else np.int64), problem.device
    )
