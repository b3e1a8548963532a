"""The sentences of a report: its headline, what it means, and what a reader must know to judge it."""

from collections.abc import Iterator

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import LEVEL
from askwise.evaluation.practice import MOVED
from askwise.evaluation.report import wording
from askwise.evaluation.report.wording import CURVES, count, figure, label, names, percent
from askwise.evaluation.rivals import FEW_CASES
from askwise.policy.options import Policy

_OF_APPROVED = ("agreement", "approved_rmse")
_ITEMS_NAMED = 12
_CHANGES_NAMED = 4
_CHANGE = 0.02
"""An item is ordered more or less often if its share of the cases moves by this."""


def headline(facts: Record) -> str:
    """About twenty words: the policy beside what is done today, and then beside the best rival."""
    ours = facts["operating_point"]
    metric = facts["metrics"][0]
    old = facts["against"]
    theirs = old or facts["practice"]
    where = (
        "with the old model"
        if old
        else f"with {wording.practice(facts)}".replace("with buying", "when buying")
    )
    if metric == "mistakes":
        totals = f"{amount(ours['total'])} a case, against {amount(theirs['total'])} {where}"
        first = (
            f"Tests and mistakes cost {totals} and {amount(facts['nothing']['total'])} when buying nothing."
        )
    elif metric in _OF_APPROVED:
        reached = f"{figure(metric, ours[metric])} for {amount(ours['cost'])} a case"
        first = f"{_capital(label(metric))} is {reached}, against {amount(theirs['cost'])} {where}."
    else:
        reached = f"{figure(metric, ours[metric])} for {amount(ours['cost'])} a case"
        beside = f"{figure(metric, theirs[metric])} for {amount(theirs['cost'])} {where}"
        first = f"{_capital(label(metric))} {reached}, against {beside}."

    if theirs["uncertain"]:
        return f"{first} Gaps in the rows make this uncertain."
    if old:
        return f"{first} {old['changed']:,} of {facts['rows']:,} decisions change."
    return first if metric == "mistakes" else f"{first} {_verdict(facts['saving'])}"


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _the(curve: str) -> str:
    return CURVES[curve] if curve == "everything" else f"the {CURVES[curve]}"


def _verdict(saving: Record) -> str:
    if saving["cases"] is None:
        return "No rival can be compared here."
    if saving["independent"] < FEW_CASES:
        return "The cases are too few to rely on."
    where = "on audited cases, " if saving["cases"] == "audited" else ""
    if saving["beats_every_rival"]:
        return _capital(f"{where}no simple rival matches it.")
    rival = _the(saving["against"])
    if saving["saving"] > 0:
        return _capital(f"{where}{rival} needs {amount(saving['saving'])} more to match it.")
    price = f"{amount(-saving['saving'])} less" if saving["saving"] else "the same"
    return _capital(f"{where}{rival} matches it for {price}.")


# Under the headline


def summary(facts: Record) -> list[str]:
    """A short paragraph for each comparison."""
    paragraphs = [
        _on_the_approved_model(facts),
        _on_the_old_model(facts),
        _on_todays_practice(facts),
        _on_the_best_rival(facts),
    ]
    return [text for sentences in paragraphs if (text := " ".join(sentences))]


def _effect(facts: Record, theirs: Record, name: str) -> str:
    """What the policy saves for 1,000 cases, and what happens to the quality."""
    metric = facts["metrics"][0]
    sign = -1 if theirs["saving"] < 0 else 1
    saving, *ends = (sign * theirs[f"saving_per_1000{end}"] for end in ("", "_low", "_high"))
    money = _thousands(saving) + _within(" to ".join(dict.fromkeys(map(_thousands, sorted(ends)))))
    spends = f"saves {money}" if sign > 0 else f"spends a further {money}"
    spends += " on tests" if "total" in facts["metrics"] else ""
    change = wording.difference(metric, theirs["difference"][metric])
    points = " points" if figure(metric, 0.0).endswith("%") else ""
    ends_of_change = wording.interval(metric, theirs["difference"], wording.difference)
    return (
        f"Compared with {name}, the policy {spends} for every 1,000 cases, and its {label(metric)} "
        f"differs by {change}{points}{_within(ends_of_change)}."
    )


def _thousands(value: float) -> str:
    return amount(round(value) if abs(value) >= 100 else value)


