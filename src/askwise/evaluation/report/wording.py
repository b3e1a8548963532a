"""The report's figures as words. The terminal and the page share them."""

import json
import shlex
from collections.abc import Callable, Sequence

import numpy as np

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.evaluation.metrics import METRICS
from askwise.policy.option_schema import Takes, marker
from askwise.policy.stops import REASONS

CURVES = {
    "mean_cost": "aim at a mean cost",
    "zones": "stop in a zone",
    "error_costs": "weigh mistakes",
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


def label(name: str) -> str:
    return "mean cost" if name == "cost" else METRICS[name].label


def figure(name: str, value: float | None) -> str:
    """A cost or a metric."""
    if value is None:
        return "n/a"
    style = None if name == "cost" else METRICS[name].style
    if name == "auroc" and value > 0.995:
        style = ".4f"
    if style is not None:
        return format(value, style)
    return _digits(value, 3) if abs(value) < 1 else amount(value)


def _digits(value: float, count: int) -> str:
    """With that many significant digits, and never an exponent."""
    return np.format_float_positional(value + 0.0, count, fractional=False, trim="-")


def difference(name: str, value: float | None) -> str:
    """Of a cost or a metric, with its sign. That of two shares is in points."""
    if value is None:
        return "n/a"
    style = None if name == "cost" else METRICS[name].style
    if style == ".1%":
        return f"{100 * value:+z.1f}"
    return f"{value:+z.4f}" if style else f"{'+' * (value > 0)}{figure(name, value)}"


def interval(name: str, row: Record, shown: Callable[[str, float | None], str] = figure) -> str:
    """Empty where every resample agrees, as when a small group has no mistake, since that is no certainty."""
    low = row[f"{name}_low"]
    high = row[f"{name}_high"]
    return "" if low == high else f"{shown(name, low)} to {shown(name, high)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def names(texts: Sequence[str], most: int, conjunction: str = "and") -> str:
    """A list in a sentence."""
    shown = [*texts[:most], f"{len(texts) - most:,} more"] if len(texts) > most + 1 else texts
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def answer(value: object) -> str:
    """A cell of the user's table. Several cells, or several targets, come with their names."""
    if isinstance(value, dict):
        return ", ".join(f"{name} {answer(cell)}" for name, cell in value.items())
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else _digits(round(value, 9), 4)
    return "(none)" if value is None else str(value)


def predicted(step: Record) -> str:
    """A step's prediction, with its probability or its deviation."""
    prediction = step["prediction"]
    if isinstance(prediction, dict):
        fields = [field for field in ("prediction", "proba", "std") if field in step]
        return answer(
            {name: predicted({field: step[field][name] for field in fields}) for name in prediction}
        )
    if "std" in step:
        return f"{answer(prediction)} ± {answer(float(format(step['std'], '.2g')))}"
    zone = f", {step['zone']}" if "zone" in step else ""
    return f"{prediction} ({percent(step['proba'][prediction])}){zone}"


def positive(facts: Record) -> str:
    return f"Positive means that {facts['target']} is {' or '.join(map(str, facts['positive']))}."


def percent(share: float) -> str:
    """A whole number of per cent, but never 0% for some cases, nor 100% for most."""
    if 0 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def rate(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def flags(options: Record) -> str:
    """Policy options as they are typed in a shell."""
    words = []
    for name, value in options.items():
        takes = marker(name, Takes)
        for one in value if takes and takes.flag == list[str] else [value]:
            text = json.dumps(one, ensure_ascii=False) if isinstance(one, list | dict) else str(_short(one))
            words += [f"--{name.replace('_', '-')}", text]
    return shlex.join(words)


def keywords(options: Record) -> str:
    """Policy options as they are typed in Python."""
    return ", ".join(f"{name}={_short(value)!r}" for name, value in options.items())


def _short(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def policy(point: Record) -> str:
    """How the operating point buys."""
    source = {"calibrated": "as calibrated", "fit": "as fit chose"}.get(point["source"], "")
    return ": ".join(filter(None, [source, keywords(point["options"])])) or "no options"


def setting(point: Record) -> str:
    """How a point of a curve buys."""
    if point["options"] or point["value"] is None:
        return flags(point["options"])
    return f"{count(point['value'], 'item')} for every case"


def practice(facts: Record) -> str:
    """What to call the tests that the rows hold."""
    return CURVES["everything"] if facts["practice"]["buys_everything"] else "today's practice"


def stops(shares: Record) -> str:
    commonest = sorted((name for name in shares if shares[name]), key=shares.__getitem__, reverse=True)
    reasons = [f"{REASONS[name]} ({percent(shares[name])})" for name in commonest]
    return f"Cases stop because {names(reasons, len(reasons), 'or')}."


def run_of(node: Record) -> tuple[list[str], list[Record]]:
    """In the tree of paths: the items from `node` up to the next fork or ending, and the nodes after them."""
    items = []
    following = [node]
    while len(following) == 1 and following[0]["kind"] == "item":
        items.append(following[0]["item"])
        following = following[0]["next"]
    return items, following if items else []


def ending(node: Record) -> str:
    """A node of the tree of paths that is not drawn further."""
    bill = f"The mean bill is {amount(node['cost'])}."
    if node["kind"] == "stop":
        return f"Stop. Prediction: {node['prediction']}. {bill}"
    later = [f"{item} ({percent(share)})" for item, share in node["later"].items()]
    return f"Other paths, most often with {names(later, len(later))}. {bill}" if later else f"Stop. {bill}"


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
