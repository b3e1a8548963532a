"""The options that settle how a file is read."""

import io
from dataclasses import dataclass

from askwise.errors import AskwiseError


@dataclass(frozen=True)
class Reading:
    """Whatever is left out is found from the file."""

    separator: str | None = None
    """One character, or "tab"."""
    decimal: str | None = None
    """ "." or ","."""
    encoding: str | None = None
    sheet: str | None = None
    dates: str | None = None
    """ "day-first" or "month-first"."""
    categorical: tuple[str, ...] = ()
    """Columns that hold categories, whatever they look like."""

    def __post_init__(self) -> None:
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not (
            len(self.separator) == 1 and self.separator.isascii() and self.separator not in '"\r\n'
        ):
            raise AskwiseError(
                f"--separator takes one character, such as ';', or tab; not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise AskwiseError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, "day-first", "month-first"):
            raise AskwiseError(f"--dates takes day-first or month-first, not {self.dates!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise AskwiseError(
                f"--encoding takes a name such as utf-8, utf-16 or cp1252, not {self.encoding!r}."
            ) from None
