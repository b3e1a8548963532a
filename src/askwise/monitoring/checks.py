"""A figure of a log beside what was expected, and the test that decides whether it raises an alarm.

The checks here are of what the cases asked for, got and paid, and of how often they were wrong. Those of the
answers themselves are in `drift`.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.errors import listing
from askwise.evaluation.examples import simulated_cases
from askwise.evaluation.held_out import affordable_rows
from askwise.evaluation.practice import unrecorded_in_training
from askwise.monitoring.log import Log
from askwise.policy.replay import Outcome, replay
from askwise.policy.thresholds import decide

FEWEST_CASES = 10
"""A figure from fewer cases than this is not tested."""
RISK = 0.05 / 6
"""Of a false alarm, for each of the answers, availability, paths, the bill, the error and the guarantee."""
_SIMULATED = 2000
_PATH_TOLERANCE = 0.15
"""In the share of cases that ask for an item. Simulated cases are only roughly like real ones."""
_BILL_TOLERANCE = 0.25
"""As a share of the expected bill."""
_AVAILABILITY_TOLERANCE = 0.02
_AVAILABILITY_ODDS = 4
"""The cases that ask for an item may lack it at this many times the odds of all cases."""
_INTERVAL = 0.9
_ERROR_TOLERANCE = 0.02
_RELATIVE_ERROR_TOLERANCE = 0.3
"""Probabilities are not perfectly calibrated even on cases like those of training."""
_VALIDATION_SHARE = 1 / 6
"""Of the training rows, those on which a model learns how sure to be."""
_ROUNDING = 1e-6
_REMEDIES = {
    "availability": "Find out why. If it will stay so, name it in unavailable and calibrate again.",
    "error": "Check the outcomes. If they are right, fit the model again on new cases.",
    "path": "Check that the log was made with these options, and whether the kind of cases has changed.",
}
_REMEDIES["bill"] = _REMEDIES["path"]
_LACKING = "the share of requests for a column that the log lacks"


@dataclass(frozen=True)
class Check:
    """`observed` is a mean over `cases`. It is alarming only if it is beyond `tolerance` by more than chance.

    The model's expectations are approximate, so with a long log and no tolerance every test would fail.
    """

    kind: str
    item: str | None
    measure: str
    """What was measured, as the subject of a sentence."""
    observed: float
    expected: float
    tolerance: float
    variance: float
    """Of one case's contribution."""
    cases: int
    training_cases: float
    """About how many rows the expectation was learned from, which makes it noisy too."""
    above: str
    """What it means if `observed` is too high."""
    below: str | None = None
    """What it means if `observed` is too low. With None, that is no cause for alarm."""
    is_share: bool = True
    is_certain: bool = False
    """Whether ordinary cases could not give this at all, so that it needs no test however few they are."""

    @property
    def is_testable(self) -> bool:
        return self.is_certain or self.cases >= FEWEST_CASES

    @property
    def p_value(self) -> float:
        """Student's test of |observed - expected| <= tolerance, or of one side of it."""
        if self.is_certain:
            return 0.0
        difference = self.observed - self.expected
        excess = (difference if self.below is None else abs(difference)) - self.tolerance
        if excess <= 1e-9 * abs(self.expected) or not self.is_testable:
            return 1.0
        standard_error = math.sqrt(self.variance * (1 / self.cases + 1 / max(self.training_cases, 1)))
        one_side = float(special.stdtr(self.cases - 1, -excess / max(standard_error, 1e-300)))
        return one_side if self.below is None else min(1.0, 2 * one_side)

    @property
    def meaning(self) -> str:
        return self.above if self.observed > self.expected or self.below is None else self.below

    @property
    def sentence(self) -> str:
        observed = shown(self.observed, self.is_share)
        expected = shown(self.expected, self.is_share)
        figures = f"{self.measure} is {observed} in {self.cases:,} cases, where {expected} is expected"
        return f"{self.meaning}: {figures}."

    def to_record(self, is_alarm: bool, follows_from: str | None) -> Record:
        """`follows_from` names the column whose change explains this one, which then raises no alarm."""
        names = (
            "kind",
            "item",
            "measure",
            "observed",
            "expected",
            "tolerance",
            "cases",
            "is_share",
            "p_value",
        )
        verdict = {"alarm": is_alarm, "follows_from": follows_from}
        return {name: getattr(self, name) for name in names} | verdict


