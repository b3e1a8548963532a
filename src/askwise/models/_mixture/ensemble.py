"""A weighted mean of mixtures that predicts one class target, or any number of numeric ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Record
from askwise.catalog.items import Catalog
from askwise.models.base import Problem
from askwise.models._mixture.components import Components, Conditional
from askwise.models._mixture.gains import column_gains, panel_gains

_NUMBERS_AT_ONCE = 300_000
"""Cases are taken in batches whose largest arrays have about this size, to stay in the processor's cache."""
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
        known = (~np.isnan(values)).sum(axis=1).max(initial=0)
        moments = 0.0
        for mixture, share in zip(self.mixtures, self.shares, strict=True):
            span = min(known, len(mixture.encoding.gaussian)) + 1
            batches = batches_of(len(values), mixture.log_priors.size * span * span // 4 + known)
            parts = [_moments(mixture, mixture.given(values[rows], mixture.targets)) for rows in batches]
            moments = moments + share * np.concatenate(parts)
        return self._prediction(np.asarray(moments))

    def gains(self, values: Floats, catalog: Catalog, offer: Bools) -> Floats:
        """(cases, items). Of the items with several columns, only those on `offer` are computed."""
        gains = np.zeros(offer.shape)
        for mixture, share in zip(self.mixtures, self.shares, strict=True):
            for rows in batches_of(len(values), 13 * mixture.means.size + len(mixture.tables)):
                gains[rows] += share * self._item_gains(mixture, values[rows], catalog, offer[rows])
        return gains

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
            columns = np.array(catalog.items[panel].columns)
            for lacking in np.unique(is_unknown[is_panel[:, panel]][:, columns], axis=0):
                cases = is_panel[:, panel] & (is_unknown[:, columns] == lacking).all(axis=1)
                part = Conditional(state.weights[cases], state.means[cases], state.explained[:, cases])
                together = panel_gains(mixture, part, columns[lacking], self.target_weights)
                # Columns together tell at least as much as the best of them, which is known exactly.
                gains[cases, panel] = np.maximum(gains[cases, panel], together)
        return gains

    def _prediction(self, moments: Floats) -> Floats:
        if not len(self.target_weights):
            return (moments + _LEAST_PROBABILITY) / (1 + _LEAST_PROBABILITY * moments.shape[1])
        mean, mean_square = np.split(moments, 2, axis=1)
        std = np.sqrt(np.maximum(mean_square - mean**2, 1e-12)) * self.std_factor
        return np.stack([mean, std], axis=2).reshape(moments.shape)

    def to_record(self) -> Record:
        return vars(self) | {"mixtures": [mixture.to_record() for mixture in self.mixtures]}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(**record | {"mixtures": [Components.from_record(each) for each in record["mixtures"]]})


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


def _moments(mixture: Components, state: Conditional) -> Floats:
    """What averages over mixtures: the class probabilities, or the targets' means and then mean squares."""
    if not len(mixture.targets):
        return mixture.by_class(state.weights).sum(axis=2)
    variances = mixture.variances[mixture.targets] - (state.explained**2).sum(axis=0)
    by_component = np.concatenate([state.means, state.means**2 + variances], axis=1)
    return np.einsum("ctk,ck->ct", by_component, state.weights)
