"""What the page and the boxes of a flowchart say."""

from typing import NamedTuple

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.export.flowchart.formulas import has_points, score_lines, score_range
from askwise.export.flowchart.vocabulary import Line, Vocabulary, percent, spelled
from askwise.export.forms.document import steps_in


class Figures(NamedTuple):
    """How the cases that reach a box fare in the end."""

    cases: int
    share: float
    cost: float
    errors: list[float]
    """For each target, the share of wrong classes or the RMSE."""


class Phrases:
    def __init__(self, document: Record) -> None:
        self.document = document
        self.targets = document["targets"]
        self.is_numeric = not self.targets[0]["classes"]
        self.words = Vocabulary(document)

    # The page

    def heading(self, figures: Figures, cases: str) -> list[Line]:
        names = ", ".join(target["name"] for target in self.targets)
        return [
            Line(f"Protocol for {names}", "title"),
            Line(f"The figures are from {cases}."),
            Line(self._results(figures)),
        ]

    def legend(self) -> list[Line]:
        steps = steps_in(self.document["start"])
        sentences = ["Prices are in square brackets.", *map(self._fee, self.document["fees"])]
        sentences.append("An item that cannot be had is passed over, and so is any that needs it.")
        if len(steps) > 1:
            sentences.append("“So far” is the answer if nothing from that box on can be had.")
            sentences.append("Shares on the arrows are of all cases.")
        if any(has_points(self.words, score) for step in steps for score in step.get("scores", [])):
            sentences.append("In a score, the points in braces count where the value is not known.")
        if self.is_numeric:
            sentences.append("± is one standard deviation.")
        return [Line(" ".join(sentences), "note")]

    def signature(self) -> list[Line]:
        document = self.document
        guarantee = [Line(document["guarantee"])] if document["guarantee"] else []
        origin = f"askwise protocol {document['model_id']}, from the model {document['exported_from']}"
        return [*guarantee, Line(origin, "note"), Line(""), Line(f"Approved by {'_' * 36} Date {'_' * 16}")]

    def _fee(self, fee: Record) -> str:
        how_often = "once in each round that needs it" if fee["each_round"] else "only once"
        return f"The fee for {self.words.fees[fee['item']]} is {amount(fee['cost'])}, paid {how_often}."

    # The boxes

    def decision(self, step: Record, known: set[str]) -> list[Line]:
        """`known` holds the columns that every case which comes this way has."""
        lines = [*self._purchases(step["items"]), Line(self.words.question(step), "strong")]
        if step["test"]["column"] not in known:
            note = f"If not known, follow “{step['if_unknown']}”. So far: {self.words.answers(step)}"
            lines.append(Line(note, "note"))
        return lines

    def ending(self, step: Record, known: set[str], figures: Figures) -> list[Line]:
        lines = self._purchases(step["items"])
        note = self._results(figures)
        if "scores" not in step:
            return [*lines, Line(self.words.answers(step, named=True), "strong"), Line(note, "note")]
        for target, score in zip(self.targets, step["scores"], strict=True):
            lines += score_lines(self.words, target, score, known)
        if known.isdisjoint(term["column"] for score in step["scores"] for term in score["terms"]):
            note = f"With no value known: {self.words.answers(step)}. {note}"
        return [*lines, Line(note, "note")]

    def verdict(self, step: Record) -> str:
        """What an ending predicts, in a few words."""
        if "scores" in step:
            return ", ".join(map(score_range, step["scores"]))
        return ", ".join(spelled(answer["prediction"]) for answer in step["answers"])

    def _results(self, figures: Figures) -> str:
        if not figures.cases:
            return "No case came here."
        measure = "RMSE" if self.is_numeric else "error"
        errors = ", ".join(map(amount if self.is_numeric else percent, figures.errors))
        return f"Mean cost {amount(figures.cost)}, {measure} {errors}."

    def _purchases(self, names: list[str]) -> list[Line]:
        if not names:
            return []
        per_round = self.document["per_round"] or len(names)
        if len(names) == 1 or per_round == 1:
            verb = "Get"
        elif per_round >= len(names):
            verb = "Get together"
        else:
            verb = f"Get, {per_round} at a time"
        return [Line(f"{verb}: " + ";\n".join(map(self.words.item, names)))]
