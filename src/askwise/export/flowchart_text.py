"""What the sheet and the boxes of a flowchart say, in the catalog's questions and the codebook's units."""

import math
import re
from collections import defaultdict
from typing import Any, Literal, NamedTuple

import numpy as np

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.catalog.conditions import INEQUALITIES
from askwise.export.document import steps_in
from askwise.models._protocol import ESSENTIAL

_GLUE = "\N{NO-BREAK SPACE}"
_LONGEST_LABEL = 32
"""A longer question is written once, where it is asked. After that its column's name stands for it."""
_MOST_LISTED = 3
"""A test that more categories than this pass names those that fail it, if they are fewer."""
_SYMBOLS = {"<": "<", "<=": "≤", ">": ">", ">=": "≥"}
_ZONES = {"low": "low risk", "undecided": "undecided", "high": "high risk"}


class Line(NamedTuple):
    text: str
    """A newline starts an indented row where there is room for that, and is a space elsewhere."""
    style: Literal["title", "strong", "plain", "note"] = "plain"


class Figures(NamedTuple):
    """How the cases that reach a box fare in the end."""

    share: float
    cost: float
    errors: list[float]
    """For each target, the share of wrong classes or the RMSE. It is empty without outcomes."""


class Way(NamedTuple):
    """What a reader knows on coming to a box."""

    known: frozenset[str] = frozenset()
    """The columns that every case which comes this way has."""
    passed_over: tuple[Record, ...] = ()
    """The decisions right above that send a case this way if their value is not known, nearest first."""

    def after(self, step: Record, branch: str) -> "Way":
        column = step["test"]["column"]
        if branch != step["if_unknown"] or stops_if_unknown(step) or column in self.known:
            return Way(self.known | {column})
        return Way(self.known, (step, *self.passed_over))


def stops_if_unknown(step: Record) -> bool:
    """Whether a case that lacks the tested value has nothing further to get or to read."""
    below = step
    while "test" in below:
        below = below[below["if_unknown"]]
        if below["items"] or not {step["test"]["column"]}.issuperset(_columns_read(below)):
            return False
    return True


def _columns_read(step: Record) -> list[str]:
    terms = [term for score in step.get("scores", []) for term in score["terms"]]
    return [each["column"] for each in ([step["test"]] if "test" in step else terms)]


def _essential_columns(score: Record) -> list[str]:
    return list(dict.fromkeys(term["column"] for term in score["terms"] if term["if_unknown"] == ESSENTIAL))


