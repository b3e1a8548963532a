"""Text for a person at a terminal. Nothing that a user wrote is read as markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from askwise._utils.text import amount, printable, table


def say(text: str = "") -> None:
    print(printable(text))


def verdict(fields: Mapping[str, Any]) -> str:
    """A prediction with its probability or deviation, from the fields of an `Advice`."""
    if fields.get("proba") is None:
        return f"{amount(fields['prediction'])} ± {amount(fields['std'])}"
    return f"{fields['prediction']} ({fields['proba'][fields['prediction']]:.0%})"


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    say(table(header, rows, right))
