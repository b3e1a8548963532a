"""All that a fit leaves behind, which is all that the model file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from askwise._utils.arrays import Ints, Record
from askwise._utils.lazy import lazy
from askwise.catalog.items import Catalog
from askwise.errors import warn
from askwise.models import restore_method
from askwise.models.base import Layout
from askwise.policy.answers import Answers
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.options import STOPPING_RULES, Policy
from askwise.policy.step import Advisor
from askwise.policy.step_calibration import StepCalibration
from askwise.schema.cases import Cases, Schema
from askwise.schema.images import ImageSchema
from askwise.schema.table import TableSchema
from askwise.tasks import Task, task_from_record

BASELINE = "panel"
"""The method that reports compare with."""
_VOID = "The guarantee no longer applies, because {} differs from the policy that was calibrated."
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


@dataclass(frozen=True)
class Fitted:
    schema: Schema
    task: Task
    advisor: Advisor
    settings: Record
    """The method, effort, seed and options that it was fitted with, and the number of `rows`."""
    baseline: Advisor | None = None
    """A fixed panel, fitted on the same rows."""
    answers: Answers | None = None
    fingerprints: Ints = field(default_factory=lambda: np.zeros(0, np.uint32))
    """Short hashes of a sample of the training rows, by which `calibrate` recognises them."""
    certificate: Certificate | None = None

    @property
    def layout(self) -> Layout:
        return self.advisor.model.layout

    @property
    def target(self) -> Task:
        """Former name, until its callers have moved to `task`."""
        return self.task

    def policy(self, options: Mapping[str, Any]) -> Policy:
        """The policy that `options` ask for, with a warning if they void the guarantee."""
        policy = self.quiet_policy(options)
        if policy.void:
            warn(policy.void)
        return policy

    def quiet_policy(self, options: Mapping[str, Any]) -> Policy:
        """`options` on top of the calibrated policy."""
        asked = Policy.read(options, self.layout, self.schema, self.task)
        if self.certificate is None:
            return asked
        given = [name for name, value in options.items() if value is not None]
        if not given:
            return self._calibrated
        policy = replace(self._calibrated, **{name: getattr(asked, name) for name in given})
        before, after = self.certificate.options, policy.to_options()
        changed = [name for name in given if name != "seed" and before.get(name) != after.get(name)]
        if any(name in STOPPING_RULES for name in changed):
            rules: dict[str, Any] = {name: getattr(asked, name) for name in STOPPING_RULES[:-1]}
            policy = replace(policy, cutoffs=replace(policy.cutoffs, stop_at=None), **rules)
        return replace(policy, void=_VOID.format(" and ".join(changed))) if changed else policy

    @lazy
    def _calibrated(self) -> Policy:
        assert self.certificate is not None
        policy = Policy.read(self.certificate.options, self.layout, self.schema, self.task)
        return replace(policy, cutoffs=self.certificate.cutoffs)

    def cases(self, data: Any) -> Cases:
        """All of `data` at once."""
        parts = list(self.schema.batches(data, 2**20))
        return parts[0] if len(parts) == 1 else Cases.joined(parts)

    def to_record(self) -> Record:
        layout, certificate = self.layout, self.certificate
        is_baseline = self.baseline is self.advisor
        return {
            "kind": next(name for name, kind in _SCHEMAS.items() if isinstance(self.schema, kind)),
            "schema": self.schema.to_record(),
            "target": self.task.to_record(),
            "catalog": layout.catalog.to_record(),
            "horizon": layout.horizon,
            "ordered": layout.ordered,
            "settings": self.settings,
            "advisor": _advisor_record(self.advisor),
            "baseline": "same" if is_baseline else self.baseline and _advisor_record(self.baseline),
            "answers": self.answers and self.answers.to_record(),
            "fingerprints": self.fingerprints,
            "certificate": certificate and vars(certificate) | {"cutoffs": certificate.cutoffs.to_record()},
        }

    @classmethod
    def from_record(cls, record: Record) -> "Fitted":
        schema = _SCHEMAS[record["kind"]].from_record(record["schema"])
        task = task_from_record(record["target"])
        catalog = Catalog.from_record(record["catalog"])
        layout = layout_of(schema, task, catalog, record["horizon"], record["ordered"])

        def restored(method: str, part: Record, layout: Layout) -> Advisor:
            model = restore_method(method, part["model"], layout, isinstance(schema, ImageSchema))
            calibration = part["calibration"] and StepCalibration(**part["calibration"])
            return Advisor(model, part["static_order"], task.scale, calibration)

        advisor = restored(record["settings"]["method"], record["advisor"], layout)
        baseline, certificate = record["baseline"], record["certificate"]
        if baseline is not None:
            baseline = (
                advisor
                if baseline == "same"
                else restored(BASELINE, baseline, replace(layout, ordered=False))
            )
        if certificate is not None:
            certificate = Certificate(
                **certificate | {"cutoffs": Cutoffs.from_record(certificate["cutoffs"])}
            )
        answers = record["answers"] and Answers(**record["answers"])
        return cls(
            schema,
            task,
            advisor,
            record["settings"],
            baseline,
            answers,
            record["fingerprints"],
            certificate,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitted.from_record, (self.to_record(),)


def layout_of(schema: Schema, task: Task, catalog: Catalog, horizon: int, ordered: bool) -> Layout:
    return Layout(schema.levels, task.class_count, catalog, horizon, ordered, task)


def _advisor_record(advisor: Advisor) -> Record:
    return {
        "model": advisor.model.to_record(),
        "static_order": advisor.static_order,
        "calibration": advisor.calibration and advisor.calibration.to_record(),
    }
