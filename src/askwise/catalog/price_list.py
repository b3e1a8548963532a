"""The catalog as the user writes it: a table of items and their prices."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from askwise.catalog.items import Catalog, Entry
from askwise.errors import AskwiseError, listing, suggestion, warn
from askwise.io import spelling
from askwise.io.spelling import Names
from askwise.io.tables import Reading, Source, check_distinct, read_table
from askwise.schema.cases import Schema
from askwise.schema.columns import Number

_FIELDS = ("item", "cost", "columns", "requires", "question")


def read_prices(source: Source, decimal: str | None = None) -> pd.DataFrame:
    """A catalog's file as a table, with the names in it as they were typed."""
    names = [field for field in _FIELDS if field != "cost"]
    return read_table(source, Reading(decimal=decimal), _FIELDS, names)


def read_catalog(source: Any, schema: Schema) -> tuple[Catalog, list[int]]:
    """The catalog over the columns that some item reveals, and the numbers of those columns in `schema`."""
    rows = _rows(source)
    items, columns = Names(row["item"] for row in rows), Names(schema.names)
    entries = [_entry(row, items, columns) for row in rows]
    required = {name for entry in entries for name in entry.requires}
    for entry in entries:
        if not entry.columns and entry.name not in required:
            raise AskwiseError(
                f"The catalog's item {entry.name!r} is not a column of the data, and no item requires it "
                f"as a fee. {suggestion(entry.name, schema.names)} Or list what it reveals under 'columns'."
            )
    kept = sorted({column for entry in entries for column in entry.columns})
    position = {column: number for number, column in enumerate(kept)}
    entries = [
        replace(entry, columns=tuple(position[column] for column in entry.columns)) for entry in entries
    ]
    catalog = Catalog(entries, len(kept))
    if left_out := [name for number, name in enumerate(schema.names) if number not in position]:
        warn(f"No item in the catalog reveals {listing(left_out, 30)}. Such columns are left out.")
    return catalog, kept


def repriced(catalog: Catalog, source: Any) -> Catalog:
    """`catalog` at the prices in `source`: a catalog, or a dict of item to cost. Other items keep theirs."""
    names = [entry.name for entry in catalog.entries]
    items, costs = Names(names), {}
    for row in _rows(source):
        if (number := items.find(row["item"])) is None:
            raise AskwiseError(
                f"The new prices name {row['item']!r}, which is not an item of this model. "
                f"{suggestion(row['item'], names)} To add an item, fit again."
            )
        costs[names[number]] = row["cost"]
    return catalog.repriced(costs)


def _rows(source: Any) -> list[dict[str, Any]]:
    """Each row with all five fields, a name of its own and a valid price."""
    frame = _frame(source)
    fields = _fields([str(label) for label in frame.columns])
    cells = ({field: row[at] for field, at in fields.items()} for row in frame.itertuples(index=False))
    rows = [row for row in cells if _text(row["item"]) or _text(row["cost"])]
    if not rows:
        raise AskwiseError("The catalog has no items. Give each one a row with its 'item' and 'cost'.")
    decimal = spelling.decimal_mark(row["cost"] for row in rows if isinstance(row["cost"], str)) or "."
    for number, row in enumerate(rows, 1):
        row["item"] = _text(row["item"])
        if not row["item"] or "|" in row["item"]:
            raise AskwiseError(f"Row {number} of the catalog needs a name under 'item', and one without '|'.")
        row["cost"] = _price(row["item"], row["cost"], decimal)
    if twice := [name for name, count in Counter(row["item"] for row in rows).items() if count > 1]:
        raise AskwiseError(f"The catalog lists {listing(twice)} more than once. Keep one row for each item.")
    return rows


def _frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame | str | os.PathLike):
        return read_prices(source)
    if isinstance(source, Mapping) and isinstance(source.get("item"), list | tuple):
        return pd.DataFrame(source)
    if isinstance(source, Mapping | pd.Series):
        return pd.DataFrame(list(source.items()), columns=["item", "cost"], dtype=object)
    if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        return pd.DataFrame(list(source), dtype=object)
    raise AskwiseError(
        f"A catalog is a path, a DataFrame, a list of dicts or {{item: cost}}, not {listing([source])}."
    )


def _fields(labels: list[str]) -> dict[str, int]:
    """Where each field is. A misspelt one is an error, since ignoring it would change the bill."""
    meant = [Names(_FIELDS).find(label) for label in labels]
    check_distinct([_FIELDS[number] for number in meant if number is not None], "The catalog")
    fields = {_FIELDS[number]: at for at, number in enumerate(meant) if number is not None}
    others = [label for label, number in zip(labels, meant, strict=True) if number is None]
    for field in (field for field in _FIELDS if field not in fields):
        if slip := spelling.misspelling(field, others):
            raise AskwiseError(f"The catalog has a column {slip!r}. Did you mean {field!r}? Rename it.")
        if field in ("item", "cost"):
            raise AskwiseError(
                f"The catalog has no column {field!r}; it has {listing(labels) or 'none'}. Its header needs "
                "'item' and 'cost', and may have 'columns', 'requires' and 'question'."
            )
    return fields


def _price(item: str, cell: Any, decimal: str) -> float:
    try:
        cost = (
            0.0 if spelling.fold(cell) == "free" else Number(item, max=math.inf, decimal=decimal).read(cell)
        )
    except AskwiseError:
        raise AskwiseError(
            f"The cost of {item!r} is {listing([cell])}, which is not a price. Write a number, such as 12.50."
        ) from None
    if cost is None:
        raise AskwiseError(f"The catalog gives no cost for {item!r}. Write its price, or 0 if it is free.")
    if cost < 0:
        raise AskwiseError(f"The cost of {item!r} is negative ({cost:g}). Write a price of 0 or more.")
    return float(cost)


def _entry(row: Mapping[str, Any], items: Names, columns: Names) -> Entry:
    name = row["item"]
    if listed := _list(row.get("columns")):
        revealed = _look_up(listed, columns, f"The catalog's item {name!r} reveals", "a column of the data")
    else:
        revealed = [number for number in [columns.find(name)] if number is not None]
    needs = _look_up(_list(row.get("requires")), items, f"The catalog's item {name!r} requires", "an item")
    names = list(items.exact) if needs else []
    return Entry(
        name, row["cost"], tuple(revealed), tuple(names[at] for at in needs), _text(row.get("question"))
    )


def _look_up(wanted: Sequence[str], names: Names, subject: str, kind: str) -> list[int]:
    numbers = []
    for name in wanted:
        if (number := names.find(name)) is None:
            hint = " Put '|' between the names in a list." if "," in name or ";" in name else ""
            raise AskwiseError(
                f"{subject} {name!r}, which is not {kind}. {suggestion(name, names.exact)}{hint}"
            )
        numbers.append(number)
    return list(dict.fromkeys(numbers))


def _list(cell: Any) -> list[str]:
    parts = cell if pd.api.types.is_list_like(cell) else _text(cell).split("|")
    return [text for part in parts if (text := _text(part))]


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if spelling.is_null(cell) else str(cell).strip()
