"""Lists of names in one cell, parted by `|`. A `|` that belongs to a name is written `\\|`."""

import re
from collections.abc import Callable, Iterable

_SEPARATOR = re.compile(r"(?<!\\)\|")
_MOST_PIECES = 10


def join_names(names: Iterable[str]) -> str:
    return "|".join(name.replace("|", "\\|") for name in names)


def split_names(text: str, is_name: Callable[[str], bool]) -> list[str]:
    """The names in `text`. A `|` needs no backslash where the pieces are names only when joined."""
    pieces = [piece.replace("\\|", "|") for piece in _SEPARATOR.split(text)]
    names = []
    while pieces:
        counts = range(1, min(len(pieces), _MOST_PIECES) + 1)
        count = next((count for count in counts if is_name("|".join(pieces[:count]))), 1)
        names.append("|".join(pieces[:count]).strip())
        del pieces[:count]
    return [name for name in names if name]
