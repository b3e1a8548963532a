"""A model's items as questions for a respondent, with nothing of its prices or its predictions."""

from askwise._utils.arrays import Record
from askwise.errors import AskwiseError
from askwise.server.respondents.messages import Question
from askwise.server.respondents.store import Respondent

_FOR_CHOICES = ("categories", "declined", "source", "choice")
_FOR_NUMBERS = ("min", "max", "integer", "values", "range", "unit")
_SHOWN = ("name", "type", *_FOR_CHOICES, *_FOR_NUMBERS)
"""What the page needs to know of a column. Nothing else is sent."""


class Questionnaire:
    """`description` is the model's, as GET /v1/model gives it."""

    def __init__(self, description: Record) -> None:
        if description["columns"][0]["type"] == "patch":
            raise AskwiseError("This model reads images, which a respondent cannot type in.")
        self._items = {item["item"]: item for item in description["items"]}
        self._columns = {column["name"]: column for column in description["columns"]}
        self.record = {
            "columns": description["columns"],
            "items": list(self._items),
            "fees": [fee["item"] for fee in description["fees"]],
            "targets": [target["name"] for target in description["targets"]],
        }
        """What the store keeps of it."""

    def matches(self, stored: Record) -> bool:
        """Whether answers to a stored questionnaire mean the same in this one, as after a new fit."""
        return _outline(stored) == _outline(self.record)

    def count_items(self, names: list[str]) -> int:
        """The number of `names` that are not fees."""
        return len(self._items.keys() & names)

    def open_columns(self, respondent: Respondent) -> dict[str, list[str]]:
        """The columns to ask for each item of the open page. No column is asked twice."""
        taken = {name for name, answer in respondent.answers.items() if answer.page < respondent.page}
        asked = {}
        for item in filter(self._items.__contains__, respondent.items):
            columns = [name for name in self._items[item]["columns"] if name not in taken]
            if columns:
                asked[item] = columns
                taken.update(columns)
        return asked

    def questions(self, respondent: Respondent) -> list[Question]:
        return [self._question(item, columns) for item, columns in self.open_columns(respondent).items()]

    def _question(self, item_name: str, asked: list[str]) -> Question:
        item = self._items[item_name]
        is_single = len(item["columns"]) == 1
        own_question = is_single and self._columns[asked[0]].get("question")
        title = item["question"] or own_question or item_name
        columns = []
        for name in asked:
            column = self._columns[name]
            label = title if is_single else column.get("question", name)
            columns.append(_shown(column) | {"label": label})
        return Question(title=title, columns=columns)


def _shown(column: Record) -> Record:
    shown = {key: column[key] for key in _SHOWN if key in column}
    # To be told what others answered would sway a respondent, so the hint does not give the usual range.
    shown["hint"] = f"In {column['unit']}" if "unit" in column else ""
    # The page asks about a value outside min and max. Where the codebook gives the ends, it need not.
    for key, end in zip(("min", "max"), column.get("range", ()), strict=False):
        if end is not None:
            shown[key] = end
    return shown


def _outline(record: Record) -> Record:
    return {
        "types": {column["name"]: column["type"] for column in record["columns"]},
        "choices": {column["name"]: set(column.get("categories", ())) for column in record["columns"]},
        "codes": {column["name"]: codes_of(column) for column in record["columns"]},
        "units": {column["name"]: column.get("unit") for column in record["columns"]},
        "items": set(record["items"]),
        "fees": set(record["fees"]),
        "targets": record["targets"],
    }


def codes_of(column: Record) -> dict[object, object]:
    """The code of each of a column's choices that has one."""
    return dict(zip(column.get("categories", ()), column.get("codes", ()), strict=False))
