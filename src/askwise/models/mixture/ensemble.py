"""A weighted mean of mixtures that predicts one class target, or any number of numeric ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Record
from askwise._utils.lazy import lazy
from askwise.catalog.items import Catalog
from askwise.models.base import Problem
from askwise.models.mixture.components import Components

_WORK_OF_GAINS = 3000
"""Components times Gaussian columns."""
_LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Ensemble:
    mixtures: list[Components]
    shares: Floats
    """(mixtures,), adding up to 1."""
    target_weights: Floats
    """(numeric targets,): how much each counts in a gain."""
    std_factor: float = 1.0
    """Widens the standard deviations, so that intervals cover held-out cases as they should."""

    def predict(self, values: Floats) -> Floats:
        moments = self.shares[0] * self.mixtures[0].moments(values)
        for mixture, share in zip(self.mixtures[1:], self.shares[1:], strict=True):
            moments += share * mixture.moments(values)
        if not len(self.target_weights):
            return (moments + _LEAST_PROBABILITY) / (1 + _LEAST_PROBABILITY * moments.shape[1])
        mean, mean_square = moments[:, : len(self.target_weights)], moments[:, len(self.target_weights) :]
        prediction = np.empty(moments.shape)
        prediction[:, 0::2] = mean
        prediction[:, 1::2] = np.sqrt(np.maximum(mean_square - mean**2, 1e-12)) * self.std_factor
        return prediction

    def gains(self, values: Floats, catalog: Catalog, offer: Bools) -> Floats:
        """(cases, items). Of the items with several columns, only those on `offer` are computed."""
        gains = np.zeros(offer.shape)
        for mixture, share in zip(self._for_gains, self.shares, strict=True):
            gains += share * self._item_gains(mixture, values, catalog, offer)
        return gains

    def joint_gains(self, values: Floats, columns: Bools) -> Floats:
        """(cases,): the gain of each case's own set of unknown `columns`, (cases, columns), all together."""
        by_mixture = [self._joint_gains(mixture, values, columns) for mixture in self._for_gains]
        return np.einsum("mc,m->c", by_mixture, self.shares)

    @lazy
    def _for_gains(self) -> list[Components]:
        """Gains take far longer than predictions, so large mixtures use fewer of their members for them."""
        lighter = []
        for mixture in self.mixtures:
            work_of_a_member = mixture.means.size / mixture.log_priors.shape[1]
            lighter.append(mixture.first_members(max(1, int(_WORK_OF_GAINS / (work_of_a_member + 1)))))
        return lighter

    @lazy
    def by_context(self) -> list["Ensemble"]:
        """The first mixture within each of its contexts. Empty if it has only one."""
        mixture = self._for_gains[0]
        contexts = range(mixture.contexts if mixture.contexts > 1 else 0)
        return [Ensemble([mixture.within(number)], np.ones(1), self.target_weights) for number in contexts]

    @lazy
    def about_context(self) -> "Ensemble":
        """The first mixture as a classifier of the context."""
        return Ensemble([self._for_gains[0].about_context()], np.ones(1), np.zeros(0))

    def _item_gains(self, mixture: Components, values: Floats, catalog: Catalog, offer: Bools) -> Floats:
        by_column = mixture.column_gains(values, self.target_weights)
        item, column = catalog.cells(np.arange(len(catalog)))
        if len(item) == len(catalog):
            return by_column[:, column]
        is_unknown = np.isnan(values)
        starts = np.searchsorted(item, np.arange(len(catalog)))
        gains = np.maximum.reduceat(by_column[:, column], starts, axis=1)
        is_panel = offer & (np.add.reduceat(is_unknown[:, column], starts, axis=1, dtype=int) > 1)
        for panel in np.flatnonzero(is_panel.any(axis=0)):
            revealed = np.isin(np.arange(values.shape[1]), catalog.items[panel].columns)
            together = self._joint_gains(mixture, values, is_panel[:, [panel]] & revealed & is_unknown)
            # Columns together tell at least as much as the best of them, which is known exactly.
            gains[:, panel] = np.maximum(gains[:, panel], together)
        return gains

    def _joint_gains(self, mixture: Components, values: Floats, columns: Bools) -> Floats:
        gains = np.zeros(len(columns))
        sets, set_of_case = np.unique(columns, axis=0, return_inverse=True)
        for number in np.flatnonzero(sets.any(axis=1)):
            cases = set_of_case == number
            gains[cases] = mixture.panel_gains(
                values[cases], np.flatnonzero(sets[number]), self.target_weights
            )
        return gains

    def to_record(self) -> Record:
        return {
            "mixtures": [mixture.to_record() for mixture in self.mixtures],
            "shares": self.shares,
            "target_weights": self.target_weights,
            "std_factor": self.std_factor,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        parts: Record = {"mixtures": [Components.from_record(each) for each in record["mixtures"]]}
        return cls(**record | parts)


def one_class_target_each(problem: Problem) -> list[Problem]:
    """The problems that each get an ensemble. Numeric targets share one, since they are jointly Gaussian."""
    task = problem.task
    if task.is_numeric:
        return [problem]
    return [
        replace(problem, layout=replace(problem.layout, classes=part.class_count, task=part), target=target)
        for part, target in zip(task.parts, task.split_target(problem.target), strict=True)
    ]
