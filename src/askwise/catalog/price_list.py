"""The catalog as the user writes it: a table of items and their prices."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from askwise._utils.arrays import Record
from askwise.catalog.conditions import Clause, parse_condition
from askwise.catalog.items import Catalog, Entry
from askwise.catalog.name_lists import split_names
from askwise.data import spelling
from askwise.data.spelling import Names, cell_text, in_double
from askwise.data.tables import (
    Reading,
    Source,
    find_fields,
    is_list_of_dicts,
    is_source,
    read_table,
)
from askwise.errors import AskwiseError, listing, suggestion, warn
from askwise.schema.cases import Schema
from askwise.schema.columns import Category, Number
from askwise.schema.images import OVERVIEW, ImageSchema
from askwise.schema.table import TableSchema

FIELDS = ("item", "cost", "columns", "requires", "question", "only_if", "always", "delay", "each_round")
_NUMBERS = ("cost", "delay")
_YES = ("yes", "y", "true", "t", "1", "x")
_NO = ("no", "n", "false", "f", "0", "")

Row = dict[str, Any]
"""The cells of the fields that the catalog has. `item`, `cost`, `delay` and the yes-or-no ones are read."""


def read_prices(source: Source, decimal: str | None = None) -> pd.DataFrame:
    """A catalog's file as a table, with the names in it as they were typed."""
    texts = [field for field in FIELDS if field not in _NUMBERS]
    return read_table(source, Reading(decimal=decimal), FIELDS, texts)


def read_rows(source: Any) -> list[Row]:
    """Each row that is not empty, with a name of its own and a valid price."""
    frame = _frame(source)
    columns = {field: in_double(frame[label]).tolist() for field, label in _field_labels(frame).items()}
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    rows = [row for row in rows if cell_text(row["item"]) or cell_text(row["cost"])]
    if not rows:
        raise AskwiseError("The catalog has no items. Give each one a row with its 'item' and 'cost'.")
    numbers = [row.get(field) for row in rows for field in _NUMBERS]
    decimal = spelling.decimal_mark(cell for cell in numbers if isinstance(cell, str)) or "."
    for number, row in enumerate(rows, 1):
        name = row["item"] = cell_text(row["item"])
        if not name:
            raise AskwiseError(f"Row {number} of the catalog needs a name under 'item'.")
        row["cost"] = _price(name, row["cost"], decimal)
        if "delay" in row:
            row["delay"] = _delay(name, row["delay"], decimal)
        for field in row.keys() & {"always", "each_round"}:
            row[field] = _is_yes(name, field, row[field])
    if twice := [name for name, count in Counter(row["item"] for row in rows).items() if count > 1]:
        raise AskwiseError(f"The catalog lists {listing(twice)} more than once. Keep one row for each item.")
    return rows


def _frame(source: Any) -> pd.DataFrame:
    if is_source(source):
        return read_prices(source)
    if isinstance(source, Mapping) and isinstance(source.get("item"), list | tuple):
        return pd.DataFrame(source)
    if isinstance(source, Mapping | pd.Series):
        return pd.DataFrame(list(source.items()), columns=["item", "cost"], dtype=object)
    if is_list_of_dicts(source):
        return pd.DataFrame(list(source), dtype=object)
    raise AskwiseError(
        f"A catalog is a path, a DataFrame, a list of dicts or {{item: cost}}, not {listing([source])}."
    )


def _field_labels(frame: pd.DataFrame) -> dict[str, Any]:
    labels = find_fields(frame, FIELDS, "The catalog")
    for field in ("item", "cost"):
        if field not in labels:
            raise AskwiseError(
                f"The catalog has no column {field!r}; it has {listing(frame.columns) or 'none'}. Its header "
                f"needs 'item' and 'cost', and may have {listing(FIELDS[2:])}."
            )
    if others := [label for label in frame.columns if label not in labels.values()]:
        warn(f"The catalog's column {listing(others)} is ignored. Its fields are {listing(FIELDS, 20)}.")
    return labels


def _number(cell: Any, decimal: str) -> float | None:
    return Number("", max=math.inf, decimal=decimal).read(cell)


def _price(item: str, cell: Any, decimal: str) -> float:
    try:
        cost = 0.0 if spelling.fold(cell) == "free" else _number(cell, decimal)
    except AskwiseError:
        raise AskwiseError(
            f"The cost of {item!r} is {listing([cell])}, which is not a price. Write a number, such as 12.50."
        ) from None
    if cost is None:
        raise AskwiseError(f"The catalog gives no cost for {item!r}. Write its price, or 0 if it is free.")
    if cost < 0:
        raise AskwiseError(f"The cost of {item!r} is negative ({cost:g}). Write a price of 0 or more.")
    return float(cost)