class Phrases:
    def __init__(self, document: Record) -> None:
        self.document = document
        self.targets = document["targets"]
        self.is_numeric = not self.targets[0]["classes"]
        self.words = _Vocabulary(document)
        self.origin = f"askwise protocol {document['model_id']}, from the model {document['exported_from']}"

    # The sheet

    def heading(self, figures: Figures, cases: str) -> list[Line]:
        names = ", ".join(target["name"] for target in self.targets)
        return [
            Line(f"Protocol for {names}", "title"),
            Line(f"The figures are from {cases}. {self._results(figures)}"),
            *self._zones(),
            *map(Line, filter(None, [self.document["approximation"]])),
        ]

    def legend(self) -> list[Line]:
        steps = steps_in(self.document["start"])
        scores = [score for step in steps for score in step.get("scores", [])]
        sentences = ["Prices are in square brackets.", *map(self._fee, self.document["fees"])]
        sentences.append("An item that cannot be had is passed over, and so is any that needs it.")
        if len(steps) > 1:
            sentences.append("Shares on the arrows are of all cases.")
        if any(map(self._has_points, scores)):
            sentences.append("In a score, the points in braces count where the value is not known.")
        if self.is_numeric:
            sentences.append("± is one standard deviation.")
        if self.is_numeric and scores:
            sentences.append(
                "An unknown value widens it: take the square root of the sum of the squares of the score's ± "
                "and of each ± in the braces that you used."
            )
        if reach := self.targets[0].get("reach"):
            sentences.append(f"The guaranteed interval reaches {reach:.4g} times the ± to each side.")
        return [Line(" ".join(sentences), "note"), *self._far_values()]

    def signature(self) -> list[Line]:
        guarantee = [Line(self.document["guarantee"])] if self.document["guarantee"] else []
        approval = Line(f"Approved by {'_' * 36} Date {'_' * 16}")
        return [*guarantee, Line(self.origin, "note"), Line(""), approval]

    def _zones(self) -> list[Line]:
        zones = self.document["zones"]
        if not zones:
            return []
        sentences = [f"A risk is the chance that {self.targets[0]['name']} is {spelled(zones['positive'])}."]
        for option, words in (("rule_out", "Low risk is at most"), ("rule_in", "High risk is at least")):
            if zones[option] is not None:
                sentences.append(f"{words} {100 * zones[option]:.6g}%.")
        return [Line(" ".join(sentences))]

    def _far_values(self) -> list[Line]:
        labels_by_bounds = defaultdict(list)
        for column in self.document["columns"]:
            low, high = column.get("plausible", [None, None])
            if low is not None and high is not None:
                bounds = f"{spelled(low)} to {spelled(high)} {column.get('unit', '')}".strip()
                labels_by_bounds[bounds].append(self.words.label(column["name"]))
        listed = "; ".join(f"{', '.join(labels)} {bounds}" for bounds, labels in labels_by_bounds.items())
        rule = "If a value is out of bounds, check it and its unit. Until then, no zone or guarantee holds."
        return [Line(f"{rule} The bounds: {listed}.", "note")] if listed else []

    def _fee(self, fee: Record) -> str:
        how_often = "once in each round that needs it" if fee["each_round"] else "only once"
        return f"The fee for {self.words.fees[fee['item']]} is {amount(fee['cost'])}, paid {how_often}."

    # The boxes

    def decision(self, step: Record, way: Way) -> list[Line]:
        lines = [*self._purchases(step["items"]), Line(self.words.question(step), "strong")]
        if step["test"]["column"] in way.known:
            return lines
        if stops_if_unknown(step):
            return [*lines, *self._without_evidence("If not known, stop", step, way)]
        return [*lines, Line(f"If not known, follow “{step['if_unknown']}”.")]

    def ending(self, step: Record, way: Way, figures: Figures) -> list[Line]:
        lines = self._purchases(step["items"])
        if "scores" not in step:
            lines.append(Line(self.words.answers(step, named=True), "strong"))
            lines += self._without_evidence("", step, way)[1:]
        else:
            for target, score in zip(self.targets, step["scores"], strict=True):
                lines += (self._banded if target["classes"] else self._summed)(target, score, way.known)
            if way.known.isdisjoint(columns := _columns_read(step)):
                only = len(set(columns)) == 1
                words = f"{self.words.label(columns[0])} is not" if only else "none of these values is"
                sentences = self._without_evidence(f"If {words} known", step, way)
                is_said = not way.passed_over and all(map(_essential_columns, step["scores"]))
                lines += [] if is_said else sentences
        return [*lines, Line(self._results(figures), "note")]

    def _without_evidence(self, condition: str, step: Record, way: Way) -> list[Line]:
        """A case gets the answer of the first box from which on none of its values is known."""
        own = _columns_read(step)
        above: list[str] = []
        answers = {condition: self.words.answers(step)}
        for decision in way.passed_over:
            if (column := decision["test"]["column"]) not in own + above:
                above.append(column)
                names = joined(list(map(self.words.label, above)), "and")
                condition = f"If {names} {'are' if len(above) > 1 else 'is'} not known{' either' * bool(own)}"
            answers[condition] = self.words.answers(decision)
        return [Line(f"{condition}: {answer}.") for condition, answer in answers.items()]

    def _results(self, figures: Figures) -> str:
        if not figures.share:
            return "No case came here."
        measure = "RMSE" if self.is_numeric else "error"
        errors = ", ".join(map(amount if self.is_numeric else percent, figures.errors))
        return f"Mean cost {amount(figures.cost)}" + (f", {measure} {errors}." if errors else ".")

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

    # Scores, written so that a person can work them out

    def _has_points(self, score: Record) -> bool:
        """A score that only cuts one number or one test into bands is written without points."""
        terms = score["terms"]
        return len(self.targets) > 1 or len(terms) > 1 or "bands" not in score or "by_answer" in terms[0]

    def _summed(self, target: Record, score: Record, known: frozenset[str]) -> list[Line]:
        limits = f"kept between {spelled(score['low'])} and {spelled(score['high'])}"
        return [
            Line(f"{target['name']} (± {spelled(score['std'])}, {limits}) is", "strong"),
            Line(spelled(score["constant"]) + self._terms(score["terms"], known)),
        ]

    def _banded(self, target: Record, score: Record, known: frozenset[str]) -> list[Line]:
        name = target["name"]
        terms = score["terms"]
        answers = [self.words.answer(target, band) for band in score["bands"]]
        if not terms:
            return [Line(f"{name}: {answers[0]}", "strong")]
        exception = []
        if essential := _essential_columns(score):
            labels = list(map(self.words.label, essential))
            exception = [Line(f"Without {joined(labels, 'or')}, there is no score: {answers.pop()}.")]
        cuts = [spelled(band["from"]) for band in score["bands"][1 : len(answers)]]
        spans = [f"below {cuts[0]}", *(f"from {cut}" for cut in cuts)]
        bands = ";\n".join(f"{span}: {answer}" for span, answer in zip(spans, answers, strict=True))
        if self._has_points(score):
            points = Line(f"Score:{self._terms(terms, known.union(essential))}")
            return [points, Line(f"{name}, by score:\n{bands}", "strong"), *exception]
        [term] = terms
        if len(answers) > 2:
            return [Line(f"{name}, by {self.words.quantity(term['column'])}:\n{bands}", "strong")]
        failing, passing = answers
        cut = {"column": term["column"], "operator": ">=", "value": score["bands"][1]["from"]}
        condition = self.words.condition(term.get("test", cut))
        return [Line(f"{name},\nif {condition}: {passing};\notherwise: {failing}", "strong")]

    def _terms(self, terms: list[Record], known: frozenset[str]) -> str:
        text = ""
        for term in terms:
            text += f"\n{self._term(term)}"
            if term["column"] not in known:
                spread = f" ± {math.sqrt(term['variance']):.4g}" if term.get("variance") else ""
                text += f" {{{spelled(term['if_unknown'])}{spread}}}".replace(" ", _GLUE)
        return text

    def _term(self, term: Record) -> str:
        words = self.words
        column = term["column"]
        if "test" in term:
            return f"{_signed(term['points'])} if {words.condition(term['test'])}"
        if "by_answer" in term:
            lowest = spelled(words.columns[column]["categories"][0])
            return f"{_signed(term['by_answer'][1])} for each step of {words.label(column)} above {lowest}"
        return f"{_signed(term['per_unit'])} × {words.quantity(column)}"


