"""Columns of categories, ordered or not, and of true and false."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, ClassVar

from askwise._utils.arrays import Record
from askwise._utils.lazy import lazy
from askwise.data import spelling
from askwise.data.conversion import need_text
from askwise.data.spelling import GAPS, category_key
from askwise.data.times import is_short_date
from askwise.errors import listing, suggestion
from askwise.schema import scales
from askwise.schema.columns.base import Column, without_blanks


@dataclass(frozen=True)
class Category(Column):
    """Encoded as the category's position. One that training never saw is NaN, or else `other`."""

    categories: list[Any] = field(default_factory=list)
    ordered: bool = False
    """The categories are the steps of a scale, so the models see them as numbers."""
    codes: list[Any] = field(default_factory=list)
    """For coded answers, the code of each category. Either may be given."""
    other: str | None = None
    """In a column whose rare categories were pooled, the category that any unlisted answer means."""
    type: ClassVar[str] = "category"

    @property
    def levels(self) -> int:
        return 0 if self.ordered else len(self.categories)

    @property
    def needs_text(self) -> bool:
        """Whether a category would be lost if a file's cells were respelt, or became numbers."""
        texts = [category for category in self.categories if isinstance(category, str)]
        are_respelt = (is_short_date(text) or ("," in text and spelling.to_quantity(text)) for text in texts)
        return any(are_respelt) or need_text([*texts, *self.codes])

    def read_plain(self, value: Any) -> float | None:
        return self._exact.get(value) if type(value) is str else None

    def is_declined(self, cell: Any) -> bool:
        return super().is_declined(cell) and category_key(cell) not in self.spellings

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
        optional = {
            "codes": list(self.codes),
            "labels": labels != self.categories and labels,
            "other": self.other,
        }
        return super().describe() | choices | without_blanks(optional)

    def spell(self, value: float) -> Any:
        position = min(max(round(float(value)), 0), len(self.categories) - 1)
        return self.categories[position]

    @lazy
    def _exact(self) -> dict[str, float]:
        return {str(category): float(position) for position, category in enumerate(self.categories)}

    @lazy
    def spellings(self) -> dict[str, float]:
        """The position for the key of each other way to write a category."""
        keys = {category_key(category): position for category, position in self._exact.items()}
        for key, count in Counter(map(category_key, self._exact)).items():
            if count > 1:  # Of AA, Aa and aa, nobody can tell which aA is.
                del keys[key]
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
        unseen = scales.unseen_steps(self.categories) if self.ordered else {}
        return {word: float(position) for word, position in unseen.items()} | aliases | keys

    def _read(self, value: Any) -> float | None:
        text = str(value).strip()
        if text in self._exact:
            return self._exact[text]
        key = category_key(value)
        if key in self.spellings or key in GAPS:
            return self.spellings.get(key)
        if self.codes and (step := scales.numbered(text)) and step.number not in self.codes:
            return self.spellings.get(step.label, math.nan)
        return math.nan if self.other is None else self._exact[self.other]


@dataclass(frozen=True)
class Boolean(Category):
    categories: list[Any] = field(default_factory=lambda: [False, True])
    type: ClassVar[str] = "boolean"

    @lazy
    def spellings(self) -> dict[str, float]:
        no = dict.fromkeys(("false", "f", "no", "n", "0"), 0.0)
        return no | dict.fromkeys(("true", "t", "yes", "y", "1"), 1.0)