def _within(ends: str) -> str:
    return f" ({LEVEL:.0%} interval {ends})" if " to " in ends else ""


def _on_the_approved_model(facts: Record) -> Iterator[str]:
    metrics = facts["metrics"]
    name = next((name for name in metrics if name in _OF_APPROVED), None)
    if name is None:
        return
    ours = facts["operating_point"]
    yield f"The policy's {label(name)} is {figure(name, ours[name])}{_within(wording.interval(name, ours))}."
    if not facts["practice"]["buys_everything"]:
        yield "That model answered from the cells that these rows hold, and might differ on complete cases."
    if not facts["has_outcomes"]:
        yield "No outcomes were given, so its answers stand in for the truth throughout."
        return
    true = next(other for other in ("accuracy", "rmse") if other in metrics)
    yield (
        f"On the true outcomes, the policy's {label(true)} is {figure(true, ours[true])}, and the approved "
        f"model's own is {figure(true, facts['practice'][true])}."
    )


def _on_the_old_model(facts: Record) -> Iterator[str]:
    old = facts["against"]
    if old is None:
        return
    options = wording.keywords(old["options"])
    yield _effect(facts, old, f"the old model ({options})" if options else "the old model")
    yield (
        f"{old['changed']:,} of the {facts['rows']:,} decisions change: {old['changed_for_the_better']:,} "
        f"for the better, and {old['changed_for_the_worse']:,} for the worse."
    )
    if facts["calibration"]["of"] == "interval":
        yield f"A number counts as changed if it moves by {MOVED:.0%} of the target's standard deviation."
    if old["zones_changed"] is not None:
        yield f"The zone changes for {count(old['zones_changed'], 'case')}."


def _on_todays_practice(facts: Record) -> Iterator[str]:
    practice = facts["practice"]
    yield _effect(facts, practice, wording.practice(facts))
    for word, sign in (("more", 1), ("less", -1)) if not practice["buys_everything"] else ():
        changes = [
            f"{row['item']} ({percent(row['policy'])} of cases, from {percent(row['today'])})"
            for row in practice["items"]
            if sign * (row["policy"] - row["today"]) >= _CHANGE
        ]
        if changes:
            yield f"It would order these {word} often: {names(changes, _CHANGES_NAMED)}."
    if practice["uncertain"]:
        gaps = facts["incomplete"]
        yield (
            f"For {percent(gaps['cases_affected'])} of the cases it asks for something that the rows lack. "
            f"That is not in its bill, and would add {amount(practice['unbilled'])} a case."
        )
        if gaps["reliable"]:
            bill = amount(gaps["weighted"]["cost"])
            yield f"Weighting the cases that lack nothing gives a live bill of {bill}."


def _on_the_best_rival(facts: Record) -> Iterator[str]:
    saving = facts["saving"]
    if saving["cases"] is None:
        yield (
            f"The items that a simple rival would use are missing {percent(saving['rival_unrecorded'])} of "
            "the time, as in a policy's own log, so no rival can be measured here. Use complete cases, or a "
            f"log with at least {FEW_CASES} audited cases and give its --audit and --case-id."
        )
        return
    metric = facts["metrics"][0]
    rival = saving["rival"]
    if saving["cases"] == "audited":
        yield (
            f"Only the {saving['rows']:,} audited cases hold the items of the rivals, so the curves and the "
            f"settings are measured on those, without the audit. The policy costs "
            f"{amount(saving['policy']['cost'])} there."
        )
    figures = f"{label(metric)} {figure(metric, rival[metric])} for {amount(rival['cost'])}"
    if saving["beats_every_rival"]:
        yield f"No simple rival is as good. The closest is {_the(rival['curve'])}, with {figures}."
        return
    yield f"The cheapest simple rival that is as good is {_the(rival['curve'])}, with {figures}."
    if saving["saving"] <= 0:
        is_sure = saving["saving_high"] < 0 or saving["saving_low"] == saving["saving_high"]
        doubt = "" if is_sure else " That rival was picked on these cases, so chance could explain this."
        yield f"The policy saves nothing over it.{doubt}"
    elif saving["independent"] < FEW_CASES:
        yield "The cases are too few to show a saving."
    elif saving["saving_low"] <= 0:
        yield f"The policy costs {percent(saving['share'])} less, but chance could explain that."
    else:
        ends = " to ".join(dict.fromkeys(percent(saving[end]) for end in ("share_low", "share_high")))
        yield f"The policy costs {percent(saving['share'])} less{_within(ends)}."


