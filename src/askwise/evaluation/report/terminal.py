"""The report as plain text."""

import textwrap
from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Record
from askwise._utils.text import amount, printable, table
from askwise.evaluation.report import wording
from askwise.evaluation.report.wording import figure, interval, label, rate

# The small tables that the terminal and the page both show.

_CLASSES_SHOWN = 12


@dataclass(frozen=True)
class Table:
    """The first column holds names, and the others figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""


def tables(facts: Record) -> list[Table]:
    """Those that apply to this report."""
    found = [build(facts) for build in (_targets, _zones, _confusion, _rounds)]
    return [table for table in found if table is not None]


def _targets(facts: Record) -> Table | None:
    if facts["targets"] is None:
        return None
    metrics = facts["targets"]["metrics"]
    rows = [
        [row["target"], *(_with_interval(name, row) for name in metrics)] for row in facts["targets"]["rows"]
    ]
    return Table("Each target", ["target", *map(label, metrics)], rows)


def _zones(facts: Record) -> Table | None:
    if facts["zones"] is None:
        return None
    header = ["zone", "cases", "share", "were positive", "of all positives", "of all negatives", "mean cost"]
    shares = ("share", "risk", "share_of_positives", "share_of_negatives")
    rows = [
        [row["zone"], f"{row['cases']:,}", *(rate(row[name]) for name in shares), figure("cost", row["cost"])]
        for row in facts["zones"]
    ]
    return Table("Risk zones", header, rows)


def _confusion(facts: Record) -> Table | None:
    if facts["confusion"] is None or len(facts["confusion"]["classes"]) > _CLASSES_SHOWN:
        return None
    classes = [str(name)[:30] for name in facts["confusion"]["classes"]]
    counts = facts["confusion"]["counts"]
    rows = [
        [f"truly {name}", *(f"{cases:,.0f}" for cases in row)]
        for name, row in zip(classes, counts, strict=True)
    ]
    sentences = ["The counts are weighted."] if facts["weighted"] else []
    if values := facts["predictive_values"]:
        sentences += [f"The {label(name)} is {_with_interval(name, values)}." for name in ("ppv", "npv")]
    return Table("Confusion matrix", ["predicted as", *classes], rows, " ".join(sentences))


def _rounds(facts: Record) -> Table | None:
    if facts["rounds"] is None:
        return None
    metric = facts["metrics"][0]
    has_wait = facts["rounds"][0]["wait"] is not None
    header = ["rounds allowed", "mean rounds", "mean cost", label(metric)]
    header += ["mean wait", "longest wait"] if has_wait else []
    rows = []
    for row in facts["rounds"]:
        limit = str(row["limit"] or "any") + (" (this policy)" if row["operating_point"] else "")
        cells = [limit, f"{row['mean_rounds']:.1f}", figure("cost", row["cost"]), figure(metric, row[metric])]
        cells += [amount(row["wait"]["mean"]), amount(row["wait"]["max"])] if has_wait else []
        rows.append(cells)
    return Table("Cost against the number of rounds", header, rows, "The other options stay as they are.")


def _with_interval(name: str, row: Record) -> str:
    ends = interval(name, row)
    return figure(name, row[name]) + (f" ({ends})" if ends else "")


# The report as plain text.

_POINTS = 5
_ITEMS = 15
_WIDTH = 100


def as_text(facts: Record) -> str:
    check = facts["guarantee_check"] and facts["guarantee_check"]["sentence"]
    paragraphs = [facts["headline"], " ".join(facts["summary"]), facts["guarantee"], check, *facts["notes"]]
    parts = [wrapped(text) for text in paragraphs if text]
    parts += [_operating_point(facts), *map(table_as_text, tables(facts)), _curves(facts), _items(facts)]
    if groups := facts["groups"]:
        rows = [([row["group"], f"{row['cases']:,}"], row) for row in groups["rows"]]
        parts.append(f"By {groups['by']}:\n" + _scored(facts, ["group", "cases"], rows))
    if incomplete := facts["incomplete"]:
        parts.append(_incomplete(facts, incomplete))
    return printable("\n\n".join(parts))


def wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False)


def table_as_text(shown: Table) -> str:
    lines = [f"{shown.title}:", table(shown.header, shown.rows, range(1, len(shown.header)))]
    return "\n".join([*lines, *(f"  {line}" for line in textwrap.wrap(shown.caption, _WIDTH - 2))])


def _scored(facts: Record, header: list[str], rows: list[tuple[list[str], Record]]) -> str:
    names = ["cost", *facts["metrics"]]
    lines = [[*start, *(wording.figure(name, row[name]) for name in names)] for start, row in rows]
    return table([*header, *map(wording.label, names)], lines, range(1, len(header) + len(names)))


def _with_intervals(facts: Record, row: Record) -> str:
    names = ["cost", *facts["metrics"]]
    lines = [(wording.label(n), wording.figure(n, row[n]), wording.interval(n, row)) for n in names]
    return table(("", "estimate", "95% interval"), lines, [1])


def _operating_point(facts: Record) -> str:
    point = facts["operating_point"]
    bill = facts["bill"]
    lines = [
        f"Operating point ({wording.policy(point)}), on {wording.count(facts['rows'], 'case')}:",
        _with_intervals(facts, point),
        f"  Bills run from {amount(bill['min'])} to {amount(bill['max'])}, median {amount(bill['median'])}.",
        f"  {wording.stops(facts['stops'])}",
    ]
    if facts["positive"]:
        lines.append(f"  {wording.positive(facts)}")
    return "\n".join(lines)


def _curves(facts: Record) -> str:
    """A few points of each curve, and always the one that the headline is compared with."""
    rival = facts["saving"]["rival"] or {}
    rows = []
    for curve, title in wording.CURVES.items():
        points = [point for point in facts["curves"] if point["curve"] == curve]
        spaced = np.ceil(np.linspace(0, 1, _POINTS) ** 1.5 * (len(points) - 1))
        for number, point in enumerate(points):
            is_rival = (curve, point["value"]) == (rival.get("curve"), rival.get("value"))
            if len(points) <= _POINTS or number in spaced or is_rival:
                rows.append((["" if number else title, wording.setting(point)], point))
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
    lines = [wrapped(f"{wording.gaps(incomplete)} {wording.weighting(incomplete)}")]
    if incomplete["weighted"]:
        assumption = wrapped(f"Assumption: {incomplete['assumption']}")
        lines += [_with_intervals(facts, incomplete["weighted"]), assumption]
    return "\n".join(lines)
