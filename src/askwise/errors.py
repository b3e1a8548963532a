"""The errors and warnings that askwise addresses to its users."""

import difflib
import importlib
import warnings
from collections.abc import Iterable
from types import ModuleType


class AskwiseError(ValueError):
    """A mistake that the user can correct. The message names the cause and the fix.

    `field` locates the mistake in a request, as in ``("known", "age")``, where there is one.
    """

    def __init__(self, message: str, field: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.field = field


class AskwiseWarning(UserWarning):
    """The work went on, but perhaps not as the user meant."""


def warn(message: str) -> None:
    warnings.warn(message, AskwiseWarning, stacklevel=3)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote a few names for a message."""
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them if none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(str(name)[:100].casefold(), folded, n=1)
    return f"Did you mean {folded[near[0]]!r}?" if near else f"Choose from {listing(folded.values())}."


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise AskwiseError(
            f"This needs the {extra!r} extra, and {error.name} is not installed. "
            f'In your copy of askwise, run: pip install ".[{extra}]"'
        ) from error