def significance(family: Iterable[Check]) -> float:
    """The p-value at which a check raises an alarm. Those of a family share its risk (Bonferroni)."""
    return RISK / max(1, sum(check.is_testable for check in family))


def alarming(family: list[Check]) -> list[Check]:
    limit = significance(family)
    return [check for check in family if check.p_value <= limit]


def share_variance(observed: float, limit: float) -> float:
    """That of a yes or no, at whichever of two shares gives more. A few cases can then not raise an alarm."""
    return max(observed * (1 - observed), limit * (1 - limit))


def shown(value: float, is_share: bool) -> str:
    return f"{value:.1%}" if is_share else amount(value)


def alarm_of(check: Check) -> str:
    """The alarm of a check that failed, with what to do."""
    if check.measure != _LACKING:
        return f"{check.sentence} {_REMEDIES[check.kind]}"
    return (
        f"{check.meaning}, which {check.cases:,} cases ask for. If it has another name there, rename it. "
        f"If it cannot be had, name {check.item!r} in unavailable."
    )


def simulated(log: Log) -> Outcome:
    """The policy on simulated cases, in which each item is missing as often as in training."""
    fitted = log.fitted
    catalog = log.policy.catalog
    count = min(_SIMULATED, affordable_rows(fitted))
    nothing_known = np.full_like(log.cases.values[:1], np.nan)
    values = log.simulator.draw(nothing_known, count)[0].astype(nothing_known.dtype)
    is_missing = np.random.default_rng(0).random((count, len(catalog))) < unrecorded_in_training(fitted)
    answered = catalog.columns_of(~is_missing)
    stakes = np.ones(1) if log.cases.stakes is None else log.cases.stakes
    cases = simulated_cases(values, answered, log.policy, stakes)
    return replay(fitted.advisor, [cases], replace(log.policy, audit=None))


def availability(log: Log) -> list[Check]:
    """How often each item could not be had when it was asked for.

    The cases that ask for an item are not like all cases, so they may lack it at higher odds than training
    did. Gaps also come together, so those of cases that lack another item too are allowed on top. But all
    the failed requests together may not exceed the item's gaps in training.
    """
    outcome = log.outcome
    in_training = unrecorded_in_training(log.fitted)
    catalog = log.policy.catalog
    asked = outcome.missed | outcome.bought
    lacking = set(log.cases.lacking).difference(catalog.empty_columns)
    checks = []
    for item in np.flatnonzero(asked.any(axis=0)):
        missed = outcome.missed[:, item]
        requests = int(asked[:, item].sum())
        absent = [log.schema.names[column] for column in catalog.items[item].columns if column in lacking]
        if np.isnan(in_training[item]) and not absent:
            continue
        expected = float(np.nan_to_num(in_training[item]))
        by_odds = _AVAILABILITY_ODDS * expected / (1 + (_AVAILABILITY_ODDS - 1) * expected)
        after_another_gap = (missed & (outcome.missed.sum(axis=1) > 1)).sum() / requests
        if_all_gaps_were_here = expected * len(log) / requests
        limit = min(by_odds + after_another_gap, if_all_gaps_were_here) + _AVAILABILITY_TOLERANCE
        observed = float(missed.sum() / requests)
        name = catalog.names[item]
        check = Check(
            kind="availability",
            item=name,
            measure="the share of requests that failed",
            observed=observed,
            expected=expected,
            tolerance=float(limit - expected),
            variance=share_variance(observed, float(limit)),
            cases=requests,
            training_cases=log.fitted.settings["rows"] * requests / len(log),
            above=f"{name!r} is missing more often than in training",
        )
        if absent:
            above = f"The log has no column {listing(absent)}"
            check = replace(check, measure=_LACKING, observed=1.0, above=above, is_certain=True)
        checks.append(check)
    return checks


