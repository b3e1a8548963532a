"""Numbers and tables as text for a person."""

import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without the characters that a terminal would obey."""
    return _CONTROL.sub(" ", text)


def amount(value: float) -> str:
    """A cost or a prediction, to a precision that suits its size."""
    if 0 < abs(value) < 1:
        return f"{value:.3g}"
    return f"{value:,.2f}".removesuffix(".00")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> str:
    """Lines of aligned cells. The columns numbered in `right` are aligned to the right."""
    lines = [[" ".join(str(cell).split()) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

    def aligned(column: int, cell: str) -> str:
        return cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])

    texts = ["  ".join(aligned(column, cell) for column, cell in enumerate(line)) for line in lines]
    return "\n".join(f"  {text}".rstrip() for text in texts)
