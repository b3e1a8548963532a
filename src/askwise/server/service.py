"""A model under the server's policy: from the fields of a request to an `Advice`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from askwise._core import live
from askwise._core.description import describe
from askwise._core.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.errors import AskwiseError, listing, suggestion
from askwise.policy.advice import Advice
from askwise.policy.billing import entries_named
from askwise.policy.options import OPTIONS, Policy

_NAMES = (list, "a list of names")
_SHAPES: dict[str, tuple[type, str]] = {
    "known": (dict, 'an object of columns and values, as in {"age": 63}'),
    "bought": _NAMES,
    "unavailable": _NAMES,
    "tried": _NAMES,
    "free": _NAMES,
    "explain": (bool, "true or false"),
    "graph": (list, 'a list of edges, as in [["parent", "child"]], and never a path'),
}
"""What JSON alone can get wrong. Names, values and options are checked where Python's are."""
_REQUEST_OPTIONS = tuple(name for name in OPTIONS if name != "catalog")
FIELDS = tuple(dict.fromkeys([*_SHAPES, *_REQUEST_OPTIONS]))
_FROM_FILES = ("catalog", "graph")


class Service:
    def __init__(self, fitted: Fitted, options: Mapping[str, Any]) -> None:
        self.fitted = fitted
        self.policy = fitted.policy(options)
        self._options = {name: value for name, value in options.items() if name not in _FROM_FILES}

    def describe(self) -> Record:
        """The model at the server's prices, and the options that hold unless a request says otherwise."""
        options = {name: value for name, value in self.policy.to_options().items() if name not in _FROM_FILES}
        void = {"guarantee": {"sentence": self.policy.void}} if self.policy.void else {}
        return describe(self.fitted, self.policy.catalog) | {"policy": options} | void

    def advise(self, requests: Sequence[Any]) -> list[Record]:
        """Requests that ask for the same policy share a step."""
        policies: dict[str, Policy] = {}
        inquiries = [self._inquiry(_checked(request), policies) for request in requests]
        groups = defaultdict(list)
        for number, inquiry in enumerate(inquiries):
            groups[id(inquiry.policy)].append(number)
        advice: dict[int, Advice] = {}
        for numbers in groups.values():
            together = live.advise_together(self.fitted, [inquiries[number] for number in numbers])
            advice |= zip(numbers, together, strict=True)
        return [advice[number].to_dict() for number in range(len(requests))]

    def _inquiry(self, given: Record, policies: dict[str, Policy]) -> live.Inquiry:
        asked = {name: given[name] for name in _REQUEST_OPTIONS if name in given}
        if (key := repr(asked)) not in policies:
            policies[key] = self._policy(asked)
        policy = policies[key]
        tried = entries_named(policy.catalog, given.get("tried"), "tried")
        lost = {name for item in tried for name in live.forgone(self.fitted, item)}
        return live.Inquiry.of(
            self.fitted,
            policy,
            self.fitted.schema.case(given.get("known", {})),
            bought=given.get("bought"),
            unavailable=[*given.get("unavailable", ()), *lost],
            free=given.get("free"),
            explain=given.get("explain", False),
        )

    def _policy(self, asked: Record) -> Policy:
        """`asked` on top of the server's options, except that the lower of two budgets holds."""
        if type(asked.get("budget")) in (int, float) and asked["budget"] >= self.policy.budget:
            del asked["budget"]
        if not asked:
            return self.policy
        policy = self.fitted.quiet_policy(self._options | asked)
        read_once = {name: getattr(self.policy, name) for name in _FROM_FILES if name not in asked}
        return replace(policy, void=policy.void or self.policy.void, **read_once)


def _checked(request: Any) -> Record:
    """The fields that are not null."""
    if not isinstance(request, dict):
        raise AskwiseError('The body must be a JSON object, as in {"known": {"age": 63}}.')
    for name in request:
        if name == "catalog":
            raise AskwiseError("A request cannot set the catalog. Start the server with --catalog.", (name,))
        if name not in FIELDS:
            raise AskwiseError(f"There is no field {listing([name])}. {suggestion(name, FIELDS)}", (name,))
    given = {name: value for name, value in request.items() if value is not None}
    for name in given.keys() & _SHAPES.keys():
        kind, wanted = shape = _SHAPES[name]
        if not isinstance(given[name], kind) or (shape is _NAMES and not _are_names(given[name])):
            raise AskwiseError(f"{name} must be {wanted}.", (name,))
    for name, value in given.get("known", {}).items():
        if value != value:
            raise AskwiseError(f"{listing([name])} is NaN, which is not JSON. Send null.", ("known", name))
    return given


def _are_names(values: list[Any]) -> bool:
    return all(type(value) in (str, int) for value in values)
