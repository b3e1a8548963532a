"""Checks a table of new cases against a policy, and refuses one that would give wrong answers throughout.

A single far value only holds up its own case, which ends with `check`. A column that is absent, or in
another unit, is a fault of the whole table.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.data.tables import find_column
from askwise.errors import AskwiseError, listing
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.schema.cases import Cases, Schema

_TOO_MANY = 0.4
"""It is under a half, since in a skewed column even a wrong unit leaves the smallest values in range."""
_FEWEST_FAR = 10
"""Fewer far values than this are taken for slips in single cases, however short the table is."""


def checked_batches(parts: Iterable[Cases], policy: Policy) -> Iterator[Cases]:
    """`parts`, and after the last a refusal if one of their columns was mostly far."""
    counts = np.zeros((2, policy.catalog.width), int)
    for cases in parts:
        refuse_recoded(cases, policy)
        counts += far_counts(cases, policy)
        yield cases
    refuse_mostly_far(counts, _schema(policy))


def far_counts(cases: Cases, policy: Policy) -> Ints:
    """(2, columns): how many values are far, and how many there are. Counts of batches can be added."""
    in_use = policy.catalog.columns_of(~policy.closed)
    far = policy.far(cases.values) & in_use
    return np.array([far.sum(axis=0), cases.answered.sum(axis=0)])


def refuse_mostly_far(counts: Ints, schema: Schema) -> None:
    far, recorded = counts
    for column in np.flatnonzero((far >= _FEWEST_FAR) & (far > _TOO_MANY * recorded)):
        raise AskwiseError(
            f"{far[column]:,} of the {recorded[column]:,} values of {schema.names[column]!r} are far outside "
            "what training saw, as they would be in another unit. Convert them to the unit of training. "
            "If they are right, fit a model on cases like these, or name the column in confirmed "
            "(--confirmed)."
        )


def refuse_recoded(cases: Cases, policy: Policy) -> None:
    in_use = policy.catalog.columns_of(~policy.closed)[0]
    if names := [_schema(policy).names[column] for column in cases.recoded if in_use[column]]:
        raise AskwiseError(
            f"Most answers in {listing(names)} are categories that training never saw, or are outside the "
            "codebook's range. Write them as they were in training, or name the item in unavailable "
            "(--unavailable)."
        )


def refuse_lacking(lacking: tuple[int, ...], policy: Policy, outcome: Outcome | None = None) -> None:
    """`lacking` is `Cases.lacking`. Without an `outcome`, every item that is not unavailable is asked for."""
    if not lacking:
        return
    catalog = policy.catalog
    asked: Bools = ~policy.closed
    if outcome is not None:
        asked = np.atleast_2d((outcome.missed | outcome.bought).any(axis=0))
    is_lacking = np.isin(np.arange(catalog.width), np.setdiff1d(lacking, catalog.empty_columns))[None]
    columns = catalog.columns_of(asked) & is_lacking
    if not columns.any():
        return
    schema = _schema(policy)
    names = dict.fromkeys(schema.source_of(schema.names[column]) for column in np.flatnonzero(columns))
    items = [catalog.names[item] for item in np.flatnonzero(catalog.touched(columns) & asked)]
    raise AskwiseError(
        f"The data has no column {listing(names)}, which the model asks for. If it has another name there, "
        f"rename it. If it cannot be had, add it as an empty column, or name {listing(items)} in "
        "unavailable (--unavailable).",
        ("unavailable",),
    )


def read_stakes(table: Any, cases: Cases, policy: Policy, first_row: int = 0) -> Floats:
    """Each case's stake, from the column of `table` that the policy names. `cases` are its rows."""
    if not isinstance(table, pd.DataFrame):
        raise AskwiseError("These cases have no named columns. Give stake as a number.", ("stake",))
    cells = table[find_column(table, policy.stake)]
    stakes = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    if policy.stake_column is not None:
        stakes = cases.values[:, policy.stake_column]
    is_wrong = ~(np.isfinite(stakes) & (stakes >= 0)) & cases.answered.any(axis=1)
    for row in np.flatnonzero(is_wrong):
        found = "empty" if pd.isna(cells.iloc[row]) else listing([cells.iloc[row]])
        raise AskwiseError(
            f"The stake of row {first_row + row + 1:,} is {found}. Give each case a number of 0 or more "
            f"under {policy.stake!r}.",
            ("stake",),
        )
    return np.nan_to_num(stakes)


def _schema(policy: Policy) -> Schema:
    assert policy.schema is not None
    return policy.schema
