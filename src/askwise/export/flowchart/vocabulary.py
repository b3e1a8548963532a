"""Columns, items, tests and answers in the catalog's own questions and the codebook's labels and units."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.catalog.conditions import INEQUALITIES

_LONGEST_LABEL = 32
"""A longer question is written once, where it is asked. After that its column's name stands for it."""
_MOST_LISTED = 3
"""A test that more categories than this pass names those that fail it, if they are fewer."""
_SYMBOLS = {"<": "<", "<=": "≤", ">": ">", ">=": "≥"}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "in": "not in", "not in": "in"}
_ZONES = {"low": "low risk", "undecided": "undecided", "high": "high risk"}


class Line(NamedTuple):
    text: str
    """A newline starts an indented row where there is room for that, and is a space elsewhere."""
    style: Literal["title", "strong", "plain", "note"] = "plain"


class Vocabulary:
    def __init__(self, document: Record) -> None:
        self.targets = document["targets"]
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

    def condition(self, test: Record, holds: bool = True) -> str:
        return f"{self.label(test['column'])} {self._predicate(test, holds)}"

    def question(self, step: Record) -> str:
        """A step's test, as a question with the answers yes and no."""
        test = step["test"]
        column = test["column"]
        predicate = self._predicate(test, holds=True)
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
        details = [percent(answer["proba"][target["classes"].index(answer["prediction"])])]
        if "zone" in answer:
            details.append(_ZONES[answer["zone"]])
        if len(answer.get("prediction_set", ())) > 1:
            details.append(f"may be {joined(answer['prediction_set'], 'or')}")
        return f"{prediction} ({', '.join(details)})"

    def answers(self, step: Record, named: bool = False) -> str:
        """A step's own answers. Several targets are always named."""
        texts = []
        for target, answer in zip(self.targets, step["answers"], strict=True):
            prefix = f"{target['name']}: " if named or len(self.targets) > 1 else ""
            texts.append(prefix + self.answer(target, answer))
        return "; ".join(texts)

    def _predicate(self, test: Record, holds: bool) -> str:
        column = self.columns[test["column"]]
        operator = test["operator"] if holds else _OPPOSITES[test["operator"]]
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
