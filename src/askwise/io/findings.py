"""What reading found out about a table, beyond its cells."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import pandas as pd

_KEY = "askwise"


@dataclass(frozen=True)
class Findings:
    """They travel in a DataFrame's `attrs`, so they reach `fit` after columns or rows have been dropped."""

    options: dict[str, Any] = field(default_factory=dict)
    """The fields of `Reading` that a model stores."""
    decimal: str = "."
    """The file's decimal mark."""
    separator: str | None = None
    bare_na: bool = False
    """Whether NA could mean an empty cell, since the file does not show by quotes that it is a word."""
    id_column: str | None = None
    """The column by which several rows were joined into one case."""
    renamed: list[str] = field(default_factory=list)
    """The names that repeated columns were given."""
    codebook: list[dict[str, str]] = field(default_factory=list)
    """The questions, labels and missing codes that the file holds, as the rows of a codebook."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        return cls(**json.loads(frame.attrs.get(_KEY, "{}")))

    def attach_to(self, frame: pd.DataFrame) -> None:
        # As one string, since pandas copies `attrs` in every operation and writes them to Parquet as JSON.
        if self != Findings():
            frame.attrs[_KEY] = json.dumps(asdict(self))
