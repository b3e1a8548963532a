"""The result of `monitor`."""

import copy
import os

from askwise._utils.arrays import Record
from askwise._utils.files import atomic
from askwise._utils.text import amount, printable
from askwise.evaluation.report.terminal import Table, table_as_text, wrapped
from askwise.evaluation.report.wording import count
from askwise.monitoring.alarms import shown

_KINDS = {
    "answers": (
        "Answers",
        "Each is set beside what was expected from all that was known when it was bought.",
    ),
    "availability": ("Availability", "How often an item could not be had, beside its gaps in training."),
    "error": ("Error", "Beside what the model's own probabilities or intervals lead it to expect."),
    "path": ("Paths", "Beside simulated cases under the same policy."),
    "bill": ("The bill", "Beside simulated cases under the same policy."),
}
"""The title and the caption of each kind of check."""
_ALARMS_PRINTED = 8
_ROWS_SHOWN = 25


class MonitorReport:
    """What has changed in a log. It prints as a summary, and shows as a page in a notebook.

    It comes from `Classifier.monitor` or `Regressor.monitor`.

    Examples
    --------
    >>> log = X.sample(500, replace=True, random_state=0)
    >>> report = model.monitor(log, budget=6)
    >>> report.alarms
    []
    >>> report.save("monitor.html")
    """

    def __init__(self, facts: Record) -> None:
        self._facts = facts

    @property
    def alarms(self) -> list[str]:
        """A sentence for each change that was found. Empty when all is well."""
        return list(self._facts["alarms"])

    @property
    def headline(self) -> str:
        alarms = count(len(self.alarms), "alarm") if self.alarms else "No alarm"
        cases = count(self._facts["rows"], "case")
        return f"{alarms} on {cases}, whose mean cost is {amount(self._facts['mean_cost'])}."

    def to_dict(self) -> Record:
        """The `alarms`, and every one of the `checks` with its figures, as JSON types."""
        return copy.deepcopy(self._facts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole report as one HTML file, which needs no network and holds no case."""
        page = self._html(f"{self._facts['target']}: monitor")
        with atomic(path) as temporary:
            temporary.write_text(page, encoding="utf-8", errors="replace")

    def _html(self, title: str | None) -> str:
        from askwise.evaluation.report.page import render

        tables = [_table(kind, checks) for kind, checks in self._by_kind().items()]
        return render("monitor.html", title, **self._facts, headline=self.headline, tables=tables)

    def _repr_html_(self) -> str:
        return self._html(None)

    def _by_kind(self) -> dict[str, list[Record]]:
        by_kind = {
            kind: [check for check in self._facts["checks"] if check["kind"] == kind] for kind in _KINDS
        }
        return {kind: checks for kind, checks in by_kind.items() if checks}

    def __repr__(self) -> str:
        alarms = [wrapped(f"- {alarm}").replace("\n", "\n  ") for alarm in self.alarms[:_ALARMS_PRINTED]]
        if len(self.alarms) > _ALARMS_PRINTED:
            alarms.append(
                f"- and {len(self.alarms) - _ALARMS_PRINTED:,} more, which --json and --report list"
            )
        rows = [
            [_KINDS[kind][0], f"{len(checks):,}", f"{sum(check['alarm'] for check in checks):,}"]
            for kind, checks in self._by_kind().items()
        ]
        guarantee = self._facts["guarantee_check"]
        parts = [
            "\n".join([self.headline, *alarms]),
            wrapped(guarantee["sentence"]) if guarantee and not guarantee["contradicted"] else "",
            table_as_text(Table("Checked", ["", "tests", "alarms"], rows)) if rows else "",
            *map(wrapped, self._facts["notes"]),
        ]
        return printable("\n\n".join(filter(None, parts)))


def _table(kind: str, checks: list[Record]) -> Table:
    title, caption = _KINDS[kind]
    shown_checks = checks[: max(_ROWS_SHOWN, sum(check["alarm"] for check in checks))]
    if len(checks) > len(shown_checks):
        caption += f" These are the {len(shown_checks)} of {len(checks):,} tests that differ most."
    rows = [
        [
            ": ".join(filter(None, [check["item"], check["measure"]])),
            f"{check['cases']:,}",
            *(shown(check[name], check["is_share"]) for name in ("observed", "expected", "tolerance")),
            "alarm" if check["alarm"] else "",
        ]
        for check in shown_checks
    ]
    return Table(title, ["", "cases", "in the log", "expected", "tolerance", ""], rows, caption)
