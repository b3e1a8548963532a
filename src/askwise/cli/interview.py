"""One case, question by question, in the terminal."""

from typing import Any

from askwise._live.advice import Advice, by_target
from askwise._live.case import Case, case_of
from askwise._live.typed_answers import read_answer, table_schema
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.cli.printing import say, say_table, verdict
from askwise.errors import AskwiseError
from askwise.policy.stops import REASONS
from askwise.schema.table import TableSchema

_MOST_CHOICES = 12
_TO_COME = "..."
_HELP = (
    f"Leave an answer empty if it cannot be had, or type {_TO_COME} if its result is still to come. "
    "Type < to go back, and Ctrl-D to finish early."
)


class _Back(Exception):
    """The user wants the previous question again."""


class Interview:
    """`start` is the case's first event."""

    def __init__(self, fitted: Fitted, options: dict[str, Any], start: Record, case_id: Any) -> None:
        self.fitted = fitted
        self.schema = table_schema(fitted)
        self.policy = fitted.policy(options)
        self.prompts = _prompts_of(self.schema)
        self.case = case_of(fitted, self.policy, [{"start": start}], case_id)
        """With every answer that has been typed."""
        self.warned: list[str] = []
        self.left_pending: set[str] = set()
        """The results that were asked for again at the end, and had still not come."""

    def run(self) -> None:
        say(_HELP)
        earlier: list[Case] = []
        while True:
            before = self.case
            try:
                if not self._take_step():
                    break
                earlier.append(before)
            except _Back:
                # In the middle of a round, going back starts that round again.
                self.case = earlier.pop() if self.case is before and earlier else before
                self.left_pending.clear()
            except EOFError:
                say()
                break
        self._conclude(self.case.explain())

    def _take_step(self) -> bool:
        """Ask for a round, or else for late results or a far value. False once nothing is left to ask."""
        advice = self.case.explain()
        for warning in advice.warnings:
            if warning not in self.warned:
                say(f"Warning: {warning} Type < to correct it.")
        self.warned = advice.warnings
        late = [item for item in advice.pending if item not in self.left_pending]
        if advice.items:
            self._show(advice)
            self._ask_round(advice.items)
        elif late:
            say(f"\nStill to come: {', '.join(late)}. Enter what has come, or {_TO_COME} to end without it.")
            self._ask_round(late)
            self.left_pending.update(late)
        elif advice.stop == "check":
            self._check_far_value()
        else:
            return False
        return True

    def _show(self, advice: Advice) -> None:
        say(f"\nSo far: {verdict(vars(advice))}, with {amount(advice.spent)} spent.")
        price = amount(self.case.order(*advice.items).advice.spent - advice.spent)
        if len(advice.items) > 1:
            say(f"Next, together: {', '.join(advice.items)} (cost {price})")
            return
        say(f"Next: {advice.question} (costs {price})")
        # With several targets, the table of likely answers would be too wide to read.
        if advice.explanation and len(self.fitted.task.parts) == 1:
            rows = ((answer.label, f"{answer.chance:.0%}", verdict(answer)) for answer in advice.explanation)
            say_table(("if the answer is", "chance", "the prediction becomes"), rows, right=[1])

    def _ask_round(self, items: list[str]) -> None:
        """Each item joins the round once it is answered, so that finishing early bills none after it."""
        catalog = self.policy.catalog
        case = self.case
        ordered: list[str] = []
        results: Record = {}
        lost: list[str] = []
        for item in map(catalog.index.__getitem__, items):
            entry = catalog.items[item]
            required = (catalog.names[other] for other in catalog.required_items[item])
            if any(name in lost or (name in items and name not in ordered) for name in required):
                continue
            if len(items) > 1 and entry.question:
                say(entry.question)
            answered = self.case._billed.state.answered[0]
            sources = (
                self.schema.source_of(self.schema.names[at]) for at in entry.columns if not answered[at]
            )
            answers = {name: self._answer(name, entry.question) for name in dict.fromkeys(sources)}
            ordered.append(entry.name)
            results |= {name: answer for name, answer in answers.items() if answer not in (None, _TO_COME)}
            # A prerequisite whose columns are all known has nothing to ask, and is still billed.
            if answers and all(answer is None for answer in answers.values()):
                lost.append(entry.name)
            self.case = case.order(*ordered).unavailable(*lost).answer(results)

    def _answer(self, name: str, already_asked: str) -> Any:
        """Ask until the answer can be read. None means that it cannot be had."""
        question = self.schema.question_of(name)
        if question not in ("", already_asked):
            say(question)
        while (text := _typed(self.prompts[name])) != _TO_COME:
            try:
                return self._read(name, text)
            except AskwiseError as error:
                say(str(error))
        return _TO_COME

    def _read(self, name: str, text: str) -> Any:
        answer = read_answer(self.fitted, name, text)
        if answer.converted:
            say(f"That is {answer.converted}.")
        return answer.value

    def _check_far_value(self) -> None:
        state = self.case._billed.state
        name = self.schema.names[(self.policy.far(state.values) & ~state.confirmed)[0].argmax()]
        text = _typed(f"Type yes if {name} is right, or type its right value: ")
        try:
            if text.lower() in ("y", "yes"):
                self.case = self.case.confirm(name)
            elif (value := self._read(name, text)) is not None:
                is_free = self.schema.number_of(name) in self.case._account.free_columns
                self.case = (self.case.know if is_free else self.case.answer)({name: value})
        except AskwiseError as error:
            say(str(error))

    def _conclude(self, advice: Advice) -> None:
        say()
        for target, fields in by_target(advice).items():
            say(f"{target or self.fitted.task.name}: {verdict(fields)}")
            if "prediction_set" in fields:
                say(f"Prediction set: {', '.join(map(str, fields['prediction_set']))}")
            if "interval" in fields:
                say(f"Interval: {' to '.join(map(amount, fields['interval']))}")
            _say_reasons(fields)
        if advice.zone is not None and advice.proba is not None:
            say(f"Risk of {self.policy.positive}: {advice.proba[self.policy.positive]:.1%} ({advice.zone}).")
        say(f"Stopped ({advice.stop}): {REASONS[advice.stop]}." if advice.stop else "Finished early.")
        say(f"Spent {amount(advice.spent)} on: {', '.join(advice.bought) or 'nothing'}.")
        if advice.pending:
            say(f"Still to come: {', '.join(advice.pending)}.")
        for withheld in advice.withheld:
            say(f"Not used: {withheld.item}. {withheld.reason}")
        for warning in advice.warnings:
            say(f"Warning: {warning}")
        if advice.guarantee:
            say(advice.guarantee)