# Beside the table of all rivals


def on_rivals(facts: Record, is_ordered: bool) -> list[str]:
    """Where the saving comes from, and how to use a rival in the policy's place."""
    saving = facts["saving"]
    sentences = [*_split(saving), *_how_to_use_the_panel(facts)]
    if "decided" in facts["metrics"] and saving["cases"]:
        sentences.append(
            "With zones, a rival is as good if it decides as many cases, and puts no more of them in each "
            "wrong zone, within one standard error."
        )
    if "static" in saving["rivals"]:
        sentences.append("This model holds no fixed panel, so its own static order stands in as the rival.")
    elif is_ordered and saving["cases"]:
        sentences.append("The fixed panel is chosen with no regard to time order.")
    if facts["budget_cap"]:
        sentences.append(
            f"To save time, rules were tried only up to a budget of {amount(facts['budget_cap'])}."
        )
    return sentences


def _split(saving: Record) -> Iterator[str]:
    split = saving["split"]
    if split is None or not saving["rivals"]["panel"]["as_good"]:
        return
    early = split["stopping_early"]
    choosing = split["choosing"]
    if choosing < 0:
        effect = f"costs {amount(-choosing)} more"
    else:
        effect = f"saves {'a further ' if early else ''}{amount(choosing)}" if choosing else "adds nothing"
    yield f"The fixed panel that is as good costs {amount(saving['rivals']['panel']['cost'])} a case."
    saved = amount(early) if early else "nothing"
    yield f"Stopping it early saves {saved}, and choosing case by case {effect}."


def _how_to_use_the_panel(facts: Record) -> Iterator[str]:
    panel = facts["panel"]
    if panel is None:
        return
    yield f"The fixed panel holds {names(panel['items'], _ITEMS_NAMED) or 'no item'}."
    if cascade := facts["saving"]["rivals"].get("cascade"):
        yield (
            f"The cascade asks for {names(panel['order'], 3)}, in that order, and stops once it is sure. "
            f"To use it, fit with method=panel and give {wording.keywords(cascade['options'])}."
        )


# Notes


def notes(facts: Record, cases: HeldOut, policy: Policy) -> list[str]:
    return [*([policy.void] if policy.void else []), *_on_the_cases(facts, cases), *_on_the_policy(facts)]


def _on_the_cases(facts: Record, cases: HeldOut) -> Iterator[str]:
    fitted = cases.fitted
    if facts["folds"]:
        yield (
            f"These figures come from {facts['folds']}-fold cross-validation. Each case was run on a model "
            "with the same settings that was fitted on the other folds."
        )
        if fitted.certificate is not None:
            yield "Every fold used the calibrated thresholds, but the guarantee is not about its model."
    if cases.trained_on:
        yield f"{count(cases.trained_on, 'case')} in or next to a block of training rows were left out."
    if len(cases) + cases.trained_on < facts["rows_given"]:
        yield (
            f"All figures are from a random sample of {len(cases):,} of the {facts['rows_given']:,} cases. "
            f"For all of them, give --rows {facts['rows_given']} (in Python, rows=)."
        )
    if cases.people() < FEW_CASES:
        units = "cases" if cases.labelled.groups is None else "groups"
        yield f"With fewer than {FEW_CASES} {units}, the intervals are not reliable."
    for part, truth in zip(fitted.task.parts, fitted.task.split_target(cases.truth), strict=True):
        if absent := [str(name) for number, name in enumerate(part.labels) if number not in truth]:
            yield f"No case is of class {names(absent, 8, 'or')} of {part.name}."
    if facts["real_cases"]:
        yield "This report shows the answers of real cases. Treat it like the data."


def _on_the_policy(facts: Record) -> Iterator[str]:
    if audit := facts["audit"]:
        yield (
            f"The audit buys everything for {percent(audit['share'])} of the cases. It accounts for "
            f"{amount(audit['cost'])} of the mean cost of {amount(facts['operating_point']['cost'])}."
        )
    if better := facts["cheaper_setting"]:
        metric = facts["metrics"][0]
        yield (
            f"Another setting does as well for less: {better['keywords']} gives {label(metric)} "
            f"{figure(metric, better[metric])} at a mean cost of {amount(better['cost'])}. "
            "It was picked on these cases, so confirm it on fresh ones."
        )
