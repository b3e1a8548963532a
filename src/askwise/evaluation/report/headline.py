"""The sentences at the top of a report: the saving, where it comes from, and how to use the rivals."""

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.evaluation.metrics import LEVEL
from askwise.evaluation.report.wording import CURVES, figure, label, names, percent, settings
from askwise.evaluation.rivals import FEW_CASES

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
