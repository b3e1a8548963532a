"""A fitted model as plain data, for `info` and the service."""

from askwise._core.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.catalog.items import Catalog


def describe(fitted: Fitted, catalog: Catalog | None = None) -> Record:
    """`catalog` gives today's prices; the default is those of the model's own policy."""
    layout, target, certificate = fitted.layout, fitted.target, fitted.certificate
    catalog = fitted.policy({}).catalog if catalog is None else catalog
    rows = _rows(fitted, catalog)
    return {
        "method": fitted.settings["method"],
        "task": "classification" if layout.classes else "regression",
        "target": target.name,
        "classes": list(target.labels) if layout.classes else None,
        "rows": fitted.settings["rows"],
        "horizon": layout.horizon,
        "ordered": layout.ordered,
        "items": [row for row in rows if row["columns"]],
        "fees": [row for row in rows if not row["columns"]],
        "columns": fitted.schema.describe(),
        "static_order": [catalog.names[item] for item in fitted.advisor.static_order],
        "guarantee": None if certificate is None else {"sentence": certificate.sentence, **certificate.facts},
    }


def catalog_rows(fitted: Fitted) -> list[Record]:
    """The catalog of training, in the form that a user gives it."""
    rows = _rows(fitted, fitted.layout.catalog)
    return [row | {name: "|".join(row[name]) for name in ("columns", "requires")} for row in rows]


def _rows(fitted: Fitted, catalog: Catalog) -> list[Record]:
    return [
        {
            "item": entry.name,
            "cost": entry.cost,
            "columns": [fitted.schema.names[column] for column in entry.columns],
            "requires": list(entry.requires),
            "question": entry.question,
        }
        for entry in catalog.entries
    ]
