"""Whether a log of cases, as a policy left them, is what the model expects."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.evaluation.evaluate import long_files, options_in_force
from askwise.evaluation.practice import unrecorded_in_training
from askwise.evaluation.report.wording import names, percent
from askwise.guarantees.check import check_guarantee
from askwise.monitoring import checks
from askwise.monitoring.changes import Change, changed_columns, undone
from askwise.monitoring.checks import FEWEST_CASES, RISK, Check, alarming, significance
from askwise.monitoring.drift import column_checks
from askwise.monitoring.log import Log
from askwise.monitoring.report import MonitorReport
from askwise.tasks.labelled import LabelledCases

__all__ = ["MonitorReport", "monitor"]

_NAMED = 8
_EFFECTS = {
    "answers": "unexpected answers to later items",
    "availability": "requests for items that the log lacks",
    "error": "a higher error",
    "path": "other paths",
    "bill": "a different bill",
}


def monitor(
    fitted: Fitted,
    data: Any,
    labels: Any,
    options: Mapping[str, Any],
    case_id: Any = None,
    date: str | None = None,
    name: str | None = None,
) -> MonitorReport:
    """`labels` may be None, or have empty cells for the cases whose outcome is not known yet."""
    log = Log.read(fitted, data, labels, fitted.policy(options), case_id, date)
    by_column = [column_checks(log, column, log.cases.values) for column in range(len(fitted.schema.names))]
    answers = [check for own in by_column for check in own]
    limit = significance(answers)
    failed = {
        column: failing
        for column, own in enumerate(by_column)
        if (failing := [check for check in own if check.p_value <= limit])
    }
    changes = changed_columns(log, failed, limit)
    simulated = checks.simulated(log)
    families = [
        answers,
        checks.availability(log),
        checks.error(log),
        checks.paths(log, simulated),
        checks.bill(log, simulated),
    ]
    failures = [check for family in families for check in alarming(family)]
    causes, effects = _causes_and_effects(log, changes, failures)
    alarms = [*(change.sentence for change in changes), *(checks.alarm_of(check) for check in causes)]
    root = next((check.item for check in [*(change.check for change in changes), *causes]), None)
    if explained := list(dict.fromkeys(_EFFECTS[check.kind] for check in effects)):
        alarms[0] += f" It may also explain {names(explained, len(explained))}."
    guarantee = _guarantee(log)
    if guarantee and guarantee["contradicted"]:
        alarms.insert(0, guarantee["sentence"])

    tested = sorted((check for family in families for check in family if check.is_testable), key=_severity)
    in_force = options_in_force(fitted, options)
    facts = {
        "alarms": alarms,
        "changes": [change.to_record() for change in changes],
        "log": name or (Path(data).name if isinstance(data, str | os.PathLike) else None),
        "dates": log.dates,
        "model": fitted.id,
        "target": fitted.task.name,
        "options": in_force | long_files(options, in_force),
        "calibrated": fitted.certificate is not None and not log.policy.void,
        "rows": len(log),
        "rows_given": log.given,
        "outcomes": len(log.labelled),
        "audited": int(log.outcome.audited.sum()),
        "mean_cost": float(log.outcome.cost.mean()),
        "guarantee_check": guarantee,
        "checks": [
            check.to_record(check in failures and check not in effects, root if check in effects else None)
            for check in tested
        ],
        "unchecked": list(_unchecked(log, families[1], guarantee)),
        "notes": list(_notes(log)),
    }
    return MonitorReport(facts)


def _causes_and_effects(
    log: Log, changes: list[Change], failures: list[Check]
) -> tuple[list[Check], list[Check]]:
    """The failed checks that need an alarm beside those of `changes`, and those that an alarm explains.

    Other paths and another bill follow from any changed or missing item. Gaps and errors follow from the
    changes if they go away when those are undone.
    """
    changed = {change.check.item for change in changes}
    of_columns = [check for check in failures if check.kind == "answers" and check.item in changed]
    causes = [check for check in failures if check.kind in ("availability", "error")]
    if causes and any(change.has_moved for change in changes):
        restored = log.with_values(undone(log, changes, blank=False))
        again = [*alarming(checks.availability(restored)), *alarming(checks.error(restored))]
        causes = [check for check in causes if (check.kind, check.item) in {(c.kind, c.item) for c in again}]
    if not changes and not any(check.kind == "availability" for check in causes):
        spending = [check for check in failures if check.kind in ("path", "bill")]
        causes = spending[-1:] + causes  # The bill if that is among them, and else one of the paths.
    return causes, [check for check in failures if check not in causes + of_columns]


def _severity(check: Check) -> tuple[float, float]:
    """The least likely first, and then by how much of its tolerance each uses."""
    return check.p_value, -abs(check.observed - check.expected) / (check.tolerance or np.inf)


def _guarantee(log: Log) -> Record | None:
    """A mean cost is tested on all cases, and any other guarantee on those with an outcome."""
    certificate = log.fitted.certificate
    if certificate is None:
        return None
    cases = LabelledCases(None, log.truth, log.labelled)
    if "mean_cost" in certificate.facts or certificate.facts.get("agreement") or not len(log.labelled):
        cases = LabelledCases(None, None, np.arange(len(log)))
    return check_guarantee(log.fitted, log.policy, log.outcome[cases.rows], cases, RISK)


def _unchecked(log: Log, availability: list[Check], guarantee: Record | None) -> Iterator[str]:
    """A sentence for each thing on which no alarm means nothing."""

    def listed(columns: Any) -> str:
        return names([repr(log.schema.names[column]) for column in np.flatnonzero(columns)], _NAMED)

    is_held = log.cases.answered.any(axis=0)
    if not is_held.all():
        yield f"The answers to {listed(~is_held)}: the log holds none."
    if (is_rare := is_held & (log.is_evidence.sum(axis=0) < FEWEST_CASES)).any():
        yield (
            f"The answers to {listed(is_rare)}, except for impossible values: the policy bought them for "
            f"fewer than {FEWEST_CASES} cases."
        )
    if seldom := [repr(check.item) for check in availability if not check.is_testable]:
        yield f"The availability of {names(seldom, _NAMED)}: fewer than {FEWEST_CASES} cases asked."
    if np.isnan(unrecorded_in_training(log.fitted)).any():
        yield "The availability of the items: the model does not know how often training lacked them."
    if (~log.outcome.audited).sum() < FEWEST_CASES:
        yield f"The paths and the bill: with fewer than {FEWEST_CASES} cases, too little can be tested."
    if log.fitted.advisor.approved is not None:
        yield "The error, and agreement with the approved model: use evaluate on complete cases."
    elif len(log.labelled) < FEWEST_CASES:
        yield f"The error: {f'fewer than {FEWEST_CASES}' if len(log.labelled) else 'no'} outcomes were given."
    if log.fitted.certificate is not None and guarantee is None:
        needed = "complete cases" if log.fitted.certificate.facts.get("agreement") else "outcomes"
        yield f"The guarantee: {log.policy.void or f'it needs {needed}.'}"


def _notes(log: Log) -> Iterator[str]:
    """What a reader must know to judge the checks."""
    if len(log) < log.given:
        yield f"A random sample of {len(log):,} of the {log.given:,} cases was checked."
    if 0 < len(log.labelled) < len(log):
        yield (
            f"Only {len(log.labelled):,} of the cases have an outcome. If those were followed up because "
            "they were doubtful, their error is not that of the rest."
        )
    if (share := log.holds_unwanted_items.mean()) > 0.05:
        yield (
            f"{percent(share)} of the cases hold items that this policy would not have bought. Unless the "
            "log is of complete cases, check that it was made with these options."
        )
    if held_up := log.outcome.far.any(axis=1).sum():
        yield f"A far value holds up {held_up:,} of the cases, which end with `check`."
    if audited := log.outcome.audited.sum():
        yield f"{audited:,} cases were audited. They are left out of the bill, the paths and the guarantee."