def _delay(item: str, cell: Any, decimal: str) -> float | None:
    mistake = AskwiseError(
        f"The delay of {item!r} is {listing([cell])}. Write a number of 0 or more, with no unit, "
        "and use the same unit for every item."
    )
    try:
        delay = _number(cell, decimal)
    except AskwiseError:
        raise mistake from None
    if delay is not None and delay < 0:
        raise mistake
    return None if delay is None else float(delay)


def _is_yes(item: str, field: str, cell: Any) -> bool:
    word = spelling.fold(cell_text(cell))
    if word not in _YES + _NO:
        raise AskwiseError(f"{field!r} of {item!r} is {listing([cell])}. Write yes or no, or leave it empty.")
    return word in _YES


def patch_catalog(schema: ImageSchema) -> Catalog:
    """Each patch is an item of cost 1. The overview, if there is one, is free."""
    patches, width = len(schema.grid), len(schema.names)
    entries = [Entry(schema.names[n], 1.0, (n,), question=schema.question(n)) for n in range(patches)]
    if schema.overview:
        tiles = tuple(range(patches, width))
        entries.insert(0, Entry(OVERVIEW, 0.0, tiles, question="The whole image at low resolution"))
    return Catalog(entries, width)


def read_catalog(source: Any, schema: Schema) -> tuple[Catalog, list[int]]:
    """The catalog over the columns that some item reveals, and the numbers of those columns in `schema`."""
    rows = read_rows(source)
    reader = _EntryReader([row["item"] for row in rows], schema)
    entries = [reader.entry(row) for row in rows]
    kept = sorted({column for entry in entries for column in entry.columns})
    required = {name for entry in entries for name in entry.requires}
    position = {column: number for number, column in enumerate(kept)}
    for entry in entries:
        _check(entry, required, position, schema)
    catalog = Catalog([_renumbered(entry, position) for entry in entries], len(kept))
    if left_out := [name for number, name in enumerate(schema.names) if number not in position]:
        warn(f"No item in the catalog reveals {listing(left_out, 30)}. Such columns are left out.")
    return catalog, kept


def repriced(catalog: Catalog, source: Any, schema: Schema) -> Catalog:
    """`catalog` at the prices in `source`: a catalog, or a dict of item to cost. Other items keep theirs."""
    names = [entry.name for entry in catalog.entries]
    reader = _EntryReader(names, schema)
    costs = {}
    differences = []
    for row in read_rows(source):
        number = reader.items.find(row["item"])
        if number is None:
            raise AskwiseError(
                f"The new prices name {row['item']!r}, which is not an item of this model. "
                f"{suggestion(row['item'], names)} To add an item, fit again."
            )
        entry = catalog.entries[number]
        costs[entry.name] = row["cost"]
        differences += [f"{field!r} of {entry.name!r}" for field in reader.differences(row, entry)]
    if differences:
        rest = f" and {len(differences) - 5} more" if len(differences) > 5 else ""
        raise AskwiseError(
            f"The new prices also change {', '.join(differences[:5])}{rest}, which only a new fit can do. "
            "Fit again with the new catalog, or give only its columns 'item' and 'cost'."
        )
    return catalog.repriced(costs)


def catalog_as_rows(catalog: Catalog, columns: Sequence[str]) -> list[Record]:
    """The entries as JSON types, which `read_catalog` takes back. `columns` are the columns' names.

    A field of the work-up rules is there only where it is set.
    """
    rows = []
    for entry in catalog.entries:
        row: Record = {
            "item": entry.name,
            "cost": entry.cost,
            "columns": [columns[number] for number in entry.columns],
            "requires": list(entry.requires),
            "question": entry.question,
        }
        rules = {"only_if": entry.only_if, "always": entry.always, "each_round": entry.each_round}
        row |= {field: value for field, value in rules.items() if value}
        rows.append(row if entry.delay is None else row | {"delay": entry.delay})
    return rows


