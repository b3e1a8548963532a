"""Pieces of standard SQL: names, literals, and a cell as the model reads it."""

from collections.abc import Iterable

from askwise._utils.arrays import Record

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
