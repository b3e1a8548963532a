"""Interviews that the server conducts: it chooses each page, and takes answers to that page alone."""

import hashlib
import hmac
import math
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import numpy as np
from fastapi import HTTPException

from askwise._live.advice import Advice
from askwise._utils.arrays import Record
from askwise.catalog.name_lists import join_names
from askwise.errors import AskwiseError, listing
from askwise.server.respondents.messages import Page, Turn
from askwise.server.respondents.questionnaire import Questionnaire
from askwise.server.respondents.store import Respondent, Store, StoredAnswer, Transaction
from askwise.server.service import Service
from askwise.tasks import Task

# What is kept of an `Advice` for each respondent: the prediction, under the names of `replay`'s columns.


def scores_of(advice: Advice, task: Task) -> Record:
    scores: Record = {}
    for part in task.parts:
        scores |= _for_target(advice, part.name if task.is_several else None)
    if advice.zone is not None:
        scores["zone"] = advice.zone
    if advice.audited is not None:
        scores["audited"] = advice.audited
    return scores


def _for_target(advice: Advice, target: str | None) -> Record:
    """`target` is None if there is only one."""
    suffix = "" if target is None else f"_{target}"

    def own(field: Any) -> Any:
        return field if target is None else field[target]

    scores = {f"prediction{suffix}": own(advice.prediction)}
    if advice.proba is None:
        scores[f"std{suffix}"] = own(advice.std)
    else:
        scores |= {f"p{suffix}_{label}": chance for label, chance in own(advice.proba).items()}
    if advice.interval is not None:
        scores[f"lower{suffix}"], scores[f"upper{suffix}"] = own(advice.interval)
    if advice.prediction_set is not None:
        scores[f"prediction_set{suffix}"] = join_names(map(str, own(advice.prediction_set)))
    return scores


# Interviews that the server conducts: it chooses each page, and takes answers to that page alone.

WRONG_KEY = "This questionnaire was started on another device or in another browser. Please continue there."


class Interviews:
    def __init__(self, service: Service, store: Store, finish_url: str | None) -> None:
        self._service = service
        self._finish_url = finish_url
        self._questionnaire = Questionnaire(service.describe())
        with store.transaction() as database:
            stored = database.questionnaire()
            if stored and not self._questionnaire.matches(stored):
                raise AskwiseError(
                    "The file given as --store holds the answers to a model with other columns, choices, "
                    "items or targets. Name a new file for this model."
                )
            database.set_questionnaire(self._questionnaire.record)

    def take_turn(self, turn: Turn, database: Transaction) -> Page:
        """Save the turn's answers, and return the page that is open after it."""
        if turn.page is None and (turn.answers or turn.done):
            raise AskwiseError("Answers need the number of their page.", ("page",))
        respondent = self._admitted(database, turn)
        # A turn for an earlier page is a repeat, sent because its reply was lost. It changes nothing.
        if turn.page == respondent.page and not respondent.finished:
            self._record(respondent, turn.answers)
            if turn.done:
                self._close_page(respondent)
        database.save(respondent)
        return self._page(respondent)

    def _admitted(self, database: Transaction, turn: Turn) -> Respondent:
        """An id belongs to whoever answers first, so a mail scanner that opens the link does not take it."""
        key_hash = hashlib.sha256(turn.key.encode()).hexdigest()
        respondent = database.respondent(turn.id)
        if respondent is not None and (respondent.answers or respondent.bought):
            if not hmac.compare_digest(respondent.key_hash, key_hash):
                raise HTTPException(403, WRONG_KEY)
        elif respondent is not None and turn.page is not None:
            respondent.key_hash = key_hash
        else:
            respondent = Respondent(turn.id, key_hash, self._service.fitted.id, started=_now())
            self._open_next_page(respondent)
        return respondent

    def _record(self, respondent: Respondent, answers: Record) -> None:
        asked = self._questionnaire.open_columns(respondent)
        on_page = {name for columns in asked.values() for name in columns}
        for name, given in answers.items():
            if name not in on_page:
                raise AskwiseError(f"{listing([name])} is not asked on this page.", ("answers", name))
            value = self._checked(name, given)
            earlier = respondent.answers.get(name)
            if value is None:
                respondent.answers.pop(name, None)
            elif earlier is None or earlier.value != value:
                respondent.answers[name] = StoredAnswer(value, respondent.page, _now())

    def _checked(self, name: str, given: Any) -> Any:
        """The answer to keep, or None if it is empty. A choice is kept in one spelling, however it came."""
        schema = self._service.fitted.schema
        try:
            case = schema.case({name: given})
        except AskwiseError as error:
            raise AskwiseError(str(error), ("answers", name)) from None
        column = schema.number_of(name)
        encoded = case.values[0, column]
        if not case.answered[0, column]:
            return None
        is_choice = "categories" in self._questionnaire.record["columns"][column]
        return schema.spell(column, encoded) if is_choice and not math.isnan(encoded) else given

    def _close_page(self, respondent: Respondent) -> None:
        for item, columns in self._questionnaire.open_columns(respondent).items():
            if not any(name in respondent.answers for name in columns):
                raise AskwiseError(f"{listing([item])} has no answer yet.", ("answers", columns[0]))
        respondent.bought += respondent.items
        respondent.page += 1
        self._open_next_page(respondent)

    def _open_next_page(self, respondent: Respondent) -> None:
        fitted = self._service.fitted
        request = {
            "known": {name: answer.value for name, answer in respondent.answers.items()},
            "bought": respondent.bought,
            "round": respondent.round if self._service.policy.in_rounds else None,
            "case_id": respondent.id,
        }
        [advice] = self._service.advise([request])
        answered = self._questionnaire.count_items(respondent.bought)
        respondent.items = advice.fees + advice.items
        respondent.most_items = answered + self._most_to_come(advice, respondent.round)
        respondent.round = advice.next_round or 0
        respondent.model = fitted.id
        respondent.scores = scores_of(advice, fitted.task)
        if advice.stop is not None:
            respondent.finished = _now()
            respondent.stop = advice.stop

    def _most_to_come(self, advice: Advice, rounds_done: int) -> int:
        """The most items that the budget and the rounds leave room for, those of `advice` included."""
        policy = self._service.policy
        bought = set(advice.bought)
        unasked = [item for item in policy.catalog.items if item.name not in bought]
        if advice.stop is not None:
            return 0
        if advice.audited:
            return len(unasked)
        cheapest_first = np.sort([item.cost for item in unasked])
        bills = advice.spent + cheapest_first.cumsum()
        fits = (bills <= policy.budget) | np.isclose(bills, policy.budget, atol=0)
        most = int(fits.sum())
        if policy.rounds and policy.per_round:
            outside_rounds = sum(item.cost == 0 or item.delay == 0 for item in unasked)
            most = min(most, outside_rounds + (policy.rounds - rounds_done) * policy.per_round)
        return max(most, len(advice.items))

    def _page(self, respondent: Respondent) -> Page:
        answers = respondent.answers.items()
        finish_url = None
        if respondent.finished and self._finish_url:
            finish_url = self._finish_url.replace("{id}", quote(respondent.id, safe=""))
        return Page(
            page=respondent.page,
            questions=self._questionnaire.questions(respondent),
            answers={name: answer.value for name, answer in answers if answer.page == respondent.page},
            answered=self._questionnaire.count_items(respondent.bought),
            at_most=respondent.most_items,
            finished=respondent.finished is not None,
            finish_url=finish_url,
        )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
