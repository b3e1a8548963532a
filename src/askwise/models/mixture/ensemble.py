"""A weighted mean of mixtures that predicts one class target, or any number of numeric ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.catalog.items import Catalog
from askwise.models.base import Problem
from askwise.models.mixture.components import Components, Conditional
from askwise.models.mixture.gains import GRID, column_gains, panel_gains

_NUMBERS_AT_ONCE = 300_000
"""Cases are taken in batches whose largest arrays have about this size, to stay in the processor's cache."""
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
        moments = np.zeros((len(values), 2 * len(self.target_weights) or len(self.mixtures[0].log_priors)))
        for mixture, share in zip(self.mixtures, self.shares, strict=True):
            for rows in _alike_batches(mixture, values):
                moments[rows] += share * _moments(mixture, mixture.given(values[rows], mixture.targets))
        return self._prediction(moments)

    def gains(self, values: Floats, catalog: Catalog, offer: Bools) -> Floats:
        """(cases, items). Of the items with several columns, only those on `offer` are computed."""
        gains = np.zeros(offer.shape)
        for mixture, share in zip(self._for_gains, self.shares, strict=True):
            for rows in _batches_for_gains(mixture, len(values)):
                gains[rows] += share * self._item_gains(mixture, values[rows], catalog, offer[rows])
        return gains

    def joint_gains(self, values: Floats, columns: Bools) -> Floats:
        """(cases,): the gain of each case's own set of unknown `columns`, (cases, columns), all together."""
        gains = np.zeros(len(values))
        for mixture, share in zip(self._for_gains, self.shares, strict=True):
            for rows in _batches_for_gains(mixture, len(values)):
                state = mixture.given(values[rows], np.arange(len(mixture.means)))
                gains[rows] += share * self._joint_gains(mixture, state, columns[rows])
        return gains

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
        state = mixture.given(values, np.arange(len(mixture.means)))
        is_unknown = np.isnan(values)
        by_column = column_gains(mixture, state, self.target_weights) * is_unknown
        item, column = catalog.cells(np.arange(len(catalog)))
        if len(item) == len(catalog):
            return by_column[:, column]
        starts = np.searchsorted(item, np.arange(len(catalog)))
        gains = np.maximum.reduceat(by_column[:, column], starts, axis=1)
        is_panel = offer & (np.add.reduceat(is_unknown[:, column], starts, axis=1, dtype=int) > 1)
        for panel in np.flatnonzero(is_panel.any(axis=0)):
            revealed = np.isin(np.arange(values.shape[1]), catalog.items[panel].columns)
            together = self._joint_gains(mixture, state, is_panel[:, [panel]] & revealed & is_unknown)
            # Columns together tell at least as much as the best of them, which is known exactly.
            gains[:, panel] = np.maximum(gains[:, panel], together)
        return gains

    def _joint_gains(self, mixture: Components, state: Conditional, columns: Bools) -> Floats:
        gains = np.zeros(len(columns))
        sets, set_of_case = np.unique(columns, axis=0, return_inverse=True)
        for number in np.flatnonzero(sets.any(axis=1)):
            cases = set_of_case == number
            part = Conditional(state.weights[cases], state.means[cases], state.explained[:, cases])
            gains[cases] = panel_gains(mixture, part, np.flatnonzero(sets[number]), self.target_weights)
        return gains

    def _prediction(self, moments: Floats) -> Floats:
        if not len(self.target_weights):
            return (moments + _LEAST_PROBABILITY) / (1 + _LEAST_PROBABILITY * moments.shape[1])
        mean, mean_square = np.split(moments, 2, axis=1)
        std = np.sqrt(np.maximum(mean_square - mean**2, 1e-12)) * self.std_factor
        return np.stack([mean, std], axis=2).reshape(moments.shape)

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


def batches_of(cases: int, numbers_for_each: int) -> list[slice]:
    size = max(1, _NUMBERS_AT_ONCE // max(1, numbers_for_each))
    return [slice(start, start + size) for start in range(0, max(cases, 1), size)]


def _batches_for_gains(mixture: Components, cases: int) -> list[slice]:
    return batches_of(cases, len(GRID) * mixture.means.size + len(mixture.tables))


def _alike_batches(mixture: Components, values: Floats) -> Sequence[Ints | slice]:
    """Batches of cases that know about as many cells, and as far as possible the same ones.

    Cases that know the same n Gaussian columns share one factorisation, whose size grows with n².
    """
    if len(values) <= 1:
        return [slice(None)]
    is_known = ~np.isnan(values)
    is_gaussian = is_known[:, mixture.encoding.gaussian]
    counts = is_gaussian.sum(axis=1)
    order = np.lexsort((*np.packbits(is_gaussian, axis=1).T, counts))
    is_new_set = np.r_[True, (is_gaussian[order[1:]] != is_gaussian[order[:-1]]).any(axis=1)]
    numbers = is_known.sum(axis=1)[order] + 1 + is_new_set * counts[order] ** 2 / 4
    batch_of_case = numbers.cumsum() * mixture.log_priors.size // _NUMBERS_AT_ONCE
    return np.split(order, np.flatnonzero(np.diff(batch_of_case)) + 1)


def _moments(mixture: Components, state: Conditional) -> Floats:
    """What averages over mixtures: the class probabilities, or the targets' means and then mean squares."""
    if not len(mixture.targets):
        return mixture.by_class(state.weights).sum(axis=2)
    variances = mixture.variances[mixture.targets] - (state.explained**2).sum(axis=0)
    by_component = np.concatenate([state.means, state.means**2 + variances], axis=1)
    return np.einsum("ctk,ck->ct", by_component, state.weights)
