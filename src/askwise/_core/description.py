"""A fitted model as plain data, for `info` and the service."""

from askwise._core.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.catalog.items import Catalog


def describe(fitted: Fitted, catalog: Catalog | None = None) -> Record:
    """`catalog` gives today's prices; the default is those of the model's own policy."""
    layout = fitted.layout
    task = fitted.task
    certificate = fitted.certificate
    catalog = fitted.policy({}).catalog if catalog is None else catalog
    rows = _rows(fitted, catalog)
    targets = [
        {"name": part.name, "classes": list(part.labels) or None, "weight": weight}
        for part, weight in zip(task.parts, task.weights.tolist(), strict=True)
    ]
    return {
        "id": fitted.id,
        "method": fitted.settings["method"],
        "task": task.kind,
        "target": task.name,
        "classes": list(task.labels) or None,
        "targets": targets,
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
