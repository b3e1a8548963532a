"""The table that a model was fitted on, and how later tables are read to match it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from askwise.io.codes import need_text
from askwise.io.reading import Reading, TrainingForm
from askwise.io.spelling import name_key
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
        coded = [column.name for column in columns if self.decimal and _holds_codes(column)]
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


def _holds_codes(column: Column) -> bool:
    return isinstance(column, Category) and need_text([*column.categories, *column.codes])
