"""Predictions and replays in the user's own terms: class names, units and item names."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Floats
from askwise._utils.progress import track
from askwise._utils.threads import streamed
from askwise.catalog.items import Catalog
from askwise.catalog.name_lists import join_names
from askwise.data.tables import find_column
from askwise.errors import AskwiseError
from askwise.policy.options import Policy
from askwise.policy.reasons import reasons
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


def replay_table(
    fitted: Fitted, data: Any, policy: Policy, case_id: Any = None, explain: bool = False
) -> pd.DataFrame:
    """One row for each case of `data`. `case_id` is the name of a column of ids, or the ids themselves."""
    names_a_column = isinstance(case_id, str)
    if isinstance(fitted.schema, TableSchema):
        id_columns = [case_id] if names_a_column else []
        stake_columns = [policy.stake] if isinstance(policy.stake, str) else []
        data = fitted.schema.table(data, expect=id_columns + stake_columns, verbatim=id_columns)
    elif names_a_column:
        raise AskwiseError("Images have no columns. Give case_id one id for each image.", ("case_id",))
    if names_a_column:
        case_id = data[find_column(data, case_id)]
    index = data.index if isinstance(data, pd.DataFrame) else None
    parts = fitted.batches(data, policy)
    case_ids = None
    audited = None
    if case_id is not None or explain:
        parts = list(parts)
    if case_id is not None:
        case_ids = _one_for_each(case_id, sum(map(len, parts)))
    elif policy.audit and index is not None:
        audited = is_audited(index, policy.audit)
    outcome = checked_replay(fitted, parts, policy, case_ids=case_ids, audited=audited)
    columns = outcome_columns(outcome, fitted, policy)
    if explain:
        columns["reasons"] = reasons_column(Cases.joined(list(parts)), outcome, fitted, policy)
    return pd.DataFrame(columns, index=index)


def checked_replay(fitted: Fitted, parts: Iterable[Cases], policy: Policy, **ids: Any) -> Outcome:
    """Replay a user's cases, unless their table lacks a column that is asked for or has one that is far."""
    if not isinstance(parts, list):  # Images have neither fault.
        return replay(fitted.advisor, parts, policy, **ids)
    outcome = replay(fitted.advisor, list(checked_batches(parts, policy)), policy, **ids)
    refuse_lacking(parts[0].lacking, policy, outcome)
    return outcome


def reasons_column(cases: Cases, outcome: Outcome, fitted: Fitted, policy: Policy) -> list[str]:
    """Each case's reasons, as JSON."""
    bought = outcome.bought
    values = cases.values.copy()
    values[~policy.catalog.columns_of(bought)] = np.nan

    def of_case(case: int) -> str:
        found = reasons(fitted.advisor, policy, values[case], bought[case], outcome.prediction[case])
        return json.dumps(found, ensure_ascii=False)

    return list(track(streamed(of_case, range(len(cases))), "Finding the reasons", len(cases)))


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
