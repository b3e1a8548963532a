"""What a user gives for a live case, checked: its values by column, and its lists of names."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from askwise.catalog.items import Catalog
from askwise.errors import AskwiseError, suggestion
from askwise.schema.cases import Schema

_SPARE_NAMES = 1000
"""A list may repeat names, up to this many beyond what a case could need."""


def as_mapping(values: Any, field: str = "known") -> Mapping[Any, Any]:
    """One case's values by column, from a mapping, a Series or a table of one row."""
    if values is None or isinstance(values, dict | Mapping):
        return values or {}
    if hasattr(values, "to_dict") and getattr(values, "ndim", 0) == 1:
        return dict(values.to_dict())
    if hasattr(values, "to_dict") and len(values) == 1:
        return dict(values.to_dict("records")[0])
    raise AskwiseError(f'{field} must map columns to values for one case, as in {{"age": 63}}.', (field,))


def columns_named(schema: Schema, name: Any, field: tuple[str, ...] = ()) -> tuple[int, ...]:
    """The columns that a user means by `name`: one, or the parts of one that was split."""
    return schema.sources.get(name) or (schema.number_of(name, field),)


def names_in(given: Any, field: str, catalog: Catalog) -> list[Any]:
    """A list of names, from a collection or from a single name."""
    if given is None:
        return []
    if isinstance(given, str):
        return [given]
    if isinstance(given, list) and len(given) <= _SPARE_NAMES:
        return list(given)
    if not isinstance(given, Iterable):
        raise AskwiseError(f"{field} must be a list of names, not {given!r:.40}.", (field,))
    most = _SPARE_NAMES + catalog.width + len(catalog.entries) * (1 + len(catalog.repeated_fees))
    names = list(islice(given, most + 1))
    if len(names) > most:
        raise AskwiseError(f"{field} lists more than {most:,} names. List each one once.", (field,))
    return names


def entries_named(catalog: Catalog, given: Any, field: str) -> list[str]:
    """The catalog's own spelling of each item or fee in `given`. Only an `each_round` fee repeats."""
    found: list[str] = []
    if given is None:
        return found
    seen = set()
    for name in map(str, names_in(given, field, catalog)):
        entry = catalog.entry_named(name)
        if entry is None:
            hint = suggestion(name, (entry.name for entry in catalog.entries))
            raise AskwiseError(f"{field} names {name!r:.60}, which is not an item. {hint}", (field,))
        if entry.each_round or entry.name not in seen:
            found.append(entry.name)
            seen.add(entry.name)
    return found
