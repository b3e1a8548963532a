"""What a reader must know to judge the figures of a report."""

from collections.abc import Iterator

from askwise._core.overlap import share_trained_on
from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import estimates
from askwise.evaluation.report.wording import figure, label, names, percent, settings
from askwise.evaluation.rivals import FEW_CASES, Comparison


def notes(facts: Record, cases: HeldOut, comparison: Comparison) -> list[str]:
    void = [comparison.policy.void] if comparison.policy.void else []
    return [
        *void,
        *_on_the_logs(facts),
        *_on_the_cases(facts, cases),
        *_on_the_rivals(cases, comparison),
        *_on_the_operating_point(facts, comparison),
    ]


def _on_the_logs(facts: Record) -> Iterator[str]:
    saving = facts["saving"]
    if saving["cases"] is None:
        yield (
            "The items that a fixed panel would use went unrecorded "
            f"{percent(saving['rival_unrecorded'])} of the time, as in a policy's own logs, so its cost and "
            "quality cannot be measured here. Use complete cases, or a log with at least "
            f"{FEW_CASES} audited cases and give its --audit and --case-id."
        )
    elif saving["cases"] == "audited":
        yield (
            "The other cases seldom hold the items that a fixed panel would use. So the saving and the "
            f"curves come from the {saving['rows']:,} audited cases, and everything else from all "
            f"{facts['rows']:,}."
        )
    if audit := facts["audit"]:
        yield (
            f"The audit buys everything for {percent(audit['share'])} of the cases. It accounts for "
            f"{amount(audit['cost'])} of the mean cost of {amount(facts['operating_point']['cost'])}."
        )


def _on_the_cases(facts: Record, cases: HeldOut) -> Iterator[str]:
    fitted = cases.fitted
    if facts["folds"]:
        yield (
            f"These figures come from {facts['folds']}-fold cross-validation. Each case was run on a model "
            "with the same settings that was fitted on the other folds."
        )
        if fitted.certificate is not None:
            yield "Every fold used the calibrated thresholds, but the guarantee is not about its model."
    elif share := share_trained_on(fitted, (batch.values for batch in cases.batches())):
        yield (
            f"About {percent(share)} of these cases were used for fitting, so the figures are too "
            "optimistic. Use other cases, or cross-validate with --cv 5 (in Python, cv=5)."
        )
    if len(cases) < cases.given:
        yield (
            f"All figures are from a random sample of {len(cases):,} of the {cases.given:,} cases. "
            f"For all of them, give --rows {cases.given} (in Python, rows=)."
        )
    if cases.independent < FEW_CASES:
        units = "cases" if cases.design.groups is None else "groups"
        yield f"With fewer than {FEW_CASES} {units}, the intervals are not reliable."
    if facts["incomplete"] and facts["incomplete"]["cases_affected"] > 0.05:
        yield "Many cases lack items that the policy wanted, so live bills may be higher."
    for part, truth in zip(fitted.task.parts, fitted.task.split_target(cases.truth), strict=True):
        if absent := [str(name) for number, name in enumerate(part.labels) if number not in truth]:
            of_target = f" of {part.name}" if fitted.task.is_several else ""
            yield f"No case is of class {names(absent, 8, 'or')}{of_target}."


def _on_the_rivals(cases: HeldOut, comparison: Comparison) -> Iterator[str]:
    if "static" in comparison.saving["rivals"]:
        yield "This model holds no fixed panel. Its own static order stands in, and may be a weaker rival."
    elif cases.fitted.layout.ordered:
        yield "The fixed panel is chosen with no regard to time order."
    if cap := comparison.curves.cap:
        yield f"To save time, policies were tried only up to a budget of {amount(cap['budget'])}."


def _on_the_operating_point(facts: Record, comparison: Comparison) -> Iterator[str]:
    source = facts["operating_point"]["source"]
    if source == "picked":
        yield (
            "The operating point was picked on the cases that score it, so it looks a little better than it "
            "is. To confirm it, give its options on fresh cases."
        )
    # The curves aim at neither a guarantee, zones nor the prices of mistakes, so they cannot replace those.
    policy = comparison.policy
    has_other_aim = policy.error_costs is not None or policy.has_zones
    if source != "given" or has_other_aim or comparison.saving["independent"] < FEW_CASES:
        return
    if better := comparison.cheaper_setting():
        metric = facts["metrics"][0]
        scores = estimates(better.scores)
        yield (
            f"Another setting does as well for less: {settings(better.options)} gives {label(metric)} "
            f"{figure(metric, scores[metric])} at a mean cost of {amount(scores['cost'])}. "
            "It was picked on these cases, so confirm it on fresh ones."
        )
