"""A protocol as plain data in the user's own names and units. docs/export.md describes the format."""

import math
from itertools import count

import numpy as np

from askwise._output.results import prediction_fields
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Floats, Record
from askwise.catalog.conditions import INEQUALITIES, Clause
from askwise.data.nonanswers import REFUSALS
from askwise.data.spelling import GAPS, category_key, to_number, to_range
from askwise.errors import AskwiseError
from askwise.models._protocol import ClassScore, Node, NumberScore, Protocol, Score, Term, markers_of
from askwise.schema.columns import Category, Column, Number
from askwise.schema.table import TableSchema
from askwise.tasks import Task
from askwise.tasks.number import NumberTask

FORMAT = 1
_BRANCHES = ("no", "yes", "unknown")
_EMPTY_WORDS = sorted(word for word in GAPS if not word.startswith(("#", "err:")))
"""A spreadsheet's error codes are left out, since there are dozens and no database holds them."""


def document_of(fitted: Fitted, for_a_bill: bool = False) -> Record:
    """`for_a_bill` adds the items that the protocol never asks for, but that a case's record could show."""
    return _Document(fitted).to_record(for_a_bill)


def branches_of(step: Record) -> list[str]:
    """The keys of a step's children, in the order of `Node.children`."""
    return [branch for branch in _BRANCHES if branch in step]


def steps_in(step: Record) -> list[Record]:
    """A step of a document, and all those below it."""
    return [step, *(below for branch in branches_of(step) for below in steps_in(step[branch]))]


class _Document:
    def __init__(self, fitted: Fitted) -> None:
        assert isinstance(fitted.advisor.model, Protocol) and isinstance(fitted.schema, TableSchema)
        self.fitted = fitted
        self.protocol = fitted.advisor.model
        self.columns = fitted.schema.columns
        self.policy = fitted.policy({})
        self.catalog = self.policy.catalog
        self.task = fitted.task
        self._numbers = count(1)

    def to_record(self, for_a_bill: bool) -> Record:
        catalog = self.catalog
        certificate = self.fitted.certificate
        items = sorted({item for node in self.protocol.root.nodes() for item in node.items})
        items = self._with_related(items) if for_a_bill else items
        fees = sorted({fee for item in items for fee in catalog.fees_of[item]})
        columns = sorted({column for item in items for column in self._columns_behind(item)})
        return {
            "format": FORMAT,
            "model_id": self.fitted.id,
            "exported_from": self.fitted.settings.get("exported_from"),
            "guarantee": None if certificate is None else certificate.sentence,
            "approximation": self.fitted.settings.get("approximation"),
            "per_round": self.protocol.per_round,
            "zones": self._zones(),
            "targets": list(map(self._target, self.task.parts)),
            "columns": list(map(self._column, columns)),
            "items": [self._item(item) for item in items],
            "fees": [self._fee(fee) for fee in fees],
            "start": self._step(self.protocol.root),
        }

    def _target(self, part: Task) -> Record:
        if not isinstance(part, NumberTask):
            return {"name": part.name, "classes": part.labels}
        reach = self.policy.cutoffs.set_at
        return {"name": part.name, "classes": None, "possible": [part.floor, part.ceiling], "reach": reach}

    def _zones(self) -> Record | None:
        policy = self.policy
        if not policy.has_zones:
            return None
        return {"positive": policy.positive, "rule_out": policy.rule_out, "rule_in": policy.rule_in}

    def _with_related(self, items: list[int]) -> list[int]:
        """With the compulsory items, every other source of their columns, and all that those require."""
        catalog = self.catalog
        related = {*items, *np.flatnonzero(catalog.always).tolist()}
        for item in list(related):
            related.update(
                catalog.required_items[item], *(catalog.sources[at] for at in self._columns_behind(item))
            )
        return items if len(related) == len(items) else self._with_related(sorted(related))

    def _column(self, column: int) -> Record:
        is_conditional = all(
            self.catalog.conditions.clauses_of[item] for item in self.catalog.sources[column]
        )
        return _column_record(self.columns[column]) | {"conditional": is_conditional}

    def _columns_behind(self, item: int) -> list[int]:
        named = [clause.column for clause in self.catalog.conditions.clauses_of[item]]
        return [*self.catalog.items[item].columns, *named]

    def _item(self, item: int) -> Record:
        catalog = self.catalog
        entry = catalog.items[item]
        done_if = markers_of(catalog, item)
        if self.protocol.layout.ordered and not catalog.given_free[item]:
            # A time step is over once a later one has an answer.
            used = {other for node in self.protocol.root.nodes() for other in node.items}
            later = [other for other in sorted(used) if other > item and not catalog.given_free[other]]
            done_if += [column for other in later for column in markers_of(catalog, other)]
        return {
            "item": entry.name,
            "question": entry.question,
            "cost": entry.cost,
            "columns": [self.columns[column].name for column in entry.columns],
            "done_if": [self.columns[column].name for column in done_if],
            "fees": [catalog.fees[fee].name for fee in catalog.fees_of[item]],
            "requires": [catalog.names[other] for other in catalog.required_items[item]],
            "only_if": [self._test(clause) for clause in catalog.conditions.clauses_of[item]],
            "uses_round": not (catalog.immediate[item] or catalog.given_free[item]),
        }

    def _fee(self, fee: int) -> Record:
        entry = self.catalog.fees[fee]
        return {
            "item": entry.name,
            "question": entry.question,
            "cost": entry.cost,
            "each_round": entry.each_round,
        }

    def _test(self, clause: Clause) -> Record:
        """A test of a category lists the answers that pass, even where the categories are a scale."""
        column = self.columns[clause.column]
        if isinstance(column, Category):
            positions = np.arange(len(column.categories), dtype=float)
            passing = Clause(0, clause.operator, clause.values).holds(positions[:, None])
            return {
                "column": column.name,
                "operator": "in",
                "values": list(map(column.spell, positions[passing])),
            }
        values = [column.spell(value) for value in clause.values]
        if clause.operator in INEQUALITIES:
            return {"column": column.name, "operator": clause.operator, "value": values[0]}
        return {"column": column.name, "operator": clause.operator, "values": values}

    def _step(self, node: Node) -> Record:
        targets = range(len(self.task.parts))
        blocks = self.task.split(node.estimate)
        step = {
            "step": next(self._numbers),
            "items": [self.catalog.names[item] for item in node.items],
            "answers": [self._answer(target, blocks[target]) for target in targets],
        }
        if node.scores:
            step["scores"] = [self._score(target, node.scores[target]) for target in targets]
        if node.test is not None:
            step |= {"test": self._test(node.test), "if_unknown": _BRANCHES[node.if_unknown]}
            # The smaller branch is numbered first, as the flowchart draws it.
            children = sorted(
                zip(_BRANCHES, node.children, strict=False), key=lambda pair: pair[1].leaf_count
            )
            step |= {branch: self._step(child) for branch, child in children}
        return step

    def _answer(self, target: int, block: Floats) -> Record:
        """The fields of an `Advice` for one target whose prediction is `block`."""
        part = self.task.parts[target]
        part = self.task.parts[target]
        fields = prediction_fields(block[None], part, self.policy)
        if "proba" in fields:
            return fields | {"proba": list(fields["proba"].values())}
        return {name: _without_float_error(value) for name, value in fields.items()}

    def _score(self, target: int, score: Score) -> Record:
        if isinstance(score, ClassScore):
            terms = {"terms": [self._term(term) for term in score.terms]}
            starts = [None, *score.cuts.tolist()]
            bands = zip(starts, score.bands, strict=True)
            return terms | {"bands": [{"from": start, **self._answer(target, band)} for start, band in bands]}
        assert isinstance(score, NumberScore)
        terms = {"terms": [self._term(term) | {"variance": term.variance} for term in score.terms]}
        number = {"constant": score.constant, "low": score.low, "high": score.high, "std": score.std}
        if self.policy.cutoffs.set_at is not None:
            number["reach"] = float(np.asarray(self.policy.cutoffs.set_at))
        return terms | number

    def _term(self, term: Term) -> Record:
        column = self.columns[term.column]
        record: Record = {"column": column.name}
        if term.test is not None:
            record |= {"test": self._test(term.test), "points": term.points}
        elif isinstance(column, Number):
            record["per_unit"] = term.points
        else:
            assert isinstance(column, Category)
            record["by_answer"] = _without_float_error(term.points * np.arange(len(column.categories)))
        return record | {"if_unknown": term.if_unknown}


