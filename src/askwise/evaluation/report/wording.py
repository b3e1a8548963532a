"""The report's figures as words. The terminal and the page share them."""

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.evaluation.metrics import LEVEL, METRICS

CURVES = {
    "budget": "stop on budget",
    "confidence": "stop on confidence",
    "max_std": "stop on max_std",
    "min_gain": "stop on min_gain",
    "static": "static order",
    "consecutive": "consecutive steps",
    "panel": "fixed panel",
    "everything": "buying everything",
}
STOPS = {
    "confident": "sure enough",
    "no_gain": "nothing worth its price",
    "exhausted": "nothing left to buy",
    "budget": "nothing fits the budget",
}
FEW_CASES = 20
"""Below this, a bootstrap interval says too little to claim a saving by."""


def label(name: str) -> str:
    return "mean cost" if name == "cost" else METRICS[name].label


def figure(name: str, value: float | None) -> str:
    """A cost or a metric."""
    if value is None:
        return "n/a"
    style = None if name == "cost" else METRICS[name].style
    if name == "auroc" and 0.995 < value < 1:
        style = ".4f"
    return amount(value) if style is None else format(value, style)


def interval(name: str, row: Record) -> str:
    """Nothing where every resample agrees, as when a small group has no mistake: that is not certainty."""
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return "" if low == high else f"{figure(name, low)} to {figure(name, high)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def answer(value: object) -> str:
    """A cell of the user's table."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return "(none)" if value is None else str(value)


def predicted(step: Record) -> str:
    if "std" in step:
        return f"{answer(step['prediction'])} ± {answer(float(format(step['std'], '.2g')))}"
    return f"{step['prediction']} ({percent(step['probability'])})"


def positive(facts: Record) -> str:
    return f"Positive means that {facts['target']} is {' or '.join(map(str, facts['positive']))}."


def percent(share: float) -> str:
    """Never 0% for some, nor 100% for most."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def policy(point: Record) -> str:
    shown = [
        f"{name}={value:.10g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in point["options"].items()
        if not isinstance(value, list | dict)
    ]
    shown += [name for name in ("error_costs", "graph") if name in point["options"]]
    shown += ["new prices"] if "catalog" in point["options"] else []
    return ", ".join((["calibrated thresholds"] if point["source"] == "calibrated" else []) + shown)


def headline(facts: Record) -> str:
    point, saving, metric = facts["operating_point"], facts["saving"], facts["metrics"][0]
    rival, name = saving["rival"], CURVES[saving["against"]]
    ours = f"{label(metric)} {figure(metric, point[metric])} at a mean cost of {amount(point['cost'])}"
    theirs = f"{figure(metric, rival[metric])} for {amount(rival['cost'])}"
    verdict = _verdict(saving, facts["rows"])
    if point["source"] != "picked":
        other = f"no {name} is as good, and the best" if saving["beats_every_rival"] else None
        other = other or f"the cheapest {name} that is as good"
        return f"The policy reaches {ours}; {other} gives {theirs}: {verdict}."
    picked = "at an operating point picked on these cases"
    if goal := saving["unmatched"]:
        return (
            f"No policy tried matches the {name}'s {label(metric)} of {figure(metric, goal[metric])}, so "
            f"there is no saving at that quality; the closest, {picked}, gives "
            f"{figure(metric, point[metric])} for {amount(point['cost'])}, where a {name} as good costs "
            f"{amount(rival['cost'])}: {verdict}."
        )
    return (
        f"The policy matches the {name}'s {label(metric)} of {figure(metric, rival[metric])} at a mean cost "
        f"of {amount(point['cost'])} against {amount(rival['cost'])}, {picked}: {verdict}."
    )


def _verdict(saving: Record, rows: int) -> str:
    if saving["share"] is None:
        return "no saving"
    low, high = (saving[f"share_{end}"] for end in ("low", "high"))
    ends = f"{low:.0%} to {high:.0%}" if low is not None and high is not None else None
    ends = ends or f"{amount(saving['saving_low'])} to {amount(saving['saving_high'])} a case"
    span = f"{LEVEL:.0%} interval {ends}"
    if saving["saving"] <= 0:
        return f"no saving ({saving['share']:.0%}, {span})"
    if rows < FEW_CASES:
        return f"{percent(saving['share'])} less, on too few cases to show a saving"
    if saving["saving_low"] <= 0:
        return f"a saving of {percent(saving['share'])}, but its {span} includes no saving"
    return f"a saving of {percent(saving['share'])} ({span})"


def instead(options: Record, scores: Record, metric: str) -> str:
    return (
        f"Another setting does as well for less: {policy({'options': options, 'source': 'picked'})} gives "
        f"{label(metric)} {figure(metric, scores[metric])} at a mean cost of {amount(scores['cost'])}. "
        "It was picked on these cases, so confirm it on fresh ones."
    )


def gaps(incomplete: Record) -> str:
    return (
        f"For {percent(incomplete['cases_affected'])} of cases the policy wanted something that was not "
        f"recorded ({percent(incomplete['requests_missed'])} of all the items asked for). Replay passes over "
        "such an item unbilled, so it tends to understate the bill of live use."
    )


def weighting(incomplete: Record) -> str:
    if incomplete["weighted"] is None:
        return "No case had all that it wanted, so there is no weighted estimate."
    sentence = (
        "The inverse-probability-weighted estimate rests on the cases that had all they wanted: "
        f"{incomplete['complete_cases']:,}, with an effective sample size of "
        f"{incomplete['effective_cases']:,.0f}."
    )
    if incomplete["represented"] < 0.97:
        sentence += f" They stand for only about {percent(incomplete['represented'])} of all cases."
    return sentence if incomplete["reliable"] else f"{sentence} That is too little to rely on."


def setting(point: Record) -> str:
    """What tells a point from the others on its curve."""
    value = point["value"]
    if value is None:
        return ""
    return count(value, "item") if isinstance(value, int) else f"{value:.10g}"