class _Vocabulary:
    """Columns, items, tests and answers as words."""

    def __init__(self, document: Record) -> None:
        self.targets = document["targets"]
        self.zones = document["zones"]
        self.items = {item["item"]: item for item in document["items"]}
        self.fees = {fee["item"]: fee["question"] or fee["item"] for fee in document["fees"]}
        self.columns = {column["name"]: column for column in document["columns"]}
        self.questions = {name: column["question"] or name for name, column in self.columns.items()}
        for item in self.items.values():
            if len(item["columns"]) == 1 and item["question"]:
                self.questions[item["columns"][0]] = item["question"]

    def label(self, column: str) -> str:
        """What stands for a column inside a sentence."""
        question = self.questions[column]
        return question if len(question) <= _LONGEST_LABEL and not question.endswith("?") else column

    def quantity(self, column: str) -> str:
        """A number's label, with its unit if the label lacks that."""
        label = self.label(column)
        unit = self.columns[column]["unit"]
        return f"{label} in {unit}" if unit and unit not in re.split(r"[\s()]", label) else label

    def item(self, name: str) -> str:
        """An item as it is asked for, with its price and what it depends on."""
        item = self.items[name]
        title = item["question"] or name
        if len(item["columns"]) == 1:
            [column] = item["columns"]
            title = self.questions[column] if title == column else title
            if self.label(column) != title:
                title += f" ({self.label(column)})"
        prices = [amount(item["cost"])] if item["cost"] else []
        prices += [self.fees[fee] for fee in item["fees"]]
        parts = [f"{title} [{' + '.join(prices) or 'free'}]"]
        if item["requires"]:
            parts.append(f"needs {joined(item['requires'], 'and')}")
        if item["only_if"]:
            parts.append("only if " + " and ".join(map(self.condition, item["only_if"])))
        return ", ".join(parts)

    def condition(self, test: Record) -> str:
        return f"{self.label(test['column'])} {self._predicate(test)}"

    def question(self, step: Record) -> str:
        """A step's test, as a question with the answers yes and no."""
        test = step["test"]
        column = test["column"]
        predicate = self._predicate(test)
        question = self.questions[column]
        if predicate.lower() == "is yes" and question.endswith("?"):
            return question
        is_just_asked = [self.items[item]["columns"] for item in step["items"]] == [[column]]
        subject = "Answer" if is_just_asked and question != self.label(column) else self.label(column)
        return f"{subject} {predicate}?"

    def answer(self, target: Record, answer: Record) -> str:
        prediction = spelled(answer["prediction"])
        if not target["classes"]:
            return f"{prediction} ± {spelled(answer['std'])}"
        shown = self.zones["positive"] if self.zones else answer["prediction"]
        details = [percent(answer["proba"][target["classes"].index(shown)])]
        if self.zones and len(target["classes"]) > 2:
            details.append(f"class {prediction}")
        if len(answer.get("prediction_set", ())) > 1:
            details.append(f"may be {joined(answer['prediction_set'], 'or')}")
        return f"{_ZONES[answer['zone']] if self.zones else prediction} ({', '.join(details)})"

    def answers(self, step: Record, named: bool = False) -> str:
        """A step's own answers. Several targets are always named."""
        texts = []
        for target, answer in zip(self.targets, step["answers"], strict=True):
            prefix = f"{target['name']}: " if named or len(self.targets) > 1 else ""
            texts.append(prefix + self.answer(target, answer))
        return "; ".join(texts)

    def _predicate(self, test: Record) -> str:
        column = self.columns[test["column"]]
        operator = test["operator"]
        if "categories" in column:
            passing = [
                each for each in column["categories"] if (each in test["values"]) == (operator == "in")
            ]
            return _among(passing, column)
        unit = f" {column['unit']}" if column.get("unit") else ""
        if operator not in INEQUALITIES:
            return f"{'is' if operator == 'in' else 'is not'} {joined(test['values'], 'or')}{unit}"
        if column.get("values") == [0, 1]:
            passing = [bit for bit in (0, 1) if INEQUALITIES[operator](bit, test["value"])]
            if len(passing) == 1:
                return f"is {passing[0]}"
        return f"{_SYMBOLS[operator]} {spelled(test['value'])}{unit}"


def _among(passing: list[Any], column: Record) -> str:
    categories = column["categories"]
    if column["ordered"] and len(passing) > 2:
        first = categories.index(passing[0])
        if passing == categories[first : first + len(passing)]:
            return f"is from {spelled(passing[0])} to {spelled(passing[-1])}"
    failing = [each for each in categories if each not in passing]
    if len(passing) > max(len(failing), _MOST_LISTED):
        return f"is not {joined(failing, 'or')}"
    return f"is {joined(passing, 'or')}"


def percent(share: float) -> str:
    """With a decimal near 0 and 100%, and never rounded to either."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.9 < share < 1 else f"{share:.0%}"


def spelled(value: Any) -> str:
    """A threshold or a number of points keeps all its digits, since the chart must give the same answers."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-").replace("-", "−")
    return str(value)


def joined(values: list[Any], conjunction: str) -> str:
    """As in "a, b or c"."""
    words = list(map(spelled, values))
    return "".join(words) if len(words) < 2 else f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def _signed(points: float) -> str:
    return ("−" if points < 0 else "+") + _GLUE + spelled(abs(points))
