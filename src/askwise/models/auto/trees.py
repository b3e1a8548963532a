"""Boosted trees on the finished policy's states. They find the sharp edges that a network smooths over."""

from dataclasses import dataclass
from typing import Self

import lightgbm as lgb
import numpy as np

from askwise._utils.arrays import Floats, Ints, Record
from askwise.models._mixture.draws import pick
from askwise.models._trees import boosting
from askwise.models.auto.states import States
from askwise.models.base import Problem

_RARE = 0.01
"""A column that a smaller share of the states hold is not read."""
_MOST_TREES = 300


@dataclass(frozen=True)
class Trees:
    classes: int
    booster: lgb.Booster
    columns: Ints
    """The columns that they read."""
    most_known: int
    """The most known columns in any state that they were grown on."""

    @classmethod
    def fit(cls, problem: Problem, soft_labels: Floats, train: States, valid: States) -> Self:
        """They stop growing by their loss on `valid`."""
        classes = problem.task.class_count
        share_known = train.known.mean(axis=0)
        columns = np.flatnonzero(share_known >= min(_RARE, share_known.max()))
        rng = np.random.default_rng(problem.seed)

        def dataset(states: States) -> lgb.Dataset:
            cells = problem.values[np.ix_(states.rows, columns)]
            labels = soft_labels[states.rows]
            # LightGBM takes no soft labels for over two classes. A row has many states, and each draws one.
            target = pick(labels, rng.random(len(labels))) if classes > 2 else labels[:, -1].copy()
            values = np.where(states.known[:, columns], cells, np.nan)
            return boosting.dataset(values, target, problem.layout.levels[columns])

        rows = len(problem.train)
        settings = boosting.settings(
            classes,
            problem.seed,
            learning_rate=0.25 if problem.effort < 0.5 or classes > 2 else 0.1,
            num_leaves=int(np.clip(rows // 100, 8, 127)),
            min_data_in_leaf=max(5, round(4 * len(train.rows) / rows)),
            feature_fraction=0.8,
            max_bin=int(np.clip(rows // 20, 63, 511)),
        )
        if classes == 2:
            settings["objective"] = "cross_entropy"
        rounds = _MOST_TREES * min(problem.effort, 3) / (classes / 2 if classes > 2 else 1)
        stopping = lgb.early_stopping(round(2 / settings["learning_rate"]), verbose=False, min_delta=2e-5)
        booster = lgb.train(
            settings, dataset(train), max(10, int(rounds)), [dataset(valid)], callbacks=[stopping]
        )
        up_to_best = lgb.Booster(model_str=booster.model_to_string())
        return cls(classes, up_to_best, columns, int(train.known.sum(axis=1).max()))

    def readiness(self, values: Floats) -> Floats:
        """(cases,): near 1 for a state like those that they were grown on, and near 0 for others."""
        known = ~np.isnan(values)
        count = known.sum(axis=1)
        read = known[:, self.columns].sum(axis=1)
        return ((read + 1) / (count + 1)) ** 4 * (count <= self.most_known)

    def outputs(self, values: Floats) -> Floats:
        return boosting.outputs(self.booster, values[:, self.columns], self.classes)

    def to_record(self) -> Record:
        return {"booster": boosting.packed(self.booster), "columns": self.columns, "most": self.most_known}

    @classmethod
    def from_record(cls, record: Record, classes: int) -> Self:
        return cls(classes, boosting.unpacked(record["booster"]), record["columns"], record["most"])
