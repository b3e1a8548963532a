"""A model with the cases that it has not seen: a test set, or one fold of a cross-validation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from askwise._core.fitted import Fitted
from askwise._core.training import refit
from askwise._utils.arrays import Ints
from askwise._utils.progress import track
from askwise.errors import AskwiseError
from askwise.guarantees import Design
from askwise.policy.step import Advisor
from askwise.schema.cases import Cases
from askwise.schema.images import ImageSchema


@dataclass(frozen=True)
class Fold:
    """A model, and cases that it was not fitted on."""

    fitted: Fitted
    source: Any
    """`Cases`, or images that are too many to keep in memory."""

    def __len__(self) -> int:
        return len(self.source)

    def advisor(self, baseline: str | None) -> Advisor:
        """One of the model's baselines, or with None the model itself."""
        return self.fitted.advisor if baseline is None else self.fitted.baselines[baseline]

    def batches(self, baseline: str | None = None) -> Iterable[Cases]:
        size = self.advisor(baseline).model.batch
        if isinstance(self.source, Cases):
            return (self.source[start : start + size] for start in range(0, len(self), size))
        return self.fitted.schema.batches(self.source, size)


def cross_validation(
    fitted: Fitted, data: Any, truth: Any, design: Design, rows: Ints, count: int
) -> tuple[list[Fold], Ints]:
    """For each fold, a model with the same settings fitted on all other rows. Then `rows` in that order."""
    if isinstance(fitted.schema, ImageSchema) or fitted.advisor.model.is_protocol:
        raise AskwiseError(
            "cv is for models that were fitted on a table, not for images or an exported protocol. "
            "Give cases that the model has not seen, and leave cv out.",
            ("cv",),
        )
    units = "cases" if design.groups is None else "groups"
    available = len(truth) if design.groups is None else len(np.unique(design.groups))
    if available < 2 * count:
        raise AskwiseError(
            f"{count} folds need at least {2 * count} {units}, and there are {available}.", ("cv",)
        )
    table = fitted.cases(data)
    fold_of = fitted.task.folds(truth, count, np.random.default_rng(0), design.groups)
    folds = []
    order = []
    for number in track(np.unique(fold_of[rows]), "Fitting each fold"):
        train = np.flatnonzero(fold_of != number)
        test = rows[fold_of[rows] == number]
        model = refit(fitted, table.values[train], truth[train], design[train].weights, design[train].groups)
        folds.append(Fold(model, table[test]))
        order.append(test)
    return folds, np.concatenate(order)
