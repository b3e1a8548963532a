"""All that a fit leaves behind, the policies that it can follow, and its way into a file and back."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from askwise._store import file_format
from askwise._store.file_format import MAGIC
from askwise._store.migration import upgraded
from askwise._store.overlap import RowSketch, share_seen
from askwise._utils.arrays import Floats, Record
from askwise._utils.files import atomic
from askwise._utils.lazy import lazy
from askwise.catalog.items import Catalog
from askwise.errors import AskwiseError, warn
from askwise.models import Method, method_named, method_names, name_of, restore_method
from askwise.models.base import Layout, Model
from askwise.models.mixture import Simulator
from askwise.policy.approved import Approved
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.mean_cost import Aiming, CostCurve
from askwise.policy.metric_rule import MetricRule
from askwise.policy.option_schema import Kind, options_of
from askwise.policy.options import Policy, has_stopping_option
from askwise.policy.step import Advisor
from askwise.policy.step_calibration import StepCalibration
from askwise.policy.table_checks import read_stakes
from askwise.policy.thresholds import refuse_if_met_at_once
from askwise.schema.cases import Cases, Schema
from askwise.schema.images import ImageSchema
from askwise.schema.table import TableSchema
from askwise.tasks import Task, task_from_record
from askwise.tasks.labelled import LabelledCases

_SAME = "same"
"""In a record, stands for a baseline that is the model itself."""
_PLAIN = (bool, int, float, str, type(None))
_FIRST_CASES = 200
_SCHEMAS: dict[str, type[Schema]] = {"table": TableSchema, "images": ImageSchema}


@dataclass(frozen=True)
class Certificate:
    """A calibrated policy and its promise."""

    options: Record
    """From `Policy.to_options`."""
    cutoffs: Cutoffs
    sentence: str
    facts: Record = field(default_factory=dict)
    """The target, the level and what was measured, as JSON types."""

    def to_record(self) -> Record:
        return vars(self) | {"cutoffs": self.cutoffs.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> "Certificate":
        parts: Record = {"cutoffs": Cutoffs.from_record(record["cutoffs"])}
        return cls(**record | parts)


@dataclass(frozen=True)
class Stopping:
    """How a model stops where the user gives only `mean_cost`, or no stopping option at all."""

    curve: CostCurve
    default_cost: float | None
    """The `mean_cost` that `fit` chose. None buys everything."""
    expected: Record
    """Its `cost` and `quality` on validation `rows`, and those of buying everything."""

    def to_record(self) -> Record:
        return vars(self) | {"curve": self.curve.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> "Stopping":
        return cls(CostCurve.from_record(record["curve"]), record["default_cost"], record["expected"])


@dataclass(frozen=True)
class Fitted:
    schema: Schema
    task: Task
    method: Method
    advisor: Advisor
    settings: Record
    """The method's name, effort, seed and options that it was fitted with, and the number of `rows`."""
    baselines: Mapping[str, Advisor] = field(default_factory=dict)
    """The simple rivals that reports compare with, "panel" and "tree", fitted on the same rows."""
    simulator: Simulator | None = None
    """A small model of the training table. Images have none."""
    seen_rows: tuple[RowSketch, ...] = ()
    """A sketch of each table that it learned from. A protocol has two: the model's, and its own."""
    certificate: Certificate | None = None
    standing_options: Record = field(default_factory=dict)
    """Policy options that hold unless the caller gives others: those that a protocol was made for."""
    standing_cutoffs: Cutoffs = Cutoffs()
    """The decision rule that a protocol took over from a calibrated model."""
    stopping: Stopping | None = None
    """Without it, a model buys everything by default, and `mean_cost` goes by simulated cases alone."""

    @property
    def layout(self) -> Layout:
        return self.advisor.model.layout

    @lazy
    def id(self) -> str:
        """Twelve hex digits that name this model: the start of its file's checksum. Or "unsaved"."""
        try:
            return file_format.id_of(self.to_bytes())
        except (AskwiseError, NotImplementedError):  # A user's own method may advise before it can be saved.
            return "unsaved"

    def policy(self, options: Mapping[str, Any]) -> Policy:
        """The policy that `options` ask for, with a warning if they void the guarantee."""
        policy = self.quiet_policy(options)
        if policy.void:
            warn(policy.void)
        return policy

    def quiet_policy(self, options: Mapping[str, Any]) -> Policy:
        """`options` on top of the calibrated policy, or else of the standing options.

        Live cases ask for the same few policies again and again, so those of plain values are kept.
        """
        if all(type(value) in _PLAIN for value in options.values()):
            return self._kept_policies(**options)
        return self._read_policy(**options)

    @lazy
    def _kept_policies(self) -> Callable[..., Policy]:
        return functools.lru_cache(256, typed=True)(self._read_policy)

    def _read_policy(self, /, **options: Any) -> Policy:
        if self.certificate is not None:
            policy = self._calibrated.overridden(options, self.layout, self.schema)
        else:
            standing = {
                name: value for name, value in self.standing_options.items() if options.get(name) is None
            }
            policy = Policy.read({**options, **standing}, self.layout, self.schema)
            policy = replace(policy, cutoffs=self.standing_cutoffs)
        self.check_rules(policy, options)
        if self.advisor.model.is_protocol:
            return policy
        if policy.mean_cost is not None:
            return self.aiming.aimed(policy)
        if not self.default_options or has_stopping_option(options):
            return policy
        return replace(policy, rule=self._default_rule(policy.catalog))

    @property
    def default_options(self) -> Record:
        """The stopping option that `fit` chose. A calibrated model and a protocol have none."""
        has_own_policy = self.certificate is not None or self.advisor.model.is_protocol
        if has_own_policy or self.stopping is None or self.stopping.default_cost is None:
            return {}
        return {"mean_cost": self.stopping.default_cost}

    def _default_rule(self, catalog: Catalog) -> MetricRule:
        """Under other prices or rounds the threshold stays, which keeps the quality and not the bill."""
        assert self.stopping is not None and self.stopping.default_cost is not None
        curve = self.stopping.curve
        return replace(curve.rule_at(curve.nearest(self.stopping.default_cost)), unit=catalog.median_price)

    @property
    def metric(self) -> str:
        """What `mean_cost` gets the best of."""
        if self.stopping is not None:
            return self.stopping.curve.rule.metric
        return self.task.metrics[0]

    @lazy
    def aiming(self) -> Aiming:
        curve = None if self.stopping is None else self.stopping.curve
        rule = MetricRule(self.metric) if curve is None else curve.rule
        return Aiming(self.advisor, self.schema, rule, curve)

    def check_rules(self, policy: Policy, options: Mapping[str, Any]) -> None:
        """Refuse those of the user's `options` that would do nothing, or would end every case at once."""
        given = [name for name, value in options.items() if value is not None]
        if not self.advisor.model.is_protocol:
            if policy.has_thresholds and given:
                refuse_if_met_at_once(policy, given, self._first_predictions, self.task)
            return
        for name in (*options_of(Kind.RULE), "min_items"):
            if name in given and options[name] != self.standing_options.get(name):
                raise AskwiseError(
                    f"An exported protocol stops where its flowchart ends, so {name} cannot change it. "
                    f"Leave {name} out, or export the protocol again with it.",
                    (name,),
                )

    @lazy
    def _first_predictions(self) -> Floats:
        """From nothing, and then for simulated cases that have had their free and compulsory items."""
        catalog = self.layout.catalog
        values = self.schema.case({}).values
        due = catalog.columns_of(catalog.with_prerequisites((catalog.given_free | catalog.always)[None]))
        if due.any() and (simulator := self.advisor.simulator) is not None:
            values = np.r_[values, np.where(due, simulator.draw(values, _FIRST_CASES)[0], np.nan)]
        return self.task.constrain(self.advisor.model.predict(values).astype(float), values)

    @lazy
    def _calibrated(self) -> Policy:
        assert self.certificate is not None
        policy = Policy.read(self.certificate.options, self.layout, self.schema)
        return replace(policy, cutoffs=self.certificate.cutoffs)

    def cases(self, data: Any, policy: Policy | None = None) -> Cases:
        """All of `data` at once. With a `policy` whose stake is a column, the cases carry their stakes."""
        if policy is not None and isinstance(policy.stake, str):
            table = (
                self.schema.table(data, expect=[policy.stake])
                if isinstance(self.schema, TableSchema)
                else data
            )
            cases = self.cases(table)
            return replace(cases, stakes=read_stakes(table, cases, policy))
        parts = list(self.schema.batches(data, 2**20))
        return parts[0] if len(parts) == 1 else Cases.joined(parts)

    def batches(self, data: Any, policy: Policy) -> Iterable[Cases]:
        """The same in parts, since images may not all fit in memory."""
        if isinstance(self.schema, TableSchema) or isinstance(policy.stake, str):
            return [self.cases(data, policy)]
        return self.schema.batches(data, self.advisor.model.batch)

    def labelled(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> LabelledCases:
        """A user's cases with their outcomes. Without outcomes, an approved model's answers stand in."""
        approved = self.advisor.approved
        if y is None and approved is not None:
            X = approved.schema.table(X)
            y = self.approved_answers(self.cases(X))
        return LabelledCases.read(self.schema, self.task, X, y, sample_weight, groups)

    def approved_answers(self, cases: Cases) -> pd.Series:
        """What the approved model says from all columns, in the user's terms. It is empty where it cannot."""
        approved = self.advisor.approved
        assert approved is not None
        rows = np.flatnonzero(approved.can_answer(cases.values))
        if not len(rows):
            raise AskwiseError("The approved model takes only complete rows, and these cases have none.")
        answers = self.task.decode(self.task.decide(approved.predict(cases.values[rows])))
        return pd.Series(answers, rows, object, self.task.name).reindex(range(len(cases))).infer_objects()

    def share_seen(self, parts: Iterable[Floats]) -> float:
        """About what share of these cases was in training, or 0. `parts` holds batches of their values."""
        return share_seen(self.seen_rows, parts)

    def to_record(self) -> Record:
        baselines = {
            name: _SAME if advisor is self.advisor else _advisor_record(advisor)
            for name, advisor in self.baselines.items()
        }
        return {
            "kind": next(name for name, kind in _SCHEMAS.items() if isinstance(self.schema, kind)),
            "schema": self.schema.to_record(),
            "task": self.task.to_record(),
            "catalog": self.layout.catalog.to_record(),
            "horizon": self.layout.horizon,
            "ordered": self.layout.ordered,
            "settings": self.settings,
            "own_method": not isinstance(self.method, str),
            "advisor": _advisor_record(self.advisor),
            "approved": self.advisor.approved and self.advisor.approved.to_record(),
            "baselines": baselines,
            "simulator": self.simulator and self.simulator.to_record(),
            "seen_rows": [sketch.to_record() for sketch in self.seen_rows],
            "certificate": self.certificate and self.certificate.to_record(),
            "standing_options": self.standing_options,
            "stopping": self.stopping and self.stopping.to_record(),
            "standing_cutoffs": self.standing_cutoffs.to_record(),
        }

    @classmethod
    def from_record(
        cls, record: Record, own_method: type[Model] | None = None, predictor: Any = None
    ) -> "Fitted":
        schema = _SCHEMAS[record["kind"]].from_record(record["schema"])
        task = task_from_record(record["task"])
        catalog = Catalog.from_record(record["catalog"])
        layout = layout_of(schema, task, catalog, record["horizon"], record["ordered"])
        method = _method_of(record, own_method)
        simulator = record["simulator"] and Simulator.from_record(record["simulator"])

        def restored(method: Method, part: Record, layout: Layout) -> Advisor:
            model = restore_method(method, part["model"], layout, isinstance(schema, ImageSchema))
            calibration = part["calibration"] and StepCalibration(**part["calibration"])
            return Advisor(model, part["static_order"], calibration=calibration, simulator=simulator)

        advisor = restored(method, record["advisor"], layout)
        if record["approved"] is not None:
            assert isinstance(schema, TableSchema)
            advisor = replace(
                advisor, approved=Approved.from_record(record["approved"], predictor, schema, task)
            )
        elif predictor is not None:
            raise AskwiseError(
                "This model was fitted without a predictor. Leave predictor out.", ("predictor",)
            )
        baselines = {
            name: advisor if part == _SAME else restored(name, part, replace(layout, ordered=False))
            for name, part in record["baselines"].items()
        }
        return cls(
            schema,
            task,
            method,
            advisor,
            settings=record["settings"],
            baselines=baselines,
            simulator=simulator,
            seen_rows=tuple(RowSketch(**sketch) for sketch in record["seen_rows"]),
            certificate=record["certificate"] and Certificate.from_record(record["certificate"]),
            standing_options=record["standing_options"],
            stopping=record["stopping"] and Stopping.from_record(record["stopping"]),
            standing_cutoffs=Cutoffs.from_record(record["standing_cutoffs"]),
        )

    def to_bytes(self) -> bytes:
        return file_format.pack(self.to_record())

    @classmethod
    def from_bytes(
        cls,
        content: bytes,
        name: str = "The model",
        own_method: type[Model] | None = None,
        predictor: Any = None,
    ) -> "Fitted":
        """Pickles name this method, so it must keep its place and its arguments."""
        with file_format.blaming_damage(name):
            fitted = cls.from_record(file_format.unpack(content, name), own_method, predictor)
        vars(fitted)["id"] = file_format.id_of(content)
        return fitted

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model file's bytes, so it opens in every later release as the file does."""
        own_method = None if isinstance(self.method, str) else self.method
        predictor = self.advisor.approved and self.advisor.approved.predictor
        return Fitted.from_bytes, (self.to_bytes(), "The pickled model", own_method, predictor)


class Format1Pickle:
    """A pickle of format 1 holds a record in place of a file's bytes."""

    @staticmethod
    def from_record(record: Record) -> Fitted:
        return Fitted.from_record(upgraded(record, version=1))


def layout_of(schema: Schema, task: Task, catalog: Catalog, horizon: int, ordered: bool) -> Layout:
    return Layout(schema.levels, task.class_count, catalog, horizon, ordered, task)


def _method_of(record: Record, given: type[Model] | None) -> Method:
    """A file names its method, but never imports a user's own class: the caller must give that."""
    name = record["settings"]["method"]
    if not record["own_method"] and (given is None or name in method_names()):
        return name
    if given is None or (record["own_method"] and name_of(method_named(given)) != name):
        raise AskwiseError(
            f"This model was fitted with a method of your own, the class {name}. "
            f"Import it, and open the model in Python with askwise.load(path, method={name})."
        )
    return given


def _advisor_record(advisor: Advisor) -> Record:
    return {
        "model": advisor.model.to_record(),
        "static_order": advisor.static_order,
        "calibration": advisor.calibration and advisor.calibration.to_record(),
    }


def write_model(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    content = fitted.to_bytes()
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def read_model(
    path: str | os.PathLike[str], own_method: type[Model] | None = None, predictor: Any = None
) -> Fitted:
    """A file that is no model is refused after its first bytes, however large it is."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(len(MAGIC))
            content = start + file.read() if start == MAGIC else start
    except OSError as error:
        raise AskwiseError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    return Fitted.from_bytes(content, str(path), own_method, predictor)
