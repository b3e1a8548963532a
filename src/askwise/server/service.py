"""A model under the server's policy: from the fields of a request to an `Advice`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite
from typing import Any

from askwise._live.advice import Advice
from askwise._live.advising import advise_together, forgone
from askwise._live.billing import entries_named
from askwise._live.case import BilledCase
from askwise._output.description import describe
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.errors import AskwiseError, listing
from askwise.policy.option_schema import FIELDS
from askwise.policy.options import Policy
from askwise.server.prometheus import Metrics

_FROM_FILES = ("catalog", "graph")
"""The options that are read once, when the server starts."""


class Service:
    def __init__(self, fitted: Fitted, options: Mapping[str, Any]) -> None:
        self.fitted = fitted
        self.metrics = Metrics(fitted.id)
        self.policy = fitted.policy(options)
        self._options = _without_files(options)

    def describe(self) -> Record:
        """The model at the server's prices, and the options that hold unless a request says otherwise."""
        description = describe(self.fitted, self.policy.catalog)
        description["policy"] = _without_files(self.policy.to_options())
        if self.policy.void:
            description["guarantee"] = {"sentence": self.policy.void}
        return description

    def advise(self, requests: Sequence[Record]) -> list[Advice]:
        """Each request holds the fields of a body that are set. Those with the same policy share a step."""
        policies: dict[str, Policy] = {}
        inquiries = []
        for request in requests:
            asked = {name: value for name, value in request.items() if name in FIELDS}
            key = repr(asked)
            if key not in policies:
                policies[key] = self._policy(asked)
            inquiries.append(self._inquiry(request, policies[key]))

        groups = defaultdict(list)
        for number, inquiry in enumerate(inquiries):
            groups[id(inquiry.policy)].append(number)
        advice: dict[int, Advice] = {}
        for numbers in groups.values():
            together = advise_together(self.fitted, [inquiries[number] for number in numbers])
            advice.update(zip(numbers, together, strict=True))
        for each in advice.values():
            self.metrics.count_step(each)
        return [advice[number] for number in range(len(requests))]

    def _inquiry(self, request: Record, policy: Policy) -> BilledCase:
        known = request.get("known", {})
        _refuse_nan(known)
        unavailable = request.get("unavailable")
        if request.get("tried"):
            tried = entries_named(policy.catalog, request["tried"], "tried")
            lost = {name for item in tried for name in forgone(self.fitted, item)}
            unavailable = [*(unavailable or ()), *sorted(lost)]
        return BilledCase.of(
            self.fitted,
            policy,
            self.fitted.schema.case(known),
            bought=request.get("bought"),
            unavailable=unavailable,
            free=request.get("free"),
            explain=request.get("explain", False),
            round=request.get("round"),
            case_id=request.get("case_id"),
        )

    def _policy(self, asked: Record) -> Policy:
        """`asked` on top of the server's options, except that nothing lifts the server's budget."""
        if asked.get("budget", -1) >= self.policy.budget:
            del asked["budget"]
        if isfinite(self.policy.budget) and asked.get("audit", 0) > (self.policy.audit or 0):
            raise AskwiseError(
                "An audited case passes the server's budget, so a request cannot raise audit. "
                "Start the server with --audit, and send only the case_id.",
                ("audit",),
            )
        if not asked:
            return self.policy
        policy = self.fitted.quiet_policy(self._options | asked)
        read_once = {name: getattr(self.policy, name) for name in _FROM_FILES if name not in asked}
        return replace(policy, void=policy.void or self.policy.void, **read_once)


def _without_files(options: Mapping[str, Any]) -> Record:
    return {name: value for name, value in options.items() if name not in _FROM_FILES}


def _refuse_nan(known: Record) -> None:
    for name, value in known.items():
        if value != value:
            raise AskwiseError(f"{listing([name])} is NaN, which is not JSON. Send null.", ("known", name))
