"""What each item needs before it can be bought, worked out from the rows of a catalog."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from askwise.catalog.entry import Entry
from askwise.errors import AskwiseError


def required_names(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """The fees and items that each entry requires. What a fee requires passes to those that need it."""
    direct = {entry.name: entry.requires for entry in entries}
    fees = {entry.name for entry in entries if not entry.columns}
    required: dict[str, list[str]] = {}
    for name in in_order(direct, "Remove one of these from the 'requires' column."):
        names = []
        for other in direct[name]:
            names += [*required[other], other] if other in fees else [other]
        required[name] = list(dict.fromkeys(names))
    return required


def in_order(needs: Mapping[str, Sequence[str]], remedy: str) -> list[str]:
    """The names, each after those that it needs."""
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise AskwiseError(f"The catalog's prerequisites form a cycle: {cycle}. {remedy}") from None
