"""The small tables that the terminal and the page both show."""

from dataclasses import dataclass

from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.evaluation.report.wording import figure, interval, label, rate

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
