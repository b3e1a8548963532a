"""A protocol as one SELECT over a table `cases`.

Subqueries add columns in turn: each cell as the model reads it, the step that the answer comes from, and
that step's scores. Every CASE is a flat list in the tree's order, since SQLite cannot parse deep nesting.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from askwise._utils.arrays import Record
from askwise.catalog.name_lists import join_names
from askwise.models._protocol import CUT_TOLERANCE

# Pieces of standard SQL: names, literals, and a cell as the model reads it.

Branch = tuple[list[str], str]
"""The conditions of one WHEN, all of which must hold, and its value."""
NO_TEXT = "CAST(NULL AS VARCHAR(1))"
_LONGEST_DECIMAL = 12
"""A longer number is written as a float, since databases turn long decimals into floats inexactly."""
_CLOCK_LENGTH = len("HHHH:MM:SS")
_MIDNIGHT = " 00:00:00"
_DATE_LENGTH = len("YYYY-MM-DD" + _MIDNIGHT)


def name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def literal(value: object) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    digits = repr(value).upper()
    is_long = isinstance(value, float) and len(digits) > _LONGEST_DECIMAL
    return f"{digits}E0" if is_long and "E" not in digits else digits


def listed(values: Iterable[object]) -> str:
    return f"({', '.join(map(literal, values))})"


def double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def any_of(conditions: list[str]) -> str:
    return conditions[0] if len(conditions) == 1 else f"({' OR '.join(conditions)})"


def case(branches: list[Branch]) -> str:
    """The value of the first branch that holds. Only the last may have no conditions."""
    if not branches[0][0]:
        return branches[0][1]
    lines = [f"WHEN {' AND '.join(when)} THEN {then}" if when else f"ELSE {then}" for when, then in branches]
    return "CASE\n    " + "\n    ".join(lines) + "\n  END"


def select(columns: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"


def holds(test: Record, value: str, column: Record) -> str:
    """Whether `value`, an expression from `value()`, passes a test. It is null if the value is."""
    if "value" in test:
        return f"{value} {test['operator']} {literal(_comparable(test['value'], column))}"
    if not test["values"]:
        return "1 = 0"
    return (
        f"{value} {test['operator'].upper()} {listed(_comparable(each, column) for each in test['values'])}"
    )


def answered(column: Record) -> str:
    """1 if the cell is not empty, even if it is no evidence. Otherwise 0."""
    cell = _cell(column)
    branches: list[Branch] = [
        ([f"{cell} IS NULL"], "0"),
        ([f"{_lower(column)} IN {listed(column['empty'])}"], "0"),
    ]
    if column.get("missing"):
        branches += [([f"{_lower(column)} IN {listed([*column['declined'], *column['limits']])}"], "1")]
        branches += [(_within(double(cell), ends), "0") for ends in column["missing"]]
    return case([*branches, ([], "1")])


def value(column: Record) -> str:
    """The cell as a number, a category's name, or a date or time as text that sorts. No evidence is null."""
    text = _text(column)
    if "categories" in column:
        names = list(map(str, column["categories"]))
        branches: list[Branch] = [([f"{text} IN {listed(names)}"], text)]
        for position, category in enumerate(names):
            spellings = [spelling for spelling, meant in column["spellings"].items() if meant == position]
            branches += [([f"{_lower(column)} IN {listed(spellings)}"], literal(category))] * bool(spellings)
        return case(branches)

    branches = [([f"{_lower(column)} IN {listed([*column['empty'], *column['declined']])}"], "NULL")]
    if column["type"] == "number":
        number = double(_cell(column))
        for limit, beyond in column["limits"].items():
            branches.append(([f"{_lower(column)} = {literal(limit)}"], literal(beyond)))
        branches += [(_within(number, ends), "NULL") for ends in column["missing"]]
        return case([*branches, ([], number)])
    if column["type"] == "date":
        return case(
            [*branches, ([], f"SUBSTR(REPLACE({text}, 'T', ' ') || '{_MIDNIGHT}', 1, {_DATE_LENGTH})")]
        )
    for digits in range(1, 5):
        padded = f"SUBSTR('{'0' * (4 - digits)}' || {text} || ':00', 1, {_CLOCK_LENGTH})"
        branches.append(([f"{text} LIKE '{'_' * digits}:%'"], padded))
    return case(branches)


