"""The table that a model was fitted on, and how later tables are read to match it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from askwise.io.codes import need_text
from askwise.io.quantities import to_quantity
from askwise.io.reading import Reading, TrainingForm
from askwise.io.spelling import name_key
from askwise.io.times import is_short_date
from askwise.schema.columns import Boolean, Category, Column, Date, Number
from askwise.schema.compound import Compound


@dataclass(frozen=True)
class Origin:
    """The defaults are those of a model of format 1, which stored none of this."""

    options: dict[str, Any] = field(default_factory=dict)
    """The fields of `Reading` that later tables are read with."""
    decimal: str | None = None
    separator: str | None = None
    renamed: list[str] = field(default_factory=list)
    """The names that repeated columns were given."""
    joined: bool = False
    """Whether several rows made one case."""

    def reading(self, given: Reading, columns: Sequence[Column], compounds: Sequence[Compound]) -> Reading:
        """The options of training, under those that are `given` now."""
        stored = Reading(**self.options)
        coded = [
            column.name for column in columns if isinstance(column, Category) and self._needs_text(column)
        ]
        trained = TrainingForm(
            decimal=self.decimal,
            separator=self.separator,
            last_years={name_key(each.name): each.last_year for each in columns if isinstance(each, Date)},
            verbatim=(*coded, *(compound.source for compound in compounds)),
            units={name_key(each.name): each.unit for each in columns if isinstance(each, Number)},
            booleans=frozenset(name_key(each.name) for each in columns if isinstance(each, Boolean)),
            joined=self.joined,
        )
        return replace(
            given,
            missing=(*stored.missing, *given.missing),
            header_rows=stored.header_rows if given.header_rows is None else given.header_rows,
            long=given.long or stored.long,
            trained=trained,
        )

    def _needs_text(self, column: Category) -> bool:
        """Whether a category would be lost if a later file's cells were respelt, or became numbers."""
        texts = [category for category in column.categories if isinstance(category, str)]
        if any(is_short_date(text) or ("," in text and to_quantity(text)) for text in texts):
            return True
        if self.decimal is None:  # Format 1 took some spreadsheet errors for categories.
            return any(text.startswith("#") for text in texts)
        return need_text([*texts, *column.codes])
