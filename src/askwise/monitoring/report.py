"""The result of `monitor`."""

import copy

from askwise._utils.arrays import Record
from askwise._utils.text import amount, printable
from askwise.evaluation.report import Page
from askwise.evaluation.report.tables import Table, wrapped
from askwise.evaluation.report.wording import count, keywords, percent
from askwise.monitoring.checks import shown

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
_CHANGES_DRAWN = 6
_ROWS_SHOWN = 25


class MonitorReport(Page):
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

    @property
    def _about(self) -> str:
        """The log, its dates and the policy."""
        facts = self._facts
        log = f"The log {facts['log']}" if facts["log"] else "The log"
        dates = f", from {' to '.join(facts['dates'])}," if facts["dates"] else ""
        policy = "the calibrated policy" if facts["calibrated"] else "the policy"
        options = f" ({keywords(facts['options'])})" if facts["options"] else ""
        return f"{log}{dates} was checked against {policy}{options} of model {facts['model']}."

    def to_dict(self) -> Record:
        """Give every figure, as JSON types.

        Returns
        -------
        dict
            - `alarms`, `unchecked`, `notes`: the sentences.
            - `changes`: each `column` that changed, with its `median`, its `median_in_training`, the
              `factor` between them, and the `first` case.
            - `checks`: each test, with what was `observed` and `expected`, its `tolerance`, `cases` and
              `p_value`. One that fails raises an `alarm`, unless it `follows_from` another.
            - `log`, `dates`, `model`, `options`, `rows`, `mean_cost`, `guarantee_check`: what was checked.
        """
        return copy.deepcopy(self._facts)

    def _html(self, whole_page: bool) -> str:
        from askwise.evaluation.report.page import as_image, before_and_after, render

        drawn = [change for change in self._facts["changes"] if change["chart"]][:_CHANGES_DRAWN]
        return render(
            "monitor.html",
            f"{self._facts['target']}: monitor" if whole_page else None,
            **self._facts,
            headline=self.headline,
            about=self._about,
            histograms=[
                (change, as_image(before_and_after(change["chart"], _series(change))))
                for change in drawn
                if "edges" in change["chart"]
            ],
            shares=[_shares(change) for change in drawn if "labels" in change["chart"]],
            check_tables=[_table(kind, checks) for kind, checks in self._by_kind().items()],
        )

    def _by_kind(self) -> dict[str, list[Record]]:
        by_kind = {
            kind: [check for check in self._facts["checks"] if check["kind"] == kind] for kind in _KINDS
        }
        return {kind: checks for kind, checks in by_kind.items() if checks}

    def __repr__(self) -> str:
        alarms = _bullets(self.alarms[:_ALARMS_PRINTED])
        if len(self.alarms) > _ALARMS_PRINTED:
            alarms.append(
                f"- and {len(self.alarms) - _ALARMS_PRINTED:,} more, which --json and --report list"
            )
        rows = [
            [_KINDS[kind][0], f"{len(checks):,}", f"{sum(map(_has_failed, checks)):,}"]
            for kind, checks in self._by_kind().items()
        ]
        guarantee = self._facts["guarantee_check"]
        unchecked = self._facts["unchecked"]
        parts = [
            "\n".join([self.headline, *alarms]),
            wrapped(guarantee["sentence"]) if guarantee and not guarantee["contradicted"] else "",
            wrapped(self._about),
            str(Table("Checked", ["", "tests", "failed"], rows)) if rows else "",
            "\n".join(["Not checked:", *_bullets(unchecked)]) if unchecked else "",
            *map(wrapped, self._facts["notes"]),
        ]
        return printable("\n\n".join(filter(None, parts)))


def _bullets(sentences: list[str]) -> list[str]:
    return [wrapped(f"- {sentence}").replace("\n", "\n  ") for sentence in sentences]


def _has_failed(check: Record) -> bool:
    return bool(check["alarm"] or check["follows_from"])


def _series(change: Record) -> dict[str, str]:
    """The name of each series of a change's chart."""
    case = f"case {change['first']['case']:,}"
    before, after = (
        ("the other values", "the far values")
        if change["scattered"]
        else (f"before {case}", f"from {case} on")
    )
    series = {"training": "training, for such cases", "before": before, "after": after}
    return {key: name for key, name in series.items() if change["chart"][key]}


def _shares(change: Record) -> Table:
    chart = change["chart"]
    series = _series(change)
    by_change = sorted(
        range(len(chart["labels"])), key=lambda at: -abs(chart["after"][at] - chart["training"][at])
    )
    rows = [
        [str(chart["labels"][at]), *(percent(chart[key][at]) for key in series)]
        for at in sorted(by_change[:_ROWS_SHOWN])
    ]
    return Table(f"{change['column']}, before and after", ["answer", *series.values()], rows)


def _table(kind: str, checks: list[Record]) -> Table:
    title, caption = _KINDS[kind]
    shown_checks = checks[: max(_ROWS_SHOWN, sum(map(_has_failed, checks)))]
    if len(checks) > len(shown_checks):
        caption += f" These are the {len(shown_checks)} of {len(checks):,} tests that differ most."
    rows = [
        [
            ": ".join(filter(None, [check["item"], check["measure"]])),
            f"{check['cases']:,}",
            *(shown(check[name], check["is_share"]) for name in ("observed", "expected", "tolerance")),
            "alarm" if check["alarm"] else f"follows from {check['follows_from']}" * _has_failed(check),
        ]
        for check in shown_checks
    ]
    return Table(title, ["", "cases", "in the log", "expected", "tolerance", ""], rows, caption)
