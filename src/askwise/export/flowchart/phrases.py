"""What a flowchart says, in the catalog's own questions and the codebook's labels and units."""

from typing import Any, Literal, NamedTuple

import numpy as np

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.export.forms.document import steps_in

_LONGEST_LABEL = 32
"""A longer question is written once, where it is asked. After that its column's name stands for it."""
_MOST_LISTED = 3
"""A test with more categories than this names those that fail it, if they are fewer."""
_SYMBOLS = {"<": "<", "<=": "≤", ">": ">", ">=": "≥"}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "in": "not in", "not in": "in"}
_PLUS = "+\N{NO-BREAK SPACE}"
_MINUS = "−\N{NO-BREAK SPACE}"
_ZONES = {"low": "low risk", "undecided": "undecided", "high": "high risk"}


class Line(NamedTuple):
    text: str
    """A newline starts an indented row where there is room for that, and is a space elsewhere."""
    style: Literal["title", "strong", "plain", "note"] = "plain"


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
        self.items = {item["item"]: item for item in document["items"]}
        self.fees = {fee["item"]: fee for fee in document["fees"]}
        self.columns = {column["name"]: column for column in document["columns"]}
        self.questions = {name: column["question"] or name for name, column in self.columns.items()}
        for item in self.items.values():
            if len(item["columns"]) == 1 and item["question"]:
                self.questions[item["columns"][0]] = item["question"]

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
        sentences = ["Prices are in square brackets."]
        for fee in self.fees.values():
            users = _joined([name for name, item in self.items.items() if fee["item"] in item["fees"]], "or")
            how_often = "in each round" if fee["each_round"] else "once"
            title = fee["question"] or fee["item"]
            sentences.append(f"{title} [{amount(fee['cost'])}] is paid {how_often} with {users}.")
        sentences.append("An item that cannot be had is passed over, and so is any that needs it.")
        if len(steps) > 1:
            sentences.append(
                "“So far” is the answer if nothing from that box on can be had. "
                "Shares on the arrows are of all cases."
            )
        if any(not self._is_one_value(score) for step in steps for score in step.get("scores", [])):
            sentences.append("In a score, the points in braces count where the value is not known.")
        if not self.targets[0]["classes"]:
            sentences.append("± is one standard deviation.")
        return [Line(" ".join(sentences), "note")]

    def signature(self) -> list[Line]:
        document = self.document
        guarantee = [Line(document["guarantee"])] if document["guarantee"] else []
        origin = (
            f"askwise protocol {document['model_id']}, exported from the model {document['exported_from']}"
        )
        return [*guarantee, Line(origin, "note"), Line(""), Line(f"Approved by {'_' * 36}   Date {'_' * 16}")]

    # The boxes

    def decision(self, step: Record, known: set[str]) -> list[Line]:
        """`known` holds the columns that every case which comes this way has."""
        lines = [*self._purchases(step["items"]), Line(self._test_as_question(step), "strong")]
        if step["test"]["column"] not in known:
            lines.append(
                Line(f"If not known, follow “{step['if_unknown']}”. So far: {self._answers(step)}", "note")
            )
        return lines

    def ending(self, step: Record, known: set[str], figures: Figures) -> list[Line]:
        lines = self._purchases(step["items"])
        note = self._results(figures)
        if "scores" not in step:
            return [*lines, Line(self._answers(step, named=True), "strong"), Line(note, "note")]
        for target, score in zip(self.targets, step["scores"], strict=True):
            describe = self._class_score if target["classes"] else self._number_score
            lines += describe(target, score, known)
        if known.isdisjoint(term["column"] for score in step["scores"] for term in score["terms"]):
            note = f"With no value known: {self._answers(step)}. {note}"
        return [*lines, Line(note, "note")]

    def verdict(self, step: Record) -> str:
        """What an ending predicts, in a few words."""
        if "scores" not in step:
            return ", ".join(_spelled(answer["prediction"]) for answer in step["answers"])
        ranges = [
            " or ".join(dict.fromkeys(_spelled(band["prediction"]) for band in score["bands"]))
            if "bands" in score
            else f"{_spelled(score['low'])} to {_spelled(score['high'])}"
            for score in step["scores"]
        ]
        return ", ".join(ranges)

    def _results(self, figures: Figures) -> str:
        if not figures.cases:
            return "No case came here."
        if self.targets[0]["classes"]:
            errors = "error " + ", ".join(map(percent, figures.errors))
        else:
            errors = "RMSE " + ", ".join(
                f"{error:.3g}" if error < 1 else amount(error) for error in figures.errors
            )
        return f"Mean cost {amount(figures.cost)}, {errors}."

    def _purchases(self, names: list[str]) -> list[Line]:
        if not names:
            return []
        per_round = self.document["per_round"]
        verb = "Get"
        if len(names) > 1 and per_round != 1:
            verb = (
                "Get together"
                if per_round is None or per_round >= len(names)
                else f"Get, {per_round} at a time"
            )
        asked = [self._item(self.items[name]) for name in names]
        return [Line(f"{verb}: " + ";\n".join(asked))]

    def _item(self, item: Record) -> str:
        title = item["question"] or item["item"]
        if len(item["columns"]) == 1:
            column = item["columns"][0]
            question = self.questions[column]
            label = self._label(column)
            title = title if title != column else question
            title = title if label == title else f"{title} ({label})"
        needs = [self.condition(test) for test in item["only_if"]]
        text = f"{title} [{amount(item['cost']) if item['cost'] else 'free'}]"
        if item["requires"]:
            text += f", needs {_joined(item['requires'], 'and')}"
        return f"{text}, only if {' and '.join(needs)}" if needs else text

    # Tests

    def condition(self, test: Record, holds: bool = True) -> str:
        return f"{self._label(test['column'])} {self._predicate(test, holds)}"

    def _test_as_question(self, step: Record) -> str:
        test = step["test"]
        name = test["column"]
        predicate = self._predicate(test)
        question = self.questions[name]
        if predicate.lower() == "is yes" and question.endswith("?"):
            return question
        is_just_asked = [self.items[item]["columns"] for item in step["items"]] == [[name]]
        if is_just_asked and question != self._label(name):
            return f"Answer {predicate}?"
        return f"{self._label(name)} {predicate}?"

    def _label(self, name: str) -> str:
        question = self.questions[name]
        return question if len(question) <= _LONGEST_LABEL and not question.endswith("?") else name

    def _predicate(self, test: Record, holds: bool = True) -> str:
        column = self.columns[test["column"]]
        operator = test["operator"] if holds else _OPPOSITES[test["operator"]]
        unit = f" {column['unit']}" if column.get("unit") else ""
        possible = column.get("categories") or column.get("values")
        if "value" in test:
            if possible == [0, 1] and operator in (">", ">=") and 0 <= test["value"] <= 1:
                return "is 1"
            return f"{_SYMBOLS[operator]} {_spelled(test['value'])}{unit}"
        values = test["values"]
        if "categories" in column:
            values = [each for each in possible if (each in values) == (operator == "in")]
            others = [each for each in possible if each not in values]
            if column["ordered"] and len(values) > 2:
                first = possible.index(values[0])
                if values == possible[first : first + len(values)]:
                    return f"is from {_spelled(values[0])} to {_spelled(values[-1])}"
            operator = "in" if len(values) <= max(len(others), _MOST_LISTED) else "not in"
            values = values if operator == "in" else others
        return f"is {'not ' * (operator == 'not in')}{_joined(list(map(_spelled, values)), 'or')}{unit}"

    # Scores and answers

    def _class_score(self, target: Record, score: Record, known: set[str]) -> list[Line]:
        bands = score["bands"]
        if len(bands) == 1:
            return [Line(f"{target['name']}: {self._answer(target, bands[0])}", "strong")]
        terms = score["terms"]
        is_one_value = self._is_one_value(score)
        if is_one_value and "test" in terms[0]:
            failing, passing = (self._answer(target, band) for band in bands)
            outcomes = f"if {self.condition(terms[0]['test'])}: {passing};\notherwise: {failing}"
            return [Line(f"{target['name']},\n{outcomes}", "strong")]
        cuts = [_spelled(band["from"]) for band in bands[1:]]
        spans = [f"below {cuts[0]}", *(f"from {cut}" for cut in cuts)]
        by_band = [f"{span}: {self._answer(target, band)}" for span, band in zip(spans, bands, strict=True)]
        outcomes = ";\n".join(by_band)
        if is_one_value:
            return [Line(f"{target['name']}, by {self._quantity(terms[0]['column'])}:\n{outcomes}", "strong")]
        return [
            Line(f"Score:{self._sum(terms, known)}"),
            Line(f"{target['name']}, by score:\n{outcomes}", "strong"),
        ]

    def _is_one_value(self, score: Record) -> bool:
        """Whether the score only cuts one number or test into bands, so that it needs no points."""
        terms = score["terms"]
        return len(self.targets) == len(terms) == 1 and "bands" in score and "by_answer" not in terms[0]

    def _number_score(self, target: Record, score: Record, known: set[str]) -> list[Line]:
        limits = f"kept between {_spelled(score['low'])} and {_spelled(score['high'])}"
        return [
            Line(f"{target['name']} (± {_spelled(score['std'])}, {limits}) is", "strong"),
            Line(f"{_spelled(score['constant'])}{self._sum(score['terms'], known)}"),
        ]

    def _sum(self, terms: list[Record], known: set[str]) -> str:
        text = ""
        for term in terms:
            text += f"\n{self._term(term)}"
            if term["column"] not in known:
                text += f"\N{NO-BREAK SPACE}{{{_spelled(term['if_unknown'])}}}"
        return text

    def _term(self, term: Record) -> str:
        column = self.columns[term["column"]]
        label = self._label(column["name"])
        if "test" in term:
            return f"{_signed(term['points'])} if {self.condition(term['test'])}"
        if "by_answer" in term:
            lowest = _spelled(column["categories"][0])
            return f"{_signed(term['by_answer'][1])} for each step of {label} above {lowest}"
        return f"{_signed(term['per_unit'])} × {self._quantity(column['name'])}"

    def _quantity(self, name: str) -> str:
        label = self._label(name)
        unit = self.columns[name]["unit"]
        return (
            f"{label} in {unit}"
            if unit and unit not in label.replace("(", " ").replace(")", " ").split()
            else label
        )

    def _answers(self, step: Record, named: bool = False) -> str:
        named = named or len(self.targets) > 1
        pairs = zip(self.targets, step["answers"], strict=True)
        return "; ".join(
            f"{target['name']}: " * named + self._answer(target, answer) for target, answer in pairs
        )

    def _answer(self, target: Record, answer: Record) -> str:
        prediction = _spelled(answer["prediction"])
        if not target["classes"]:
            return f"{prediction} ± {_spelled(answer['std'])}"
        details = [percent(answer["proba"][target["classes"].index(answer["prediction"])])]
        if "zone" in answer:
            details.append(_ZONES[answer["zone"]])
        if len(answer.get("prediction_set", ())) > 1:
            details.append(f"may be {_joined(list(map(_spelled, answer['prediction_set'])), 'or')}")
        return f"{prediction} ({', '.join(details)})"


def percent(share: float) -> str:
    """With a decimal near 0 and 100%, and never rounded to either."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.9 < share < 1 else f"{share:.0%}"


def _spelled(value: Any) -> str:
    """A threshold or a number of points keeps all its digits, since the chart must give the same answers."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-").replace("-", "−")
    return str(value)


def _signed(points: float) -> str:
    return (_MINUS if points < 0 else _PLUS) + _spelled(abs(points))


def _joined(words: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
