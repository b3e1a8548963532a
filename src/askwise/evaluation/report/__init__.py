"""The result of `evaluate`."""

import copy
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from askwise._utils.arrays import Record
from askwise._utils.files import atomic
from askwise._utils.lazy import lazy
from askwise.evaluation.report.terminal import as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report:
    """Quality against cost on held-out cases. It prints as tables, and shows as a page in a notebook.

    It comes from `Classifier.evaluate` or `Regressor.evaluate`.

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

    def __init__(self, facts: Record, strips: Sequence[bytes], draw: Callable[[], str | None]) -> None:
        self._facts = facts
        self._strips = strips
        self._draw = draw

    @lazy
    def _flowchart(self) -> str | None:
        """As SVG. It takes about a second, and only the page needs it."""
        return self._draw()

    @property
    def headline(self) -> str:
        """The saving over the best simple rival, in one sentence."""
        return str(self._facts["headline"])

    @property
    def curves(self) -> pd.DataFrame:
        """One row for each setting of each curve, with its mean cost, its metrics and their intervals."""
        table = pd.DataFrame(self._facts["curves"]).drop(columns="options")
        return table.astype(dict.fromkeys(table.columns[1:], float))

    def to_dict(self) -> Record:
        """Every figure, as JSON types."""
        return copy.deepcopy(self._facts)

    def plot(self) -> "Figure":
        """Quality against cost, on a new figure of pyplot's."""
        from matplotlib import pyplot

        from askwise.evaluation.report.plots import quality

        figure = quality(self._facts, pyplot.figure)
        if "inline" in pyplot.get_backend():
            pyplot.close(figure)  # A notebook shows what is returned, and would show it twice.
        return figure

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole report as one HTML file, which needs no network."""
        page = self._html(whole_page=True)
        with atomic(path) as temporary:
            temporary.write_text(page, encoding="utf-8", errors="replace")

    def _html(self, whole_page: bool) -> str:
        from askwise.evaluation.report.page import as_html

        return as_html(self._facts, self._strips, self._flowchart, whole_page)

    def _repr_html_(self) -> str:
        return self._html(whole_page=False)

    def __repr__(self) -> str:
        return as_text(self._facts)
