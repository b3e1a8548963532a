"""The tables that the terminal and the page both show."""

import textwrap
from dataclasses import dataclass

from askwise._utils.arrays import Record
from askwise._utils.text import amount, table
from askwise.evaluation.metrics import ZONE_METRICS
from askwise.evaluation.practice import MANY_GAPS
from askwise.evaluation.report import wording
from askwise.evaluation.report.wording import CURVES, figure, interval, label, rate

WIDTH = 100
_CLASSES_SHOWN = 12
_METRICS_SHOWN = 4


@dataclass(frozen=True)
class Table:
    """The first column holds names, and the others figures. A cell's second line, if any, is its interval."""

    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""

    def __str__(self) -> str:
        rows = []
        for row in self.rows:
            first, _, second = zip(*(cell.partition("\n") for cell in row), strict=True)
            rows += [first, second] if any(second) else [first]
        lines = [f"{self.title}:", table(self.header, rows, range(1, len(self.header)))]
        return "\n".join([*lines, *(f"  {line}" for line in textwrap.wrap(self.caption, WIDTH - 2))])


def wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)


def shown_figures(facts: Record) -> list[str]:
    metrics = facts["metrics"]
    return ["cost", *(ZONE_METRICS if metrics[0] in ZONE_METRICS else metrics[:_METRICS_SHOWN])]


def _scored(facts: Record, title: str, rows: list[tuple[str, Record]], caption: str = "") -> Table:
    names = shown_figures(facts)
    cells = [[name, *(f"{figure(n, row[n])}\n{interval(n, row)}" for n in names)] for name, row in rows]
    return Table(title, ["with 95% intervals", *map(label, names)], cells, caption)


def comparison(facts: Record) -> Table:
    """The policy beside what is done today, with the paired differences."""
    names = shown_figures(facts)
    shown = _scored(facts, "The policy beside what is done today", [("The policy", facts["operating_point"])])
    for name, theirs in (("the old model", facts["against"]), (wording.practice(facts), facts["practice"])):
        if theirs is not None:
            change = theirs["difference"]
            cells = [
                f"{wording.difference(n, change[n])}\n{interval(n, change, wording.difference)}"
                for n in names
            ]
            shown.rows.extend(
                [*_scored(facts, "", [(name.capitalize(), theirs)]).rows, ["The policy less that", *cells]]
            )
    if "total" in names:
        shown.rows.extend(_scored(facts, "", [("Buying nothing", facts["nothing"])]).rows)
    return Table(shown.title, shown.header, shown.rows, wording.positive(facts) if facts["positive"] else "")


def rivals(facts: Record) -> Table:
    saving = facts["saving"]
    rows = [("The policy", saving["policy"] or facts["operating_point"])]
    for curve, rival in saving["rivals"].items():
        remark = "" if rival["as_good"] else ", not as good"
        rows += [(f"{CURVES[curve].capitalize()}{remark}\n{wording.setting(rival)}", rival)] * (
            curve != "everything"
        )
    rows.append((CURVES["everything"].capitalize(), facts["curves"][-1]))
    caption = (
        "Each rival is shown at its cheapest setting that is as good as the policy, or else at its closest."
    )
    return _scored(facts, "The simple rivals", rows, caption if saving["rivals"] else "")


def settings_caption(facts: Record) -> str:
    """For the table of settings, whose rows the terminal and the page lay out in their own ways."""
    caption = "Give a row's options to any command to get that policy. Each row was replayed on these cases."
    if any(row["incomplete"] > MANY_GAPS for row in facts["settings"]):
        caption += " A row with gaps asks for what these cases lack, so live it would cost more."
    return caption


def setting_remark(row: Record) -> str:
    remarks = ["no options"] * (not row["options"]) + ["this report"] * row["operating_point"]
    remarks += [f"gaps in {wording.percent(row['incomplete'])}"] * (row["incomplete"] > MANY_GAPS)
    return ", ".join(remarks)


def details(facts: Record) -> list[Table]:
    """Those of the further tables that apply to this report."""
    found = [build(facts) for build in (_targets, _zones, _confusion, _groups, _rounds, _incomplete)]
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
    caption = "A case that holds a far value has no zone until the value is checked."
    return Table("Risk zones", header, rows, caption if rows[-1][0] == "check" else "")


def _confusion(facts: Record) -> Table | None:
    if facts["confusion"] is None or len(facts["confusion"]["classes"]) > _CLASSES_SHOWN:
        return None
    classes = [str(name)[:30] for name in facts["confusion"]["classes"]]
    counts = facts["confusion"]["counts"]
    rows = [
        [
            f"{'truly' if facts['has_outcomes'] else 'approved model:'} {name}",
            *(f"{cases:,.0f}" for cases in row),
        ]
        for name, row in zip(classes, counts, strict=True)
    ]
    sentences = ["The counts are weighted."] if facts["weighted"] else []
    if values := facts["predictive_values"]:
        sentences += [f"The {label(name)} is {_with_interval(name, values)}." for name in ("ppv", "npv")]
    return Table("Confusion matrix", ["predicted as", *classes], rows, " ".join(sentences))


def _groups(facts: Record) -> Table | None:
    if facts["groups"] is None:
        return None
    rows = [
        (f"{row['group']}\n{wording.count(row['cases'], 'case')}", row) for row in facts["groups"]["rows"]
    ]
    return _scored(facts, f"By {facts['groups']['by']}", rows)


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


def _incomplete(facts: Record) -> Table | None:
    incomplete = facts["incomplete"]
    if incomplete is None:
        return None
    rows = [("As replayed", facts["operating_point"])]
    caption = f"{wording.gaps(incomplete)} {wording.weighting(incomplete)}"
    if incomplete["weighted"]:
        rows.append(("Weighted, as if all were recorded", incomplete["weighted"]))
        caption += f" Assumption: {incomplete['assumption']}"
    return _scored(facts, "Incomplete history", rows, caption)


def _with_interval(name: str, row: Record) -> str:
    ends = interval(name, row)
    return figure(name, row[name]) + (f" ({ends})" if ends else "")