def _column_record(column: Column) -> Record:
    """How a column's cells are read, as lists that a program in another language can look answers up in.

    The lists are made by giving the column itself each likely spelling, so they agree with it.
    """
    declined = [*column.declined, *column.declined.values()]
    readings = _readings(column, [*_EMPTY_WORDS, *column.missing, *sorted(REFUSALS), *declined])
    record: Record = {
        "name": column.name,
        "type": column.type,
        "question": column.question,
        "empty": [text for text, value in readings.items() if value is None],
        "declined": [text for text, value in readings.items() if value is not None and math.isnan(value)],
    }
    if isinstance(column, Category):
        texts = _readings(column, [*column.categories, *column.spellings])
        record |= {"categories": list(column.categories), "ordered": column.ordered, "other": column.other}
        record["spellings"] = {
            text: int(value)
            for text, value in texts.items()
            if value is not None and value >= 0 and category_key(text) in column.spellings
        }
    else:
        record["plausible"] = [column.spell(end) if math.isfinite(end) else None for end in column.plausible]
    if isinstance(column, Number):
        record |= {
            "unit": column.unit,
            "range": column.range,
            "missing": _missing_ranges(column),
            "limits": _readings(column, list(column.censored)),
            "values": column.values,
        }
    return record


def _readings(column: Column, cells: list[object]) -> dict[str, float | None]:
    """What the column makes of each of `cells` in lower case. A whole number may also end in ".0"."""
    texts = [text for cell in cells for text in (str(cell).strip().lower(), category_key(cell))]
    whole_numbers = [
        text.removesuffix(".0") for text in texts if text.removesuffix(".0").lstrip("-").isdecimal()
    ]
    texts += [number + ending for number in whole_numbers for ending in ("", ".0")]
    texts += [number.lstrip("0") or "0" for number in whole_numbers]
    readings = {}
    for text in dict.fromkeys(texts):
        try:
            readings[text] = column.read(text)
        except AskwiseError:
            continue
    return readings


def _missing_ranges(column: Number) -> list[list[float | None]]:
    """The missing codes that are ranges, such as "97..99". None is an open end."""
    ranges = [to_range(code) for code in column.missing if to_number(code) is None]
    return [[end if math.isfinite(end) else None for end in ends] for ends in ranges if ends]


def _without_float_error(numbers: float | list[float] | Floats) -> float | list[float]:
    """0.3 where arithmetic has made 0.30000000000000004 of it."""
    if np.ndim(numbers):
        return [float(f"{number:.14g}") + 0.0 for number in np.asarray(numbers)]
    return float(f"{numbers:.14g}") + 0.0
