"""A protocol as one query over a table `cases`.

Working columns hold each cell as the model reads it, then the step that a case has come to, then that step's
scores. Every CASE is a flat list in the tree's order, since SQLite cannot parse deep nesting.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from sqlglot import Dialect, Dialects, exp

from askwise._utils.arrays import Record
from askwise.catalog.name_lists import join_names
from askwise.data.nonanswers import REFUSALS
from askwise.errors import AskwiseError, suggestion
from askwise.export.document import branches_of
from askwise.export.sql_cells import (
    Branch,
    Cell,
    CellReader,
    Sql,
    WorkingColumns,
    all_of,
    any_of,
    case,
    is_in,
    sql,
    sum_of,
)
from askwise.models._protocol import CUT_TOLERANCE

_NULL_MEANINGS = {"unasked": "has not been asked for yet", "unavailable": "cannot be had"}
_TESTED_DIALECTS = (None, "duckdb", "postgres", "sqlite")
_PLAIN_NAME = re.compile(r"[^\W\d]\w{0,62}")

# The join gives `cases` an empty column of confirmed values, unless it has that column already.
_CASES_WITH_CONFIRMED = """
    SELECT * FROM (SELECT cases.*, ROW_NUMBER() OVER () AS askwise_row, 1 AS askwise_one FROM cases) AS cases
    NATURAL LEFT JOIN (SELECT 1 AS askwise_one, CAST(NULL AS TEXT) AS {confirmed}) AS nothing_confirmed
"""


@dataclass(frozen=True)
class SqlOptions:
    null: str = "unasked"
    """What a null cell means."""
    dialect: str | None = None
    """SQLGlot's name for the database. None is SQL that all the tested ones run."""

    def __post_init__(self) -> None:
        dialects = [dialect.value for dialect in Dialects if dialect.value]
        if self.null not in _NULL_MEANINGS:
            hint = suggestion(self.null, _NULL_MEANINGS)
            raise AskwiseError(f"null cannot be {self.null!r:.40}. {hint}", ("null",))
        if self.dialect is not None and self.dialect not in dialects:
            hint = suggestion(self.dialect, dialects)
            raise AskwiseError(f"There is no dialect {self.dialect!r:.40}. {hint}", ("dialect",))


def as_sql(document: Record, options: SqlOptions, taken: list[str]) -> str:
    """`taken` holds the names of the training table's columns, which mean something else than "confirmed"."""
    confirmed = "confirmed_columns" if "confirmed" in map(str.lower, taken) else "confirmed"
    query = _Query(document, options, confirmed)
    select = exp.select(*query.results(), "cases.*", copy=False)
    is_tested = options.dialect in _TESTED_DIALECTS
    phrases: Sql = exp.values([(phrase,) for phrase in sorted(REFUSALS)])
    if not is_tested:
        phrases = exp.select("phrase").from_(exp.alias_(phrases, "phrases", table=["phrase"]))
    select.with_("askwise_refusals(phrase)", phrases, copy=False)
    source = "cases"
    if is_tested:
        source = "askwise_cases"
        select.with_(source, _CASES_WITH_CONFIRMED.format(confirmed=confirmed), copy=False)
        select.order_by("askwise_row", copy=False)
    for number, columns in enumerate(query.working.layers, 1):
        layer = exp.select("cases.*", *columns, copy=False).from_(f"{source} AS cases", copy=False)
        if is_tested:
            # Without a window function a database copies each expression to every use of it.
            layer.select(f"ROW_NUMBER() OVER () AS askwise_row_{number}", copy=False)
        source = f"askwise_layer_{number}"
        select.with_(source, layer, copy=False)
    select = select.from_(f"{source} AS cases", copy=False).copy()
    if options.dialect is None:
        for kind in select.find_all(exp.DataType):
            if kind.is_type("double"):
                kind.replace(exp.DataType(this=exp.DataType.Type.USERDEFINED, kind="DOUBLE PRECISION"))
    remarks = [
        f"The askwise protocol {document['model_id']}. A null cell {_NULL_MEANINGS[options.null]}.",
        *filter(None, [document["approximation"]]),
        "A case with a far or unreadable value stops with 'check'. To confirm values, list their names,",
        f"as in 'age|weight', in the {'optional' if is_tested else 'required'} column cases.{confirmed}.",
    ]
    text = select.sql(options.dialect, pretty=True, copy=False, max_text_width=400)
    return "".join(f"-- {remark}\n" for remark in remarks) + f"{text}\n"


@dataclass(frozen=True)
class _Place:
    """A step, and the way to it."""

    step: Record
    passed: list[Sql]
    """The tests that a case passes on the way. Those that it fails are caught by earlier WHENs."""
    had: list[str]
    """The items of this step and of those above it."""


