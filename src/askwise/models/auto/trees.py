"""Boosted trees on the finished policy's states. They find the sharp edges that a network smooths over."""

from dataclasses import dataclass

import lightgbm as lgb
import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.models._trees import boosting
from askwise.models.base import Problem

_RARE = 0.01
"""A column that fewer states hold is not read."""

States = tuple[Ints, Bools]
"""Rows, and the columns known in each."""


@dataclass(frozen=True)
class Trees:
    classes: int
    booster: lgb.Booster
    columns: Ints
    most: int
    """The most known columns in any state that they were grown on."""

    @classmethod
    def fit(cls, problem: Problem, target: Floats, train: States, valid: States) -> "Trees":
        """`target` holds a probability or a mean for each row. They stop growing by their loss on `valid`."""
        layout, share = problem.layout, train[1].mean(axis=0)
        columns = np.flatnonzero(share >= min(_RARE, share.max()))

        def data(states: States, target: Floats) -> lgb.Dataset:
            rows, known = states
            values = np.where(known[:, columns], problem.values[np.ix_(rows, columns)], np.nan)
            return boosting.dataset(values, target[rows], layout.levels[columns])

        rows = len(problem.train)
        more = {
            "objective": "cross_entropy" if layout.classes else "l2",
            "learning_rate": 0.1 if problem.effort >= 0.5 else 0.25,
            "num_leaves": int(np.clip(rows // 100, 8, 127)),
            "min_data_in_leaf": max(5, round(4 * len(train[0]) / rows)),
            "feature_fraction": 0.8,
            "max_bin": 511 if rows > 10_000 else 63,
        }
        booster = lgb.train(
            boosting.settings(0, problem.seed, **more),
            data(train, target),
            max(10, int(300 * min(problem.effort, 3))),
            [data(valid, target)],
            callbacks=[lgb.early_stopping(20, verbose=False, min_delta=2e-5)],
        )
        best = lgb.Booster(model_str=booster.model_to_string())
        return cls(layout.classes, best, columns, int(train[1].sum(axis=1).max()))

    def readiness(self, values: Floats) -> Floats:
        """(cases,): near 1 for a state like those that they were grown on, and near 0 for others."""
        known = values == values
        count, read = known.sum(axis=1), known[:, self.columns].sum(axis=1)
        return ((read + 1) / (count + 1)) ** 4 * (count <= self.most)

    def outputs(self, values: Floats) -> Floats:
        return boosting.outputs(self.booster, values[:, self.columns], self.classes)

    def to_record(self) -> Record:
        return {"booster": boosting.packed(self.booster), "columns": self.columns, "most": self.most}

    @classmethod
    def from_record(cls, record: Record, classes: int) -> "Trees":
        return cls(classes, boosting.unpacked(record["booster"]), record["columns"], record["most"])
