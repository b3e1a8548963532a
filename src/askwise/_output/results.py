"""Predictions and replays in the user's own terms: class names, units and item names."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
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
from askwise.policy.stops import CHECK, STOPS
from askwise.policy.table_checks import checked_batches, refuse_lacking
from askwise.policy.thresholds import ZONES, decide, zones
from askwise.schema.cases import Cases
from askwise.schema.table import TableSchema
from askwise.tasks import Task


def prediction_fields(
    prediction: Floats, task: Task, policy: Policy, held_up: bool = False
) -> dict[str, Any]:
    """The fields of an `Advice` that come from one case's prediction, (1, width).

    A case that is `held_up` by a far value has no zone, set or interval.
    """
    fields = task.result_fields(prediction, decide(prediction, policy, task))
    if held_up:
        return fields
    if policy.has_zones:
        fields["zone"] = ZONES[zones(prediction, policy)[0]]
    if policy.cutoffs.set_at is not None:
        ranges = [part.ranges(block, policy.cutoffs.set_at)[0] for part, block in task.blocks(prediction)]
        fields[task.range_name] = task.by_target(ranges)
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
    batches = fitted.schema.batches(data, fitted.advisor.model.batch)
    case_ids = None
    audited = None
    if case_id is not None:
        parts = list(batches)
        batches = iter(parts)
        case_ids = _one_for_each(case_id, sum(map(len, parts)))
    elif policy.audit and index is not None:
        audited = is_audited(index, policy.audit)
    outcome = checked_replay(fitted, batches, policy, case_ids=case_ids, audited=audited)
    return pd.DataFrame(outcome_columns(outcome, fitted, policy), index=index)


def checked_replay(fitted: Fitted, batches: Iterator[Cases], policy: Policy, **ids: Any) -> Outcome:
    """Replay a user's cases, unless their table lacks a column that is asked for or has one that is far."""
    first = next(batches)
    outcome = replay(fitted.advisor, checked_batches(chain([first], batches), policy), policy, **ids)
    refuse_lacking(first.lacking, policy, outcome)
    return outcome


def outcome_columns(outcome: Outcome, fitted: Fitted, policy: Policy) -> dict[str, Any]:
    """A case that ends with `check` has no zone, set or interval."""
    task = fitted.task
    is_held_up = outcome.stop == CHECK
    columns = task.result_columns(outcome.prediction, decide(outcome.prediction, policy, task))
    if policy.cutoffs.set_at is not None:
        ranges = task.range_columns(outcome.prediction, policy.cutoffs.set_at)
        columns |= {name: pd.Series(cells).mask(is_held_up).array for name, cells in ranges.items()}
    columns["cost"] = outcome.cost
    columns["items"] = [join_names(receipt) for receipt in receipts(outcome, policy.catalog)]
    columns["stop"] = np.array(STOPS)[outcome.stop]
    if policy.has_zones:
        columns["zone"] = pd.Series(np.array(ZONES)[zones(outcome.prediction, policy)]).mask(is_held_up).array
    if policy.in_rounds:
        columns["rounds"] = outcome.rounds
        if policy.catalog.has_delays:
            columns["wait"] = outcome.wait
    if policy.audit is not None:
        columns["audited"] = outcome.audited
    columns["warnings"] = _far_columns(outcome, fitted.schema.names)
    return columns


def _far_columns(outcome: Outcome, names: list[str]) -> list[str]:
    cells = [""] * len(outcome.far)
    for case in np.flatnonzero(outcome.far.any(axis=1)):
        cells[case] = join_names(names[column] for column in np.flatnonzero(outcome.far[case]))
    return cells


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


def _one_for_each(case_id: Any, count: int) -> Sequence[Any]:
    ids = list(case_id) if np.iterable(case_id) else []
    if len(ids) != count:
        raise AskwiseError(
            f"There are {count:,} cases. Give case_id one id for each, or the name of a column of ids.",
            ("case_id",),
        )
    return ids
