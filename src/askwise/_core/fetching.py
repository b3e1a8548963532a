"""What a user's `fetch` gives back: a reply, the sign that nothing was found, or an exception."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self, TypeVar

from askwise._core.inquiry import as_mapping, columns_named
from askwise.catalog.entry import Entry
from askwise.errors import AskwiseError, listing
from askwise.io.spelling import is_null
from askwise.schema.cases import Cases, Schema

Error = TypeVar("Error", bound=BaseException)


class _Sign(Enum):
    NO_RESULT = "no result"

    def __repr__(self) -> str:
        return "askwise.NO_RESULT"


NO_RESULT = _Sign.NO_RESULT
"""What `fetch` returns when the provider charged and found nothing. It is billed, and is no evidence."""


@dataclass
class Reply:
    """What was fetched for one item, sorted by what becomes of each part."""

    answers: list[tuple[Any, Any, Cases]] = field(default_factory=list)
    """Each of the item's own columns that is not empty: its key, its value, and the value encoded.
    Other items' columns were not paid for, and are not looked at."""
    unknown_keys: list[Any] = field(default_factory=list)
    is_billed: bool = False
    refusal: Exception | None = None

    @classmethod
    def read(cls, fetched: Any, item: Entry, schema: Schema) -> Self:
        """It raises nothing. A reply that cannot be used has a `refusal`, and is billed all the same."""
        reply = cls()
        with reply._refusing():
            entries = _entries(fetched, item, schema)
            own = {key: value for key, value in entries.items() if reply._belongs(key, item, schema)}
            if not own and not all(map(is_null, entries.values())):
                expected = listing(schema.names[column] for column in item.columns)
                raise AskwiseError(
                    f"fetch({item.name!r}) returned {listing(entries)}. It should return {expected}, or None."
                )
            for key, value in own.items():
                with reply._refusing():
                    reply._add(key, value, schema)
        return reply

    def _belongs(self, key: Any, item: Entry, schema: Schema) -> bool:
        try:
            return key == item.name or not set(item.columns).isdisjoint(columns_named(schema, key))
        except AskwiseError:
            self.unknown_keys.append(key)
            return False

    def _add(self, key: Any, value: Any, schema: Schema) -> None:
        if value is NO_RESULT:
            self.is_billed = True
            return
        encoded = schema.case({key: value}, strict=False)
        if encoded.answered.any():
            self.answers.append((key, value, encoded))
            self.is_billed = True

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.is_billed = True
            self.refusal = self.refusal or error


def _entries(fetched: Any, item: Entry, schema: Schema) -> Mapping[Any, Any]:
    """`fetched` by column. A bare value is that of the item's only column."""
    if fetched is NO_RESULT:
        return {item.name: NO_RESULT}
    if fetched is None or isinstance(fetched, Mapping) or hasattr(fetched, "to_dict"):
        return as_mapping(fetched)
    if len(item.columns) == 1:
        return {schema.names[item.columns[0]]: fetched}
    sources = {schema.source_of(schema.names[column]) for column in item.columns}
    return {sources.pop() if len(sources) == 1 else item.name: fetched}


def copy_of(error: Error) -> Error:
    """An exception of the same type and content. Its own `__init__`, which may take anything, is not run."""
    builtin: Any = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
    arguments = builtin.__reduce__(error)[1]
    try:
        twin: Error = builtin.__new__(type(error), *arguments)
        builtin.__init__(twin, *arguments)
    except TypeError:  # A type from an extension module can be made only in its own way.
        twin = copy.copy(error)
    vars(twin).update(vars(error))
    return twin