def _comparable(value: object, column: Record) -> object:
    """A test's value in the form that `value()` gives a cell."""
    if column["type"] == "number":
        return value
    text = str(value)
    if column["type"] == "date":
        return (text.replace("T", " ") + _MIDNIGHT)[:_DATE_LENGTH]
    if column["type"] in ("time", "duration"):
        hours, _, rest = text.partition(":")
        return f"{hours:0>4}:{rest}:00"[:_CLOCK_LENGTH]
    return text


def _within(number: str, ends: list[float | None]) -> list[str]:
    comparisons = zip((">=", "<="), ends, strict=True)
    return [f"{number} {operator} {literal(end)}" for operator, end in comparisons if end is not None]


def _cell(column: Record) -> str:
    """With its table, since SQLite takes a bare name that no column has for a string."""
    return f"cases.{name(column['name'])}"


def _text(column: Record) -> str:
    return f"TRIM(CAST({_cell(column)} AS VARCHAR(4000)))"


def _lower(column: Record) -> str:
    return f"LOWER({_text(column)})"


# A protocol as one SELECT over a table `cases`.

NULL_MEANINGS = {"unasked": "has not been asked for yet", "unavailable": "cannot be had"}
_STEP = '"protocol step"'


def as_sql(document: Record, null: str) -> str:
    query = _Query(document, null_is_final=null == "unavailable")
    source = "cases"
    for number, columns in enumerate(filter(None, [query.cells(), query.step(), query.scores()]), 1):
        # Without a window function SQLite copies each expression to every use of it, which takes seconds.
        barrier = f'ROW_NUMBER() OVER () AS "protocol row {number}"'
        source = f"(\n{select(['cases.*', *columns, barrier], source)}\n) AS cases"
    return (
        f"-- The askwise protocol {document['model_id']}. A null cell {NULL_MEANINGS[null]}.\n"
        f"{select([*query.results(), 'cases.*'], source)}\n"
    )


@dataclass(frozen=True)
class _Place:
    """A step, and the way to it."""

    step: Record
    passed: list[str]
    """The tests that a case passes on the way. Those that it fails are caught by earlier WHENs."""
    had: list[str]
    """The items of this step and of those above it."""


