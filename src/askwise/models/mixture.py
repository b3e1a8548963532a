"""`mixture`: an ensemble of Gaussian mixtures, which conditions exactly on what is known.

`docs/mixture.md` explains the method, and `_mixture/` holds its parts.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from askwise._utils.arrays import Bools, Floats, Record
from askwise._utils.lazy import lazy
from askwise._utils.progress import stage
from askwise._utils.threads import one_thread
from askwise.catalog.situation import Situation
from askwise.models._mixture.ensemble import Ensemble, one_class_target_each
from askwise.models._mixture.fitting import FittedEnsemble, fit_ensemble
from askwise.models._mixture.planning import (
    as_plans,
    context_plans,
    fee_plans,
    prerequisite_chains,
    prerequisite_plan,
)
from askwise.models._planning.ranking import ranked
from askwise.models.base import Assessment, Layout, Model, Problem

_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class Mixture(Model):
    plans = True
    takes_weights = True
    uses_device = False
    takes_several = True
    batch = 512

    layout: Layout
    ensembles: list[Ensemble]
    """One for each class target, or one for all numeric targets."""

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        return cls.fit_with_early(problem)[0]

    @classmethod
    def fit_with_early(cls, problem: Problem) -> tuple[Self, Self]:
        """The model, and a second one with the same hyperparameters that has not seen the validation rows."""

        def fit_part(part: Problem) -> FittedEnsemble:
            return fit_ensemble(part, lambda ensemble: cls(part.layout, [ensemble]))

        with stage("Fitting mixtures"), one_thread():
            parts = [fit_part(part) for part in one_class_target_each(_sampled(problem))]
        layout = problem.layout
        return cls(layout, [part.final for part in parts]), cls(layout, [part.early for part in parts])

    def predict(self, values: Floats) -> Floats:
        return np.concatenate([ensemble.predict(values) for ensemble in self.ensembles], axis=1)

    def gains(self, values: Floats, offer: Bools) -> Floats:
        gain = np.zeros(offer.shape)
        for ensemble, weight in zip(self.ensembles, self._weights, strict=True):
            gain += weight * ensemble.gains(values, self.layout.catalog, offer)
        return gain

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        gain = self.gains(values, situation.remaining)
        plans = [
            plan
            for ensemble, weight in zip(self.ensembles, self._weights, strict=True)
            for plan in context_plans(ensemble, weight, values, gain, situation)
        ]
        if self.layout.catalog.has_prerequisites:
            plans.append(prerequisite_plan(self._chains, gain, situation))
        if situation.catalog.fees:
            plans += fee_plans(self._joint_gains, values, gain, situation)
        return ranked(as_plans(gain, plans), situation, ordered=False)

    @property
    def has_contexts(self) -> bool:
        return any(ensemble.by_context for ensemble in self.ensembles)

    def _joint_gains(self, values: Floats, columns: Bools) -> Floats:
        by_ensemble = [ensemble.joint_gains(values, columns) for ensemble in self.ensembles]
        return np.einsum("ec,e->c", by_ensemble, self._weights)

    @lazy
    def _weights(self) -> list[float]:
        """How much each ensemble's gain counts. That of numeric targets weighs them itself."""
        task = self.layout.task
        return [1.0] if task.is_numeric else task.weights.tolist()

    @lazy
    def _chains(self) -> sparse.csr_array:
        return prerequisite_chains(self.layout.catalog)

    def to_record(self) -> Record:
        return {"ensembles": [ensemble.to_record() for ensemble in self.ensembles]}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        return cls(layout, [Ensemble.from_record(each) for each in record["ensembles"]])


def _sampled(problem: Problem) -> Problem:
    """With no more rows than the largest mixture can make use of."""
    count, width = problem.values.shape
    most = int(max(1.0, problem.effort) * np.clip(_MOST_CELLS / width, 2000, _MOST_ROWS))
    if count <= most:
        return problem
    return problem.subset(np.sort(np.random.default_rng(problem.seed).permutation(count)[:most]))


METHOD = Mixture
