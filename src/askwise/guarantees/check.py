"""Testing a stored guarantee on new cases."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Floats, Record
from askwise._utils.text import amount
from askwise.guarantees import bounds, zones
from askwise.guarantees.sample import mistakes, percent
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.thresholds import decide
from askwise.tasks.labelled import LabelledCases


@dataclass(frozen=True)
class _Claim:
    """That the mean of `values` over the `members` is at most `limit`."""

    name: str
    limit: float
    values: Floats | Bools
    members: Bools | bool = True


def check_guarantee(
    fitted: Fitted, policy: Policy, outcome: Outcome, cases: LabelledCases, risk: float = 0.05
) -> Record | None:
    """Whether these cases contradict the model's guarantee, or None if there is none that they can test.

    A guarantee that is true is called contradicted with a chance of at most `risk`. Without a target, only a
    guarantee on the mean cost can be tested. Audited cases are outside every guarantee.
    """
    if fitted.certificate is None or policy.void:
        return None
    claims = list(_claims(fitted, policy, outcome, cases.target))
    if not claims:
        return None
    tests = [_tested(claim, cases, ~outcome.audited & claim.members) for claim in claims]
    tests = sorted((test for test in tests if test["cases"]), key=lambda test: test["p_value"])
    if not tests:
        return None
    contradicted = tests[0]["p_value"] <= risk / len(tests)
    return {"contradicted": contradicted, "sentence": _sentence(tests, contradicted), "claims": tests}


def _claims(fitted: Fitted, policy: Policy, outcome: Outcome, truth: Any) -> Iterator[_Claim]:
    assert fitted.certificate is not None
    facts = fitted.certificate.facts
    task = fitted.task
    prediction = outcome.prediction
    if "mean_cost" in facts:
        yield _Claim("the mean cost", facts["mean_cost"], outcome.cost)
    if truth is None:
        return
    of_targets = [task.if_several(f" for {part.name}") for part in task.parts]
    if "max_error" in facts:
        for of_target, wrong in zip(of_targets, mistakes(prediction, truth, task, policy).T, strict=True):
            yield _Claim(f"the share of wrong predictions{of_target}", facts["max_error"], wrong)
    if "coverage" in facts:
        limit = 1 - facts["coverage"]
        outside = ~task.holds(prediction, policy.cutoffs.set_at, truth)
        name = f"the share of {task.range_name.removeprefix('prediction_')}s that miss the truth"
        if facts.get("by_class"):
            for number, label in enumerate(task.labels):
                yield _Claim(f"{name} in the class {label!r}", limit, outside[:, 0], truth == number)
        else:
            for of_target, missed in zip(of_targets, outside.T, strict=True):
                yield _Claim(name + of_target, limit, missed)
    if "positive" not in facts:
        return
    positive = task.class_number(facts["positive"])
    is_positive = truth == positive
    flagged = decide(prediction, policy) == positive
    if "sensitivity" in facts:
        yield _Claim(
            "the share of positives that are missed", 1 - facts["sensitivity"], ~flagged, is_positive
        )
    if "max_false_alarms" in facts:
        yield _Claim("the share of false alarms", facts["max_false_alarms"], flagged, ~is_positive)
    for side in (zones.LOW, zones.HIGH):
        if side.limit in facts:
            name = f"the share of {side.cases} in the zone {side.zone}"
            yield _Claim(name, facts[side.limit], side.holds(prediction, policy), side.members(is_positive))


def _tested(claim: _Claim, labelled: LabelledCases, members: Bools) -> Record:
    """An exact binomial test for a share, and Student's t-test for the mean cost."""
    rows = np.flatnonzero(members)
    independent, _ = labelled[rows].independent_rows(seed=0)
    values = claim.values[rows[independent]]
    cases = len(values)
    is_share = values.dtype == bool
    mean = float(values.mean()) if cases else 0.0
    if mean <= claim.limit + 1e-12 or (cases == 1 and not is_share):
        p_value = 1.0
    elif is_share:
        p_value = bounds.chance_of_at_least(int(values.sum()), cases, claim.limit)
    else:
        standard_error = max(values.std(ddof=1) / np.sqrt(cases), 1e-300)
        p_value = float(special.stdtr(cases - 1, (claim.limit - mean) / standard_error))
    return {
        "of": claim.name,
        "is_share": is_share,
        "limit": round(claim.limit, 12),
        "observed": mean,
        "cases": cases,
        "p_value": p_value,
    }


def _sentence(tests: list[Record], contradicted: bool) -> str:
    """About the claim that fares worst."""
    worst = min(tests, key=lambda test: (test["p_value"], test["limit"] - test["observed"]))
    observed = f"{worst['observed']:.1%}" if worst["is_share"] else amount(worst["observed"])
    limit = percent(worst["limit"]) if worst["is_share"] else amount(worst["limit"])
    finding = f"{worst['of']} is {observed} in {worst['cases']:,} cases, against a limit of {limit}"
    if contradicted:
        return f"These cases contradict the guarantee: {finding}. Calibrate again on recent cases."
    if worst["observed"] > worst["limit"]:
        return f"These cases fall short of the guarantee, though by no more than chance explains: {finding}."
    return f"These cases agree with the guarantee: {finding}."
