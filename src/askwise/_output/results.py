"""Predictions and replays in the user's own terms: class names, units and item names."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Floats
from askwise.catalog.items import Catalog
from askwise.catalog.name_lists import join_names
from askwise.data.tables import find_column
from askwise.errors import AskwiseError
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.policy.state import is_audited
from askwise.policy.step import STOPS
from askwise.policy.thresholds import ZONES, decide, zones
from askwise.schema.cases import Cases
from askwise.schema.table import TableSchema
from askwise.tasks import Task


def prediction_fields(prediction: Floats, task: Task, policy: Policy) -> dict[str, Any]:
    """The fields of an `Advice` that come from one case's prediction, (1, width)."""
    fields = task.result_fields(prediction, _decision(prediction, task, policy))
    if policy.has_zones:
        fields["zone"] = ZONES[zones(prediction, policy)[0]]
    if policy.cutoffs.set_at is not None:
        blocks = zip(task.parts, task.split(prediction), strict=True)
        ranges = {part.name: _ranges(block, part, policy)[0] for part, block in blocks}
        fields["interval" if task.is_numeric else "prediction_set"] = (
            ranges if task.is_several else ranges[task.name]
        )
    return fields


def replay_table(fitted: Fitted, data: Any, policy: Policy, case_id: Any = None) -> pd.DataFrame:
    """One row for each case of `data`. `case_id` is the name of a column of ids, or the ids themselves."""
    names_a_column = isinstance(case_id, str)
    if isinstance(fitted.schema, TableSchema):
        id_columns = [case_id] if names_a_column else []
        data = fitted.schema.table(data, expect=id_columns, verbatim=id_columns)
    elif names_a_column:
        raise AskwiseError("Images have no columns. Give case_id one id for each image.", ("case_id",))
    if names_a_column:
        case_id = data[find_column(data, case_id)]
    index = data.index if isinstance(data, pd.DataFrame) else None
    parts: Iterable[Cases] = fitted.schema.batches(data, fitted.advisor.model.batch)
    case_ids = None
    audited = None
    if case_id is not None:
        parts = list(parts)
        case_ids = _one_for_each(case_id, sum(map(len, parts)))
    elif policy.audit and index is not None:
        audited = is_audited(index, policy.audit)
    outcome = replay(fitted.advisor, parts, policy, case_ids=case_ids, audited=audited)
    return pd.DataFrame(outcome_columns(outcome, fitted.task, policy), index=index)


def outcome_columns(outcome: Outcome, task: Task, policy: Policy) -> dict[str, Any]:
    columns = task.result_columns(outcome.prediction, _decision(outcome.prediction, task, policy))
    if policy.cutoffs.set_at is not None:
        columns |= _range_columns(outcome.prediction, task, policy)
    columns["cost"] = outcome.cost
    columns["items"] = [join_names(receipt) for receipt in receipts(outcome, policy.catalog)]
    columns["stop"] = np.array(STOPS)[outcome.stop]
    if policy.has_zones:
        columns["zone"] = np.array(ZONES)[zones(outcome.prediction, policy)]
    if policy.in_rounds:
        columns["rounds"] = outcome.rounds
        if policy.catalog.has_delays:
            columns["wait"] = outcome.wait
    if policy.audit is not None:
        columns["audited"] = outcome.audited
    return columns


def receipts(outcome: Outcome, catalog: Catalog) -> list[list[str]]:
    """For each case, the names of its items and fees in the order paid."""
    lengths = (outcome.path >= 0).sum(axis=1).tolist()
    paths = [path[:length] for path, length in zip(outcome.path.tolist(), lengths, strict=True)]
    if not catalog.repeated_fees:
        return [catalog.receipt([path]) for path in paths]
    return [
        catalog.receipt(_by_turn(path, turns))
        for path, turns in zip(paths, outcome.turn.tolist(), strict=True)
    ]


def _by_turn(path: list[int], turns: list[int]) -> list[list[int]]:
    groups = groupby(zip(turns, path, strict=False), key=itemgetter(0))
    return [[item for _, item in group] for _, group in groups]


def _decision(prediction: Floats, task: Task, policy: Policy) -> Any:
    """The class that the policy names, or None where that is left to the task."""
    return None if task.is_numeric or task.is_several else decide(prediction, policy)


def _ranges(prediction: Floats, task: Task, policy: Policy) -> list[list[Any]]:
    """For one target: each case's prediction set, or the two ends of its interval."""
    if not task.is_numeric:
        sets = policy.cutoffs.sets(prediction)
        return [[task.labels[number] for number in np.flatnonzero(members)] for members in sets]
    mean = task.decode(task.decide(prediction))
    reach = task.std(prediction) * np.asarray(policy.cutoffs.set_at)
    return np.c_[mean - reach, mean + reach].tolist()


def _range_columns(prediction: Floats, task: Task, policy: Policy) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for part, block in zip(task.parts, task.split(prediction), strict=True):
        suffix = f"_{part.name}" if task.is_several else ""
        ranges = _ranges(block, part, policy)
        if part.is_numeric:
            columns[f"lower{suffix}"] = [lower for lower, _ in ranges]
            columns[f"upper{suffix}"] = [upper for _, upper in ranges]
        else:
            columns[f"prediction_set{suffix}"] = [join_names(map(str, members)) for members in ranges]
    return columns


def _one_for_each(case_id: Any, count: int) -> Sequence[Any]:
    ids = list(case_id) if np.iterable(case_id) else []
    if len(ids) != count:
        raise AskwiseError(
            f"There are {count:,} cases. Give case_id one id for each, or the name of a column of ids.",
            ("case_id",),
        )
    return ids
