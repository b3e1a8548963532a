"""The report as plain text."""

import textwrap

import numpy as np

from askwise._utils.arrays import Record
from askwise._utils.text import amount, printable, table
from askwise.evaluation.report import wording

_POINTS = 8
_ITEMS = 15
_WIDTH = 100


def as_text(facts: Record) -> str:
    parts = [_wrapped(text) for text in (facts["headline"], facts["guarantee"], *facts["notes"]) if text]
    parts += [_operating_point(facts), _curves(facts), _items(facts)]
    if groups := facts["groups"]:
        rows = [([row["group"], f"{row['cases']:,}"], row) for row in groups["rows"]]
        parts.append(f"By {groups['by']}:\n" + _scored(facts, ["group", "cases"], rows))
    if incomplete := facts["incomplete"]:
        parts.append(_incomplete(facts, incomplete))
    return printable("\n\n".join(parts))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False)


def _scored(facts: Record, header: list[str], rows: list[tuple[list[str], Record]]) -> str:
    names = ["cost", *facts["metrics"]]
    lines = [[*start, *(wording.figure(name, row[name]) for name in names)] for start, row in rows]
    return table([*header, *map(wording.label, names)], lines, range(1, len(header) + len(names)))


def _with_intervals(facts: Record, row: Record) -> str:
    names = ["cost", *facts["metrics"]]
    lines = [(wording.label(n), wording.figure(n, row[n]), wording.interval(n, row)) for n in names]
    return table(("", "estimate", "95% interval"), lines, [1])


def _operating_point(facts: Record) -> str:
    point, bill = facts["operating_point"], facts["bill"]
    stops = [f"{name} {wording.percent(share)}" for name, share in facts["stops"].items() if share]
    lines = [
        f"Operating point ({wording.policy(point)}), on {wording.count(facts['rows'], 'case')}:",
        _with_intervals(facts, point),
        f"  Bills run from {amount(bill['min'])} to {amount(bill['max'])}, median {amount(bill['median'])}. "
        f"Stops: {', '.join(stops)}.",
    ]
    if facts["positive"]:
        lines.append(f"  {wording.positive(facts)}")
    return "\n".join(lines)


def _curves(facts: Record) -> str:
    """A few points of each curve, and always the one that the headline is compared with."""
    rows, rival = [], (facts["saving"]["against"], facts["saving"]["rival"]["items"])
    for curve, title in wording.CURVES.items():
        points = [point for point in facts["curves"] if point["curve"] == curve]
        spaced = np.ceil(np.linspace(0, 1, _POINTS) ** 1.5 * (len(points) - 1))
        for n, point in enumerate(points):
            if len(points) <= _POINTS or n in spaced or (curve, point["value"]) == rival:
                rows.append((["" if n else title, wording.setting(point)], point))
    return "Quality against cost:\n" + _scored(facts, ["", "setting"], rows)


def _items(facts: Record) -> str:
    items = facts["items"]
    header = ["item", "price", "bought", "mean step"] + ["not recorded"] * bool(facts["incomplete"])
    lines = [
        [
            item["item"][:50] + " (fee)" * item["fee"],
            amount(item["price"]),
            wording.percent(item["bought"]),
            "" if item["mean_step"] is None else f"{item['mean_step']:.1f}",
            wording.percent(item["not_recorded"]) if item["not_recorded"] else "",
        ][: len(header)]
        for item in items[:_ITEMS]
    ]
    rest = f"\n  and {len(items) - _ITEMS:,} more, which --json lists" if len(items) > _ITEMS else ""
    return "What the operating point buys:\n" + table(header, lines, range(1, 5)) + rest


def _incomplete(facts: Record, incomplete: Record) -> str:
    lines = [_wrapped(f"{wording.gaps(incomplete)} {wording.weighting(incomplete)}")]
    if incomplete["weighted"]:
        assumption = _wrapped(f"Assumption: {incomplete['assumption']}")
        lines += [_with_intervals(facts, incomplete["weighted"]), assumption]
    return "\n".join(lines)
