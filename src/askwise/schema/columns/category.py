"""Columns of categories, ordered or not, and of true and false."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

from askwise._utils.arrays import Record
from askwise._utils.lazy import lazy
from askwise.data import spelling
from askwise.data.spelling import GAPS, category_key
from askwise.errors import listing, suggestion
from askwise.schema import scales
from askwise.schema.columns.base import Column, without_blanks


@dataclass(frozen=True)
class Category(Column):
    """Encoded as the category's position. A category that training never saw is NaN."""

    categories: list[Any] = field(default_factory=list)
    ordered: bool = False
    """The categories are the steps of a scale, so the models see them as numbers."""
    codes: list[Any] = field(default_factory=list)
    """For coded answers, the code of each category. Either may be given."""
    type: ClassVar[str] = "category"

    @property
    def levels(self) -> int:
        return 0 if self.ordered else len(self.categories)

    def read_plain(self, value: Any) -> float | None:
        return self._exact.get(value) if type(value) is str else None

    def is_declined(self, cell: Any) -> bool:
        return super().is_declined(cell) and category_key(cell) not in self._loose

    def unseen(self, value: Any) -> str:
        """The message for a category that training never saw."""
        return (
            f"{listing([value])} is not a category of {self.name!r} that training saw. "
            f"{suggestion(value, [*self._exact, *self.declined])}"
        )

    def describe(self) -> Record:
        """`categories` lists every answer that a person can be offered, so it ends with the declined ones."""
        choices = {"categories": [*self.categories, *self.declined], "ordered": self.ordered}
        # Where a label could be mistaken for another's code, the category shows both, as in "1 = 0".
        coded = zip(self.codes, self.categories, strict=False)
        labels = [str(category).removeprefix(f"{code} = ") for code, category in coded]
        optional = {"codes": list(self.codes), "labels": labels != self.categories and labels}
        return super().describe() | choices | without_blanks(optional)

    def spell(self, value: float) -> Any:
        position = min(max(round(float(value)), 0), len(self.categories) - 1)
        return self.categories[position]

    @lazy
    def _exact(self) -> dict[str, float]:
        return {str(category): float(position) for position, category in enumerate(self.categories)}

    @lazy
    def _loose(self) -> dict[str, float]:
        """The position for the key of each other way to write a category."""
        keys = {category_key(category): position for category, position in self._exact.items()}
        keys |= {category_key(code): float(position) for position, code in enumerate(self.codes)}
        # A spreadsheet strips the zeros from a code, and writes a tick box in its own words.
        aliases = {
            key.lstrip("0") or "0": position for key, position in keys.items() if spelling.is_code(key)
        }
        if keys.keys() <= {"no", "yes"}:
            truths = {"no": "false", "yes": "true"}
            aliases |= {truths[key]: position for key, position in keys.items()}
        for category, position in self._exact.items() if self.codes else ():
            if step := scales.numbered(category):
                aliases[category_key(step.label)] = position
        return aliases | keys

    def _read(self, value: Any) -> float | None:
        text = str(value).strip()
        if text in self._exact:
            return self._exact[text]
        key = category_key(value)
        return self._loose.get(key, None if key in GAPS else math.nan)


@dataclass(frozen=True)
class Boolean(Category):
    categories: list[Any] = field(default_factory=lambda: [False, True])
    type: ClassVar[str] = "boolean"

    @lazy
    def _loose(self) -> dict[str, float]:
        no = dict.fromkeys(("false", "f", "no", "n", "0"), 0.0)
        return no | dict.fromkeys(("true", "t", "yes", "y", "1"), 1.0)
