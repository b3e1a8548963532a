"""The report's figures as words. The terminal and the page share them."""

from collections.abc import Sequence

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.evaluation.metrics import METRICS

CURVES = {
    "budget": "stop on budget",
    "confidence": "stop on confidence",
    "max_std": "stop on max_std",
    "min_gain": "stop on min_gain",
    "static": "static order",
    "consecutive": "consecutive steps",
    "panel": "fixed panel",
    "cascade": "cascade",
    "tree": "decision tree",
    "everything": "buying everything",
}
STOPS = {
    "confident": "confident enough",
    "no_gain": "no item is worth its price",
    "exhausted": "nothing is left to buy",
    "budget": "nothing fits the budget",
    "rounds": "no round is left",
}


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
    """Empty where every resample agrees, as when a small group has no mistake, since that is no certainty."""
    low = row[f"{name}_low"]
    high = row[f"{name}_high"]
    return "" if low == high else f"{figure(name, low)} to {figure(name, high)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def names(texts: Sequence[str], most: int, conjunction: str = "and") -> str:
    """A list in a sentence."""
    shown = [*texts[:most], f"{len(texts) - most:,} more"] if len(texts) > most + 1 else texts
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def answer(value: object) -> str:
    """A cell of the user's table, or one for each of several targets."""
    if isinstance(value, dict):
        return ", ".join(map(answer, value.values()))
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return "(none)" if value is None else str(value)


def predicted(step: Record) -> str:
    prediction = answer(step["prediction"])
    if isinstance(step["prediction"], dict):
        return prediction
    if "std" in step:
        return f"{prediction} ± {answer(float(format(step['std'], '.2g')))}"
    return f"{prediction} ({percent(step['probability'])})"


def positive(facts: Record) -> str:
    return f"Positive means that {facts['target']} is {' or '.join(map(str, facts['positive']))}."


def percent(share: float) -> str:
    """A whole number of per cent, but never 0% for some cases, nor 100% for most."""
    if 0 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def rate(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def settings(options: Record) -> str:
    """Policy options, as a user would give them."""
    shown = [
        f"{name}={value:.10g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in options.items()
        if not isinstance(value, list | dict)
    ]
    shown += [name for name in ("error_costs", "graph") if name in options]
    shown += ["new prices"] if "catalog" in options else []
    return ", ".join(shown)


def policy(point: Record) -> str:
    parts = ["calibrated thresholds" if point["source"] == "calibrated" else "", settings(point["options"])]
    return ", ".join(filter(None, parts)) or "no options"


def rival(point: Record) -> str:
    """How a rival buys."""
    if point["items"] is not None:
        return f"{count(point['items'], 'item')} for every case"
    return settings(point["options"]) or "with no stopping rule"


def setting(point: Record) -> str:
    """What tells a point from the others on its curve."""
    value = point["value"]
    if value is None:
        return ""
    if point["curve"] == "tree":
        return settings(dict([*point["options"].items()][-1:]))
    return count(value, "item") if isinstance(value, int) else f"{value:.10g}"


def stops(shares: Record) -> str:
    commonest = sorted((name for name in shares if shares[name]), key=shares.__getitem__, reverse=True)
    return (
        "Why cases stop: " + "; ".join(f"{STOPS[name]}, {percent(shares[name])}" for name in commonest) + "."
    )


def gaps(incomplete: Record) -> str:
    return (
        f"For {percent(incomplete['cases_affected'])} of cases the policy wanted something that was not "
        f"recorded ({percent(incomplete['requests_missed'])} of all the items asked for). The replay skips "
        "such an item and does not bill it, so the bill in live use is likely to be higher."
    )


def weighting(incomplete: Record) -> str:
    if incomplete["weighted"] is None:
        return "No case had all that it wanted, so there is no weighted estimate."
    sentence = (
        f"The inverse-probability-weighted estimate uses the {incomplete['complete_cases']:,} cases that had "
        f"all they wanted, with an effective sample size of {incomplete['effective_cases']:,.0f}."
    )
    if incomplete["represented"] < 0.97:
        sentence += f" They stand for only about {percent(incomplete['represented'])} of all cases."
    return sentence if incomplete["reliable"] else f"{sentence} That is too little to rely on."
