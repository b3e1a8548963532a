"""The rows of a catalog, from a file, a table or Python objects, with each cell read."""

import math
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from askwise.errors import AskwiseError, listing, warn
from askwise.io import spelling
from askwise.io.spelling import Names
from askwise.io.tables import Reading, Source, check_distinct, read_table
from askwise.schema.columns import Number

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
    positions = _positions([str(label) for label in frame.columns])
    rows = [{field: cells[at] for field, at in positions.items()} for cells in frame.itertuples(index=False)]
    rows = [row for row in rows if text_of(row["item"]) or text_of(row["cost"])]
    if not rows:
        raise AskwiseError("The catalog has no items. Give each one a row with its 'item' and 'cost'.")
    numbers = [row.get(field) for row in rows for field in _NUMBERS]
    decimal = spelling.decimal_mark(cell for cell in numbers if isinstance(cell, str)) or "."
    for number, row in enumerate(rows, 1):
        name = row["item"] = text_of(row["item"])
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


def text_of(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if spelling.is_null(cell) else str(cell).strip()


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


def _positions(labels: list[str]) -> dict[str, int]:
    """Where each field is. A misspelt one is an error, since ignoring it would change the bill."""
    known = Names(FIELDS)
    meant = [known.find(label) for label in labels]
    check_distinct([FIELDS[number] for number in meant if number is not None], "The catalog")
    positions = {FIELDS[number]: at for at, number in enumerate(meant) if number is not None}
    others = [label for label, number in zip(labels, meant, strict=True) if number is None]
    for field in FIELDS:
        if field in positions:
            continue
        if slip := spelling.misspelling(field, others):
            raise AskwiseError(f"The catalog has a column {slip!r}. Did you mean {field!r}? Rename it.")
        if field in ("item", "cost"):
            raise AskwiseError(
                f"The catalog has no column {field!r}; it has {listing(labels) or 'none'}. Its header needs "
                f"'item' and 'cost', and may have {listing(FIELDS[2:])}."
            )
    if others:
        warn(f"The catalog's column {listing(others)} is ignored. Its fields are {listing(FIELDS, 20)}.")
    return positions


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
    word = spelling.fold(text_of(cell))
    if word not in _YES + _NO:
        raise AskwiseError(f"{field!r} of {item!r} is {listing([cell])}. Write yes or no, or leave it empty.")
    return word in _YES
