"""What a protocol loses: its quality and cost beside the full model's, on cases that neither has seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from askwise._fit.training import refit
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Floats
from askwise._utils.progress import track
from askwise._utils.text import amount, printable, table
from askwise.export.distillation import distil
from askwise.export.distillation.leaves import Objective
from askwise.export.distillation.sample import followed
from askwise.models._protocol import Protocol
from askwise.policy.options import Policy
from askwise.policy.thresholds import ZONES, decide, zones
from askwise.tasks import Task
from askwise.tasks.labelled import LabelledCases

_FOLDS = 4
_ENOUGH_CASES = 1000
"""Cross-validation stops once it has held out this many cases."""
_MOST_CASES = 5000
_FOLD_EFFORT = 0.15
"""The share of the model's effort with which it is fitted again, so that all folds cost less than one fit."""
_FORMATS = {"auroc": "{:.3f}", "rmse": "{:.4g}", "relative_rmse": "{:.3f}"}
_FORMATS |= dict.fromkeys(("accuracy", "agreement", "sensitivity", *ZONES), "{:.1%}")
_LABELS = {"auroc": "AUROC", "rmse": "RMSE", "relative_rmse": "RMSE over SD", "mistakes": "cost of mistakes"}


class _Run(NamedTuple):
    """The model and then each protocol, and cases that none of them has seen."""

    models: Sequence[Fitted]
    cases: LabelledCases


@dataclass(frozen=True)
class Losses:
    """The full model beside protocols of a few sizes. It prints as a table."""

    table: pd.DataFrame
    """A row for the model, then one for each `max_leaves`, with `leaves`, the metrics, the share of
    each zone where there are zones, and the mean `cost`."""
    method: str
    """A sentence on how they were measured."""
    chosen: int
    """The `max_leaves` that was exported."""

    def __repr__(self) -> str:
        metrics = list(self.table.columns[2:-1])
        header = ["", "leaves", *(_LABELS.get(name, name) for name in metrics), "mean cost", ""]
        rows = []
        for row in self.table.to_dict("records"):
            is_model = pd.isna(row["max_leaves"])
            title = "the full model" if is_model else f"--max-leaves {row['max_leaves']}"
            quality = [
                _FORMATS[name].format(row[name]) if name in _FORMATS else amount(row[name])
                for name in metrics
            ]
            mark = "exported" if not is_model and row["max_leaves"] == self.chosen else ""
            rows.append([title, "" if is_model else row["leaves"], *quality, amount(row["cost"]), mark])
        return printable(f"{self.method}\n{table(header, rows, right=range(1, len(header) - 1))}")


@dataclass(frozen=True)
class SizeComparison:
    """A model, and its protocol for each of `sizes`."""

    fitted: Fitted
    policy: Policy
    sizes: list[int]
    protocols: list[Fitted]
    objectives: list[Objective]

    def on_test_cases(self, test: LabelledCases, chosen: int) -> Losses:
        test = test.at_most(_MOST_CASES)
        run = _Run([self.fitted, *self.protocols], test)
        return Losses(self._table([run]), f"On {len(test):,} test cases.", chosen)

    def cross_validated(self, data: LabelledCases, chosen: int) -> Losses | None:
        """None if the cases are too few. A model that has seen them is fitted again in each fold."""
        units = data.independent_count
        if units < 2 * _FOLDS:
            return None
        has_seen = self.fitted.share_seen([data.data.values]) or len(data) == self.fitted.settings["rows"]
        fold = self.fitted.task.folds(data.target, _FOLDS, np.random.default_rng(0), data.groups)
        held_out_before = np.bincount(fold).cumsum() - np.bincount(fold)
        runs = []
        for number in track(np.unique(fold[held_out_before[fold] < _ENOUGH_CASES]), "Cross-validating"):
            train = data[np.flatnonzero(fold != number)]
            model = self._refitted(train) if has_seen else self.fitted
            held_out = data[np.flatnonzero(fold == number)].at_most(_MOST_CASES)
            protocols = distil(model, train, self.policy, self.sizes, self.objectives).protocols
            runs.append(_Run([model, *protocols], held_out))
        method = f"By cross-validation, on {sum(len(run.cases) for run in runs):,} held-out cases."
        if has_seen:
            method += "\nThe model was fitted again with less effort, so every row is a little pessimistic."
        return Losses(self._table(runs), method, chosen)

    def _refitted(self, train: LabelledCases) -> Fitted:
        alone = replace(self.fitted, baselines={})
        effort = _FOLD_EFFORT * self.fitted.settings["effort"]
        return refit(alone, train, effort)

    def _table(self, runs: list[_Run]) -> pd.DataFrame:
        truth = np.concatenate([run.cases.target for run in runs])
        weights = np.concatenate([run.cases.relative_weights for run in runs])
        rows = []
        for number, size in enumerate([None, *self.sizes]):
            # A protocol follows its own options, so a calibrated model's thresholds are not laid over it.
            policy = self.policy if size is None else self.protocols[number - 1].policy({})
            outcomes = [followed(run.models[number], run.cases.data, policy) for run in runs]
            prediction = np.concatenate([outcome.prediction for outcome in outcomes])
            cost = np.average(np.concatenate([outcome.cost for outcome in outcomes]), weights=weights)
            quality = _quality(self.fitted.task, policy, prediction, truth, weights)
            leaves = None if size is None else leaf_count(self.protocols[number - 1])
            rows.append({"max_leaves": size, "leaves": leaves, **quality, "cost": cost})
        table = pd.DataFrame(rows).astype({"max_leaves": "Int64", "leaves": "Int64"})
        return table.rename(columns={"accuracy": "agreement"}) if self.fitted.advisor.approved else table


def sizes_around(max_leaves: int) -> list[int]:
    return sorted({max(1, max_leaves // 4), max(1, max_leaves // 2), max_leaves, 2 * max_leaves})


def leaf_count(protocol: Fitted) -> int:
    model = protocol.advisor.model
    assert isinstance(model, Protocol)
    return model.root.leaf_count


def _quality(task: Task, policy: Policy, prediction: Floats, truth: Any, weights: Floats) -> dict[str, float]:
    """Several targets give the mean of their figures."""
    decision = decide(prediction, policy, task)
    if task.is_numeric:
        errors = np.sqrt(np.average((decision - truth) ** 2, axis=0, weights=weights))
        return {"relative_rmse": errors.mean()} if task.is_several else {"rmse": float(errors) * task.scale}
    quality = {"accuracy": np.average(decision == truth, axis=0, weights=weights).mean()}
    if len(task.labels) == 2 and np.ptp(truth):
        quality["auroc"] = roc_auc_score(truth, prediction[:, 1], sample_weight=weights)
    if policy.error_costs is not None:
        quality["mistakes"] = np.average(policy.error_costs[truth, decision], weights=weights)
    if (is_flagged := truth == policy.cutoffs.flagged).any():
        quality["sensitivity"] = np.average((decision == truth)[is_flagged], weights=weights[is_flagged])
    for zone, name in enumerate(ZONES if policy.has_zones else ()):
        quality[name] = np.average(zones(prediction, policy) == zone, weights=weights)
    return quality
