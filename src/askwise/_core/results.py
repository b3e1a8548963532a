"""Predictions and replays in the user's own terms: class names, units and item names."""

from typing import Any

import numpy as np
import pandas as pd

from askwise._core.fitted import Fitted
from askwise._utils.arrays import Floats
from askwise.catalog.items import Catalog
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.policy.step import STOPS, decide
from askwise.tasks.target import Target


def prediction_fields(prediction: Floats, target: Target, policy: Policy) -> dict[str, Any]:
    """The fields of an `Advice` that come from one case's prediction, (1, ...)."""
    set_at = policy.cutoffs.set_at
    if target.classes is None:
        mean, std = (float(part[0]) for part in in_units(prediction, target))
        fields: dict[str, Any] = {"prediction": mean, "std": std}
        return fields if set_at is None else fields | {"interval": [mean - set_at * std, mean + set_at * std]}
    labels = target.labels
    proba = dict(zip(labels, prediction[0].tolist(), strict=True))
    fields = {"prediction": labels[decide(prediction, policy)[0]], "proba": proba}
    if set_at is not None:
        fields["prediction_set"] = [labels[n] for n in np.flatnonzero(policy.cutoffs.sets(prediction)[0])]
    return fields


def in_units(prediction: Floats, target: Target) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of a numeric target."""
    return prediction[:, 0] * target.scale + target.mean, prediction[:, 1] * target.scale


def replay_table(fitted: Fitted, data: Any, policy: Policy) -> pd.DataFrame:
    """One row for each case of `data`."""
    outcome = replay(fitted.advisor, fitted.schema.batches(data, fitted.advisor.model.batch), policy)
    index = data.index if isinstance(data, pd.DataFrame) else None
    return pd.DataFrame(outcome_columns(outcome, fitted.target, policy), index=index)


def outcome_columns(outcome: Outcome, target: Target, policy: Policy) -> dict[str, Any]:
    return _prediction_columns(outcome.prediction, target, policy) | {
        "cost": outcome.cost,
        "items": _receipts(outcome, policy.catalog),
        "stop": np.array(STOPS)[outcome.stop],
    }


def _prediction_columns(prediction: Floats, target: Target, policy: Policy) -> dict[str, Any]:
    set_at = policy.cutoffs.set_at
    if target.classes is None:
        mean, std = in_units(prediction, target)
        ends = {} if set_at is None else {"lower": mean - set_at * std, "upper": mean + set_at * std}
        return {"prediction": mean, "std": std} | ends
    names = [str(label) for label in target.labels]
    columns: dict[str, Any] = {"prediction": target.classes[decide(prediction, policy)]}
    columns |= {f"p_{name}": proba for name, proba in zip(names, prediction.T, strict=True)}
    if set_at is not None:
        sets = policy.cutoffs.sets(prediction)
        columns["prediction_set"] = ["|".join(names[n] for n in np.flatnonzero(row)) for row in sets]
    return columns


def _receipts(outcome: Outcome, catalog: Catalog) -> list[str]:
    lengths = (outcome.path >= 0).sum(axis=1).tolist()
    return [
        "|".join(catalog.receipt(path[:n])) for path, n in zip(outcome.path.tolist(), lengths, strict=True)
    ]
