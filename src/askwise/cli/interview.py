"""One case, question by question, in the terminal."""

from typing import Any

from askwise._core import live
from askwise._core.fitted import Fitted
from askwise._utils.text import amount
from askwise.cli.printing import say, say_table, verdict
from askwise.errors import AskwiseError
from askwise.policy.advice import Advice
from askwise.schema.images import ImageSchema

REASONS = {
    "confident": "the prediction is sure enough",
    "no_gain": "nothing more is worth its price",
    "exhausted": "nothing is left to ask",
    "budget": "nothing more fits the budget",
}


class _Back(Exception):
    """The user wants the previous question again."""


class Interview:
    def __init__(self, fitted: Fitted, options: dict[str, Any], free: list[str] | None) -> None:
        if isinstance(fitted.schema, ImageSchema):
            raise AskwiseError("Patches cannot be typed in. Use `askwise run`, or `acquire` from Python.")
        self.fitted, self.policy, self.free = fitted, fitted.policy(options), free
        self.columns = {column["name"]: column for column in fitted.schema.describe()}

    def run(self, known: dict[str, Any], unavailable: list[str]) -> None:
        history: list[dict[str, Any]] = [{"known": known, "bought": [], "unavailable": unavailable}]
        advice = self._advise(history[-1])
        say("Leave an answer empty if it cannot be had. Type < to go back, and Ctrl-D to finish early.")
        while advice.item is not None:
            self._show(advice)
            try:
                history.append(self._after(history[-1], advice))
            except _Back:
                history = history[:-1] or history
            except EOFError:
                say()
                break
            advice = self._advise(history[-1])
        self._conclude(advice)

    def _advise(self, case: dict[str, Any]) -> Advice:
        return live.advise(self.fitted, self.policy, free=self.free, explain=True, **case)

    def _show(self, advice: Advice) -> None:
        price = next(offer.cost for offer in advice.ranking if offer.item == advice.item)
        say(f"\nSo far: {verdict(vars(advice))}, with {amount(advice.spent)} spent.")
        say(f"Next: {advice.question} (costs {amount(price)})")
        if advice.explanation:
            rows = ((answer.label, f"{answer.chance:.0%}", verdict(answer)) for answer in advice.explanation)
            say_table(("if the answer is", "chance", "the prediction becomes"), rows, right=[1])

    def _after(self, case: dict[str, Any], advice: Advice) -> dict[str, Any]:
        assert advice.item is not None
        schema = self.fitted.schema
        answered = schema.case(case["known"]).answered[0]
        asked = [name for name in advice.columns if not answered[schema.number_of(name)]]
        answers = {name: answer for name in asked if (answer := self._answer(name))}
        if asked and not answers:
            return case | {"unavailable": [*case["unavailable"], *live.forgone(self.fitted, advice.item)]}
        return case | {"known": case["known"] | answers, "bought": [*advice.bought, advice.item]}

    def _answer(self, name: str) -> str:
        """Ask until the answer can be read. An empty one means that it cannot be had."""
        choices = [str(choice) for choice in self.columns[name].get("categories", [])]
        hint = f" [{' / '.join(choices[:12])}{' / ...' if len(choices) > 12 else ''}]" if choices else ""
        while True:
            answer = input("".join(filter(str.isprintable, f"{name}{hint}: "))).strip()
            if answer == "<":
                raise _Back
            try:
                return answer if self.fitted.schema.case({name: answer}).answered.any() else ""
            except AskwiseError as error:
                say(str(error))

    def _conclude(self, advice: Advice) -> None:
        say(f"\n{self.fitted.target.name}: {verdict(vars(advice))}")
        if advice.prediction_set is not None:
            say(f"Prediction set: {', '.join(map(str, advice.prediction_set))}")
        if advice.interval is not None:
            say(f"Interval: {' to '.join(map(amount, advice.interval))}")
        say(f"Stopped ({advice.stop}): {REASONS[advice.stop]}." if advice.stop else "Finished early.")
        say(f"Spent {amount(advice.spent)} on: {', '.join(advice.bought) or 'nothing'}.")
        if advice.guarantee:
            say(advice.guarantee)
