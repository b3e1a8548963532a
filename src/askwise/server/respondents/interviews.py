"""Interviews that the server conducts: it chooses each page, and takes answers to that page alone.

An interview is a case. Opening a page orders its items, and the answers to it are the events after that.
Nothing that is sent holds a prediction or a price.
"""

import hashlib
import hmac
from functools import partial
from typing import Annotated, Any

import jinja2
import numpy as np
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from askwise._live.advice import Advice
from askwise._live.case import Case
from askwise._live.store import StoredCase, Transaction
from askwise._live.typed_answers import TypedAnswer, read_answer, table_schema
from askwise._utils.arrays import Record
from askwise.data.nonanswers import is_nonanswer
from askwise.data.spelling import category_key
from askwise.errors import AskwiseError
from askwise.server.bodies import BODY_REFUSALS, Body, JsonResponse, MustBe, refusals
from askwise.server.respondents.links import Links
from askwise.server.respondents.words import Words
from askwise.server.scheduling import Writer
from askwise.server.service import Service

_Text = Annotated[str, Field(max_length=1000)]
_Value = _Text | bool | int | Annotated[float, Field(allow_inf_nan=False)]
_SHOWN = ("name", "type", "categories", "labels", "declined", "source", "choice", "range", "unit")
"""What the page is told of a column. None of it comes from the pilot's answers but the choices."""
_MOST_STEPS = 11
_REFUSALS = {
    403: "The link is not admitted, or the id belongs to another key.",
    409: "The page is closed, and other answers were saved for it.",
}


class Turn(Body):
    """With `id` and `key` alone, it starts or resumes an interview."""

    id: Annotated[
        str,
        Field(min_length=1, max_length=200, pattern=r"\S", description="The respondent's id."),
        MustBe("text of 1 to 200 characters"),
    ]
    key: Annotated[
        str,
        Field(min_length=20, max_length=200, description="A random secret that the client makes and keeps."),
        MustBe("a random secret of 20 to 200 characters"),
    ]
    parameters: Annotated[
        dict[_Text, _Text],
        Field(max_length=30, description="The other parameters of the respondent's link, which are kept."),
        MustBe("an object of at most 30 names and their text"),
    ] = {}
    page: Annotated[
        int | None,
        Field(description="The page that the answers are for."),
        MustBe("a whole number"),
    ] = None
    answers: Annotated[
        dict[str, _Value | None],
        Field(description="By column, as they were typed. Null takes an answer back."),
        MustBe("an object of columns and single values"),
    ] = {}
    confirmed: Annotated[
        list[str],
        Field(description="With `done`, the columns whose unusual answers the respondent has confirmed."),
        MustBe("a list of columns"),
    ] = []
    done: Annotated[
        bool,
        Field(description="The page is complete, so go on to the next."),
        MustBe("true or false"),
    ] = False


class Question(BaseModel):
    title: str
    columns: Annotated[list[dict[str, Any]], Field(description="What to ask for, and the answers it takes.")]


class Page(BaseModel):
    page: int
    questions: Annotated[list[Question], Field(description="Empty once the interview has ended.")]
    answers: Annotated[dict[str, Any], Field(description="Those that have been given on this page.")]
    unusual: Annotated[dict[str, str], Field(description="A question about each answer that may be a slip.")]
    answered: Annotated[int, Field(description="The number of questions on earlier pages.")]
    at_most: Annotated[int, Field(description="The most questions that the whole interview can have.")]
    finished: bool
    finish_url: Annotated[str | None, Field(description="Where to go, once the interview has ended.")]


def add_routes(router: APIRouter, service: Service, writer: Writer, links: Links, words: Words) -> None:
    interviews = Interviews(service, links, words)
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    settings = {"words": words.texts, "decimal": words.convention.decimal, "id_parameter": links.id_parameter}
    html = templates.get_template("page.html").render(words=words.texts, settings=settings)

    @router.post(
        "/v1/interview",
        response_model=Page,
        summary="Start or resume an interview, or save answers to its open page.",
        responses=BODY_REFUSALS | refusals(_REFUSALS),
    )
    async def interview(turn: Turn) -> Response:
        return JsonResponse(await writer.run(partial(interviews.take_turn, turn)))

    @router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> Response:
        return HTMLResponse(html)


