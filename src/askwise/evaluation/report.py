"""The result of `evaluate`."""

import copy

import pandas as pd

from askwise.arrays import Record
from askwise.evaluation.terminal import as_text


class Report:
    """Quality against cost on held-out cases."""

    def __init__(self, facts: Record) -> None:
        self._facts = facts

    @property
    def headline(self) -> str:
        """The saving over the fixed panel, in one sentence."""
        return str(self._facts["headline"])

    @property
    def curves(self) -> pd.DataFrame:
        """One row for each setting of each curve, with its mean cost, its metrics and their intervals."""
        return pd.DataFrame(self._facts["curves"])

    def to_dict(self) -> Record:
        """Every figure, as JSON types."""
        return copy.deepcopy(self._facts)

    def __repr__(self) -> str:
        return as_text(self._facts)
