"""Lists of names in one cell, parted by `|`. A `|` that belongs to a name is written `\\|`."""

from collections.abc import Callable, Iterable

_MOST_PIECES = 10
"""A name that holds more bars than this is not looked for."""


def join_names(names: Iterable[str]) -> str:
    return "|".join(name.replace("|", "\\|") for name in names)


def split_names(text: str, is_name: Callable[[str], bool]) -> list[str]:
    """The names in `text`. A `|` needs no backslash where the pieces are names only when joined."""
    pieces = text.split("|")
    names = []
    while pieces:
        joined = ["|".join(pieces[:count]) for count in range(1, min(len(pieces), _MOST_PIECES) + 1)]
        candidates = [name.replace("\\|", "|") for name in joined]
        position = next((at for at, name in enumerate(candidates) if is_name(name)), 0)
        names.append(candidates[position].strip())
        del pieces[: position + 1]
    return [name for name in names if name]
