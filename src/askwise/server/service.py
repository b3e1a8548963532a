"""A model under the server's policy: from the fields of a request to a case, its advice and its record."""

import functools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress
from math import isfinite
from typing import Any

from fastapi import HTTPException

from askwise._live.account import START
from askwise._live.advice import Advice, as_json_types
from askwise._live.arguments import entries_named
from askwise._live.case import Case, advise_cases, case_of, plain_options
from askwise._live.page_view import case_reply
from askwise._live.store import StoredCase, Transaction
from askwise._output.description import describe
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.errors import AskwiseError, listing
from askwise.policy.option_schema import FIELDS
from askwise.policy.options import Policy
from askwise.policy.stops import REASONS
from askwise.server.prometheus import Metrics

LISTS = ("unavailable", "confirmed")
"""The options to which a request adds. It replaces the others."""
CONFLICT = "The stored case of this id has events that this request lacks."
_FROM_FILES = ("catalog", "graph")
_KEPT_POLICIES = 64


class Service:
    def __init__(self, fitted: Fitted, options: Mapping[str, Any]) -> None:
        self.fitted = fitted
        self.metrics = Metrics(fitted.id)
        self.policy = fitted.policy(options)
        self.options = plain_options(options, self.policy)
        """Those that the server was started with. Its files are read once, and their content is here."""
        self._budget = fitted.quiet_policy(self.options | {"mean_cost": None}).budget
        """What no request can lift. A `mean_cost` may come to a budget too, but that is only an aim."""
        self.description = describe(fitted, self.policy.catalog)
        """The model at the server's prices, and the options that hold unless a request says otherwise."""
        in_force = {
            name: value for name, value in self.policy.to_options().items() if name not in _FROM_FILES
        }
        self.description |= {"policy": in_force, "stops": REASONS}
        if self.policy.void:
            self.description["guarantee"] = {"sentence": self.policy.void}
        self._policy_for = functools.lru_cache(_KEPT_POLICIES)(self._read_policy)
        self._warm_up()

    def case(self, events: Sequence[Record], case_id: Any, options: Record | None = None) -> Case:
        policy = self._policy_for(json.dumps(options, sort_keys=True)) if options else self.policy
        return case_of(self.fitted, policy, events, case_id, options)

    def advise(self, requests: Sequence[Record]) -> list[tuple[Case, Advice]]:
        """Each request holds the fields of POST /v1/advise that are set."""
        cases = [self._loose_case(request) for request in requests]
        advice = advise_cases(cases, [request.get("explain", False) for request in requests])
        for each in advice:
            self.metrics.count_step(each)
        return list(zip(cases, advice, strict=True))

    def follow(self, request: Record, database: Transaction | None = None) -> Record:
        """The reply to POST /v1/case. With a `database`, the case is kept under its id.

        A stored case only grows. A request that has just the beginning of it, or no events at all, is
        answered with the whole. One that goes on differently is refused, so that no result is lost.
        """
        events, options = as_json_types(request.get("events", [])), request.get("policy", {})
        stored = None if database is None else _stored(database, request["case_id"])
        if stored is not None and events[: len(stored.events)] != stored.events:
            if stored.events[: len(events)] != events:
                raise HTTPException(409, f"{CONFLICT} Send its case_id alone to get it, and add to that.")
            events, options = stored.events, stored.options
        case = self.case(events, request.get("case_id"), options)
        advice = case.explain() if request.get("explain") else case.advice
        self.metrics.count_step(advice)
        reply = case_reply(case, advice, request.get("page"))
        if database and stored and events and (events, options) != (stored.events, stored.options):
            self._save(database, stored, case, advice)
        return reply

    def keep(self, case: Case, advice: Advice, database: Transaction) -> None:
        """Keep a case of POST /v1/advise. It replaces the last such request, unless it only knows less."""
        stored = _stored(database, case.case_id)
        if stored.respondent or any("start" not in event for event in stored.events):
            raise HTTPException(409, f"{CONFLICT} Go on with it by POST /v1/case.")
        before = {name: answer["value"] for name, answer in stored.answers.items()}
        stored.take_events(case)
        is_behind = len(stored.answers) < len(before) and all(
            before.get(name) == answer["value"] for name, answer in stored.answers.items()
        )
        if not is_behind:
            self._save(database, stored, case, advice)

    def _save(self, database: Transaction, stored: StoredCase, case: Case, advice: Advice) -> None:
        stored.take_events(case)
        stored.take_advice(case, advice, self.options)
        database.save(stored)

    def _loose_case(self, request: Record) -> Case:
        for name, value in request.get("known", {}).items():
            if value != value:
                raise AskwiseError(
                    f"{listing([name])} is NaN, which is not JSON. Send null.", ("known", name)
                )
        start = {name: value for name, value in request.items() if name in START}
        options = {name: value for name, value in request.items() if name in FIELDS and name not in START}
        if "tried" in request:
            start["unavailable"] = [*start.get("unavailable", ()), *self._forgone(request["tried"])]
        return self.case([{"start": start}], request.get("case_id"), options)

    def _forgone(self, tried: list[Any]) -> list[str]:
        """What cannot be had once items have been tried in vain: among time steps, the earlier ones too."""
        catalog = self.policy.catalog
        names = entries_named(catalog, tried, "tried")
        if not self.fitted.layout.ordered:
            return names
        return [*names, *compress(catalog.names, catalog.passed(catalog.closed_by(names))[0])]

    def _read_policy(self, options: str) -> Policy:
        """A request's options on top of the server's, except that nothing lifts the server's budget."""
        asked = json.loads(options)
        if asked.get("budget", -1) >= self._budget:
            del asked["budget"]
        if isfinite(self._budget) and asked.get("audit", 0) > (self.policy.audit or 0):
            raise AskwiseError(
                "An audited case passes the server's budget, so a request cannot raise audit. "
                "Start the server with --audit, and send only the case_id.",
                ("audit",),
            )
        if not asked:
            return self.policy
        asked |= {
            name: [*(getattr(self.policy, name) or ()), *asked[name]] for name in LISTS if name in asked
        }
        return self.fitted.quiet_policy(self.options | asked)

    def _warm_up(self) -> None:
        """Compile and load whatever a step needs, so that no request waits for that."""
        if self.fitted.simulator is not None:
            self.fitted.simulator.warm_up()
        with suppress(AskwiseError):  # A policy with a stake has no advice for an empty case.
            self.case([], case_id=0).explain()


def _stored(database: Transaction, case_id: Any) -> StoredCase:
    """The stored case, or a new one. The ids 17 and "17" are the same."""
    id = str(case_id).strip()
    return database.case(id) or StoredCase(id)
