"""What the page and the boxes of a flowchart say."""

from typing import NamedTuple

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.export.flowchart.vocabulary import Line, Vocabulary, percent, spelled
from askwise.export.forms.document import steps_in

# An ending's scores, written so that a person can work them out.

_GLUE = "\N{NO-BREAK SPACE}"


def score_lines(words: Vocabulary, target: Record, score: Record, known: set[str]) -> list[Line]:
    """`known` holds the columns that every case which comes this way has."""
    if target["classes"]:
        return _banded(words, target, score, known)
    limits = f"kept between {spelled(score['low'])} and {spelled(score['high'])}"
    return [
        Line(f"{target['name']} (± {spelled(score['std'])}, {limits}) is", "strong"),
        Line(spelled(score["constant"]) + _sum(words, score["terms"], known)),
    ]


def has_points(words: Vocabulary, score: Record) -> bool:
    """A score that only cuts one number or one test into bands is written without points."""
    terms = score["terms"]
    return len(words.targets) > 1 or len(terms) > 1 or "bands" not in score or "by_answer" in terms[0]


def score_range(score: Record) -> str:
    """What a score can predict, in a few words."""
    if "bands" in score:
        return " or ".join(dict.fromkeys(spelled(band["prediction"]) for band in score["bands"]))
    return f"{spelled(score['low'])} to {spelled(score['high'])}"


def _banded(words: Vocabulary, target: Record, score: Record, known: set[str]) -> list[Line]:
    name = target["name"]
    terms = score["terms"]
    answers = [words.answer(target, band) for band in score["bands"]]
    if not terms:
        return [Line(f"{name}: {answers[0]}", "strong")]
    cuts = [spelled(band["from"]) for band in score["bands"][1:]]
    spans = [f"below {cuts[0]}", *(f"from {cut}" for cut in cuts)]
    bands = ";\n".join(f"{span}: {answer}" for span, answer in zip(spans, answers, strict=True))
    if has_points(words, score):
        return [Line(f"Score:{_sum(words, terms, known)}"), Line(f"{name}, by score:\n{bands}", "strong")]
    [term] = terms
    if len(answers) > 2:
        return [Line(f"{name}, by {words.quantity(term['column'])}:\n{bands}", "strong")]
    failing, passing = answers
    cut = {"column": term["column"], "operator": ">=", "value": score["bands"][1]["from"]}
    condition = words.condition(term.get("test", cut))
    return [Line(f"{name},\nif {condition}: {passing};\notherwise: {failing}", "strong")]


def _sum(words: Vocabulary, terms: list[Record], known: set[str]) -> str:
    text = ""
    for term in terms:
        text += f"\n{_term(words, term)}"
        if term["column"] not in known:
            text += _GLUE + "{" + spelled(term["if_unknown"]) + "}"
    return text


def _term(words: Vocabulary, term: Record) -> str:
    column = term["column"]
    if "test" in term:
        return f"{_signed(term['points'])} if {words.condition(term['test'])}"
    if "by_answer" in term:
        lowest = spelled(words.columns[column]["categories"][0])
        return f"{_signed(term['by_answer'][1])} for each step of {words.label(column)} above {lowest}"
    return f"{_signed(term['per_unit'])} × {words.quantity(column)}"


def _signed(points: float) -> str:
    return ("−" if points < 0 else "+") + _GLUE + spelled(abs(points))


# What the page and the boxes of a flowchart say.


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