class Interviews:
    def __init__(self, service: Service, links: Links, words: Words) -> None:
        table_schema(service.fitted)
        self._service = service
        self._links = links
        self._words = words
        self._items = {item["item"]: item for item in service.description["items"]}
        self._columns = {column["name"]: column for column in service.description["columns"]}

    def take_turn(self, turn: Turn, database: Transaction) -> Page:
        """Save the turn's answers, and return the page that is open after it."""
        if turn.page is None and (turn.answers or turn.done):
            raise AskwiseError("Answers need the number of their page.", ("page",))
        stored = self._admitted(database, turn)
        if turn.page == stored.respondent["page"] and not stored.finished:
            case = self._with_answers(stored, turn.answers)
            if turn.done:
                self._close_page(stored, case, turn.confirmed)
        elif turn.page is not None:
            self._refuse_unless_repeated(stored, turn.answers)
        database.save(stored)
        return self._page(stored)

    def _admitted(self, database: Transaction, turn: Turn) -> StoredCase:
        """An id belongs to whoever answers first, so a mail scanner that opens the link does not take it."""
        id = turn.id.strip()
        if not self._links.admits(id, turn.parameters):
            raise HTTPException(403, self._words.say("bad_link"))
        key_hash = hashlib.sha256(turn.key.encode()).hexdigest()
        stored = database.case(id)
        if stored is not None and (stored.answers or stored.items or not stored.respondent):
            if not hmac.compare_digest(stored.respondent.get("key_hash", ""), key_hash):
                raise HTTPException(403, self._words.say("other_browser"))
            return stored
        parameters = self._links.kept(turn.parameters)
        if stored is not None and turn.page is not None:
            stored.respondent |= {
                "key_hash": key_hash,
                "parameters": parameters or stored.respondent["parameters"],
            }
            return stored
        stored = StoredCase(id, respondent={"key_hash": key_hash, "page": 1, "parameters": parameters})
        self._open_page(stored, self._service.case([], id))
        return stored

    def _read(self, name: str, given: Any) -> TypedAnswer:
        try:
            return read_answer(self._service.fitted, name, given, self._words.convention)
        except AskwiseError as error:
            raise AskwiseError(self._words.of_mistake(error), ("answers", name)) from None

    def _refuse_unless_repeated(self, stored: StoredCase, answers: Record) -> None:
        """A turn for a closed page repeats one whose reply was lost, or comes from a stale window."""
        for name, given in answers.items():
            if self._read(name, given).value != stored.answers.get(name, {}).get("value"):
                raise HTTPException(409, self._words.say("answered_elsewhere"))

    def _with_answers(self, stored: StoredCase, answers: Record) -> Case:
        """The answers to a page are one event, however often they are changed."""
        on_page = {name for columns in self._open_columns(stored).values() for name in columns}
        for name in answers.keys() - on_page:
            raise AskwiseError("This is not asked on this page.", ("answers", name))
        events = list(stored.events)
        earlier = events.pop()["answer"] if "answer" in events[-1] else {}
        read = {name: self._read(name, given).value for name, given in answers.items()}
        case = self._service.case(events, stored.id, stored.options).answer(earlier | read)
        stored.take_events(case)
        return case

    def _close_page(self, stored: StoredCase, case: Case, confirmed: list[str]) -> None:
        asked = self._open_columns(stored)
        for columns in asked.values():
            if not any(name in stored.answers for name in columns):
                raise AskwiseError(self._words.say("give_answer"), ("answers", columns[0]))
        confirmed = [name for columns in asked.values() for name in columns if name in confirmed]
        stored.respondent["page"] += 1
        self._open_page(stored, case.confirm(*confirmed) if confirmed else case)

    def _open_page(self, stored: StoredCase, case: Case) -> None:
        advice = case.advice
        self._service.metrics.count_step(advice)
        stored.take_advice(case, advice, self._service.options)
        stored.take_events(case.order(*advice.items) if advice.items else case)
        stored.respondent["most_items"] = len(stored.items) + self._most_to_come(advice)
        if advice.items and not self._open_columns(stored):  # A prerequisite may have nothing left to ask.
            self._open_page(stored, case.order(*advice.items))

    def _most_to_come(self, advice: Advice) -> int:
        """The most items that the budget and the rounds leave room for, those of `advice` included."""
        if advice.stop is not None:
            return 0
        policy = self._service.policy
        bought = set(advice.bought)
        unasked = [item for item in policy.catalog.items if item.name not in bought]
        if advice.audited:
            return len(unasked)
        bills = advice.spent + np.sort([item.cost for item in unasked]).cumsum()
        most = int(((bills <= policy.budget) | np.isclose(bills, policy.budget, atol=0)).sum())
        if policy.rounds and policy.per_round and advice.next_round is not None:
            outside_rounds = sum(item.cost == 0 or item.delay == 0 for item in unasked)
            later = max(policy.rounds - advice.next_round, 0) * policy.per_round
            most = min(most, outside_rounds + len(advice.items) + later)
        return max(most, len(advice.items))

    def _open_columns(self, stored: StoredCase) -> dict[str, list[str]]:
        """The columns to ask for each item of the open page. No column is asked twice."""
        if stored.finished:
            return {}
        opened = max(place for place, event in enumerate(stored.events) if event.keys() & {"order", "start"})
        case = self._service.case(stored.events[: opened + 1], stored.id, stored.options)
        account = case._account
        taken = {
            name
            for name, is_known in zip(self._columns, account.evidence.answered[0], strict=True)
            if is_known
        }
        asked = {}
        for item in filter(self._items.__contains__, account.orders[-1].names if account.orders else ()):
            if columns := [name for name in self._items[item]["columns"] if name not in taken]:
                asked[item] = columns
                taken.update(columns)
        return asked

    def _page(self, stored: StoredCase) -> Page:
        asked = self._open_columns(stored)
        names = [name for columns in asked.values() for name in columns if name in stored.answers]
        answers = {name: stored.answers[name]["value"] for name in names}
        odd = [name for name in names if self._read(name, answers[name]).is_odd]
        finish_url = self._links.finish_url(stored.id, stored.respondent["parameters"])
        return Page(
            page=stored.respondent["page"],
            questions=[self._question(item, columns) for item, columns in asked.items()],
            answers=answers,
            unusual={name: self._words.say("unusual", answer=answers[name]) for name in odd},
            answered=len(stored.items),
            at_most=stored.respondent["most_items"],
            finished=stored.finished is not None,
            finish_url=finish_url if stored.finished else None,
        )

    def _question(self, item_name: str, asked: list[str]) -> Question:
        item = self._items[item_name]
        is_single = len(item["columns"]) == 1
        own_question = is_single and self._columns[asked[0]].get("question")
        title = item["question"] or own_question or item_name
        columns = []
        for column in map(self._columns.__getitem__, asked):
            label = title if is_single else column.get("question", column["name"])
            columns.append(self._shown(column) | {"label": label})
        return Question(title=title, columns=columns)

    def _shown(self, column: Record) -> Record:
        """To be told what others answered would sway a respondent, and would give the pilot away."""
        shown = {key: column[key] for key in _SHOWN if key in column}
        shown["hint"] = self._words.say("in_unit", unit=column["unit"]) if "unit" in column else ""
        choices = column.get("labels") or column.get("categories", ())
        shown["has_refusal"] = "declined" in column or any(
            is_nonanswer(category_key(each)) for each in choices
        )
        if column["type"] == "number" and column["integer"] and len(column.get("values", ())) > 1:
            # A few whole numbers are the steps of a scale, which the page offers as buttons.
            declared = column.get("range") or (None, None)
            low, high = (
                column[key] if end is None else end for key, end in zip(("min", "max"), declared, strict=True)
            )
            if high - low < _MOST_STEPS:
                shown |= {
                    "integer": True,
                    "min": low,
                    "max": high,
                    "values": list(range(int(low), int(high) + 1)),
                }
        return shown
