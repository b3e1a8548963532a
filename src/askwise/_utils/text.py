"""Numbers and tables as text for a person."""

import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without the characters that a terminal would obey."""
    return _CONTROL.sub(" ", text)


def amount(value: float) -> str:
    """A cost or a prediction, to a precision that suits its size."""
    return f"{value:,.2f}".removesuffix(".00") if abs(value) >= 1 or value == 0 else f"{value:.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> str:
    """Columns in `right` are aligned to the right."""
    lines = [[" ".join(str(cell).split()) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = (
        [cell.rjust(widths[n]) if n in right else cell.ljust(widths[n]) for n, cell in enumerate(line)]
        for line in lines
    )
    return "\n".join(("  " + "  ".join(cells)).rstrip() for cells in aligned)
