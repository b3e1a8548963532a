"""Whether a log of cases, as a policy left them, is what the model expects."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.evaluation.report.wording import percent
from askwise.guarantees.check import check_guarantee
from askwise.monitoring import accuracy, drift, spending
from askwise.monitoring.alarms import FEWEST_CASES, judged
from askwise.monitoring.log import Log
from askwise.monitoring.report import MonitorReport
from askwise.policy.options import STOPPING_RULES, Policy
from askwise.tasks.labelled import LabelledCases

__all__ = ["MonitorReport", "monitor"]

FALSE_ALARMS = 0.05
"""The greatest chance of any alarm when nothing has changed."""
_FAMILIES = 6
"""Answers, availability, paths, the bill, the error and the guarantee share that chance equally."""


def monitor(
    fitted: Fitted, data: Any, labels: Any, options: Mapping[str, Any], case_id: Any = None
) -> MonitorReport:
    """`labels` may be None, or have empty cells for the cases whose outcome is not known yet."""
    log = Log.read(fitted, data, labels, fitted.policy(options), case_id)
    risk = FALSE_ALARMS / _FAMILIES
    expected = spending.simulated(log)
    families = [
        drift.findings(log),
        spending.availability(log),
        accuracy.findings(log),
        spending.paths(log, expected),
        spending.bill(log, expected),
    ]
    checks = [check for family in families for check in judged(list(family), risk)]
    alarms = [check["sentence"] for check in checks if check["alarm"]]
    guarantee = _guarantee(log, risk)
    if guarantee and guarantee["contradicted"]:
        alarms.insert(0, guarantee["sentence"])
    facts = {
        "alarms": alarms,
        "model": fitted.id,
        "target": fitted.task.name,
        "rows": len(log),
        "rows_given": log.given,
        "outcomes": len(log.labelled),
        "audited": int(log.outcome.audited.sum()),
        "mean_cost": float(log.outcome.cost.mean()),
        "guarantee_check": guarantee,
        "checks": checks,
        "notes": [*_on_the_first_change(checks), *_notes(log)],
    }
    return MonitorReport(facts)


def _guarantee(log: Log, risk: float) -> Record | None:
    """A mean cost is tested on all cases, and any other guarantee on those with an outcome."""
    certificate = log.fitted.certificate
    if certificate is None:
        return None
    if "mean_cost" in certificate.facts or not len(log.labelled):
        return check_guarantee(
            log.fitted, log.policy, log.outcome, LabelledCases(None, None, np.arange(len(log))), risk
        )
    return check_guarantee(
        log.fitted, log.policy, log.labelled_outcome, LabelledCases(None, log.truth, log.labelled), risk
    )


def _on_the_first_change(checks: list[Record]) -> Iterator[str]:
    changed = [check["item"] for check in checks if check["alarm"] and check["kind"] == "answers"]
    if len(set(changed)) > 1:
        yield f"A change in one item makes later ones look unexpected too, so look at {changed[0]!r} first."


def _notes(log: Log) -> Iterator[str]:
    """What was not checked, and what a reader must know to judge the rest."""
    if log.policy.void:
        yield log.policy.void
    if len(log) < FEWEST_CASES:
        yield f"With fewer than {FEWEST_CASES} cases, too little can be tested."
    if len(log) < log.given:
        yield f"A random sample of {len(log):,} of the {log.given:,} cases was checked."
    if log.fitted.simulator is None:
        yield (
            "This model was fitted by an earlier release, and holds no record of what to expect. "
            "Fit it again to have the answers, the availability, the paths and the bill checked."
        )
    if not len(log.labelled):
        yield "No outcomes were given, so the error was not checked."
    elif len(log.labelled) < len(log):
        yield (
            f"Only {len(log.labelled):,} of the cases have an outcome. If those were followed up because "
            "they were doubtful, their error is not that of the rest."
        )
    if not _has_a_rule(log.fitted, log.policy):
        yield "No budget or stopping rule was given, so every item counts as wanted. Give the log's options."
    elif (share := log.holds_unwanted_items.mean()) > 0.05:
        yield (
            f"{percent(share)} of the cases hold items that this policy would not have bought, and those "
            "were not read. If the log is not of complete cases, check that these are its options."
        )
    if audited := log.outcome.audited.sum():
        yield f"{audited:,} cases were audited. They are left out of the bill, the paths and the guarantee."


def _has_a_rule(fitted: Fitted, policy: Policy) -> bool:
    has_option = not {"budget", *STOPPING_RULES}.isdisjoint(policy.to_options())
    return has_option or fitted.certificate is not None or fitted.advisor.model.is_protocol
