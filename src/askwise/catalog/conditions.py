"""The conditions on which items are offered: comparisons of columns with values, all of which must hold.

Their text, such as `age < 70 and pregnant != yes`, is parsed and never run as code.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from askwise._utils.arrays import Bools, Floats, Record
from askwise.catalog.incidence import Incidence
from askwise.errors import AskwiseError
from askwise.schema.cases import Schema

INEQUALITIES = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


@dataclass(frozen=True)
class Clause:
    """One comparison. `==` and `!=` are held as `in` and `not in` with one value."""

    column: int
    operator: str
    """One of "in", "not in", "<", "<=", ">" and ">="."""
    values: tuple[float, ...]
    """As the column encodes them. An inequality has one."""

    def holds(self, values: Floats) -> Bools:
        """(cases,): whether it is known to hold. `values` is (cases, columns), NaN where not known."""
        cells = values[:, self.column]
        if self.operator in INEQUALITIES:
            return INEQUALITIES[self.operator](cells, self.values[0])
        is_listed = (cells[:, None] == self.values).any(axis=1)
        return is_listed if self.operator == "in" else ~is_listed & ~np.isnan(cells)

    def to_record(self) -> Record:
        return {"column": self.column, "operator": self.operator, "values": list(self.values)}

    @classmethod
    def from_record(cls, record: Record) -> "Clause":
        return cls(record["column"], record["operator"], tuple(record["values"]))


class Conditions:
    """The clauses of all items, over a batch of cases. Each method gives (cases, items)."""

    def __init__(self, clauses_of: Sequence[Sequence[Clause]]) -> None:
        self.clauses_of = clauses_of
        """For each item, its own clauses and those of its fees."""
        self._clauses = [clause for clauses in clauses_of for clause in clauses]
        self._columns = np.array([clause.column for clause in self._clauses], dtype=int)
        ends = accumulate(map(len, clauses_of), initial=0)
        self._owners = Incidence.of([range(*span) for span in pairwise(ends)], len(self._clauses))

    def __bool__(self) -> bool:
        return bool(self._clauses)

    def hold(self, values: Floats) -> Bools:
        """The items whose condition is known to hold, and those that have none."""
        return ~self._owners.touched(self._unmet(values))

    def refuted(self, values: Floats, answered: Bools) -> Bools:
        """The items with a clause that fails on an `answered` column. An answer of NaN meets no clause."""
        return self._owners.touched(self._unmet(values) & answered[:, self._columns])

    def naming(self, columns: Bools) -> Bools:
        """The items whose condition names one of `columns`."""
        return self._owners.touched(columns[:, self._columns])

    def _unmet(self, values: Floats) -> Bools:
        """(cases, clauses)."""
        unmet = np.empty((len(values), len(self._clauses)), bool)
        for number, clause in enumerate(self._clauses):
            unmet[:, number] = ~clause.holds(values)
        return unmet


_OPERATORS = {
    "==": "in",
    "=": "in",
    "in": "in",
    "!=": "not in",
    "<>": "not in",
    "≠": "not in",
    "not in": "not in",
    "≤": "<=",
    "≥": ">=",
} | {sign: sign for sign in INEQUALITIES}
"""From each spelling to the operator that a `Clause` holds."""
_TOKEN = re.compile(r"""(?<![^\s|<>=≠≤≥])(?:"[^"]*"|'[^']*')|[=!<>]=|<>|[<>=≠≤≥|]|\s+|\w+|.""")
_LONGEST = 2000
_FORM = "Write it as in 'smoker == yes', 'age < 70 and pregnant != yes' or 'site in north|east'."


def parse_condition(text: str, schema: Schema) -> tuple[Clause, ...]:
    """The clauses of `text`, which are joined by `and`.

    A name or a value may hold spaces. One that holds an operator, a `|` or the word `and` goes in quotes.
    """
    if len(text) > _LONGEST:
        raise AskwiseError(f"It is longer than {_LONGEST:,} characters.")
    tokens = _TOKEN.findall(text)
    return tuple(_clause(part, schema) for part in _split(tokens, "and")) if tokens else ()


def quoted(name: object) -> str:
    """A column's name or a value as it is written in a condition: in quotes, if it needs them."""
    text = str(name)
    if not any(token.casefold() in (*_OPERATORS, "and", "|") for token in _TOKEN.findall(text)):
        return text
    return f"'{text}'" if '"' in text else f'"{text}"'


def _clause(tokens: list[str], schema: Schema) -> Clause:
    name, spelling, right = _comparison(tokens)
    operator = _OPERATORS[spelling]
    answers = [_text(part) for part in _split(right, "|")]
    if len(answers) > 1 and not spelling.endswith("in"):
        raise AskwiseError(f"Only 'in' and 'not in' take a list of values. {_FORM}")
    column = schema.number_of(name)
    if operator in INEQUALITIES and schema.levels[column]:
        raise AskwiseError(f"The categories of {name!r} have no order. Compare them with ==, != or in.")
    return Clause(column, operator, tuple(_encoded(answer, column, schema) for answer in answers))


def _comparison(tokens: list[str]) -> tuple[str, str, list[str]]:
    """The column's name, the operator as it is spelt, and the tokens to its right."""
    words = [token.casefold() for token in tokens]
    signs = [at for at, word in enumerate(words) if word in _OPERATORS and word != "in"]
    if len(signs) > 1 and "or" in words:
        raise AskwiseError("Comparisons can be joined by 'and' only. For a choice, use 'site in north|east'.")
    if len(signs) > 1:
        raise AskwiseError(f"Each comparison takes one operator. Put a value such as '<5' in quotes. {_FORM}")
    if signs:
        return _text(tokens[: signs[0]]), words[signs[0]], tokens[signs[0] + 1 :]
    if "in" not in words:
        raise AskwiseError(f"{_text(tokens)!r} is not a comparison. {_FORM}")
    # The last "in" is the operator, since names such as "time in hospital" are commoner than such values.
    at = len(words) - 1 - words[::-1].index("in")
    if at >= 2 and words[at - 2] == "not":
        return _text(tokens[: at - 2]), "not in", tokens[at + 1 :]
    return _text(tokens[:at]), "in", tokens[at + 1 :]


def _encoded(answer: str, column: int, schema: Schema) -> float:
    name = schema.names[column]
    value = float(schema.case({name: answer}).values[0, column])
    if np.isnan(value):
        raise AskwiseError(f"{name!r} is compared with {answer!r}, which counts as no answer. {_FORM}")
    return value


def _split(tokens: Sequence[str], separator: str) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for token in tokens:
        if token.casefold() == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _text(tokens: Sequence[str]) -> str:
    text = "".join(tokens).strip()
    is_quoted = len(text) >= 2 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if is_quoted else text