def _say_reasons(fields: Record) -> None:
    """`fields` are those of one target."""
    if not fields["reasons"]:
        return
    is_chance = "proba" in fields
    rows = (
        (reason.item, f"{reason.effect:{'+.1%' if is_chance else '+.3g'}}") for reason in fields["reasons"]
    )
    moved = f"the chance of {fields['prediction']}" if is_chance else "the prediction"
    say_table(("because of", f"{moved} moved by"), rows, right=[1])


def _typed(prompt: str) -> str:
    text = input("".join(filter(str.isprintable, prompt))).strip()
    if text == "<":
        raise _Back
    return text


def _prompts_of(schema: TableSchema) -> dict[str, str]:
    """For each column of the user's table, its name with the answers or the unit that it takes."""
    described = schema.describe()
    prompts = {}
    for source, columns in schema.sources.items():
        if (compound := schema.compounds.get(source)) is None:
            hint = _hint(described[columns[0]])
        elif compound.choices:
            hint = (
                f" [none, or any of {_listed(compound.labels or compound.choices, compound.separator + ' ')}]"
            )
        else:
            hint = " [two numbers, as in 120/80]"
        prompts[source] = f"{source}{hint}: "
    return prompts


def _hint(column: Record) -> str:
    choices = [str(choice) for choice in column.get("categories") or column.get("declined") or []]
    for position, code in enumerate(column.get("codes", [])):
        if not choices[position].startswith(str(code)):
            choices[position] = f"{code}={choices[position]}"
    unit = f" ({column['unit']})" if "unit" in column else ""
    if not choices:
        return unit
    other_than_a_value = "" if "categories" in column else "or "
    return f"{unit} [{other_than_a_value}{_listed(choices, ' / ')}]"


def _listed(choices: list[str], separator: str) -> str:
    more = ["..."] if len(choices) > _MOST_CHOICES else []
    return separator.join(choices[:_MOST_CHOICES] + more)
