"""The result of `evaluate`, and its form in a terminal."""

import copy
import os
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from askwise._utils.arrays import Record
from askwise._utils.files import atomic
from askwise._utils.text import amount, printable, table
from askwise.evaluation.report import tables, wording
from askwise.evaluation.report.tables import Table, wrapped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ITEMS_PRINTED = 15


class Page(ABC):
    """What the reports of `evaluate` and `monitor` share."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole report as one HTML file, which needs no network."""
        page = self._html(whole_page=True)
        with atomic(path) as temporary:
            temporary.write_text(page, encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        return self._html(whole_page=False)

    @abstractmethod
    def _html(self, whole_page: bool) -> str: ...


class Report(Page):
    """Quality against cost on held-out cases. It prints as tables, and shows as a page in a notebook.

    It comes from `Classifier.evaluate` or `Regressor.evaluate`. It holds no real case, unless `real_cases`
    asked for some.

    Examples
    --------
    >>> new = X.sample(1000, replace=True, random_state=0)
    >>> report = model.evaluate(new, y[new.index], budget=6)
    >>> report.to_dict()["operating_point"]["accuracy"]
    1.0
    >>> list(report.curves.columns[:3])
    ['curve', 'value', 'cost']
    >>> report.save("report.html")
    """

    def __init__(self, facts: Record, strips: Sequence[bytes]) -> None:
        self._facts = facts
        self._strips = strips

    @property
    def headline(self) -> str:
        """The policy beside what is done today and beside the best simple rival, in about twenty words."""
        return str(self._facts["headline"])

    @property
    def curves(self) -> pd.DataFrame:
        """One row for each setting of each curve, with its mean cost, its metrics and their intervals.

        For a stopping rule, the last column has the policy `options` with which `replay` gives that row.
        """
        rows = pd.DataFrame(self._facts["curves"])
        options = rows.pop("options")
        return rows.astype(dict.fromkeys(rows.columns[1:], float)).assign(options=options)

    def to_dict(self) -> Record:
        """Give every figure, as JSON types. One that cannot be computed is None.

        The interval of a figure such as `cost` is from `cost_low` to `cost_high`.

        Returns
        -------
        dict
            - `headline`, `summary`, `notes`: the sentences.
            - `operating_point`: the policy that the report is about, with its `options`, `cost` and metrics.
            - `practice`: the `cost` and metrics of what the rows hold, the policy's `difference` and
              `saving_per_1000`, and each of the `items` with its share `today` and under the `policy`.
            - `against`: the same figures for the old model, and how many decisions are `changed`.
            - `saving`, `panel`: the best `rival`, all `rivals`, and the items of the fixed panel.
            - `settings`: other settings to choose from, with their options as `flags` and `keywords`.
            - `curves`, `nothing`: every point that was tried, and the figures of buying nothing.
            - `guarantee`, `guarantee_check`: a calibrated model's promise, and its test on these cases.
            - `zones`, `confusion`, `predictive_values`, `calibration`, `targets`, `groups`: the predictions.
            - `bill`, `stops`, `items`, `rounds`, `audit`, `flow`, `examples`: what the policy did.
            - `incomplete`: how often it asked for what was not recorded, and a weighted estimate.
        """
        return copy.deepcopy(self._facts)

    def plot(self) -> "Figure":
        """Draw the model, the best rival and buying everything on a new figure of pyplot's."""
        from matplotlib import pyplot

        from askwise.evaluation.report.page import quality

        figure = quality(self._facts, pyplot.figure)
        if "inline" in pyplot.get_backend():
            pyplot.close(figure)  # A notebook shows what is returned, and would show it twice.
        return figure

    def _html(self, whole_page: bool) -> str:
        from askwise.evaluation.report.page import as_html

        return as_html(self._facts, self._strips, whole_page)

    def __repr__(self) -> str:
        facts = self._facts
        check = facts["guarantee_check"] and facts["guarantee_check"]["sentence"]
        cases = wording.count(facts["rows"], "case")
        about = f"The policy ({wording.policy(facts['operating_point'])}) was replayed on {cases}."
        paragraphs = [facts["headline"], about, *facts["summary"], facts["guarantee"], check, *facts["notes"]]
        tried = dict.fromkeys(wording.CURVES[point["curve"]] for point in facts["curves"])
        parts = [
            *(wrapped(text) for text in paragraphs if text),
            tables.comparison(facts),
            _settings(facts),
            *tables.details(facts),
            _items(facts),
            tables.rivals(facts),
            wrapped(" ".join(facts["on_rivals"])),
            wrapped(f"--report draws these curves, and --json lists their points: {', '.join(tried)}."),
        ]
        return printable("\n\n".join(map(str, filter(None, parts))))


def _settings(facts: Record) -> str:
    """The options come last and as they are, since a table would change the spaces inside a name."""
    names = tables.shown_figures(facts)
    rows = [[wording.figure(name, row[name]) for name in names] for row in facts["settings"]]
    figures = table(list(map(wording.label, names)), rows, range(len(names))).splitlines()
    options = [
        row["flags"] + (f"  # {remark}" if (remark := tables.setting_remark(row)) else "")
        for row in facts["settings"]
    ]
    lines = [f"{start}  {end}" for start, end in zip(figures, ["options", *options], strict=True)]
    return "\n".join(
        ["Settings to choose from:", *lines, textwrap.indent(wrapped(tables.settings_caption(facts)), "  ")]
    )


def _items(facts: Record) -> Table:
    items = facts["items"]
    bill = facts["bill"]
    header = ["item", "price", "bought", "mean step"] + ["not recorded"] * bool(facts["incomplete"])
    rows = [
        [
            item["item"][:50] + " (fee)" * item["fee"],
            amount(item["price"]),
            wording.percent(item["bought"]),
            "" if item["mean_step"] is None else f"{item['mean_step']:.1f}",
            wording.percent(item["not_recorded"]) if item["not_recorded"] else "",
        ][: len(header)]
        for item in items[:_ITEMS_PRINTED]
    ]
    rest = len(items) - _ITEMS_PRINTED
    caption = [
        f"--json lists {wording.count(rest, 'more item')}." if rest > 0 else "",
        f"Bills run from {amount(bill['min'])} to {amount(bill['max'])}.",
        f"The median is {amount(bill['median'])}.",
        wording.stops(facts["stops"]),
    ]
    return Table("What the policy buys", header, rows, " ".join(caption).strip())