class _Query:
    def __init__(self, document: Record, null_is_final: bool) -> None:
        self.document = document
        self.null_is_final = null_is_final
        self.items = {item["item"]: item for item in document["items"]}
        self.columns = {column["name"]: column for column in document["columns"]}
        self.numbers = {name: number for number, name in enumerate(self.columns, 1)}
        start = document["start"]
        self.places = list(self._places_from(_Place(start, [], start["items"])))
        self.scored = [place for place in self.places if "scores" in place.step]

    # The columns of each subquery

    def cells(self) -> list[str]:
        has = [f"{answered(column)} AS {self._has(name)}" for name, column in self.columns.items()]
        values = [f"{value(column)} AS {self._cell(name)}" for name, column in self.columns.items()]
        return has + values

    def step(self) -> list[str]:
        """A case's answer comes from its ending, or from the first step beyond which it has no evidence."""
        branches = []
        for place in self.places:
            unknown = [f"{value} IS NULL" for value in self._evidence(place)] if "test" in place.step else []
            branches.append((place.passed + unknown, str(place.step["step"])))
        return [f"{case(branches)} AS {_STEP}"]

    def scores(self) -> list[str]:
        """A score is null where none of the ending's values is known."""
        columns = []
        for target in range(len(self.document["targets"]) if self.scored else 0):
            branches = []
            for place in self.scored:
                is_known = any_of([f"{value} IS NOT NULL" for value in self._evidence(place)])
                terms = [self._points(term, place) for term in place.step["scores"][target]["terms"]]
                branches.append(([_at(place), is_known], "\n      + ".join(terms) or "0"))
            columns.append(f"{case(branches)} AS {_score(target)}")
        return columns

    def results(self) -> list[str]:
        """They have the names of the columns of `replay`."""
        results = {"next_item": self._next_item()}
        targets = self.document["targets"]
        for number, target in enumerate(targets):
            suffix = f"_{target['name']}" if len(targets) > 1 else ""
            of_target = self._classes if target["classes"] else self._numbers
            results |= of_target(number, suffix)
        results["model_id"] = literal(self.document["model_id"])
        return [f"{expression} AS {name(column)}" for column, expression in results.items()]

    # The way through the tree

    def _places_from(self, place: _Place) -> Iterator[_Place]:
        yield place
        if "test" in place.step:
            yield from self._places_from(self._child(place, "yes"))
            yield from self._places_from(self._child(place, "no"))

    def _child(self, place: _Place, branch: str) -> _Place:
        step = place.step
        passed = place.passed
        if branch == "yes":
            passes = self._holds(step["test"], place)
            if step["if_unknown"] == "yes":
                passes = any_of([passes, f"{self._value(step['test']['column'], place)} IS NULL"])
            passed = [*passed, passes]
        return _Place(step[branch], passed, place.had + step[branch]["items"])

    def _evidence(self, place: _Place) -> list[str]:
        """The values that are read here and all along the branches for unknown values."""
        step = place.step
        if "test" in step:
            beyond = self._evidence(self._child(place, step["if_unknown"]))
            values = [self._value(step["test"]["column"], place), *beyond]
        else:
            terms = [term for score in step.get("scores", []) for term in score["terms"]]
            values = [self._value(term["column"], place) for term in terms]
        return list(dict.fromkeys(values))

    def _next_item(self) -> str:
        branches: list[Branch] = []
        for place in [] if self.null_is_final else self.places:
            for name in place.step["items"]:
                item = self.items[name]
                is_due = [f"{self._has(column)} = 0" for column in item["done_if"]]
                is_due += [self._any_answered(self.items[other]["done_if"]) for other in item["requires"]]
                is_due += [self._holds(test, place) for test in item["only_if"]]
                branches.append((place.passed + is_due, literal(name)))
            if "test" not in place.step:
                branches.append((place.passed, NO_TEXT))
        return case(branches) if branches else NO_TEXT

    # Values

    def _has(self, column: str) -> str:
        return name(f"answered {self.numbers[column]}: {column}")

    def _cell(self, column: str) -> str:
        return name(f"value {self.numbers[column]}: {column}")

    def _any_answered(self, columns: list[str]) -> str:
        return any_of([f"{self._has(column)} = 1" for column in columns])

    def _value(self, column: str, place: _Place) -> str:
        conditions = self._revealed(column, place)
        return (
            f"CASE WHEN {' AND '.join(conditions)} THEN {self._cell(column)} END"
            if conditions
            else self._cell(column)
        )

    def _revealed(self, column: str, place: _Place) -> list[str]:
        """As in a replay, a recorded cell stays hidden if its item's prerequisites or condition fail."""
        if not self.null_is_final:
            return []
        sources = [self.items[name] for name in place.had if column in self.items[name]["columns"]]
        earlier = _Place(place.step, [], [name for name in place.had if self.items[name] not in sources])
        ways = [self._offered(item, earlier) for item in sources]
        if len(ways) == 1:
            return ways[0]
        return [any_of([" AND ".join(way) for way in ways])] if ways and all(ways) else []

    def _offered(self, item: Record, place: _Place) -> list[str]:
        conditions = []
        for name in item["requires"]:
            required = self.items[name]
            conditions += [self._any_answered(required["columns"]), *self._offered(required, place)]
        for test in item["only_if"]:
            column = test["column"]
            conditions += [
                holds(test, self._cell(column), self.columns[column]),
                *self._revealed(column, place),
            ]
        return list(dict.fromkeys(conditions))

    def _holds(self, test: Record, place: _Place) -> str:
        return holds(test, self._value(test["column"], place), self.columns[test["column"]])

    def _points(self, term: Record, place: _Place) -> str:
        column = self.columns[term["column"]]
        value = self._value(term["column"], place)
        if_unknown = literal(term["if_unknown"])
        if "per_unit" in term:
            return f"COALESCE({literal(term['per_unit'])} * {value}, {if_unknown})"
        if "test" in term:
            points = f"WHEN {self._holds(term['test'], place)} THEN {literal(term['points'])} ELSE 0"
            return f"CASE WHEN {value} IS NULL THEN {if_unknown} {points} END"
        pairs = zip(column["categories"], term["by_answer"], strict=True)
        whens = [f"WHEN {literal(str(category))} THEN {literal(points)}" for category, points in pairs]
        return f"CASE {value} {' '.join(whens)} ELSE {if_unknown} END"

    # Answers

    def _unscored_answers(self, target: int) -> list[tuple[list[str], Record]]:
        return [([_at(place)], place.step["answers"][target]) for place in self.places]

    def _classes(self, target: int, suffix: str) -> dict[str, str]:
        answers = []
        for place in self.scored:
            for band in reversed(place.step["scores"][target]["bands"]):
                start = band["from"]
                reached = "IS NOT NULL" if start is None else f">= {literal(start)} - {CUT_TOLERANCE:G}"
                answers.append(([_at(place), f"{_score(target)} {reached}"], band))
        answers += self._unscored_answers(target)

        def column(values: list[object]) -> str:
            return case([(when, literal(value)) for (when, _), value in zip(answers, values, strict=True)])

        fields = [answer for _, answer in answers]
        columns = {f"prediction{suffix}": column([answer["prediction"] for answer in fields])}
        for number, label in enumerate(self.document["targets"][target]["classes"]):
            columns[f"p{suffix}_{label}"] = double(column([answer["proba"][number] for answer in fields]))
        if "zone" in fields[0]:
            columns["zone"] = column([answer["zone"] for answer in fields])
        if "prediction_set" in fields[0]:
            sets = [join_names(map(str, answer["prediction_set"])) for answer in fields]
            columns[f"prediction_set{suffix}"] = column(list(sets))
        return columns

    def _numbers(self, target: int, suffix: str) -> dict[str, str]:
        branches: dict[str, list[Branch]] = defaultdict(list)
        for place in self.scored:
            when = [_at(place), f"{_score(target)} IS NOT NULL"]
            for name, expression in self._scored_number(target, place).items():
                branches[name].append((when, expression))
        for when, answer in self._unscored_answers(target):
            fields = {"prediction": answer["prediction"], "std": answer["std"]}
            fields |= zip(("lower", "upper"), answer.get("interval", ()), strict=False)
            for name, number in fields.items():
                branches[name].append((when, literal(number)))
        return {name + suffix: double(case(whens)) for name, whens in branches.items()}

    def _scored_number(self, target: int, place: _Place) -> dict[str, str]:
        score = place.step["scores"][target]
        total = f"{literal(score['constant'])} + {_score(target)}"
        low = literal(score["low"])
        high = literal(score["high"])
        mean = f"CASE WHEN {total} < {low} THEN {low} WHEN {total} > {high} THEN {high} ELSE {total} END"
        variances = [literal(score["std"] ** 2)]
        for term in score["terms"]:
            value = self._value(term["column"], place)
            variances.append(f"CASE WHEN {value} IS NULL THEN {literal(term['variance'])} ELSE 0 END")
        std = f"SQRT({' + '.join(variances)})"
        if "reach" not in score:
            return {"prediction": mean, "std": std}
        reach = f"{literal(score['reach'])} * {std}"
        return {"prediction": mean, "std": std, "lower": f"{mean} - {reach}", "upper": f"{mean} + {reach}"}


def _at(place: _Place) -> str:
    return f"{_STEP} = {place.step['step']}"


def _score(target: int) -> str:
    return f'"protocol score {target + 1}"'