def paths(log: Log, expected: Outcome) -> list[Check]:
    """How often each item was asked for."""
    usual = ~log.outcome.audited
    if not usual.any():
        return []
    observed_shares = (log.outcome.bought | log.outcome.missed)[usual].mean(axis=0)
    expected_shares = (expected.bought | expected.missed).mean(axis=0)
    checks = []
    for item in np.flatnonzero(observed_shares + expected_shares):
        name = log.policy.catalog.names[item]
        observed = float(observed_shares[item])
        share = float(expected_shares[item])
        check = Check(
            kind="path",
            item=name,
            measure="the share of cases that ask for it",
            observed=observed,
            expected=share,
            tolerance=_PATH_TOLERANCE + _share_with_gaps(expected) / 2,
            variance=share_variance(observed, (observed + share) / 2),
            cases=int(usual.sum()),
            training_cases=min(log.fitted.settings["rows"], len(expected.cost)),
            above=f"{name!r} is asked for more often than expected",
            below=f"{name!r} is asked for less often than expected",
        )
        checks.append(check)
    return checks


def bill(log: Log, expected: Outcome) -> list[Check]:
    costs = log.outcome.cost[~log.outcome.audited]
    if not len(costs):
        return []
    mean = float(expected.cost.mean())
    check = Check(
        kind="bill",
        item=None,
        measure="the mean cost",
        observed=float(costs.mean()),
        expected=mean,
        tolerance=(_BILL_TOLERANCE + _share_with_gaps(expected) / 4) * mean,
        variance=float(max(costs.var(), expected.cost.var())),
        cases=len(costs),
        training_cases=min(log.fitted.settings["rows"], len(expected.cost)),
        above="The bill is higher than expected",
        below="The bill is lower than expected",
        is_share=False,
    )
    return [check]


def _share_with_gaps(outcome: Outcome) -> float:
    """Simulated gaps are independent and real ones are not, so the tolerance grows with the gaps."""
    return float(outcome.missed.any(axis=1).mean())


def error(log: Log) -> list[Check]:
    """One for each target. A number counts as wrong where it falls outside the model's 90% interval."""
    if not len(log.labelled) or log.fitted.advisor.approved is not None:
        return []
    task = log.fitted.task
    blocks = task.split(log.outcome.prediction[log.labelled])
    checks = []
    for part, prediction, truth in zip(task.parts, blocks, task.split_target(log.truth), strict=True):
        if not part.labels:
            mean, std = prediction.T
            wrong = np.abs(truth - mean) > special.ndtri((1 + _INTERVAL) / 2) * std + _ROUNDING
            expected = 1 - _INTERVAL
            measure = f"the share outside the {_INTERVAL:.0%} interval"
        else:
            predicted = decide(prediction, log.policy, part)
            wrong = predicted != truth
            expected = float(1 - prediction[np.arange(len(truth)), predicted].mean())
            measure = "the share of wrong predictions"
        observed = float(wrong.mean())
        tolerance = _ERROR_TOLERANCE + _RELATIVE_ERROR_TOLERANCE * expected
        check = Check(
            kind="error",
            item=part.name,
            measure=measure,
            observed=observed,
            expected=expected,
            tolerance=tolerance,
            variance=share_variance(observed, expected + tolerance),
            cases=len(truth),
            training_cases=_VALIDATION_SHARE * log.fitted.settings["rows"],
            above=f"The model is wrong about {part.name!r} more often than it should be",
        )
        checks.append(check)
    return checks
