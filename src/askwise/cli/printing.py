"""Text for a person at a terminal. Nothing that a user wrote is read as markup."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def say(text: str = "") -> None:
    print(_CONTROL.sub(" ", text))


def amount(value: float) -> str:
    """A cost or a prediction, to a precision that suits its size."""
    return f"{value:,.2f}".removesuffix(".00") if abs(value) >= 1 or value == 0 else f"{value:.3g}"


def verdict(fields: Mapping[str, Any]) -> str:
    """A prediction with its probability or deviation, from the fields of an `Advice`."""
    if fields.get("proba") is None:
        return f"{amount(fields['prediction'])} ± {amount(fields['std'])}"
    return f"{fields['prediction']} ({fields['proba'][fields['prediction']]:.0%})"


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    """Columns in `right` are aligned to the right."""
    lines = [[" ".join(str(cell).split()) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.rjust(widths[n]) if n in right else cell.ljust(widths[n]) for n, cell in enumerate(line)
        )
        say(("  " + "  ".join(cells)).rstrip())
