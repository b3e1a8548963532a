"""The sentences of a report: its headline, and the notes that a reader needs to judge its figures."""

from collections.abc import Iterator

from askwise._store.overlap import share_trained_on
from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import LEVEL, estimates
from askwise.evaluation.report.wording import CURVES, figure, label, names, percent, settings
from askwise.evaluation.rivals import FEW_CASES, Comparison

# What a reader must know to judge the figures of a report.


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
        units = "cases" if cases.labelled.groups is None else "groups"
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


# The sentences at the top of a report: the saving, where it comes from, and how to use the rivals.

_ITEMS_NAMED = 12


def headline(facts: Record) -> str:
    """The saving over the best rival, in one sentence."""
    saving = facts["saving"]
    metric = facts["metrics"][0]
    is_picked = facts["operating_point"]["source"] == "picked"
    if saving["cases"] is None:
        reached = _reached(facts["operating_point"], metric)
        return f"The policy reaches {reached}. No comparison with a fixed panel can be made on these cases."

    ours = saving["policy"]
    rival = saving["rival"]
    name = _rival_name(saving, saving["against"])
    theirs = f"{figure(metric, rival[metric])} for {amount(rival['cost'])}"
    picked = "at an operating point picked on these cases"
    if is_picked and (best := saving["unmatched"]):
        sentence = (
            f"no policy that was tried matches the {label(metric)} of {figure(metric, best[metric])} of "
            f"{_rival_name(saving, best['curve'])}; the closest, {picked}, gives "
            f"{figure(metric, ours[metric])} for {amount(ours['cost'])}, where the "
            f"{CURVES[saving['against']]} gives {theirs}"
        )
    elif is_picked:
        sentence = (
            f"the policy matches the {label(metric)} of {figure(metric, rival[metric])} of {name}, at a mean "
            f"cost of {amount(ours['cost'])} against {amount(rival['cost'])}, {picked}"
        )
    elif saving["beats_every_rival"]:
        sentence = f"the policy reaches {_reached(ours, metric)}; {name}, gives at best {theirs}"
    else:
        sentence = f"the policy reaches {_reached(ours, metric)}; {name}, is as good with {theirs}"
    if saving["cases"] == "audited":
        sentence = f"on the {saving['rows']:,} audited cases, and without the audit's own cost, {sentence}"
    return f"{sentence[0].upper()}{sentence[1:]}: {_verdict(saving)}."


def _reached(point: Record, metric: str) -> str:
    return f"{label(metric)} {figure(metric, point[metric])} at a mean cost of {amount(point['cost'])}"


def _rival_name(saving: Record, curve: str) -> str:
    which = "the best simple rival" if len(saving["rivals"]) > 1 else "its rival"
    if curve == "cascade":
        return f"{which}, the cascade (a fixed panel that stops early)"
    return f"{which}, {'' if curve == 'everything' else 'the '}{CURVES[curve]}"


def _verdict(saving: Record) -> str:
    """A loss is given in money, since a share of a rival's tiny bill can be any size."""
    if saving["saving"] is None or saving["saving"] == 0:
        return "no saving"
    if saving["saving"] < 0 and saving["beats_every_rival"]:
        return f"no saving, since the better quality costs {amount(-saving['saving'])} more a case"
    if saving["saving"] < 0:
        return f"no saving, since the policy costs {amount(-saving['saving'])} more a case"
    share = percent(saving["share"])
    if saving["independent"] < FEW_CASES:
        return f"{share} less, on too few cases to show a saving"
    if saving["saving_low"] <= 0:
        return f"a saving of {share}, but its {LEVEL:.0%} interval includes no saving"
    interval = f"{percent(saving['share_low'])} to {percent(saving['share_high'])}"
    return f"a saving of {share} ({LEVEL:.0%} interval {interval})"


def summary(facts: Record) -> list[str]:
    if facts["saving"]["cases"] is None:
        return []
    return [sentence for sentence in (_split(facts["saving"]), _how_to_use_the_panel(facts)) if sentence]


def _split(saving: Record) -> str:
    split = saving["split"]
    if split is None:
        return ""
    panel = saving["rivals"]["panel"]
    which = (
        "The fixed panel that is as good"
        if panel["as_good"]
        else "The best fixed panel, which is not as good,"
    )
    early = split["stopping_early"]
    choosing = split["choosing"]
    stopping = f"Stopping it early saves {amount(early) if early else 'nothing'}"
    if choosing < 0:
        effect = f"costs {amount(-choosing)} more"
    else:
        effect = f"saves {'a further ' if early else ''}{amount(choosing)}" if choosing else "adds nothing"
    return f"{which} costs {amount(panel['cost'])} a case. {stopping}, and choosing case by case {effect}."


def _how_to_use_the_panel(facts: Record) -> str:
    panel = facts["panel"]
    if panel is None:
        return ""
    subject = "The fixed panel" if facts["saving"]["split"] is None else "That panel"
    sentence = f"{subject} holds {names(panel['items'], _ITEMS_NAMED) if panel['items'] else 'no item'}."
    cascade = facts["saving"]["rivals"].get("cascade")
    if cascade is None or not facts["saving"]["split"]["stopping_early"]:
        return sentence
    later = [item for item in panel["order"] if item not in panel["items"]]
    goes_on = f", goes on with {names(later, 3)}," if later else ""
    return (
        f"{sentence} The cascade asks in that order{goes_on} and stops once it is confident. "
        f"To use it, fit with method=panel and give {settings(cascade['options'])}."
    )