class _EntryReader:
    """Resolves the names in a row against the catalog's items and the data's columns."""

    def __init__(self, items: Sequence[str], schema: Schema) -> None:
        self.item_names = list(items)
        self.items = Names(items)
        self.schema = schema
        by_name = {name: (number,) for number, name in enumerate(schema.names)} | schema.sources
        self.columns = Names(list(by_name))
        self.column_numbers = list(by_name.values())
        """For each of `columns`. A column of the user's table may have become several."""

    def entry(self, row: Row) -> Entry:
        columns = self._revealed(row)
        return Entry(
            name=row["item"],
            cost=row["cost"],
            columns=columns,
            requires=self._required(row),
            question=cell_text(row.get("question")) or self._codebook_question(columns),
            only_if=cell_text(row.get("only_if")),
            clauses=self._clauses(row),
            always=row.get("always", False),
            delay=row.get("delay"),
            each_round=row.get("each_round", False),
        )

    def differences(self, row: Row, entry: Entry) -> list[str]:
        """The fields of `row`, beside its cost and its question, that say something other than `entry`."""
        plain = [field for field in ("always", "delay", "each_round") if field in row]
        different: list[str] = [field for field in plain if row[field] != getattr(entry, field)]
        lists: dict[str, tuple[Any, Any]] = {
            "columns": (self._revealed, entry.columns),
            "requires": (self._required, entry.requires),
            "only_if": (self._clauses, entry.clauses),
        }
        for field, (read, fitted) in lists.items():
            try:
                if field in row and set(read(row)) != set(fitted):
                    different.append(field)
            except AskwiseError:  # It names something that the model does not have.
                different.append(field)
        return different

    def _revealed(self, row: Row) -> tuple[int, ...]:
        subject = f"The catalog's item {row['item']!r} reveals"
        listed = _look_up(row.get("columns"), self.columns, subject, "a column of the data")
        if not listed and (own := self.columns.find(row["item"])) is not None:
            listed = (own,)
        return tuple(dict.fromkeys(column for at in listed for column in self.column_numbers[at]))

    def _codebook_question(self, columns: tuple[int, ...]) -> str:
        """Only an item that reveals one column of the user's table has one."""
        sources = {self.schema.source_of(self.schema.names[column]) for column in columns}
        return self.schema.question_of(sources.pop()) if len(sources) == 1 else ""

    def _required(self, row: Row) -> tuple[str, ...]:
        subject = f"The catalog's item {row['item']!r} requires"
        return tuple(
            self.item_names[at] for at in _look_up(row.get("requires"), self.items, subject, "an item")
        )

    def _clauses(self, row: Row) -> tuple[Clause, ...]:
        text = cell_text(row.get("only_if"))
        try:
            clauses = parse_condition(text, self.schema)
            for clause in clauses:
                _check_not_pooled(clause, text, self.schema)
            return clauses
        except AskwiseError as error:
            raise AskwiseError(
                f"The only_if of {row['item']!r}, {text!r:.80}, cannot be read. {error}"
            ) from None


def _check_not_pooled(clause: Clause, text: str, schema: Schema) -> None:
    """A condition on one rare category must not come to hold for all of them."""
    column = schema.columns[clause.column] if isinstance(schema, TableSchema) else None
    if (
        isinstance(column, Category)
        and column.other
        and column.other.lower() not in text.lower()
        and column.read(column.other) in clause.values
    ):
        raise AskwiseError(
            f"It names a rare or unknown answer to {column.name!r}. List that column's choices in a codebook."
        )


def _look_up(cell: Any, names: Names, subject: str, kind: str) -> tuple[int, ...]:
    """The numbers of the names that `cell` lists, once each."""
    if pd.api.types.is_list_like(cell):
        wanted = [text for part in cell if (text := cell_text(part))]
    else:
        wanted = split_names(cell_text(cell), lambda name: names.find(name) is not None)
    numbers = []
    for name in wanted:
        if (number := names.find(name)) is None:
            hint = " Put '|' between the names in a list." if "," in name or ";" in name else ""
            raise AskwiseError(
                f"{subject} {name!r}, which is not {kind}. {suggestion(name, names.exact)}{hint}"
            )
        numbers.append(number)
    return tuple(dict.fromkeys(numbers))


def _check(entry: Entry, required: set[str], revealed: dict[int, int], schema: Schema) -> None:
    if not entry.columns and entry.name not in required:
        raise AskwiseError(
            f"The catalog's item {entry.name!r} is not a column of the data, and no item requires it "
            f"as a fee. {suggestion(entry.name, schema.names)} Or list what it reveals under 'columns'."
        )
    if entry.always and not entry.columns:
        raise AskwiseError(
            f"{entry.name!r} is a fee, paid with the items that need it. Put 'always' on one of those."
        )
    if entry.each_round and entry.columns:
        raise AskwiseError(
            f"'each_round' is for fees, and {entry.name!r} reveals a column, so it is bought only once."
        )
    for clause in entry.clauses:
        if clause.column not in revealed:
            raise AskwiseError(
                f"The only_if of {entry.name!r} names {schema.names[clause.column]!r}, which no item "
                "reveals. Add it to the catalog, with a cost of 0 if it is known from the start."
            )


def _renumbered(entry: Entry, position: dict[int, int]) -> Entry:
    columns = tuple(position[column] for column in entry.columns)
    clauses = tuple(replace(clause, column=position[clause.column]) for clause in entry.clauses)
    return replace(entry, columns=columns, clauses=clauses)
