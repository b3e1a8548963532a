"""The data files that the commands read, with their targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from askwise._store.fitted import Fitted
from askwise.catalog.price_list import read_prices
from askwise.data.codes import need_text
from askwise.data.reading import Reading
from askwise.data.shapes import warn_of_shape
from askwise.data.tables import find_column, read_table
from askwise.errors import AskwiseError, listing
from askwise.schema.codebook import Codebook, read_codebook
from askwise.schema.images import is_images, open_images
from askwise.schema.table import TableSchema
from askwise.tasks import looks_numeric


@dataclass(frozen=True)
class Roles:
    """The columns of a training table that are not items, as the user named them."""

    targets: Sequence[str] = ()
    ignored: Sequence[str] = ()
    weight: str | None = None
    group: str | None = None

    @property
    def names(self) -> list[str]:
        return [*self.targets, *filter(None, [self.weight, self.group]), *self.ignored]


@dataclass(frozen=True)
class TrainingTable:
    """A table of past cases, divided by the roles of its columns."""

    cases: pd.DataFrame
    targets: pd.DataFrame
    weights: pd.Series | None
    groups: pd.Series | None
    codebook: Codebook

    @classmethod
    def read(cls, data: Path, reading: Reading, roles: Roles, codebook_path: Path | None) -> "TrainingTable":
        codebook = read_codebook(codebook_path)
        frame = read_table(data, reading, expect=roles.names, verbatim=codebook.text_columns)
        try:
            targets = [find_column(frame, name) for name in roles.targets]
        except AskwiseError:
            warn_of_shape(frame)  # In a long table, the target may be one of the results.
            raise
        weight = roles.weight and find_column(frame, roles.weight)
        group = roles.group and find_column(frame, roles.group)
        _check_one_role_each([*targets, *filter(None, [weight, group])])
        return cls(
            cases=frame.drop(columns=[find_column(frame, name) for name in roles.names]),
            targets=codebook.outcomes(frame[targets]),
            weights=frame[weight] if weight else None,
            groups=frame[group] if group else None,
            codebook=codebook,
        )

    @property
    def labels(self) -> pd.Series | pd.DataFrame:
        """The targets as `fit` takes them."""
        return self.targets.iloc[:, 0] if self.targets.shape[1] == 1 else self.targets

    def is_numeric(self, task: str | None) -> bool:
        """Whether the targets are quantities. `task` decides, then the codebook, then the cells."""
        if task is not None:
            return task == "regression"
        entries = [self.codebook.entry(name) for name in self.targets]
        if all(entry.choices for entry in entries):
            return False
        return all(entry.unit for entry in entries) or looks_numeric(self.labels)


def priced(policy: dict[str, Any], reading: Reading) -> dict[str, Any]:
    """The policy options, with new prices read by the same decimal mark as the cases."""
    if "catalog" not in policy:
        return policy
    return policy | {"catalog": read_prices(policy["catalog"], reading.decimal)}


def later_table(
    fitted: Fitted, data: Path, reading: Reading, expect: Sequence[str] = (), verbatim: Sequence[str] = ()
) -> pd.DataFrame:
    """A table for a fitted model, read as its training table was. See `read_table` for the lists."""
    if not isinstance(fitted.schema, TableSchema):
        raise AskwiseError(f"{data} holds no images, and this model was fitted on images. Give images.")
    return fitted.schema.table(data, reading, expect, verbatim)


def labelled(
    fitted: Fitted, data: Path, reading: Reading, target: str | Sequence[str] | None = None
) -> tuple[Any, Any]:
    """The cases in `data`, with every column, and their outcomes.

    `target` names the column of each outcome, where that is not its name in training. Several outcomes
    come as a DataFrame, under the names of training.
    """
    if is_images(data):
        return open_images(data), None
    trained = [part.name for part in fitted.task.parts]
    names = [target] if isinstance(target, str) else list(target or trained)
    if len(names) != len(trained):
        raise AskwiseError(
            f"The model predicts {listing(trained)}. Give --target once for each, in that order."
        )
    coded = [name for name, part in zip(names, fitted.task.parts, strict=True) if need_text(part.labels)]
    frame = later_table(fitted, data, reading, names, verbatim=coded)
    try:
        columns = [find_column(frame, name) for name in names]
    except AskwiseError as error:
        raise AskwiseError(f"{error} Name the column of outcomes with --target.") from None
    outcomes = fitted.schema.outcomes(frame[columns].set_axis(trained, axis=1))
    return frame, outcomes if fitted.task.is_several else outcomes.iloc[:, 0]


def _check_one_role_each(columns: Sequence[Any]) -> None:
    for column in columns:
        if columns.count(column) > 1:
            raise AskwiseError(
                f"The column {column!r} is named twice among --target, --weight and --group. Name it once."
            )
