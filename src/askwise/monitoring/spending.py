"""What a log's cases asked for, got and paid, beside simulated cases under the same policy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from askwise.evaluation.held_out import affordable_rows
from askwise.evaluation.incomplete import unrecorded_in_training
from askwise.monitoring.alarms import Finding, share_variance
from askwise.monitoring.log import Log
from askwise.policy.replay import Outcome, replay
from askwise.schema.cases import Cases

_SIMULATED = 2000
_PATH_TOLERANCE = 0.15
"""In the share of cases that ask for an item. Simulated cases are only roughly like real ones."""
_BILL_TOLERANCE = 0.25
"""As a share of the expected bill."""
_AVAILABILITY_TOLERANCE = 0.02
_AVAILABILITY_ODDS = 4
"""The cases that ask for an item may lack it at this many times the odds of all cases."""


def simulated(log: Log) -> Outcome | None:
    """The policy on simulated cases, in which each item is missing as often as in training."""
    fitted = log.fitted
    simulator = fitted.simulator
    if simulator is None:
        return None
    catalog = log.policy.catalog
    count = min(_SIMULATED, affordable_rows(fitted))
    nothing_known = np.full_like(log.cases.values[:1], np.nan)
    values = simulator.draw(nothing_known, count)[0].astype(nothing_known.dtype)
    is_missing = np.random.default_rng(0).random((count, len(catalog))) < unrecorded_in_training(fitted)
    answered = catalog.columns_of(~is_missing)
    cases = Cases(np.where(answered, values, np.nan), answered)
    return replay(fitted.advisor, [cases], replace(log.policy, audit=None))


def availability(log: Log) -> Iterator[Finding]:
    """How often each item could not be had when it was asked for.

    The cases that ask for an item are not like all cases, so they may lack it at higher odds than training
    did. Gaps also come together, so those of cases that lack another item too are allowed on top. But all
    the failed requests together may not exceed the item's gaps in training.
    """
    outcome = log.outcome
    in_training = unrecorded_in_training(log.fitted)
    for item in np.flatnonzero(~np.isnan(in_training)):
        missed = outcome.missed[:, item]
        requests = int((missed | outcome.bought[:, item]).sum())
        if not requests:
            continue
        expected = float(in_training[item])
        by_odds = _AVAILABILITY_ODDS * expected / (1 + (_AVAILABILITY_ODDS - 1) * expected)
        after_another_gap = (missed & (outcome.missed.sum(axis=1) > 1)).sum() / requests
        if_all_gaps_were_here = expected * len(log) / requests
        limit = min(by_odds + after_another_gap, if_all_gaps_were_here) + _AVAILABILITY_TOLERANCE
        observed = float(missed.sum() / requests)
        name = log.policy.catalog.names[item]
        yield Finding(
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


def paths(log: Log, expected: Outcome | None) -> Iterator[Finding]:
    """How often each item was asked for."""
    usual = ~log.outcome.audited
    if expected is None or not usual.any():
        return
    observed_shares = (log.outcome.bought | log.outcome.missed)[usual].mean(axis=0)
    expected_shares = (expected.bought | expected.missed).mean(axis=0)
    for item in np.flatnonzero(observed_shares + expected_shares):
        name = log.policy.catalog.names[item]
        observed = float(observed_shares[item])
        share = float(expected_shares[item])
        yield Finding(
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


def bill(log: Log, expected: Outcome | None) -> Iterator[Finding]:
    costs = log.outcome.cost[~log.outcome.audited]
    if expected is None or not len(costs):
        return
    mean = float(expected.cost.mean())
    yield Finding(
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


def _share_with_gaps(outcome: Outcome) -> float:
    """Simulated gaps are independent and real ones are not, so the tolerance grows with the gaps."""
    return float(outcome.missed.any(axis=1).mean())
