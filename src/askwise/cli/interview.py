"""One case, question by question, in the terminal."""

from typing import Any

from askwise._live.acquisition import NO_RESULT, Acquisition
from askwise._live.advice import Advice
from askwise._live.case import as_mapping
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.cli.printing import of_target, say, say_table, verdict
from askwise.errors import AskwiseError
from askwise.schema.table import TableSchema

# What a person is shown when asked for a column in the terminal.

_MOST_CHOICES = 12


def prompts_of(schema: TableSchema) -> dict[str, str]:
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
        prompts[source] = "".join(filter(str.isprintable, f"{source}{hint}: "))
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


# One case, question by question, in the terminal.

REASONS = {
    "confident": "the prediction is sure enough",
    "no_gain": "nothing more is worth its price",
    "exhausted": "nothing is left to ask",
    "budget": "nothing more fits the budget",
    "rounds": "the last round is done",
}


class _Back(Exception):
    """The user wants the previous question again."""


class Interview:
    def __init__(self, fitted: Fitted, options: dict[str, Any]) -> None:
        if not isinstance(fitted.schema, TableSchema):
            raise AskwiseError("Patches cannot be typed in. Use `askwise run`, or `acquire` from Python.")
        self.fitted = fitted
        self.policy = fitted.policy(options)
        self.explains = not fitted.task.is_several
        """With several targets, the table of likely answers would be too wide to read."""
        self.prompts = prompts_of(fitted.schema)

    def run(self, **case: Any) -> None:
        """`case` is what is known at the start, as `Acquisition` takes it."""
        self.fitted.schema.case(as_mapping(case["known"]))  # A category that is typed wrongly is refused.
        acquisition = Acquisition(self.fitted, self.policy, **case)
        advice = acquisition.advise(self.explains)
        history = [acquisition.progress()]
        shown: list[str] = []
        say("Leave an answer empty if it cannot be had. Type < to go back, and Ctrl-D to finish early.")
        while advice.items:
            self._show(advice, shown)
            shown = advice.warnings
            try:
                self._ask_round(acquisition, advice)
                history.append(acquisition.progress())
            except _Back:
                # In the middle of a round, going back starts that round again.
                if acquisition.progress() == history[-1] and len(history) > 1:
                    history.pop()
                acquisition = Acquisition(self.fitted, self.policy, **history[-1])
            except EOFError:
                say()
                self._conclude(acquisition.advise())
                return
            advice = acquisition.advise(self.explains)
        self._conclude(advice)

    def _show(self, advice: Advice, shown: list[str]) -> None:
        """The state of the case and what comes next. The warnings in `shown` are not repeated."""
        for warning in advice.warnings:
            if warning not in shown:
                say(f"Warning: {warning} Type < to correct it.")
        say(f"\nSo far: {verdict(vars(advice))}, with {amount(advice.spent)} spent.")
        catalog = self.policy.catalog
        entries = [entry for name in advice.fees + advice.items if (entry := catalog.entry_named(name))]
        price = amount(sum(entry.cost for entry in entries))
        if len(advice.items) > 1:
            say(f"Next, together: {', '.join(advice.items)} (cost {price})")
            return
        say(f"Next: {advice.question} (costs {price})")
        if advice.explanation:
            rows = ((answer.label, f"{answer.chance:.0%}", verdict(answer)) for answer in advice.explanation)
            say_table(("if the answer is", "chance", "the prediction becomes"), rows, right=[1])

    def _ask_round(self, acquisition: Acquisition, advice: Advice) -> None:
        catalog = self.policy.catalog
        schema = self.fitted.schema
        while ready := acquisition.ready():
            item = catalog.items[catalog.index[ready[0]]]
            if len(advice.items) > 1 and item.question:
                say(item.question)
            answered = schema.case(acquisition.known).answered[0]
            asked = [
                schema.source_of(schema.names[column]) for column in item.columns if not answered[column]
            ]
            answers = {name: self._answer(name, item.question) for name in dict.fromkeys(asked)}
            # A prerequisite whose columns are all known has nothing to ask, and is still billed.
            acquisition.record(item.name, answers if asked else NO_RESULT)

    def _answer(self, name: str, already_asked: str) -> str:
        """Ask until the answer can be read. An empty one means that it cannot be had."""
        question = self.fitted.schema.question_of(name)
        if question not in ("", already_asked):
            say(question)
        while True:
            answer = input(self.prompts[name]).strip()
            if answer == "<":
                raise _Back
            try:
                self.fitted.schema.case({name: answer})
                return answer
            except AskwiseError as error:
                say(str(error))

    def _conclude(self, advice: Advice) -> None:
        say()
        task = self.fitted.task
        for part in task.parts:
            fields = of_target(vars(advice), part.name) if task.is_several else vars(advice)
            say(f"{part.name}: {verdict(fields)}")
            if fields.get("prediction_set") is not None:
                say(f"Prediction set: {', '.join(map(str, fields['prediction_set']))}")
            if fields.get("interval") is not None:
                say(f"Interval: {' to '.join(map(amount, fields['interval']))}")
        if advice.zone is not None and advice.proba is not None:
            say(f"Risk of {self.policy.positive}: {advice.proba[self.policy.positive]:.1%} ({advice.zone}).")
        say(f"Stopped ({advice.stop}): {REASONS[advice.stop]}." if advice.stop else "Finished early.")
        say(f"Spent {amount(advice.spent)} on: {', '.join(advice.bought) or 'nothing'}.")
        for warning in advice.warnings:
            say(f"Warning: {warning}")
        if advice.guarantee:
            say(advice.guarantee)
