"""The catalog as the user writes it: a table of items and their prices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from askwise._utils.arrays import Record
from askwise.catalog.condition_text import parse_condition
from askwise.catalog.conditions import Clause
from askwise.catalog.entry import Entry
from askwise.catalog.items import Catalog
from askwise.catalog.name_lists import split_names
from askwise.catalog.rows import Row, read_prices, read_rows, text_of
from askwise.errors import AskwiseError, listing, suggestion, warn
from askwise.io.spelling import Names
from askwise.schema.cases import Schema

__all__ = ["catalog_as_rows", "read_catalog", "read_prices", "repriced"]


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
        warn(
            f"The new prices also change {', '.join(differences[:5])}{rest}. Only their costs are used. "
            "To change anything else, fit again with the new catalog."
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
            question=text_of(row.get("question")) or self._codebook_question(columns),
            only_if=text_of(row.get("only_if")),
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
        text = text_of(row.get("only_if"))
        try:
            return parse_condition(text, self.schema)
        except AskwiseError as error:
            raise AskwiseError(
                f"The only_if of {row['item']!r}, {text!r:.80}, cannot be read. {error}"
            ) from None


def _look_up(cell: Any, names: Names, subject: str, kind: str) -> tuple[int, ...]:
    """The numbers of the names that `cell` lists, once each."""
    if pd.api.types.is_list_like(cell):
        wanted = [text for part in cell if (text := text_of(part))]
    else:
        wanted = split_names(text_of(cell), lambda name: names.find(name) is not None)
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
