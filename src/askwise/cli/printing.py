"""Text for a person at a terminal. Nothing that a user wrote is read as markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from askwise._utils.text import amount, printable, table


def say(text: str = "") -> None:
    print(printable(text))


def verdict(fields: Mapping[str, Any]) -> str:
    """A prediction with its probability or deviation, from the fields of an `Advice`."""
    prediction = fields["prediction"]
    if isinstance(prediction, dict):
        return ", ".join(f"{name} {verdict(of_target(fields, name))}" for name in prediction)
    if fields.get("proba") is None:
        return f"{amount(prediction)} ± {amount(fields['std'])}"
    return f"{prediction} ({fields['proba'][prediction]:.0%})"


def of_target(fields: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The fields of one among several targets."""
    by_target = ("prediction", "proba", "std", "prediction_set", "interval")
    return {field: fields[field][name] for field in by_target if fields.get(field) is not None}


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    say(table(header, rows, right))