class _Query:
    def __init__(self, document: Record, options: SqlOptions, confirmed: str) -> None:
        self.document = document
        self.dialect = options.dialect
        self.null_is_final = options.null == "unavailable"
        self.confirmed = exp.column(confirmed, "cases")
        self.items = {item["item"]: item for item in document["items"]}
        self.working = WorkingColumns()
        self.cells = {
            column["name"]: CellReader(
                column, self._stored(column["name"]), self.working, self.dialect in (None, "sqlite")
            ).read()
            for column in document["columns"]
        }
        self._withhold_refuted()
        start = document["start"]
        self.places = list(self._places_from(_Place(start, [], start["items"])))
        self.scored = [place for place in self.places if "scores" in place.step]
        self._promises = {"zone"} | {
            f"{name}{self._suffix(target)}"
            for name in ("lower", "upper", "prediction_set")
            for target in document["targets"]
        }
        """The results that a case with an unconfirmed far value goes without."""
        self.step = self.working.add("step", self._answering_step())

    def results(self) -> list[Sql]:
        """They have the names of the columns of `replay`."""
        next_item = self.working.add("next item", sql("CAST(:name AS TEXT)", name=self._next_item()))
        unconfirmed = self.working.add("unconfirmed", self._unconfirmed())
        stop = "CASE WHEN :item IS NULL THEN CASE WHEN :unconfirmed = '' THEN 'no_gain' ELSE 'check' END END"

        results = {"next_item": next_item}
        targets = self.document["targets"]
        for number, target in enumerate(targets):
            of_target = self._classes if target["classes"] else self._numbers
            results |= of_target(number, self._suffix(target))
        for name in results:
            if name in self._promises:
                results[name] = case([([is_in(unconfirmed, [""])], results[name])])
        results["stop"] = sql(stop, item=next_item, unconfirmed=unconfirmed)
        results["warnings"] = sql("SUBSTRING(:names, 2)", names=unconfirmed)
        results["model_id"] = exp.convert(self.document["model_id"])
        return [exp.alias_(value, name, quoted=True, copy=False) for name, value in results.items()]

    def _suffix(self, target: Record) -> str:
        return f"_{target['name']}" if len(self.document["targets"]) > 1 else ""

    def _stored(self, name: str) -> Sql:
        """A column of `cases`, under the name that the database gave it if it was created without quotes.

        It comes with its table, since SQLite takes a bare name that no column has for a string.
        """
        stored_name = name
        if self.dialect is not None and _PLAIN_NAME.fullmatch(name):
            unquoted = exp.to_identifier(name, quoted=False)
            stored_name = Dialect.get_or_raise(self.dialect).normalize_identifier(unquoted).name
        if self.dialect != "postgres" or stored_name == name:
            return exp.column(exp.to_identifier(stored_name, quoted=True), "cases")
        # PostgreSQL may have either name. A strict path raises an error where the table has neither.
        row = sql("TO_JSONB(cases.*)")
        as_written = exp.Anonymous(this="JSONB_EXTRACT_PATH", expressions=[row, exp.convert(name)])
        path = f"strict $.{json.dumps(stored_name)}"
        either = sql(
            "COALESCE(:first, JSONB_PATH_QUERY_FIRST(:cells, :path))", first=as_written, cells=row, path=path
        )
        return exp.JSONBExtractScalar(this=either, expression=exp.convert("{}"))

    def _withhold_refuted(self) -> None:
        """A cell counts as empty if only items whose condition fails could have revealed it."""
        given = dict(self.cells)

        def refutes(test: Record) -> Sql:
            cell = usable(test["column"])
            fails = case([([cell.passes(test, cell.value)], 0), ([], 1)])
            return sql(":answered = 1 AND :fails = 1", answered=given[test["column"]].answered, fails=fails)

        @cache
        def usable(name: str) -> Cell:
            sources = [item for item in self.items.values() if name in item["columns"]]
            if not given[name].column["conditional"] or not sources:
                return given[name]
            is_refuted = [any_of(map(refutes, item["only_if"])) for item in sources]
            return given[name].without(self.working.add("withheld", case([(is_refuted, 1), ([], 0)])))

        self.cells = {name: usable(name) for name in given}

    # The way through the tree

    def _places_from(self, place: _Place) -> Iterator[_Place]:
        yield place
        for branch in reversed(branches_of(place.step)):
            yield from self._places_from(self._child(place, branch))

    def _child(self, place: _Place, branch: str) -> _Place:
        step = place.step
        ways = [self._passes(step["test"], place)] if branch == "yes" else []
        if branch == step["if_unknown"] and branch != "no":
            ways.append(sql(":value IS NULL", value=self._value(step["test"]["column"], place)))
        passed = [*place.passed, any_of(ways)] if ways else place.passed
        return _Place(step[branch], passed, place.had + step[branch]["items"])

    def _lacks_evidence(self, place: _Place) -> list[Sql]:
        """That no value is known of those read here and all along the branches for unknown values."""
        step = place.step
        terms = [term for score in step.get("scores", []) for term in score["terms"]]
        read = [step["test"]] if "test" in step else terms
        own = [sql(":value IS NULL", value=self._value(each["column"], place)) for each in read]
        return own + self._lacks_evidence(self._child(place, step["if_unknown"])) if "test" in step else own

    def _answering_step(self) -> Sql:
        """A case's answer comes from its ending, or from the first step beyond which it has no evidence."""
        return case(
            [
                (
                    place.passed + (self._lacks_evidence(place) if "test" in place.step else []),
                    place.step["step"],
                )
                for place in self.places
            ]
        )

    def _next_item(self) -> Sql:
        branches: list[Branch] = []
        for place in [] if self.null_is_final else self.places:
            for name in place.step["items"]:
                item = self.items[name]
                is_due = [exp.not_(self._any_answered(item["done_if"]), copy=False)]
                is_due += [self._any_answered(self.items[other]["done_if"]) for other in item["requires"]]
                is_due += [self._passes(test, place) for test in item["only_if"]]
                branches.append((place.passed + is_due, name))
            if "test" not in place.step:
                branches.append((place.passed, None))
        return case(branches)

    def _unconfirmed(self) -> Sql:
        """The names of the doubtful cells that are not confirmed, each after a bar."""
        endings = [place for place in self.places if "test" not in place.step]
        ending = self.working.add("ending", case([(place.passed, place.step["step"]) for place in endings]))
        confirmed = sql("'|' || COALESCE(:names, '') || '|'", names=self.confirmed)
        names = exp.convert("")
        for name, cell in self.cells.items():
            if cell.is_doubtful is None:
                continue
            entry = f"|{join_names([name])}"
            is_unlisted = sql("REPLACE(:names, :name, '') = :names", names=confirmed, name=f"{entry}|")
            conditions = [cell.is_doubtful, is_unlisted]
            if self.null_is_final:
                conditions.append(self._was_bought(name, ending, endings))
            names = exp.DPipe(this=names, expression=case([(conditions, entry), ([], "")]))
        return names

    def _was_bought(self, column: str, ending: Sql, endings: list[_Place]) -> Sql:
        """Whether a replay has seen the cell by the time that it ends."""
        endings_by_conditions = defaultdict(list)
        for place in endings:
            if any(column in self.items[name]["columns"] for name in place.had):
                endings_by_conditions[tuple(self._revealed(column, place))].append(place.step["step"])
        return any_of(all_of([is_in(ending, steps), *when]) for when, steps in endings_by_conditions.items())

    # Values

    def _any_answered(self, columns: list[str]) -> Sql:
        return any_of(sql(":answered = 1", answered=self.cells[column].answered) for column in columns)

    def _value(self, column: str, place: _Place) -> Sql:
        return case([(self._revealed(column, place), self.cells[column].value)])

    def _passes(self, test: Record, place: _Place) -> Sql:
        return self.cells[test["column"]].passes(test, self._value(test["column"], place))

    def _revealed(self, column: str, place: _Place) -> list[Sql]:
        """As in a replay, a recorded cell stays hidden if its item's prerequisites or condition fail."""
        if not self.null_is_final:
            return []
        sources = [self.items[name] for name in place.had if column in self.items[name]["columns"]]
        earlier = _Place(place.step, [], [name for name in place.had if self.items[name] not in sources])
        ways = [self._offered(item, earlier) for item in sources]
        return [any_of(map(all_of, ways))] if ways and all(ways) else []

    def _offered(self, item: Record, place: _Place) -> list[Sql]:
        conditions = []
        for name in item["requires"]:
            required = self.items[name]
            conditions += [self._any_answered(required["columns"]), *self._offered(required, place)]
        for test in item["only_if"]:
            cell = self.cells[test["column"]]
            conditions += [cell.passes(test, cell.value), *self._revealed(test["column"], place)]
        return conditions

    def _points(self, term: Record, place: _Place) -> Sql:
        value = self._value(term["column"], place)
        branches: list[Branch] = [([sql(":value IS NULL", value=value)], term["if_unknown"])]
        if "per_unit" in term:
            branches.append(([], sql(":points * :value", points=term["per_unit"], value=value)))
        elif "test" in term:
            branches += [([self._passes(term["test"], place)], term["points"]), ([], 0)]
        else:
            pairs = zip(self.cells[term["column"]].column["categories"], term["by_answer"], strict=True)
            branches += [([is_in(value, [str(category)])], points) for category, points in pairs]
        return case(branches)

    # Answers

    def _at(self, place: _Place) -> Sql:
        return sql(":step = :number", step=self.step, number=place.step["step"])

    def _total(self, target: int) -> Sql:
        """The total of the ending's score. It is null where none of the ending's values is known."""
        branches: list[Branch] = []
        for place in self.scored:
            has_evidence = exp.not_(all_of(self._lacks_evidence(place)), copy=False)
            terms = [self._points(term, place) for term in place.step["scores"][target]["terms"]]
            branches.append(([self._at(place), has_evidence], sum_of(0, *terms)))
        return self.working.add("score", case(branches))

    def _unscored_answers(self, target: int) -> list[tuple[list[Sql], Record]]:
        return [([self._at(place)], place.step["answers"][target]) for place in self.places]

    def _classes(self, target: int, suffix: str) -> dict[str, Sql]:
        total = self._total(target)
        answers = []
        for place in self.scored:
            for band in reversed(place.step["scores"][target]["bands"]):
                reached = ":total IS NOT NULL" if band["from"] is None else ":total >= :start - :tolerance"
                is_reached = sql(reached, total=total, start=band["from"], tolerance=CUT_TOLERANCE)
                answers.append(([self._at(place), is_reached], band))
        answers += self._unscored_answers(target)
        chosen = self.working.add("answer", case([(when, at) for at, (when, _) in enumerate(answers)]))
        fields = [answer for _, answer in answers]

        def column(values: list[object]) -> Sql:
            answers_by_value = defaultdict(list)
            for at, value in enumerate(values):
                answers_by_value[value].append(at)
            return case([([is_in(chosen, numbers)], value) for value, numbers in answers_by_value.items()])

        columns = {f"prediction{suffix}": column([answer["prediction"] for answer in fields])}
        for number, label in enumerate(self.document["targets"][target]["classes"]):
            columns[f"p{suffix}_{label}"] = _double(column([answer["proba"][number] for answer in fields]))
        if "zone" in fields[0]:
            columns["zone"] = column([answer["zone"] for answer in fields])
        if "prediction_set" in fields[0]:
            sets = [join_names(map(str, answer["prediction_set"])) for answer in fields]
            columns[f"prediction_set{suffix}"] = column(list(sets))
        return columns

    def _numbers(self, target: int, suffix: str) -> dict[str, Sql]:
        total = self._total(target)
        branches: dict[str, list[Branch]] = defaultdict(list)
        for place in self.scored:
            when = [self._at(place), sql(":total IS NOT NULL", total=total)]
            for name, number in self._scored_number(target, total, place).items():
                branches[name].append((when, number))
        for when, answer in self._unscored_answers(target):
            fields = {"prediction": answer["prediction"], "std": answer["std"]}
            fields |= zip(("lower", "upper"), answer.get("interval", ()), strict=False)
            for name, number in fields.items():
                branches[name].append((when, number))
        return {name + suffix: _double(case(whens)) for name, whens in branches.items()}

    def _scored_number(self, target: int, total: Sql, place: _Place) -> dict[str, Sql]:
        score = place.step["scores"][target]
        mean = _clipped(sum_of(score["constant"], total), score["low"], score["high"])
        unknown = "CASE WHEN :value IS NULL THEN :variance ELSE 0 END"
        variances = [
            sql(unknown, value=self._value(term["column"], place), variance=term["variance"])
            for term in score["terms"]
        ]
        std = sql("SQRT(:variance)", variance=sum_of(score["std"] ** 2, *variances))
        if "reach" not in score:
            return {"prediction": mean, "std": std}
        lower, upper = (
            sql(":mean + :reach * :std", mean=mean, reach=side * score["reach"], std=std) for side in (-1, 1)
        )
        floor, ceiling = self.document["targets"][target]["possible"]
        interval = {"lower": _clipped(lower, floor, None), "upper": _clipped(upper, None, ceiling)}
        return {"prediction": mean, "std": std, **interval}


def _clipped(number: Sql, low: float | None, high: float | None) -> Sql:
    """None is an open end."""
    ends = [(":number < :limit", low), (":number > :limit", high)]
    beyond: list[Branch] = [
        ([sql(test, number=number, limit=end)], end) for test, end in ends if end is not None
    ]
    return case([*beyond, ([], number)])


def _double(number: Sql) -> Sql:
    return sql("CAST(:number AS DOUBLE)", number=number)
