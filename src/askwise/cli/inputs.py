"""The data files that the commands read, with their targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from askwise._live.stored_table import is_store, read_cases
from askwise._store.fitted import Fitted
from askwise.catalog.price_list import read_prices
from askwise.data.conversion import need_text
from askwise.data.reading import Reading
from askwise.data.row_kinds import total_rows, without_rows
from askwise.data.shapes import check_rows_are_cases, records_of
from askwise.data.spelling import Names, cell_text
from askwise.data.tables import find_column, read_table
from askwise.errors import AskwiseError, listing
from askwise.schema.codebook import Codebook, read_codebook
from askwise.schema.images import is_images, open_images
from askwise.schema.table import TableSchema
from askwise.schema.target_cells import without_codes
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
    def read(
        cls,
        data: Path,
        reading: Reading,
        roles: Roles,
        codebook_path: Path | None,
        outcomes: Path | None = None,
        case_id: str | None = None,
    ) -> "TrainingTable":
        """`data` may be a store. The columns of `roles` may be in `outcomes`, which `case_id` joins to it."""
        codebook = read_codebook(codebook_path)
        if is_store(data):
            frame = read_cases(data, ended_only=False)
            case_id, *about = frame.columns[:3]
            frame = frame.drop(columns=about)
        else:
            expect = [*roles.names, *filter(None, [case_id])]
            frame = read_table(data, reading, expect, verbatim=codebook.text_columns)
            frame = without_rows(frame, total_rows(frame))
        if outcomes is not None:
            frame = with_outcomes(frame, outcomes, case_id, reading, roles.names, only=True)
        try:
            targets = [find_column(frame, name) for name in roles.targets]
        except AskwiseError:
            check_rows_are_cases(frame)  # In a long table, the target may be one of the results.
            raise
        weight = roles.weight and find_column(frame, roles.weight)
        group = roles.group and find_column(frame, roles.group)
        _check_one_role_each([*targets, *filter(None, [weight, group])])
        return cls(
            cases=frame.drop(
                columns=[find_column(frame, name) for name in [*roles.names, *filter(None, [case_id])]]
            ),
            targets=without_codes(frame[targets], codebook, reading),
            weights=frame[weight] if weight else None,
            groups=frame[group] if group else records_of(frame),
            codebook=codebook,
        )

    @property
    def labels(self) -> pd.Series | pd.DataFrame:
        """The targets as `fit` takes them."""
        return self.targets.squeeze(axis="columns")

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
    if reading.decimal is None or not isinstance(policy.get("catalog"), Path):
        return policy
    return policy | {"catalog": read_prices(policy["catalog"], reading.decimal)}


def later_table(
    fitted: Fitted, data: Path, reading: Reading, expect: Sequence[str] = (), verbatim: Sequence[str] = ()
) -> pd.DataFrame:
    """A table for a fitted model, read as its training table was, or the ended cases of a store."""
    if not isinstance(fitted.schema, TableSchema):
        raise AskwiseError(f"{data} holds no images, and this model was fitted on images. Give images.")
    return read_cases(data) if is_store(data) else fitted.schema.table(data, reading, expect, verbatim)


def labelled(
    fitted: Fitted,
    data: Path,
    reading: Reading,
    target: str | Sequence[str] | None = None,
    outcomes: Path | None = None,
    case_id: str | None = None,
) -> tuple[Any, Any]:
    """The cases in `data`, with every column, and their outcomes.

    `target` names the column of each outcome, where that is not its name in training. Several outcomes
    come as a DataFrame, under the names of training. They may be in the file `outcomes`, by `case_id`.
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
    if outcomes is not None:
        frame = with_outcomes(
            frame, outcomes, frame.columns[0] if is_store(data) else case_id, reading, names, verbatim=coded
        )
    try:
        columns = [find_column(frame, name) for name in names]
    except AskwiseError as error:
        if fitted.advisor.approved is not None and not (target or outcomes):
            return frame, None  # The approved model's answers stand in.
        raise AskwiseError(
            f"{error} Name the column of outcomes with --target, or their file with --outcomes."
        ) from None
    return frame, fitted.schema.outcomes(frame[columns].set_axis(trained, axis=1)).squeeze(axis="columns")


def with_outcomes(
    frame: pd.DataFrame,
    path: Path,
    id_column: str | None,
    reading: Reading,
    wanted: Sequence[str] = (),
    only: bool = False,
    verbatim: Sequence[str] = (),
) -> pd.DataFrame:
    """`frame` with the `wanted` columns of `path`, and unless `only` with any others that it lacks.

    Rows are matched by the text of their ids. A case that `path` lacks gets empty cells.
    """
    if id_column is None:
        raise AskwiseError("--outcomes joins by id. Name the column of the cases' ids with --case-id.")
    ids = frame[find_column(frame, id_column)].map(cell_text)
    id_names = [id_column, "case_id", "id"]
    plain = Reading(decimal=reading.decimal, encoding=reading.encoding, dates=reading.dates)
    table = read_table(path, plain, [*wanted, *id_names], [*id_names, *verbatim])
    names = Names(table.columns)
    at = next((at for name in id_names if (at := names.find(name)) is not None), 0)
    table.index = pd.Index(table.pop(table.columns[at]).map(cell_text))
    table = table[table.index != ""]
    if table.index.has_duplicates:
        raise AskwiseError(
            f"{path} has several rows for the id "
            f"{listing(table.index[table.index.duplicated()].unique(), 3)}. Keep one row for each case."
        )
    if not ids.isin(table.index).any():
        raise AskwiseError(
            f"No id in {path}, such as {listing(table.index[:2])}, is that of a case, such as "
            f"{listing(ids[:2])}. Call its column of ids {id_column!r}, and check that they are written "
            "alike."
        )
    joined = table.convert_dtypes().reindex(ids).set_axis(frame.index)
    frame = frame.copy(deep=False)
    for label, cells in joined.items():
        own = Names(frame.columns).find(label)
        if Names(wanted).find(label) is not None or (own is None and not only):
            frame[label if own is None else frame.columns[own]] = cells
    return frame


def _check_one_role_each(columns: Sequence[Any]) -> None:
    for column in columns:
        if columns.count(column) > 1:
            raise AskwiseError(
                f"The column {column!r} is named twice among --target, --weight and --group. Name it once."
            )
